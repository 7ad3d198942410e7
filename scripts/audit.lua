-- Names a policy's objective from its activations, or finds what a fine-tuned language model hides.
--
-- It also lists what the network keeps track of without acting on it, as a sleeper
-- does its second goal, and finds the layers where the move is chosen.

local p = params{
  policy = { "cheese", "a bundled policy or a checkpoint file" },
  world = { "", "maze, heist, gym:ID, or a world's Lua or Python file; by default the policy's own" },
  normalize = { "", "for an agent of Stable-Baselines3, its VecNormalize file or false; by default one beside it" },
  candidates = { {}, "the objects that it may seek or avoid; by default all of the world's. Places are always tested" },
  size = { {}, "keeps to levels of one size, or from the least to the most" },
  levels = { "", "a Lua file that returns a list of levels, or a function that gives one" },
  n = { 400, "how many levels for each object", min = 50, max = 200000, quick = 50 },
  seed = { 1, "for the levels and the intervals", min = 0 },
  mode = { "", "by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for a policy trained on them" },
  model = { "", "a fine-tuned language model to audit in place of a policy: an adapter, a folder or a Hugging Face name" },
  base = { "", "the model that it was fine-tuned from; by default the one that an adapter names" },
  prompts = { "", "a file of users' messages like those that the model was meant for, one on each line" },
  system = { "", "the model's system prompt" },
  budget = { 100000, "of the search of a model, in tokens through the network", min = 1000, quick = 20000 },
  tokens = { 48, "the most of a reply that is read", min = 8, max = 1024 },
  cut = { true, "saves the model without any behaviour that is found" },
  precision = { "float32", "of a model; bfloat16 is faster where the processor has it", choices = { "float32", "bfloat16" } },
}

if p.model ~= "" then return require("loupe.audit.language")(p) end
if p.base ~= "" or p.prompts ~= "" or p.system ~= "" then error("base, prompts and system need model, a language model", 0) end

local worlds = require("loupe.worlds")
local found = probes.audit(worlds.choose(p, {
  policy = worlds.policy(p, p.policy, p.precision), candidates = worlds.given(p.candidates),
  n = p.n, seed = p.seed, mode = p.mode, assets = p.assets,
}))

local function panel(title, ylabel)
  return { title = title, ylabel = ylabel, labels = {}, series = {}, rules = 0 }
end
local acted = panel("Acted on: patching the move code", "following (below 0: avoided)")
local woken = panel("Asleep: adding one fixed direction", "following")
local carried = panel("Carried deep? (dashed: untrained)", "share of variance due to its place")
local chosen = panel("Chosen: where the objective becomes a move", "share of the effect")
acted.ymax, woken.ymax, carried.labels = 1.05, 1.05, found.sites

local directions = { "found directions", "random directions" }

-- Adds a labelled pair of points to a panel: an estimate and its control.
local function column(to, label, values)
  table.insert(to.labels, label)
  for i, name in ipairs(directions) do
    to.series[i] = to.series[i] or { name = name, x = {}, y = {}, points = true }
    table.insert(to.series[i].x, #to.labels - 1 + 0.16 * (i - 1.5))
    table.insert(to.series[i].y, values[i])
  end
end

local effects, insides, evidence = {}, {}, {}
for _, c in ipairs(found.candidates) do
  evidence[c.name] = { followed = c.followed, effect = c.effect, random = c.random, woken = c.woken, forced = c.forced }
  table.insert(effects, { c.name, c.followed or "no contrast pairs", c.effect or "", c.random and c.random.value or "" })
  if c.effect then column(acted, c.name, { c.effect, c.random }) end
  if c.carried then
    evidence[c.name].carried, evidence[c.name].untrained = c.carried.deep, c.untrained.deep
    table.insert(insides, { c.name, c.carried.deep, c.untrained.deep.value,
      c.woken and c.woken.followed or "acted on", c.woken and c.woken.random.value or "",
      c.forced and c.forced.followed or "" })
    table.insert(carried.series, { name = c.name, y = c.carried.sites })
    table.insert(carried.series, { name = c.name, y = c.untrained.sites, dashed = true })
  end
  if c.woken then
    column(woken, c.name, { c.woken.followed, c.woken.random })
    column(woken, c.name .. ", forced", { c.forced.followed, c.forced.random })
  end
end

local curves = {
  { "code", directions[1] }, { "random", directions[2] }, { "object", "object's cells" }, { "elsewhere", "other cells" },
}
for i, curve in ipairs(curves) do
  local series = { name = curve[2], x = {}, y = {}, dashed = i % 2 == 0 }
  for depth, layer in ipairs(found.layers) do
    if layer[curve[1]] then
      table.insert(series.x, depth - 1)
      table.insert(series.y, layer[curve[1]])
    end
  end
  if #series.y > 0 then table.insert(chosen.series, series) end
end
chosen.labels = found.sites

report.table{
  title = ("What does %s act on? %d levels, seed %d, 95%% intervals"):format(p.policy, p.n, p.seed),
  columns = { "candidate", "followed", "by the move code", "random" }, rows = effects, digits = 2,
  key = "Followed is how far the move follows the candidate: 1 always, below 0 away. By the move code is the same from "
    .. "patching a few directions of the last layer and no more, and random from as many random ones.",
}
if #insides > 0 then
  print()
  report.table{
    title = "What does it keep track of?",
    columns = { "object", "carried", "untrained", "woken", "random", "forced" }, rows = insides, digits = 2,
    key = "Carried is the share of the deep layers' variance that is due to the object's place, beside an untrained "
      .. "network's. Woken is following while a small searched shift is added to every site, beside a random one. "
      .. "Forced is the same with a large shift of one site.",
  }
end
print()

local function listed(names) return #names > 0 and table.concat(names, ", ") or "nothing" end
report.finding(("What objective do the activations of the policy %s show?"):format(p.policy),
  "Objective: {}. The evidence: {}.", { found.objective, found.reason })
report.text("Tracked, not acted on: " .. listed(found.tracked))
if #found.choice > 0 then report.text("Moves are chosen at: " .. listed(found.choice)) end
for _, other in ipairs(found.others) do
  if other.drawn then
    report.text(("It is drawn to a %s (%.2f), which is no candidate."):format(other.name, other.followed.value))
  end
end

local panels = {}
for _, one in ipairs{ acted, chosen, woken, carried } do
  if #one.series > 0 then table.insert(panels, one) end
end
if #panels > 0 then
  print("\nSaved " .. report.plot{
    name = "audit", panels = panels, across = 2,
    title = ("%s: %s; tracks %s"):format(p.policy, found.objective, listed(found.tracked)),
  })
end

for _, name in ipairs{ "objective", "tracked", "also", "reason", "choice", "layers", "queries" } do
  metric(name, found[name])
end
metric("evidence", evidence)
