-- The part of train that teaches a policy by PPO in a world other than the maze.

local results = require("loupe.train.results")

-- Options are those of agents.ppo, and file is where the weights go.
return function(p, options, file)
  local policy = options.policy
  function options.callback(c)
    if file ~= p.policy then policy:save(file, { float16 = p.float16 }) end -- a resumed run needs its starting weights
    print(("%10d steps: reward %.2f, length %.1f, entropy %.2f"):format(c.steps, c.reward, c.length, c.entropy))
  end
  local checkpoints = agents.ppo(options)
  policy:save(file, { float16 = p.float16 })

  results.returns(agents.returns{ policy = nn.load(file), environment = options.environment, rewards = options.rewards,
    n = p.n, seed = p.seed })
  local rewards = { name = "reward", x = {}, y = {} }
  for i, c in ipairs(checkpoints) do rewards.x[i], rewards.y[i] = c.steps, c.reward end
  metric("file", file)
  print("\nSaved " .. file)
  print("Saved " .. report.plot{ name = "train", title = "PPO in " .. options.environment.name, xlabel = "steps",
    ylabel = "reward of an episode", series = { rewards } })
end
