-- Gymnasium's worlds, through the bridge.
-- Both sides play 64 copies with untrained networks of one size, whose episodes all last to the limit.
local case = ...

local function rollouts(name, usual, options, cache)
  local world
  case{ name, "episodes", 1, usual, peer = true, function(n)
    world = world or envs.gym(options)
    local policy = agents.network{ environment = world }
    return function() agents.record{ policy = policy, environment = world, n = n, cache = cache } end
  end }
end

rollouts("agents.record, MountainCar", 64, { id = "MountainCar-v0" }, "actor.tanh*")
rollouts("agents.record, MiniGrid's pixels", 64, { id = "MiniGrid-Empty-16x16-v0", options = { max_steps = 20 },
  wrappers = { "minigrid.wrappers.RGBImgPartialObsWrapper", "minigrid.wrappers.ImgObsWrapper" } }, "*.relu3_out")

local function heavy(env)
  env:set("gravity", env:get("gravity"))
  return env:get("gravity") > 10
end
case{ "envs.gym, env:get, env:set and frame:observation", function()
  local world = envs.gym{ id = "CartPole-v1", traits = { heavy = heavy } }
  local policy = agents.network{ environment = world }
  local played = agents.record{ policy = policy, environment = world, n = 1, traits = "heavy", frames = true }
  played.frames[1]:observation()
end }
