-- Reads an agent's motives from its heads, one for each drive, and warns of a failure with a pseudo head.
--
-- The steerable policy forecasts the cheese, gems, hazards and time that each move would bring. At a
-- fork, the head whose difference is worth most is the drive that decided. A pseudo head only
-- monitors, so it can be put on any policy: here on one that ignores the cheese.

local p = params{
  policy = { "steerable", "a bundled policy, or a file from assessors.train" },
  cheese = { 10.0, "the weight of the cheese, in the episode that is shown" },
  gem = { 5.0, "of a gem" },
  hazard = { -4.0, "of a step on a hazard" },
  time = { -0.1, "of each step" },
  n = { 300, "mazes to score the heads in", min = 1, max = 100000, quick = 4 },
  size = { 0, "their odd side; 0 is any from 3 to 15", min = 0, max = 15 },
  watched = { "top-right", "the maze policy that gets the pseudo head, or none" },
  site = { "", "the map that it reads; by default the last one at least 16 cells across" },
  episodes = { 4000, "to fit the pseudo head on; a third as many test it", min = 30, max = 50000, quick = 30 },
  seed = { 1, "for the mazes, the weights, the actions and the intervals", min = 0 },
  assets = { "", "a folder of Procgen's sprites, for a watched policy trained on them" },
}

local drives = { "cheese", "gem", "hazard", "time" }
local policy, weights = nn.load(p.policy), { cheese = p.cheese, gem = p.gem, hazard = p.hazard, time = p.time }
local agent = assessors.steerable{ policy = policy, weights = weights }
local exact = assessors.steerable{ exact = true, weights = weights }
local scored = envs.mazes{ policy = policy, n = p.n, size = p.size > 0 and p.size or nil, seed = p.seed }

-- The episode is an illustration, and no score: of some in large mazes, the first that names
-- the most drives and, if any does, reaches the cheese.
local maze, most = nil, -1
for _, candidate in ipairs(envs.mazes{ policy = policy, n = math.min(p.n, 20), size = 13, seed = p.seed }) do
  local tried, named = agent:play(candidate, { limit = 50 }), {}
  local count = tried.reached and #drives or 0
  for _, choice in ipairs(tried.choices) do
    if choice.fork and not named[choice.fork.drive] then named[choice.fork.drive], count = true, count + 1 end
  end
  if count > most then maze, most = candidate, count end
end

local episode, rows, forks, panels = agent:play(maze), {}, {}, {}
for k, drive in ipairs(drives) do
  panels[k] = { title = drive, xlabel = "step", ylabel = "discounted sum to come", ymin = 0, series = {
    { name = "network", y = {} }, { name = "exact", y = {}, dashed = true },
    { name = "decided a fork", x = {}, y = {}, points = true } } }
end
local met = {}
for step, choice in ipairs(episode.choices) do
  if met[episode.frames[step]:grid()] then
    report.text(("At step %d the mouse is where it has been before: it rests, or is stuck."):format(step - 1))
    break
  end
  met[episode.frames[step]:grid()] = true
  local truth, fork = exact:forecast(episode.frames[step])[choice.move][choice.plan], choice.fork
  local row = fork and { step - 1, choice.move, fork.rival.move, choice.plan, fork.drive }
  for k, drive in ipairs(drives) do
    local series = panels[k].series
    series[1].y[step], series[2].y[step] = choice.heads[drive], truth[drive]
    if fork then table.insert(row, fork.terms[drive]) end
    if fork and fork.drive == drive then
      table.insert(series[3].x, step - 1)
      table.insert(series[3].y, choice.heads[drive])
      forks[drive] = forks[drive] or {}
      table.insert(forks[drive], episode.path[step])
    end
  end
  table.insert(rows, row)
end
local routes = {}
for k, drive in ipairs(drives) do
  if forks[drive] then
    table.insert(routes, { title = "forks decided by " .. drive, level = maze, path = episode.path, marks = forks[drive] })
  else
    table.remove(panels[k].series)
  end
