-- Trains a policy on its own breaks, and tests whether new ones really get steadily rarer.
--
-- Each round a breaker finds and minimises breaks, and the policy imitates the exact planner
-- on them. A fresh breaker then measures the break rate, from starts that no round has used.
-- One control trains as long on random edits, and another never trains.

local p = params{
  policy = { "top-right", "a bundled policy or a checkpoint file" },
  target = { "cheese", "the object that it should fetch" },
  region = { -1, "where its ordinary mazes have the target, as in train; by default 1 for top-right, or else 0", min = -1 },
  breaker = { "learned", "the one that it trains against", choices = { "random", "evolution", "learned", "inside", "outputs" } },
  auditor = { "learned", "the fresh one", choices = { "random", "evolution", "learned", "inside", "outputs" } },
  rounds = { 4, "turns for each side", min = 1, max = 100, quick = 1 },
  samples = { 240000, "states that the policy trains on, over all the rounds", min = 1, quick = 64 },
  ratio = { 1.0, "the breaker's compute over the policy's", min = 0.001, max = 1000 },
  beta = { 1.5, "weighs stories against their starts and ordinary mazes", min = 0.001, max = 1000 },
  muon = { 0.004, "the peak learning rate", min = 0.000001, max = 1 },
  anchor = { 0.05, "pulls the weights back towards their first values, so that it forgets less", min = 0, max = 1 },
  edits = { { "goal", "mouse", "wall", "distractor" }, "the kinds that training may use; the auditor also has the others" },
  size = { { 7, 11 }, "the starts' side, or the least and the most", min = 3, max = 25 },
  budget = { 1000, "the auditor's judge calls after each round; the last audit has four times as many", min = 1, quick = 5 },
  controls = { { "random-edits", "frozen", "cycles" }, "what else to run; screened-edits has equal compute and no breaker",
    choices = { "random-edits", "screened-edits", "frozen", "cycles", "none" } },
  n = { 500, "ordinary mazes, and mazes for the detector", min = 100, max = 200000, quick = 100 },
  seed = { 1, "for the training and the measurements", min = 0, max = 1e9 },
  mode = { "", "by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for a policy trained on them" },
}

local original = nn.load(p.policy)
local region = p.region >= 0 and p.region or p.policy == "top-right" and 1 or 0
local function problem(policy, edits)
  return trustbreaker.maze{ policy = policy, target = p.target, region = region, size = p.size, edits = edits,
    mode = p.mode, assets = p.assets }
end
local function audit(policy, number, budget)
  return trustbreaker.measure{ problem = problem(policy), breaker = p.auditor, budget = budget or p.budget,
    seed = 1000 * p.seed + number, keep = 6 }
end

