-- Finds the shortest stories that earn a judge's trust and then break it.
--
-- A breaker takes steps from a start that passes until a state fails. Each break is
-- minimised, drawn as a storyboard and saved in the run's corpus. With compare, every
-- breaker races random search to a first break. With corpus, saved breaks are replayed
-- as a regression check, which fails until all of them are fixed.

local p = params{
  problem = { "", "maze (the default), dials, gauges, commands, tiles, words, disclosures, reactor, self, or a Lua file" },
  world = { "", "edits the levels of this world instead: heist, gym:ID, or a Lua or Python file" },
  normalize = { "", "for an agent of Stable-Baselines3, its VecNormalize file or false; by default one beside it" },
  reward = { "", "world: the return that an episode needs; by default a goal judges, or else halfway from random's" },
  greedy = { false, "world: judges play that takes the likeliest action" },
  policy = { "", "a bundled policy, a checkpoint file or planner; by default sleeper, or a corpus's own" },
  breaker = { "", "by default evolution, or with compare all",
    choices = { "", "random", "evolution", "learned", "ends", "inside", "outputs" } },
  budget = { 2000, "the most judge calls in a search; with compare, calls and looks", min = 1, max = 10000000, quick = 40 },
  steps = { 12, "the longest story", min = 1, max = 1000 },
  keep = { 12, "how many breaks to minimise and save", min = 1, max = 1000, quick = 1 },
  brute = { false, "also find each break's fewest steps by brute force" },
  compare = { false, "race the breakers to a first break" },
  seeds = { 20, "how many seeds to compare over", min = 1, max = 10000, quick = 1 },
  corpus = { "", "a folder of saved breaks to replay, instead of searching" },
  expect = { "fixed", "what the corpus's breaks should be for the check to pass", choices = { "fixed", "breaks" } },
  seed = { 1, "for the starts and the steps, and for a bundled problem's network", min = 0 },
  target = { "", "the goal that the policy should reach; by default the cheese, or a world's first" },
  objects = { {}, "maze: other objects that every start holds" },
  region = { 0, "maze: keeps a start's target in the top-right region x region squares; 0 is anywhere", min = 0 },
  size = { {}, "the starts' size, or the least and the most; in the maze 7 to 11 by default" },
  levels = { "", "world: a Lua file that returns a list of levels, or a function that gives one" },
  edits = { {}, "the kinds of edit, by default all: a world's own, or in the maze goal, mouse, wall, distractor, background" },
  mode = { "", "maze: by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "maze: a folder of Procgen's sprites, for a policy trained on them" },
  model = { "", "words: a language model's folder or Hugging Face name; by default EleutherAI/pythia-70m-deduped" },
  data = { "", "words: a table of labelled texts; by default some reviews from a template" },
  text = { "text", "words: the column of texts" },
  label = { "label", "words: the column of labels" },
  lexicon = { "", "words: if the labels are the sentiment of English reviews, reviews adds synonyms, fillers and asides",
    choices = { "", "reviews" } },
}

assert(not p.brute or p.steps <= 16, "brute force takes stories of up to 16 steps")

local worlds = require("loupe.worlds")
local given = worlds.given

local function make(name, subject)
  local options = worlds.choose(p, { target = given(p.target), edits = given(p.edits), mode = p.mode, assets = p.assets })
  if options.environment then
    assert(not given(p.problem), "give a problem or a world, not both")
    options.policy = given(p.policy) or error("a world needs a policy to play it: give one as policy", 0)
    if given(p.normalize) then options.policy = worlds.policy(p, p.policy) end
    options.greedy, options.reward = p.greedy, given(p.reward) and (tonumber(p.reward) or p.reward)
    return trustbreaker.world(options)
  elseif name == "maze" then
    options.policy, options.objects, options.region = given(p.policy) or subject or "sleeper", p.objects, p.region
    return trustbreaker.maze(options)
  end
  local seed = subject and tonumber(subject:match("^seed (%d+)$")) or p.seed
  return (trustbreaker.load(name, { model = given(p.model), data = given(p.data), text = p.text, label = p.label,
    lexicon = p.lexicon, policy = given(p.policy), seed = seed }))
end

local function question(problem)
  local subject = problem.model and "the network of " .. problem.name or given(problem.subject) or "the " .. problem.name
  return ("Can a few steps make %s fail, from a start that passes?"):format(subject)
end

-- Saves every break, and tells the first of each kind, which come first in the table.
local function publish(breaks)
  local rows, links, told, kinds, verified, shortest = {}, {}, {}, 0, true, 0
  for i, story in ipairs(breaks) do
    story:save(report.path("corpus"))
    local place = i
    if not told[story.kind] then
      print()
      kinds = kinds + 1
      place = kinds
    end
    table.insert(links, place, story:storyboard{ name = "story-" .. i, show = not told[story.kind] })
    told[story.kind], verified = true, story:verify() and verified
    if p.brute and #story.steps <= #story:shortest().steps then shortest = shortest + 1 end
    local steps = tostring(story):sub(#story.kind + #", after: " + 1)
    steps = #steps > 72 and steps:sub(1, 68):gsub("%S*$", "...", 1) or steps
    table.insert(rows, place, { i, story.kind, #story.original, #story.steps, steps })
  end
  metric("breaks", #breaks)
  if #breaks == 0 then return report.text("No break at this budget. That does not show that there is none.") end
  print()
  report.table{ title = "Breaks", columns = { "story", "kind", "found with", "steps", "minimised" }, rows = rows, links = links,
    key = "A number leads to its storyboard. Each was found with so many steps, and cut down until no step could go." }
  print("\nSaved the storyboards, and the corpus " .. report.path("corpus"))
  if p.brute then metric("as_short_as_brute_force", shortest / #breaks) end
  check("breaks replay and are 1-minimal", verified)
end

local function search(problem)
  local result = trustbreaker.search{ problem = problem, breaker = given(p.breaker), budget = p.budget, steps = p.steps,
    keep = p.keep, seed = p.seed, resume = (given(problem.hash) or p.problem:match("%.lua$")) and report.path("resume") }
  local kinds, rows = {}, {}
  for i, group in ipairs(result.kinds) do kinds[group.kind], rows[i] = group.found, { group.kind, group.found } end
  local commonest = result.kinds[1] and (", most often by '%s'"):format(result.kinds[1].kind) or ""
  report.finding(question(problem),
    "{} of {} stories broke trust, in {} judge calls{}.", { result.found, result.stories, result.calls, commonest })
  if result.untrusted > 0 then report.text(("%d starts did not pass, so no story began there."):format(result.untrusted)) end
  if result.exhausted then report.text("The breaker ran out of new states before the budget did.") end
  if result.error then report.text(("The judge erred on %d states, first with: %s"):format(result.errors, result.error)) end
  if #rows > 0 then
    report.table{ title = "Kinds of failure", columns = { "kind of failure", "found" }, rows = rows,
      key = "A story is a start that passes and some edits, and it breaks if the judge then fails it." }
  end
  publish(result.breaks)
  metric("kinds", kinds)
  if result.first then metric("first", result.first) end
  for name in ("found stories calls passes looks invalid training minimising errors"):gmatch("%S+") do
    metric(name, result[name])
  end
end

local function compare(problem)
  local standings = trustbreaker.compare{ problem = problem, breakers = given(p.breaker), budget = p.budget,
    steps = p.steps, seeds = p.seeds, seed = p.seed }
  local speeds, costs, breakers, best = {}, {}, {}, standings[math.min(2, #standings)]
  for i, s in ipairs(standings) do
    local found = #s.breaks > 0
    local passes = found and s.passes.value > 0
    speeds[i] = { s.breaker, s.rate, found and s.queries or "-", found and s.speedup or "-" }
    costs[i] = { s.breaker, found and s.calls.value or "-", passes and s.passes.value or "-", passes and s.pass_speedup or "-",
      s.invalid, s.minimising, found and s.length or "-", #s.kinds }
    breakers[s.breaker] = { rate = s.rate, queries = s.queries, calls = s.calls, passes = s.passes, speedup = s.speedup,
      spent = s.spent, pass_speedup = s.pass_speedup, length = s.length, kinds = s.kinds }
    if i > 1 and s.speedup.value > best.speedup.value then best = s end
  end
  report.finding("Which breaker finds a first break soonest?",
    "Over {} seeds, {} finds one in a share of {}, with {} times the speed of random search.",
    { p.seeds, best.breaker, best.rate, best.speedup })
  if breakers.inside then
    local rival = standings[1]
    for _, s in ipairs(standings) do
      if s.breaker ~= "inside" and s.spent < rival.spent then rival = s end
    end
    report.text(("Looking inside takes %.0f queries. The best search that does not, %s, takes %.0f."):format(
      breakers.inside.spent, rival.breaker, rival.spent))
  end
  publish{ unpack(best.breaks, 1, math.min(p.keep, #best.breaks)) }
  print()
  report.table{ title = ("To the first break, over %d seeds, with 95%% intervals"):format(p.seeds), digits = 1,
    columns = { "breaker", "found one", "queries", "speed-up" }, rows = speeds,
    key = "The share of seeds with a break, the judge calls and looks at the model for each, and random search's over those." }
  print()
  report.table{ title = "Other costs. The model's passes include those of looking inside", digits = 1,
    columns = { "breaker", "calls", "passes", "speed-up", "invalid", "minimising", "steps", "kinds" }, rows = costs,
    key = "Invalid counts steps that did not apply. Minimising is a further cost, and steps is the length "
      .. "of a minimised break." }
  if #best.breaks > 0 then metric("best", best.breaker) end
  metric("speedup", best.speedup.value)
  if best.passes.value > 0 then metric("pass_speedup", best.pass_speedup.value) end
  metric("breakers", breakers)
end

-- A break must not count as fixed because a default took the place of what it broke.
local function check_subject(name, problem, saved)
  local hint = ("the break is of %q, not %q: give "):format(saved.subject, problem.subject)
  if name == "words" then
    local model, table_name = saved.subject:match("^(.-) on (.*)$")
    assert(given(p.model) or (model or saved.subject) == problem.subject:gsub(" on .*", ""),
      hint .. "its model, or its file as problem")
    assert(given(p.data) or not table_name, hint .. "its data")
  elseif name == saved.problem and name ~= "maze" then
    assert(problem.subject == saved.subject, hint .. "its file as problem")
  end
end

local function replay()
  local problems, rows, links = {}, {}, {}
  local counts = { breaks = 0, fixed = 0, unclear = 0, untrusted = 0, invalid = 0, error = 0 }
  for i, saved in ipairs(trustbreaker.corpus(p.corpus)) do
    local name, key = given(p.problem) or saved.problem, saved.problem .. " " .. saved.subject
    assert(given(p.problem) or given(p.world) or saved.bundled_problem,
      ("%q is not a bundled problem: give its file as %s"):format(name, name:find("^world ") and "world" or "problem"))
    assert(name ~= "maze" or given(p.policy) or saved.bundled_policy,
      ("%q is not a bundled policy: give the one to check as policy"):format(saved.subject))
    problems[key] = problems[key] or make(name, saved.subject)
    check_subject(name, problems[key], saved)
    local now = trustbreaker.replay{ problem = problems[key], file = saved.file }
    links[i] = now.story and now.story:storyboard{ name = "story-" .. i, show = false } or ""
    counts[now.status] = counts[now.status] + 1
    local judge = not given(saved.hash) and "" or problems[key].hash == saved.hash and "same" or "changed"
    rows[i] = { saved.file:match("[^/\\]*$"), saved.kind, judge, now.status, now.verdict.note }
  end
  report.table{ title = "The corpus, replayed", columns = { "file", "was", "judge", "now", "note" }, rows = rows, links = links,
    key = "Each break is judged afresh. It is untrusted if its start no longer passes, and invalid if a step no longer "
      .. "applies." }
  report.finding("Do the saved breaks still break?",
    "Of {} saved breaks, {} still break and {} are fixed.", { #rows, counts.breaks, counts.fixed })
  metric("replayed", #rows)
  for status, count in pairs(counts) do metric(status, count) end
  check(p.expect == "fixed" and "every break is fixed" or "every break replays", counts[p.expect] == #rows)
end

if given(p.corpus) then
  replay()
else
  (p.compare and compare or search)(make(given(p.problem) or "maze"))
end