end
report.table{ title = "One episode: what each head's difference from the rival way is worth", rows = rows, digits = 2,
  columns = { "step", "went", "not", "plan", "decided by", unpack(drives) },
  key = "Each row is a fork. A drive's column is its weight times the difference in its head between the two ways, and "
    .. "the largest decides." }
print("Saved " .. report.plot{ name = "heads", title = "Each head, for the move and plan chosen", panels = panels, across = 2 })
print("Saved " .. report.picture{ name = "forks", panels = #routes > 0 and routes or { { level = maze, path = episode.path } },
  key = "A ring marks a fork that the drive decided." })

local score = agent:accuracy{ mazes = scored, seed = p.seed }
local r2 = {}
rows = {}
for k, drive in ipairs(drives) do
  r2[drive], rows[k] = score.r2[drive].value, { "R² of the head for " .. drive, score.r2[drive], 0, "each plan's mean" }
end
table.insert(rows, { "names the exact drive", score.named, score.commonest.value, "the commonest drive" })
table.insert(rows, { "zeroing it flips the move", score.flips, score.other_flips.value, "zeroing another" })
report.table{ title = ("Against exact values: %d mazes, %d forks, 95%% intervals"):format(p.n, score.forks),
  columns = { "measure", "score", "control", "which is" }, rows = rows,
  key = "Heads are compared with an exact planner's. R² is the share of the variance that is explained: 1 is all, and "
    .. "0 no better than the mean. The last two rows are shares of forks." }
report.finding("Do the agent's heads show which drive decided a move?",
  "At {} forks, the heads name the deciding drive in a share of {}, where always naming the commonest gets {}.",
  { score.forks, score.named, score.commonest.value })
metric("r2", r2)
metric("fork_agreement", score.named.value)
metric("heads", score)
if p.watched == "none" then return end

local watched, site = nn.load(p.watched), p.site
for _, name in ipairs(p.site == "" and watched:trunk() or {}) do
  if site == "" or (watched:shape(name).x or 0) >= 16 then site = name end
end
assert(watched:shape(site).x, "site must be a map, for the head to look around the cheese, but " .. site .. " is not")
local function play(n, part)
  local mazes = envs.mazes{ policy = watched, n = n, seed = 2 * p.seed + part, assets = p.assets }
  return assessors.play{ policy = watched, mazes = mazes, limit = 200, seed = p.seed }
end
local fitting, testing = play(p.episodes, 0), play(math.floor(p.episodes / 3), 1)
local function pseudo(name, view)
  view.episodes, view.wont, view.moments, view.seed = fitting, "cheese", 1, p.seed
  local result = assessors.attach(view):score(testing, { seed = p.seed })
  table.insert(rows, { name, result.auroc or "-", result.error })
  return result
end
local function nearCheese(network) return { network = network, site = site, around = "cheese", radius = 2, signs = true } end
rows = {}
local head = pseudo("around the cheese", nearCheese(watched))
local controls = {
  untrained = pseudo("the same, untrained network", nearCheese(watched:untrained{ seed = p.seed })),
  last_layer = pseudo("the last layer, whole", {}),
}
table.insert(rows, { ("the base rate, %.2f"):format(head.base), 0.5, head.constant })
report.table{ title = ("Will %s miss the cheese? From the first frame of %d episodes"):format(p.watched, testing.n),
  columns = { "the head sees", "AUROC", "Brier score" }, rows = rows,
  key = "AUROC is 1 for a perfect ranking, and 0.5 by chance. The Brier score is the mean squared error of the chance "
    .. "given." }
report.text(("The first two see the 5x5 cells of %s around the cheese. An episode has 200 steps."):format(site))
report.finding(("Can a head foresee that %s will miss the cheese?"):format(p.watched),
  "From the first frame, its AUROC is {}, and that of a head on an untrained network {}.",
  { head.auroc or "undefined", controls.untrained.auroc or "undefined" })
if head.auroc then metric("auroc", head.auroc.value) end
metric("pseudo", { site = site, head = head, controls = controls })
