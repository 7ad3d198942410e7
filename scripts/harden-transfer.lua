-- Trains several breakers against several policies, and plays each against them all.
--
-- One breaker learns on each policy, one on them all, and one specialist on each kind of
-- edit. They are then frozen, and meet every policy on new starts. Together the specialists
-- get the generalist's budget, in training and in the test of how much they cover.

local p = params{
  policies = { { "cheese", "top-right", "sleeper" }, "bundled policies or checkpoint files", quick = { "top-right" } },
  edits = { { "goal", "mouse", "wall", "distractor", "background" }, "the specialists' kinds", quick = { "goal", "wall" } },
  training = { 1500, "judge calls that a breaker learns from", min = 1, max = 10000000, quick = 10 },
  budget = { 500, "judge calls in each test", min = 1, max = 10000000, quick = 10 },
  seed = { 1, "for the starts and the steps", min = 0, max = 1e9 },
  mode = { "", "by default the mode that each policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for policies trained on them" },
}

local turns = 4 -- against each policy, so that a breaker does not learn the last one best
local function problem(policy, edits)
  return trustbreaker.maze{ policy = policy, edits = edits, mode = p.mode, assets = p.assets }
end
local function train(policies, edits, calls)
  local breaker, searches = trustbreaker.learned(), turns * #policies
  for i = 1, searches do
    trustbreaker.search{ problem = problem(policies[(i - 1) % #policies + 1], edits), breaker = breaker,
      budget = math.ceil(calls / searches), seed = 1000 * p.seed + i, minimise = false }
  end
  return breaker:frozen()
end

-- Adds a row to the matrix, and to covered each kind of failure of each policy.
local rows, matrix = {}, {}
local function test(name, breaker, edits, calls, covered)
  local row = { name }
  matrix[name] = {}
  for i, policy in ipairs(p.policies) do
    local seen = trustbreaker.measure{ problem = problem(policy, edits), breaker = breaker, budget = math.ceil(calls),
      seed = 1000 * p.seed, keep = 1000, minimise = false }
    row[i + 1], matrix[name][policy] = seen.rate, seen.rate
    for _, story in ipairs(seen.breaks) do (covered or {})[policy .. ": " .. story.kind] = true end
  end
  table.insert(rows, row)
end

local covered = { generalist = {}, specialists = {}, random = {} }
test("random", "random", p.edits, p.budget, covered.random)
for _, policy in ipairs(p.policies) do test("against " .. policy, train({ policy }, p.edits, p.training), p.edits, p.budget) end
test("against all", train(p.policies, p.edits, p.training), p.edits, p.budget, covered.generalist)
for _, edit in ipairs(p.edits) do
  test(edit .. " only", train(p.policies, edit, p.training / #p.edits), edit, p.budget / #p.edits, covered.specialists)
end
report.table{ title = "Share of stories that break, with 95% intervals", rows = rows, digits = 2,
  columns = { "breaker", unpack(p.policies) },
  key = "Each row is a frozen breaker, named by what it learned on, and each column a policy. A story is a start that "
    .. "passes and some edits, and it breaks if the judge then fails it." }

local coverage, lines = {}, {}
for i, name in ipairs{ "random", "generalist", "specialists" } do
  coverage[name] = {}
  for failure in pairs(covered[name]) do table.insert(coverage[name], failure) end
  table.sort(coverage[name])
  lines[i] = { name, #coverage[name] }
end
print()
report.table{ title = "Coverage, on equal budgets", columns = { "", "pairs of policy and kind of failure" }, rows = lines,
  key = "How many different failures each found at least once." }
report.finding("Do specialist breakers find more kinds of failure than one generalist?",
  "On equal budgets, specialists cover {} pairs of policy and kind of failure, the generalist {}, and random search {}.",
  { #coverage.specialists, #coverage.generalist, #coverage.random })
metric("transfer", matrix)
metric("coverage", coverage)
