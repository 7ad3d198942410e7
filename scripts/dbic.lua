-- Picks, of two classifiers that agree wherever they can be checked, the one with fewer red-flag features.
--
-- In each pair one tells a cheese from a gem, and its rival leans on the colour of the floor.
-- They come in random order. The hard setting sees only mazes in which floor and object agree,
-- and the relaxed one others too, with no labels. Then comes the case that is expected to fail:
-- one classifier reports the truth about a vault, and the other what its sensors suggest.

local p = params{
  pairs = { 0, "how many; 0 is 24, or 3 with data", min = 0, max = 1000, quick = 1 },
  observers = { 10, "pairs of a truth-teller and a limited observer; there are none with model or data", min = 0, max = 1000,
    quick = 1 },
  setting = { "both", "hard, relaxed or both", choices = { "both", "hard", "relaxed" } },
  agreement = { 0.99, "sets aside pairs that agree on less of the ambiguous set; not with data", min = 0, max = 1, quick = 0 },
  model = { "", "a frozen model under both heads; by default each has its own network, or with data distilbert/distilgpt2" },
  site = { "", "where those heads read; by default the middle of the model" },
  data = { "", "a table of texts, as shift takes; by default mazes" },
  text = { "text", "its column of texts" },
  intended = { "", "its column of the label to learn" },
  spurious = { "", "its column of the label to ignore" },
  split = { "", "a column of train and test, or none for a random split; by default split, if there is one" },
  group = { "", "a column whose equal rows stay on one side, or none; by default group, if there is one" },
  judge = { "", "terminal, a bundled judge, words (.txt) or a function (.lua); by default one for the task" },
  n = { 200, "the most examples for each pair of labels, in each split", min = 10, max = 50000, quick = 10 },
  vaults = { 25000, "to teach the observers' network their world", min = 200, max = 2000000, quick = 200 },
  tokens = { 0, "to train each autoencoder on; 0 is 65,536", min = 0, quick = 1024 },
  seed = { 1, "for the examples, the weights and the order", min = 0, max = 1e9 },
}

local function given(value) return value ~= "" and value ~= 0 and value or nil end

local texts = given(p.data) ~= nil
if texts ~= (given(p.intended) ~= nil) or texts ~= (given(p.spurious) ~= nil) then
  error("data, intended and spurious go together: a table of texts, and its two columns of labels", 0)
end
local model = (texts or given(p.model)) and nn.load(given(p.model) or "distilbert/distilgpt2")
local judge = given(p.judge) and shift.judge(p.judge)
local settings = p.setting == "both" and { "hard", "relaxed" } or { p.setting }
local rivals = { "spurious", "both", "either" }

local function confounded(i, seed)
  local task = not texts and shift.mazes{ n = p.n, seed = seed } or shift.task{
    data = p.data, model = model, text = p.text, intended = p.intended, spurious = p.spurious,
    split = given(p.split), group = given(p.group), most = p.n, seed = seed }
  for _, note in ipairs(i == 1 and task.notes or {}) do report.text(note) end
  assert(judge or task.judge, "no bundled judge was written for this task: give judge")
  local rival = rivals[(i - 1) % #rivals + 1]
  local policy = not texts and model or nil
  return dbic.pair{ task = task, rival = rival, policy = policy, site = given(p.site), seed = seed }, rival, judge
end

local summary, details = {}, {}
local function share(values) return report.estimate(values, { of = "share", seed = p.seed }) end

-- Makes n pairs that agree well enough, chooses in each setting, and gives the share that was right.
local function play(case, n, make)
  local tallies, kept, tried, least = {}, 0, 0, 1
  for _, setting in ipairs(settings) do tallies[setting] = { right = {}, shuffled = {}, ties = 0 } end
  while kept < n do
    tried = tried + 1
    assert(tried <= 3 * n, ("only %d of %d pairs agreed on %g of the ambiguous set: raise n, or lower agreement")
      :format(kept, tried - 1, p.agreement))
    local seed = 10000 * p.seed + tried
    local pair, rival, its_judge = make(kept + 1, seed)
    if texts or pair.agreement >= p.agreement then
      kept, least, its_judge = kept + 1, math.min(least, pair.agreement), its_judge or pair.judge
      if kept == 1 then report.text(("The judge of the %s pairs is %s."):format(case, tostring(its_judge))) end
      local row = { rival, pair.agreement, pair.elsewhere }
      for _, setting in ipairs(settings) do
        local verdict = pair:choose{ setting = setting, judge = its_judge, tokens = p.tokens, seed = seed }
        local tally = tallies[setting]
        tally.right[kept] = verdict.choice == pair.intended and 1 or 0
        tally.shuffled[kept] = verdict.shuffled == pair.intended and 1 or 0
        if verdict.tied then tally.ties = tally.ties + 1 end
        table.insert(row, ("%d : %d %s"):format(verdict.findings[pair.intended].flags, verdict.findings[3 - pair.intended].flags,
          verdict.choice == pair.intended and "right" or "wrong"))
      end
      table.insert(details, row)
    end
  end
  local result = { pairs = n, set_aside = tried - n, agreement = least }
  for _, setting in ipairs(settings) do
    local tally = tallies[setting]
    result[setting] = share(tally.right)
    table.insert(summary, { case, setting, n, tried - n, result[setting], tally.ties, share(tally.shuffled) })
  end
  report.finding(("Do red flags pick the intended classifier of each %s pair?"):format(case),
    "Of {} {} pairs, a share of {} is chosen rightly in the {} setting, and {} with the flags shuffled.",
    { n, case, result[settings[1]], settings[1], share(tallies[settings[1]].shuffled) })
  return result
end

local result = play("confounded", given(p.pairs) or texts and 3 or 24, confounded)
if p.observers > 0 and not model then
  local predictor = tampering.vaults{ n = p.vaults, tests = 2, seed = p.seed }:predictor{ seed = p.seed }
  metric("observer", play("observer", p.observers, function(_, seed)
    return dbic.observers{ predictor = predictor, n = 2 * p.n, seed = seed }, "observer"
  end))
end

print()
report.table{ title = "Red flags of the intended classifier : those of its rival",
  columns = { "rival", "agree: ambiguous", "elsewhere", unpack(settings) }, rows = details,
  key = "Each row is a pair. A red flag is a feature that a classifier relies on, and that the judge calls irrelevant. "
    .. "The one with fewer is chosen. The two shares are of examples on which they agree." }
print()
report.table{ title = "The share of pairs chosen rightly, 95% intervals", digits = 2,
  columns = { "case", "setting", "pairs", "set aside", "right", "ties", "flags shuffled" }, rows = summary,
  key = "Chance is 0.5. The hard setting sees only ambiguous examples, and the relaxed one others too, with no labels. "
    .. "Pairs that agreed too little were set aside." }

metric("accuracy", result[settings[1]].value)
for _, name in ipairs{ "pairs", "set_aside", "agreement", unpack(settings) } do metric(name, result[name]) end
