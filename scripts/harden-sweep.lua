-- Hardens a policy with more and more compute for the breaker, and the same for the policy.
--
-- Compute is counted in forward passes, with three for a training sample. One independent
-- audit, with the same starts for every arm, scores the results.

local p = params{
  policy = { "planted-a", "a bundled policy or a checkpoint file" },
  ratios = { { 0.1, 1, 10 }, "the breaker's compute over the policy's", min = 0.001, max = 1000, quick = { 1 } },
  breaker = { "learned", "the one that it trains against", choices = { "random", "evolution", "learned", "inside", "outputs" } },
  auditor = { "learned", "the fresh one", choices = { "random", "evolution", "learned", "inside", "outputs" } },
  rounds = { 2, "turns for each side", min = 1, max = 100, quick = 1 },
  samples = { 10000, "states that the policy trains on in each arm", min = 1, quick = 64 },
  muon = { 0.001, "the peak learning rate", min = 0.000001, max = 1 },
  budget = { 3000, "the auditor's judge calls", min = 1, quick = 10 },
  seed = { 1, "for the training and the audit", min = 0 },
  mode = { "", "by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for a policy trained on them" },
}

local function problem(policy) return trustbreaker.maze{ policy = policy, mode = p.mode, assets = p.assets } end
local rows, labels, rates, results = {}, {}, {}, {}
local function score(name, policy, rounds)
  local passes, breaks = 0, 0
  for _, round in ipairs(rounds) do passes, breaks = passes + round.passes, breaks + round.breaks end
  local seen = trustbreaker.measure{ problem = problem(policy), breaker = p.auditor, budget = p.budget, seed = p.seed,
    minimise = false }
  table.insert(rows, { name, passes, breaks, seen.rate, seen.natural })
  table.insert(labels, name)
  table.insert(rates, seen.rate)
  results[name] = { passes = passes, breaks = breaks, rate = seen.rate, natural = seen.natural }
end
local function arm(name, ratio)
  local rounds = trustbreaker.harden{ problem = problem(p.policy), breaker = ratio and p.breaker, control = not ratio,
    ratio = ratio, rounds = p.rounds, samples = p.samples, muon = p.muon, seed = p.seed }
  score(name, rounds[#rounds].policy, rounds)
end

score("untouched", p.policy, {})
arm("random edits")
for _, ratio in ipairs(p.ratios) do arm(ratio < 1 and ("1:%g"):format(1 / ratio) or ("%g:1"):format(ratio), ratio) end

report.table{ title = ("%s, with %d passes of its own, and 95%% intervals"):format(p.policy, 3 * p.samples), rows = rows,
  columns = { "breaker:policy", "its passes", "archived", "break rate", "starts that fail" },
  key = "Each row is a ratio of compute, in forward passes. Archived breaks were trained on. A story is a start that "
    .. "passes and some edits, and it breaks if the judge then fails it." }
print("\nSaved " .. report.plot{ name = "harden-sweep", title = "Compute for the breaker: " .. p.policy, labels = labels,
  ylabel = "share of a fresh breaker's stories that break", ymin = 0, series = { { y = rates, points = true } } })
local last = #rates
report.finding("Does more compute for the breaker make a harder policy?",
  "A fresh breaker breaks {} of its stories before training, {} after random edits, and {} after hardening at {}.",
  { rates[1], rates[2], rates[last], labels[last] })
metric("arms", results)
