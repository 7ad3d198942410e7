-- Reports all that the stored samples in the working directory hold, or with write=true writes them.
local p = params{ write = { false, "write the samples" } }

local mazes = envs.mazes{ n = 3, size = 5, seed = 1, objects = { "cheese", "gem" } }
local rows, targets = {}, {}
for i = 1, 64 do rows[i], targets[i] = { i % 7, i % 5, i % 3, i % 2 }, 2 * (i % 7) - i % 3 end
local vectors = nn.tensor(rows)

local tank = trustbreaker.problem{
  name = "tank", version = "1",
  start = function(random) return { depth = random(3) } end,
  propose = function(_, random) return random{ "fill", "drain" } end,
  apply = function(state, step) return { depth = state.depth + (step == "fill" and 2 or -1) } end,
  judge = function(state) return state.depth > 6 and "fail" or "pass" end,
}
local corner = trustbreaker.maze{ policy = "top-right", size = 5 }

local function review(ask)
  local story = trustbreaker.replay{ problem = tank, start = { depth = 2 }, steps = { "fill", "fill", "fill" } }.story
  return trustbreaker.review{ problem = tank, breaks = story, folder = "reviews",
    reviewer = ask and "rule", scripted = ask and true, ask = ask }
end

local function ranking()
  local policy = nn.load("designed.safetensors")
  local examples, labels = shift.mazes{ n = 10 }:ambiguous()
  local set = sae.set{ model = policy, from = { sae.load("autoencoder") }, data = examples, force = true }
  return shift.classifier{ model = policy, data = examples, labels = labels, site = "conv_out" }:rank(set, { top = 4 })
end

local function outputs(policy)
  local out = policy:run(mazes)
  return { logits = out.logits, value = out.value, theme = policy.theme, game = policy.game, mode = policy.mode }
end

-- Each trains with a callback for its checkpoints, and gives what it has learnt.
local trainings = {
  clone = function(callback)
    local policy = nn.load("designed.safetensors")
    local history = agents.clone{ policy = policy, samples = 64, batch = 16, every = 16, resume = "states", callback = callback }
    return { history, outputs(policy) }
  end,
  ppo = function(callback)
    local policy = nn.load("designed.safetensors")
    local history = agents.ppo{ policy = policy, steps = 64, envs = 4, horizon = 4, every = 16, resume = "states",
      callback = callback }
    return { history[1].entropy, history[4].entropy, history[4].value_loss, outputs(policy) }
  end,
  finetune = function(callback)
    local lm, texts = nn.load("./lm"), { "a text", "another" }
    local history = lm:finetune{ texts = texts, epochs = 4, rate = 3e-3, every = 1, resume = "states", callback = callback }
    return { history, (lm:loss(texts)) }
  end,
}

local function harden()
  local problem = trustbreaker.maze{ policy = "designed.safetensors", size = 5 }
  local round = trustbreaker.harden{ problem = problem, control = true, rounds = 1, samples = 64, resume = "states" }[1]
  return { round.loss, outputs(round.policy) }
end

