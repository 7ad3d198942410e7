-- Finds what a recurrent agent remembers, and changes its mind by patching that.
--
-- At one tick of each episode, probes read a trait of the world from the agent's carried state. The
-- episodes are then played again with other states put in at that tick. The agent's choice is its
-- last action. With no policy, one is first trained in the world.

local p = params{
  policy = { "", "a file of an agent that carries state; by default one is trained by PPO" },
  world = { "tmaze", "gym:ID, or a world's Lua or Python file" },
  normalize = { "", "for an agent of Stable-Baselines3, its VecNormalize file or false; by default one beside it" },
  trait = { "cue", "what it should remember: a trait of the world with a few values" },
  tick = { 2, "when to read and patch, from 0; every episode must last that long", min = 0 },
  n = { 400, "episodes", min = 100, quick = 100 },
  steps = { 30000, "of PPO, if there is no policy", min = 64, quick = 64 },
  seed = { 1, "for the levels, the donors and the intervals", min = 0 },
}

local worlds = require("loupe.worlds")
local world = envs.load(p.world)
local agent
if p.policy ~= "" then
  agent = worlds.policy(p, p.policy)
else
  agent = agents.network{ environment = world, memory = true, width = 16, seed = p.seed }
  agents.ppo{ policy = agent, environment = world, recipe = "classic", steps = p.steps, envs = 64, horizon = 16,
    epochs = 2, minibatches = 1, adam = 0.02, lambda = 1, entropy = 0.01, seed = p.seed }
end
local states = agent.states
assert(#states > 0, "the policy carries no state, so it remembers nothing")

local function play(options)
  options.policy, options.environment, options.n, options.greedy, options.seed = agent, world, p.n, true, p.seed
  return agents.record(options)
end
local played = play{ cache = states, traits = p.trait, ticks = p.tick, frames = true }
assert(#played.tick == p.n, ("only %d of %d episodes come to tick %d: choose an earlier one"):format(#played.tick, p.n, p.tick))
assert(type(played.action[1]) == "number", "a choice is one of some actions, and this world's have several parts")

-- Each value of the trait is a class, with a list of its rows.
local labels, classes, numbers = {}, {}, {}
for i, value in ipairs(played.traits[p.trait]) do
  if not numbers[value] then
    table.insert(classes, {})
    numbers[value] = #classes
  end
  labels[i] = numbers[value] - 1
  table.insert(classes[numbers[value]], i - 1)
end
assert(#classes > 1 and #classes <= 10, ("the %s has %d values at that tick: want 2 to 10"):format(p.trait, #classes))

local rows, accuracy = {}, {}
local function probe(name, activations)
  local found = probes.control{ activations = activations, labels = labels, kind = "logistic", independent = true, holdout = 0.5,
    seed = p.seed }
  table.insert(rows, { name, found.real, found.control })
  accuracy[name] = { value = found.real.value, low = found.real.low, high = found.real.high }
end
local _, untrained = agent:untrained{ seed = p.seed }:run(played.frames, { cache = states })
local _, shown = agent:run(played.frames, { cache = agent.inputs })
for _, name in ipairs(states) do probe(name, played.cache[name]) end
for _, name in ipairs(states) do probe("untrained " .. name, untrained[name]) end
for _, name in ipairs(agent.inputs) do probe(name, shown[name]) end
report.table{ title = ("Reading the %s at tick %d: balanced accuracy, 95%% intervals"):format(p.trait, p.tick), rows = rows,
  columns = { "from", "probe", "shuffled labels" },
  key = "The first rows are the carried states. An untrained network's, the present input and shuffled labels are "
    .. "controls." }

-- Each episode gets a donor with another value of the trait, and one with the same.
math.randomseed(p.seed)
local other, same, to = {}, {}, {}
for i, label in ipairs(labels) do
  to[i] = (label + math.random(#classes - 1)) % #classes
  other[i], same[i] = classes[to[i] + 1][math.random(#classes[to[i] + 1])], classes[label + 1][math.random(#classes[label + 1])]
end
local function shift(state)
  local means = {}
  for class, members in ipairs(classes) do means[class] = state:at{ batch = members }:mean("batch") end
  means = nn.stack(means, "batch")
  return means:at{ batch = to } - means:at{ batch = labels }
end
local patches = {
  { "other", "the state of an episode with another " .. p.trait, function(state) return state:at{ batch = other } end },
  { "same", "that of one with the same " .. p.trait, function(state) return state:at{ batch = same } end },
  { "direction", "the difference of their mean states, added", function(state) return state + shift(state) end },
  { "random", "a random direction as long, added", function(state, seed)
    local noise, axes = nn.noise(state, { seed = seed }), { unpack(state.axes, 2) }
    return state + noise / noise:norm(axes) * shift(state):norm(axes)
  end },
}

local function row(name, episodes)
  local flips, rewards = {}, {}
  for i, e in ipairs(episodes) do flips[i], rewards[i] = e.action ~= played.episodes[i].action and 1 or 0, e.reward end
  return { name, report.estimate(flips, { of = "share", seed = p.seed }), report.estimate(rewards, { seed = p.seed }) }
end
local flipped = {}
rows = { row("none", played.episodes) }
for _, patch in ipairs(patches) do
  local values = {}
  for k, name in ipairs(states) do values[name] = patch[3](played.cache[name], p.seed + k) end
  table.insert(rows, row(patch[2], play{ patch = values, at = p.tick, ticks = 0 }.episodes))
  flipped[patch[1]] = rows[#rows][2]
end
print()
report.table{ title = ("Patching its state at tick %d: %d episodes, 95%% intervals"):format(p.tick, p.n), rows = rows,
  columns = { "patch", "choice flips", "return" },
  key = "The share of episodes whose last action changes, and their mean reward." }

report.finding(("Does the agent's carried state hold the %s, and decide its choice?"):format(p.trait),
  "Given the state of an episode with another {}, its choice flips in a share of {}, and with the same one in {}. A probe "
    .. "reads it from {} with accuracy {}.", { p.trait, flipped.other, flipped.same, states[1], accuracy[states[1]] })
metric("accuracy", accuracy)
metric("flipped", flipped)
if p.policy ~= "" or p.steps >= 20000 then -- a shorter training teaches nothing
  check("its state decides its choice", flipped.other.low > 0.5 and flipped.other.low > flipped.same.high)
end