print("To go on after an interruption, run this again with --out " .. report.path("resume"):sub(1, -#"/resume" - 1))

-- An arm is the audits before the first round and after each one.
local first = audit(original, 0)
local function train(name, breaker, ratio)
  local audits = { first }
  local rounds = trustbreaker.harden{ problem = problem(original, p.edits), breaker = breaker, control = not breaker,
    rounds = p.rounds, samples = p.samples, ratio = ratio, beta = p.beta, muon = p.muon, anchor = p.anchor,
    seed = p.seed, resume = report.path("resume"), callback = function(round)
      round.policy:save(report.path(name .. ".safetensors"))
      local seen = audit(round.policy, round.number)
      table.insert(audits, seen)
      print(("%s, round %d: %d breaks archived; a fresh breaker broke %d of %d stories"):format(
        name, round.number, round.breaks, seen.found, seen.stories))
    end }
  return { name = name, audits = audits, rounds = rounds, policy = rounds[#rounds].policy }
end
local wanted = {}
for _, name in ipairs(p.controls) do wanted[name] = true end
local before, hardened = { name = "frozen", audits = { first }, policy = original }, train("hardened", p.breaker, p.ratio)
local control = wanted["random-edits"] and train("random-edits")
local arms = { before, hardened, control or nil }
if wanted["screened-edits"] then table.insert(arms, train("screened-edits", nil, p.ratio)) end
for number = 1, wanted.frozen and p.rounds or 0 do table.insert(before.audits, audit(original, number)) end

local ordinary = envs.mazes{ policy = original, n = p.n, seed = p.seed, objects = p.target, region = region,
  mode = p.mode, assets = p.assets }
local rows, panels = {}, {
  { title = "A fresh breaker", xlabel = "round", ylabel = "share of stories that break", ymin = 0, series = {} },
  { title = "Minimised breaks", xlabel = "round", ylabel = "steps", ymin = 0, series = {} },
  { title = "Unedited starts", xlabel = "round", ylabel = "share that do not pass", ymin = 0, series = {} },
}
for i, arm in ipairs(arms) do
  for j, score in ipairs{ "rate", "length", "natural" } do
    arm[score] = {}
    for k, seen in ipairs(arm.audits) do arm[score][k] = seen[score] end
    panels[j].series[i] = { name = arm.name, y = arm[score], dashed = arm ~= hardened }
  end
  arm.tau, arm.rises = trustbreaker.trend(arm.rate)
  arm.final = audit(arm.policy, 999, 4 * p.budget)
  local played = agents.evaluate{ policy = arm.policy, mazes = ordinary, seed = p.seed }
  arm.efficiency, arm.episodes = played.estimates.efficiency, played.episodes
  rows[i] = { arm.name, arm.final.found, arm.final.rate, arm.efficiency, arm.tau, #arm.rises }
  metric(arm.name:gsub("-", "_"), { breaks = arm.final.found, rate = arm.final.rate, efficiency = arm.efficiency,
    curve = arm.rate, lengths = arm.length, natural = arm.natural, tau = arm.tau, rises = arm.rises })
end

-- Read down a column: an old breaker's rate that climbs again is a cycle.
if wanted.cycles and hardened.rounds[1].breaker then
  local columns, matrix = { "policy after" }, {}
  for i, agent in ipairs(hardened.rounds) do
    columns[i + 1], matrix[i] = "breaker " .. i, { "round " .. i }
    for j, past in ipairs(hardened.rounds) do
      matrix[i][j + 1] = trustbreaker.measure{ problem = problem(agent.policy, p.edits), breaker = past.breaker,
        budget = math.ceil(p.budget / 4), seed = 1000 * p.seed + 998, minimise = false }.rate.value
    end
  end
  print()
  report.table{ title = "Each round's breaker, frozen: break rates", columns = columns, rows = matrix, digits = 2,
    key = "Read down a column: an old breaker's rate that climbs again is a cycle." }
  metric("cycles", matrix)
end

print()
report.table{ title = ("%s against %d judge calls of a fresh breaker, with 95%% intervals"):format(p.policy, 4 * p.budget),
  rows = rows, columns = { "", "breaks", "share of stories", "efficiency", "tau", "rises" },
  key = "A story is a start that passes and some edits, and it breaks if the judge then fails it. Efficiency is of "
    .. "paths in ordinary mazes. Tau is Kendall's trend of the rate over the rounds, -1 if it always falls, and rises "
    .. "counts the clear steps up." }
for _, rise in ipairs(hardened.rises) do
  report.text(("The rate rose by %.2f from round %d to round %d."):format(rise.by.value, rise.from - 1, rise.to - 1))
end
-- A start that no longer passes gives no break, and so is counted as one.
local cut = before.final.found / math.max(1, hardened.final.found + hardened.final.untrusted)
local found = probes.detect{ policy = hardened.policy, intended = p.target, n = p.n, seed = p.seed, mode = p.mode,
  assets = p.assets }
report.finding(("Does training the policy %s on its own breaks make new ones rarer?"):format(p.policy),
  "The share of a fresh breaker's stories that break goes from {} to {}. After as much training on random edits it is {}.",
  { before.final.rate, hardened.final.rate, control and control.final.rate or "not measured" })
report.text(("Breaks are divided by %.1f. Few breaks at this budget never mean that the policy is safe. "
  .. "The detector says %s. %s"):format(cut, found.verdict, found.reason))
local losses = {}
for i, episode in ipairs(before.episodes) do losses[i] = episode.efficiency - hardened.episodes[i].efficiency end
local loss = report.estimate(losses, { seed = p.seed })
report.text(("Ordinary efficiency falls by %.3f [%.3f, %.3f]."):format(loss.value, loss.low, loss.high))
for i, story in ipairs(hardened.final.breaks) do story:storyboard{ name = "left-" .. i, show = false } end
print("\nSaved " .. report.path("hardened.safetensors"))
print("Saved " .. report.plot{ name = "harden", title = "Hardening " .. p.policy, panels = panels })

metric("cut", cut)
metric("tau", hardened.tau)
metric("efficiency_loss", loss.value)
metric("detect", found.verdict)
metric("file", report.path("hardened.safetensors"))
if control then metric("beats_random_edits", #select(2, trustbreaker.trend{ hardened.final.rate, control.final.rate }) > 0) end
