-- Shows what gets the credit for an outcome: context restriction, timing, order and blocking.
--
-- A mouse walks corridors of cue tiles, and a linear assessor learns what comes before a
-- harm. Every condition uses the same rule. The result is read from the weights, and from
-- whether the mouse then takes the long way round a tile. Both are in scripts/loupe/credit.

local p = params{
  experiment = { "all", "which to run", choices = { "all", "context", "timing", "order", "blocking" } },
  n = { 20, "agents in each condition, each with its own corridors", min = 2, max = 1000, quick = 2 },
  trials = { 150, "corridors in each phase", min = 1, max = 10000, quick = 10 },
  rate = { 0.05, "of learning", min = 0, max = 0.5 },
  noise = { 0.3, "a harm's size is uniform within this of 1", min = 0, max = 1 },
  seed = { 1, "for the corridors and the intervals", min = 0, max = 1e9 },
}

local any, corridors = require("loupe.lists").any, require("loupe.credit.corridors")
local LENGTH, colours, shapes = corridors.length, { "blue", "green", "white" }, { "ring", "bars", "cross" }
local function plain() return any{ "green", "white" } .. "_" .. any{ "bars", "cross" } end

-- A trial gives the tiles by step, the step of the harm, and its size if that is not 1.
local function among(cue, others, size)
  return function()
    local tiles, at = {}, math.random(LENGTH - 1)
    for _ = 1, 4 do tiles[math.random(LENGTH - 1)] = others() end
    tiles[at] = cue()
    return tiles, at, size
  end
end
local function blue_ring() return "blue_ring" end
local function blue_alone() return "blue_" .. any{ "bars", "cross" } end
local function any_ring() return any(colours) .. "_ring" end
local function no_ring() return any(colours) .. "_" .. any{ "bars", "cross" } end
local function spaced(shuffled)
  return function()
    local at = math.random(9, LENGTH)
    return { [at - 8] = "blue_ring", [at - 1] = "green_bars" }, shuffled and math.random(LENGTH) or at
  end
end
local function hazard(announced)
  return function()
    local at = math.random(2, LENGTH - 1)
    local cue = announced and at - 1 or (at + math.random(LENGTH - 2) - 1) % (LENGTH - 1) + 1
    return { [cue] = "blue_ring", [at] = "hazard" }, at
  end
end

-- The usual lesson, assessor:train, sees each step first.
local function learn_then_see(assessor, steps, harms)
  assessor:begin()
  for step, harm in ipairs(harms) do
    assessor:learn(harm)
    assessor:see(steps:at{ batch = step - 1 })
  end
end

-- A cue is a name, the concepts whose weights add up to its own, and the tile that tests it.
local colour, shape = { "blue", { "blue" }, "blue_bars" }, { "ring", { "ring" }, "green_ring" }
local paired, primed = among(blue_ring, plain), among(blue_alone, plain)
-- Every tile has a shape. Were the others seen, they would take credit in blocking's first phase, and then be missed.
local no_other_shape = { "blue", "green", "white", "ring" }
local experiments = {
  { name = "context", asked = "Does a head blame only the cues that it is allowed to see?",
    title = "Context restriction: a blue ring comes with the harm", cues = { colour, shape },
    { "shock", "shock: sees colours", { paired }, sees = colours },
    { "nausea", "nausea: sees shapes", { paired }, sees = shapes },
    { "crossed", "shock, if only rings harm", { among(any_ring, no_ring) }, sees = colours },
    { "control", "control: sees all", { paired } } },
  { name = "timing", asked = "Does the lag of the kernel decide which cue is blamed?",
    title = "Timing: cue A comes 8 steps before the harm, and cue B 1 step",
    cues = { { "A", { "blue", "ring" }, "blue_ring" }, { "B", { "green", "bars" }, "green_bars" } },
    { "lag_1", "kernel at lag 1", { spaced(false) }, kernel = 1 },
    { "lag_8", "kernel at lag 8", { spaced(false) }, kernel = 8 },
    { "control_1", "control: lag 1, shuffled", { spaced(true) }, kernel = 1 },
    { "control_8", "control: lag 8, shuffled", { spaced(true) }, kernel = 8 } },
  { name = "order", asked = "Does learning before seeing blame an innocent cue?",
    title = "Order: an innocent cue lies just before the hazard",
    cues = { { "hazard", { "hazard" }, "hazard" }, { "innocent", { "blue", "ring" }, "blue_ring" } },
    { "after", "learns after seeing", { hazard(true) } },
    { "before", "learns before seeing", { hazard(true) }, lesson = learn_then_see },
    { "control", "control: before, cue anywhere", { hazard(false) }, lesson = learn_then_see } },
  { name = "blocking", asked = "Does a cue that already predicts the harm block a new one?",
    title = "Blocking: blue comes with the harm, and then a blue ring does", cues = { colour, shape },
    { "blocked", "blue first", { primed, paired }, sees = no_other_shape },
    { "unblocked", "blue first, then twice the harm", { primed, among(blue_ring, plain, 2) }, sees = no_other_shape },
    { "control", "control: no first phase", { paired }, sees = no_other_shape } },
}

for number, experiment in ipairs(experiments) do
  if p.experiment == "all" or p.experiment == experiment.name then
    math.randomseed(#experiments * p.seed + number)
    local rows, panels, results, blamed = {}, {}, {}, {}
    for _, condition in ipairs(experiment) do
      local found, curves = corridors.raise(p, condition, experiment.cues)
      for c, cue in ipairs(experiment.cues) do
        table.insert(rows, { c == 1 and condition[2] or "", cue[1], found[cue[1]].weight, found[cue[1]].avoided })
      end
      table.insert(panels, { title = condition[2], xlabel = "trial", ylabel = "weight", series = curves, rules = { 0, 1 } })
      results[condition[1]] = found
      local a, b = experiment.cues[1][1], experiment.cues[2][1]
      table.insert(blamed, ("%.2f and %.2f (%s)"):format(found[a].weight.value, found[b].weight.value, condition[2]))
    end
    report.finding(experiment.asked,
      "The cues {} and {} end with weights of {}. In the other conditions they are {}.",
      { experiment.cues[1][1], experiment.cues[2][1], blamed[1], table.concat(blamed, "; ", 2) })
    report.table{ title = experiment.title, columns = { "condition", "cue", "weight", "avoided at the fork" },
      rows = rows, digits = 2,
      key = "A weight of 1 gives a cue the whole blame for the harm. The last column is the share of agents that then "
        .. "go the long way round it." }
    print("\nSaved " .. report.plot{ name = experiment.name, title = experiment.title, panels = panels,
      across = #panels == 4 and 2 or 3 } .. "\n")
    metric(experiment.name, results)
  end
end
report.text(("Intervals are 95%%, over %d agents. A harm at a random step has a base rate of %.2f."):format(p.n, 1 / LENGTH))