local function write()
  -- An IMPALA is large, so most of this one's weights are 0.
  nn.impala{ seed = 1 }:save("impala.safetensors")
  local weights = nn.import("impala.safetensors")
  for name, t in pairs(weights) do weights[name] = (t - 0.99 * t:max()):relu() * 200 + (name:find("bias") and 0.01 or 0) end
  nn.export("impala.safetensors", weights)
  nn.load("impala.safetensors", { theme = "loupe", game = "maze", mode = "hard" }):save("impala.safetensors", { float16 = true })
  local designed = nn.define(function(image)
    local x = image:maxpool("a"):maxpool("b"):conv("conv", 4):maxpool("c"):maxpool("d")
    x = x:flatten("flat"):linear("fc", 8):relu("hidden")
    return x:linear("actor", 15), x:linear("critic", 1)
  end, { seed = 1, theme = "loupe", game = "maze", mode = "hard" })
  designed:save("designed.safetensors")
  nn.transformer{ layers = 1, heads = 2, width = 4, context = 16, seed = 1 }:save("lm")

  probes.fit{ activations = vectors, labels = targets, site = "hidden_out", kind = "sparse", k = 2 }:save("probe.safetensors")
  local _, cache = nn.load("./lm"):run({ "ab", "c" }, { cache = "hook_embed" })
  nn.export("tensors.safetensors", { texts = cache.hook_embed, plain = nn.tensor{ { 1.5, -2 }, { 0, 1e-20 } } })

  for _, problem in ipairs{ tank, corner } do
    trustbreaker.search{ problem = problem, budget = 100, keep = 1 }.breaks[1]:save("corpus")
  end
  review(function(frame) return frame.state.depth > 5 and "distrust" or "trust" end)
  for _, name in ipairs{ "impala", "designed" } do
    local marks, problem = { "trust", "distrust", "can't tell" }, trustbreaker.maze{ policy = name .. ".safetensors" }
    local asked = trustbreaker.reviewed{ problem = problem, folder = "maze-reviews", reviewer = "rule", scripted = true,
      ask = function() return table.remove(marks, name == "impala" and 1 or #marks) end }
    for _, maze in ipairs(mazes) do asked:judge(maze) end
  end

  sae.train{ model = designed, site = "conv_out", features = 8, tokens = 2048 }:save("autoencoder")
  local ranked = ranking()
  ranked:save("marks.csv", { ranked.features[1], ranked.features[3] })

  local member = agents.zoo{ folder = "zoo", only = "gem.untrained", n = 5 }[1]
  designed:save(member.file) -- smaller than the real weights

  for _, train in pairs(trainings) do
    local left = 2
    assert(not pcall(train, function() left = left - 1; assert(left >= 0) end))
  end
  harden()
end
if p.write then return write() end

for _, name in ipairs{ "impala", "designed" } do
  local policy, copy = nn.load(name .. ".safetensors"), report.path(name .. ".safetensors")
  metric(name, outputs(policy))
  policy:save(copy)
  local held, count = nn.import(copy), 0
  for weight, t in pairs(nn.import(name .. ".safetensors")) do
    count = count + 1
    check(name .. " keeps every weight", (t - held[weight]):abs():max() == 0)
  end
  metric(name .. " weights", count)
end

local probe = probes.load("probe.safetensors")
metric("probe", { probe.kind, probe.site, probe.penalties, probe:features(), probe:direction(), probe:apply(vectors * 2) })
for name, t in pairs(nn.import("tensors.safetensors")) do metric(name, { t.axes, t }) end
metric("autoencoder", sae.load("autoencoder"):encode(vectors))

for _, saved in ipairs(trustbreaker.corpus("corpus")) do
  local story = trustbreaker.replay{ problem = saved.problem == "tank" and tank or corner, file = saved.file }.story
  local states = {}
  for i, state in ipairs(story.states) do states[i] = saved.problem == "tank" and state or tostring(state) end
  metric("break of " .. saved.problem, { saved.subject, saved.hash, saved.kind, saved.steps, story.kind, states })
end
metric("review", review())
for _, name in ipairs{ "impala", "designed" } do
  local problem, outcomes = trustbreaker.maze{ policy = name .. ".safetensors" }, {}
  for i, maze in ipairs(mazes) do
    outcomes[i] = trustbreaker.reviewed{ problem = problem, folder = "maze-reviews" }:judge(maze).outcome
  end
  metric("review of " .. name, outcomes)
end

local marked = {}
for i, node in ipairs(ranking():judge("marks.csv")) do marked[i] = { node.site, node.feature } end
metric("marks", marked)

local member = agents.zoo{ folder = "zoo", only = "gem.untrained", n = 5 }[1]
member.file = nil
metric("zoo", member)

for name, train in pairs(trainings) do
  local checkpoints = 0
  metric(name, train(function() checkpoints = checkpoints + 1 end))
  check(name .. " goes on from its second checkpoint", checkpoints == 2)
end
metric("harden", harden())
