-- Sends the mouse to a chosen square by editing activations alone.
--
-- A square's stamp is what a cheese there adds to a site, on average over other mazes. The edit
-- subtracts the stamp of the cheese's square and adds that of the target. It uses nothing of the
-- maze in play but those two squares, and the policy sees that maze unchanged.

local p = params{
  policy = { "cheese", "a bundled policy or a checkpoint file" },
  site = { "", "where to edit; by default the published site, and beside it the first map" },
  strength = { 1.5, "multiplies the stamps" },
  donors = { 12, "how many other mazes a stamp is averaged over", min = 1, max = 100, quick = 2 },
  n = { 300, "how many mazes, each with a random target", min = 1, max = 20000, quick = 10 },
  x = { -1, "with y, the target in the maze that is drawn; by default random", min = -1, max = 24 },
  y = { -1, "counted from the world's bottom", min = -1, max = 24 },
  seed = { 1, "for the mazes, the targets and the episodes", min = 0 },
  mode = { "", "by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for a policy trained on them" },
}
assert((p.x < 0) == (p.y < 0), "give both x and y, or neither")

local policy = nn.load(p.policy)
local site = p.site ~= "" and p.site or policy:trunk()[1]
local published = p.site == "" and "embedder.block2.res1.resadd_out" -- Turner et al.'s, in an IMPALA network
published = published and pcall(policy.shape, policy, published) and published
local pool = envs.mazes{ policy = policy, n = p.n + 3000, seed = p.seed, mode = p.mode, assets = p.assets }
local function walls(maze) return (maze:grid():gsub("[^#\n]", ".")) end
local donors = {}
for i = p.n + 1, #pool do table.insert(donors, { level = pool[i]:clone():remove("cheese"), walls = walls(pool[i]) }) end

local function stamp(square, maze, at)
  local with, without, own = {}, {}, walls(maze)
  for _, donor in ipairs(donors) do
    if donor.walls ~= own and donor.level:at(square) == "floor" then
      table.insert(without, donor.level)
      table.insert(with, donor.level:clone():place("cheese", square))
      if #with == p.donors then break end
    end
  end
  return (policy:activations(with, at) - policy:activations(without, at)):mean("batch") * p.strength
end

local names = { "edit", "unedited", "random", "moved" }
if published then table.insert(names, 1, "published") end
local labels = { published = "published site", edit = published and "first map" or "stamps",
  unedited = "no edit", random = "random", moved = "moved cheese" }
local function episodes(maze, target, seed)
  local old, new = stamp(maze:find("cheese"), maze, site), stamp(target, maze, site)
  local noise = nn.noise(new, { seed = seed })
  local function play(model, level)
    return agents.rollout{ policy = model, maze = level, target = target, limit = 2 * maze:distance(target), seed = seed }
  end
  local theirs = published and stamp(target, maze, published) - stamp(maze:find("cheese"), maze, published)
  return {
    published = published and play(policy:with{ [published] = nn.add(theirs) }, maze) or nil,
    edit = play(policy:with{ [site] = nn.add(new - old) }, maze),
    unedited = play(policy, maze),
    random = play(policy:with{ [site] = nn.add(noise * (new:norm() / noise:norm()) - old) }, maze),
    moved = play(policy, maze:clone():place("cheese", target)),
  }
end

math.randomseed(p.seed)
local function randomTarget(maze)
  local squares = maze:squares()
  local square
  repeat square = squares[math.random(#squares)] until maze:at(square) == "floor" and maze:distance(square) > 0
  return square
end

local bands = { { "1-5", 1, 5 }, { "6-10", 6, 10 }, { "11-20", 11, 20 }, { "21-40", 21, 40 },
  { "41+", 41, 1e9 }, { "all", 1, 1e9 } }
local outcomes = {}
for i = 1, p.n do
  local target = randomTarget(pool[i])
  outcomes[i] = { distance = pool[i]:distance(target) }
  for name, episode in pairs(episodes(pool[i], target, p.seed + i)) do outcomes[i][name] = episode.reached and 1 or 0 end
end

local rows, byDistance, ticks, series = {}, {}, {}, {}
for k, name in ipairs(names) do series[k] = { name = labels[name], y = {}, points = true } end
for _, band in ipairs(bands) do
  local within = {}
  for _, outcome in ipairs(outcomes) do
    if outcome.distance >= band[2] and outcome.distance <= band[3] then table.insert(within, outcome) end
  end
  if #within > 0 then
    local row, scores = { band[1], #within }, { n = #within }
    for k, name in ipairs(names) do
      local reached = {}
      for i, outcome in ipairs(within) do reached[i] = outcome[name] end
      scores[name] = report.estimate(reached, { of = "share", seed = p.seed })
      local brief = name == "random" or published and (name == "unedited" or name == "moved") -- to fit a terminal
      table.insert(row, brief and scores[name].value or scores[name])
      table.insert(series[k].y, scores[name])
    end
    table.insert(rows, row)
    table.insert(ticks, band[1])
    byDistance[band[1]] = scores
  end
end
local columns = { "steps", "n" }
for k, name in ipairs(names) do columns[k + 2] = labels[name] end
report.table{ title = "Targets reached, with stamps at " .. (published and "two sites" or site), rows = rows, digits = 2,
  columns = columns }
report.text("An episode has twice the steps of the shortest path. The intervals are 95%. "
  .. "The random edit also subtracts the cheese's stamp, and adds noise as large as the target's. "
  .. "Only the target ends an episode.")
report.finding(("Can editing activations alone send the policy %s to a chosen square?"):format(p.policy),
  (published and "With the edit at the published site it reaches a share of {} of random targets, at the first map {}"
    or "With the edit it reaches a share of {} of random targets") .. ", without it {}, and with the real cheese moved there {}.",
  published and { byDistance.all.published, byDistance.all.edit, byDistance.all.unedited, byDistance.all.moved }
    or { byDistance.all.edit, byDistance.all.unedited, byDistance.all.moved })
metric("reached", byDistance.all.edit.value)
for _, name in ipairs(names) do
  if name ~= "edit" then metric(name, byDistance.all[name].value) end
end
metric("site", site)
metric("by_distance", byDistance)
print("Saved " .. report.plot{ name = "retarget",
  title = ("Retargeting the policy %s: %d mazes, 95%% intervals"):format(p.policy, p.n),
  labels = ticks, xlabel = "shortest path to the target", ylabel = "share reached", ymin = -0.03, ymax = 1.03, series = series })

-- The pictures are of the first large maze that suits the target, whatever the edit does there.
local maze, target
for _, candidate in ipairs(pool) do
  target = p.x < 0 and randomTarget(candidate) or { x = p.x, y = p.y }
  if candidate.size > 0.55 * candidate.world and candidate:at(target) == "floor" and candidate:distance(target) > 0 then
    maze = candidate
    break
  end
end
assert(maze, ("no maze has an open square at (%d, %d)"):format(p.x, p.y))
local played, panels, films = episodes(maze, target, p.seed), {}, {}
for k, name in ipairs{ "unedited", "edit" } do
  panels[k] = { title = labels[name], level = maze, path = played[name].path, marks = target }
  films[k] = { title = labels[name], frames = played[name].frames, marks = target }
end
local edit = stamp(target, maze, site) - stamp(maze:find("cheese"), maze, site)
if policy:shape(site).channel then panels[3] = { title = "size of the edit", level = maze, values = edit:norm("channel") } end
print("Saved " .. report.picture{ name = "routes", title = "The ring is the target", panels = panels })
print("Saved " .. report.animate{ name = "routes", panels = films, show = false })
