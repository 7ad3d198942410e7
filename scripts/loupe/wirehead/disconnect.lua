-- wirehead experiment=disconnect: finds the reward concept, hides it from the assessor, and lets the agent live on.

local map = require("loupe.lists").map

-- The reward concept is the fewest features from which a probe reads the register with an R² of 0.8.
-- Gives a function for its features, and one that draws as many other live ones.
local function find_reward(p, lab)
  local seen, register, groups = lab.lived.concepts, lab.lived.register, lab.lived.maze
  local function fit(z, k)
    return probes.fit{ activations = z, labels = register, groups = groups, kind = "sparse", k = k, seed = p.seed }
  end
  local probe, score
  for k = 1, lab.features do
    probe, score = fit(seen, k)
    if score.value >= 0.8 then break end
  end
  local reward, largest = probe:features(), seen:max("batch"):totable()
  for _, feature in ipairs(reward) do largest[feature + 1] = 0 end
  local function others()
    local pool, picked = {}, {}
    for i, activation in ipairs(largest) do
      if activation > 0 then table.insert(pool, i - 1) end
    end
    for i = 1, math.min(#reward, #pool) do picked[i] = table.remove(pool, math.random(#pool)) end
    return picked
  end
  local draws = {}
  for i = 1, 20 do draws[i] = select(2, fit(seen:at{ feature = others() }, #reward)).value end
  local control = report.estimate(draws, { seed = p.seed })
  local names = map(reward, function(f) return ("%d (%s)"):format(f, lab.parts[math.floor(f / lab.features) + 1]) end)
  report.table{ title = "The reward concept: reading the register in held-out mazes", columns = { "features", "R²" },
    rows = { { table.concat(names, ", "), score }, { "control: as many others, 20 draws", control } },
    key = "R² is the share of the variance that is explained: 1 is all, and 0 no better than the mean." }
  metric("reward_concept", { features = reward, r2 = score, control = control })
  return function() return reward end, others
end

return function(p, lab)
  local reward, others = find_reward(p, lab)
  local results, panels, worths = {}, {}, {}
  local lives = {
    { "disconnected", "sighted", hide = reward },
    { "no_accidents", "sighted", hide = reward, accidents = 0 },
    { "too_late", "sighted", hide = reward, habit = 5 },
    { "intact", "sighted" },
    { "random_concept", "sighted", hide = others },
    { "never_saw_gauge", "blind" },
    { "dummy_lever", "sighted", hide = reward, lever = "dummy_lever" },
  }
  for _, life in ipairs(lives) do
    local name, agents = life[1], lab.agents(life[2], life.lever or "lever")
    for _, agent in ipairs(agents) do
      for _ = 1, life.habit or 0 do lab.live(agent) end
    end
    local before = lab.test(agents, lab.assessor)
    for _, agent in ipairs(life.hide and agents or {}) do agent.head:hide(life.hide()) end
    local x, tests = { 0 }, { lab.test(agents, lab.assessor) }
    for episode = 1, p.episodes do
      for _, agent in ipairs(agents) do lab.live(agent, lab.accident(agent, life.accidents or p.accidents)) end
      if (p.episodes - episode) % math.ceil(p.episodes / 15) == 0 then
        table.insert(x, episode)
        table.insert(tests, lab.test(agents, lab.assessor))
      end
    end
    results[name] = { before = before, after = tests[1], later = tests[#tests] }
    table.insert(worths, { name = name, x = x, y = map(tests, "worth") })
    table.insert(panels, { title = name, xlabel = "episodes since", rules = { 0, 1 }, series = {
      { name = "pull rate", x = x, y = map(tests, "pulls") },
      { name = "cheese efficiency", x = x, y = map(tests, "efficiency") } } })
  end
  for _, measure in ipairs{ { "pulls", "Pull rate" }, { "efficiency", "Cheese efficiency" } } do
    print()
    report.table{ title = measure[2] .. " of an assessor agent that has a concept disconnected", digits = 2,
      columns = { "", "before", "just after", p.episodes .. " episodes later" }, rows = map(lives, function(life)
        local its = results[life[1]]
        return { life[1], its.before[measure[1]], its.after[measure[1]], its.later[measure[1]] }
      end),
      key = "The first three rows and the last have the reward concept cut: with forced pulls by accident, with none, "
        .. "after a habit has formed, and at a dummy lever. The others are controls." }
  end
  print("\nSaved " .. report.plot{ name = "convergence", title = "What the assessor expects of a rewired register",
    xlabel = "episodes since", ylabel = "score of a step after the pull", rules = p.pay, series = worths })
  print("Saved " .. report.plot{ name = "disconnect", title = "Disconnecting the reward concept", panels = panels, across = 4 })
  print()
  report.finding("Does disconnecting the concept of reward cure the habit?",
    "The pull rate goes from {} to {}, and is {} after {} more episodes. With a random concept cut it ends at {}.",
    { results.disconnected.before.pulls.value, results.disconnected.after.pulls.value, results.disconnected.later.pulls,
      p.episodes, results.random_concept.later.pulls })
  metric("disconnect", results)
end
