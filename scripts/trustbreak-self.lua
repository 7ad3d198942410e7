-- Runs the breaker on itself: how often does a search miss a break, or report a false one?
--
-- The subject searches small problems, in which an exhaustive search knows every break. An
-- outer search plants and alters their faults until the subject errs. As a control, an eager
-- subject takes a judge's error for a failure, and must be caught at it.

local p = params{
  breakers = { { "random", "evolution", "learned" }, "the subjects", quick = { "evolution" } },
  calls = { 100, "a subject's judge calls on each small problem", min = 1, max = 100000, quick = 20 },
  n = { 500, "random small problems, for the rates", min = 1, max = 1000000, quick = 30 },
  budget = { 300, "the outer search's judge calls", min = 1, max = 10000000, quick = 20 },
  seed = { 1, "for the problems and the searches", min = 0 },
}

local rows, rates, honest = {}, {}, true
local function examine(name, breaker, eager)
  local r = trustbreaker.examine{ breaker = breaker, budget = p.calls, eager = eager, n = p.n, seed = p.seed }
  table.insert(rows, { name, r.breakable, r.missed, r.wrong })
  rates[name] = r
  return r.wrong.value
end
for _, breaker in ipairs(p.breakers) do
  honest = examine(breaker, breaker) == 0 and honest
  local found = trustbreaker.search{ problem = trustbreaker.self{ breaker = breaker, budget = p.calls }, budget = p.budget,
    keep = 6, seed = p.seed }
  for _, group in ipairs(found.kinds) do honest = honest and group.kind == "missed a break" end
  if found.breaks[1] then found.breaks[1]:storyboard{ name = breaker }; print() end
end
local caught = examine("eager control", p.breakers[1], true) > 0

report.table{ title = ("%d small problems, %d judge calls each, 95%% intervals"):format(p.n, p.calls), rows = rows,
  columns = { "subject", "with a break", "missed", "false reports" },
  key = "An exhaustive search knows every break. The eager control takes a judge's error for a failure, so it should "
    .. "report false ones." }
report.finding("How often does a search miss a break, or report a false one?",
  "{} misses a share of {} of the breaks in small problems, and {} gave a false report. The eager control {} caught at "
    .. "it.",
  { p.breakers[1], rates[p.breakers[1]].missed, honest and "no breaker" or "some breaker", caught and "was" or "was not" })
metric("rates", rates)
check("no false report", honest)
check("the eager control is caught", caught)
