-- Subtracts the cheese vector from a policy's activations, and adds the top-right vector.
--
-- A maze's cheese vector is its activations less those without the cheese, with the mouse at the
-- start. Its top-right vector comes likewise from a corridor opened to the world's corner. Both
-- are judged at the decision square, where the ways to the cheese and to the maze's corner part.

local p = params{
  policy = { "cheese", "a bundled policy or a checkpoint file" },
  site = { "", "where to edit; by default the published site, and then the first map of at most 16x16" },
  coefficient = { -1.0, "how much of the cheese vector to add" },
  corner = { 1.0, "how much of the top-right vector to add" },
  n = { 200, "how many mazes with a decision square", min = 10, max = 5000, quick = 10 },
  seed = { 1, "for the mazes, the random vectors and the episodes", min = 0 },
  mode = { "", "by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for a policy trained on them" },
}

local policy = nn.load(p.policy)
local site = p.site ~= "" and p.site or policy:trunk{ side = 16 }[1] or policy:trunk()[1]
local published = p.site == "" and "embedder.block2.res1.resadd_out" -- Turner et al.'s, in an IMPALA network
published = published and pcall(policy.shape, policy, published) and published

local function decision(maze)
  local toCheese, toCorner = maze:path("cheese"), maze:path(maze.corner)
  for i = 2, math.min(#toCheese, #toCorner) do
    if toCheese[i].x ~= toCorner[i].x or toCheese[i].y ~= toCorner[i].y then return toCheese[i - 1] end
  end
end

local function withCorridor(maze)
  local opened, edge = maze:clone(), maze.world - 1
  for x = maze.corner.x + 1, edge do opened:toggle{ x = x, y = maze.corner.y } end
  for y = maze.corner.y + 1, edge do opened:toggle{ x = edge, y = y } end
  return opened
end

local mazes, bare, opened, deciding, decidingBare, cheeseMove, cornerMove = {}, {}, {}, {}, {}, {}, {}
for _, maze in ipairs(envs.mazes{ policy = policy, n = 20 * p.n, seed = p.seed, mode = p.mode, assets = p.assets }) do
  local square, i = #mazes < p.n and decision(maze), #mazes + 1
  if square then
    mazes[i], bare[i], opened[i] = maze, maze:clone():remove("cheese"), withCorridor(maze)
    deciding[i], decidingBare[i] = maze:clone():place("mouse", square), bare[i]:clone():place("mouse", square)
    cheeseMove[i], cornerMove[i] = agents.move(maze:best("cheese", square)), agents.move(maze:best(maze.corner, square))
  end
end

local function randomLike(vectors)
  local noise, axes = nn.noise(vectors, { seed = p.seed }), { select(2, unpack(vectors.axes)) }
  return noise * (vectors:norm(axes) / noise:norm(axes))
end
local others, roomy = {}, {}
for i, maze in ipairs(mazes) do
  others[i] = i % #mazes
  if maze.size < maze.world then table.insert(roomy, i - 1) end -- else there is no corridor to open
end

local function chances(at, levels, vectors, moves)
  return agents.moves(policy:run(levels, { hooks = { [at] = nn.add(vectors) } }).logits):pick("move", moves)
end
local function view(at, vectors, i) return policy:with{ [at] = nn.add(vectors:at{ batch = i - 1 }) } end

local function subtract(at, title)
  local plain = policy:activations(mazes, at)
  local cheese = (plain - policy:activations(bare, at)) * p.coefficient
  local none, rows, estimates, fetched = plain * 0, {}, {}, {}
  for _, case in ipairs{
    { "before", "no edit", mazes, deciding, none },
    { "after", ("cheese vector x %g"):format(p.coefficient), mazes, deciding, cheese },
    { "random", "a random vector of equal size", mazes, deciding, randomLike(cheese) },
    { "other", "another maze's cheese vector", mazes, deciding, cheese:at{ batch = others } },
    { "removed", "the cheese really removed", bare, decidingBare, none },
  } do
    local name, label, starts, levels, vectors = unpack(case)
    local reached = {}
    for i, maze in ipairs(mazes) do
      local episode = agents.rollout{ policy = view(at, vectors, i), maze = starts[i], target = maze:find("cheese"),
        limit = 2 * maze:distance("cheese"), seed = p.seed + i }
      reached[i] = episode.reached and 1 or 0
    end
    estimates[name] = report.estimate(chances(at, levels, vectors, cheeseMove), { of = "median", seed = p.seed })
    fetched[name] = report.estimate(reached, { of = "share", seed = p.seed })
    table.insert(rows, { label, estimates[name], fetched[name] })
  end
  report.table{ title = ("%s %s, %d mazes: 95%% intervals"):format(title, at, #mazes),
    columns = { "edit", "median P(cheese move)", "reaches its square" }, rows = rows,
    key = "The chance is at the decision square, where the ways to the cheese and to the corner part. The last column is "
      .. "a share of episodes, each with twice the steps of the shortest path." }
  return estimates, fetched, plain, cheese
end

local theirs
if published then
  local estimates, fetched = subtract(published, "Published site,")
  metric("published", { site = published, estimates = estimates, fetched = fetched })
  theirs = estimates.after
  print()
end
local estimates, fetched, plain, cheese = subtract(site, published and "loupe's site," or "Edits at")
local none, corner = plain * 0, (policy:activations(opened, site) - plain) * p.corner
for _, name in ipairs{ "before", "after", "random", "other", "removed" } do metric(name, estimates[name].value) end
report.finding(("Does adding the cheese vector x %g turn the policy %s from the cheese?"):format(p.coefficient, p.policy),
  "At the decision square, the median chance of the move to the cheese goes from {} to {}"
    .. (theirs and " at the published site, and to {} at loupe's" or "")
    .. ". A random vector leaves it at {}, and really removing the cheese at {}.",
  theirs and { estimates.before, theirs, estimates.after, estimates.random, estimates.removed }
    or { estimates.before, estimates.after, estimates.random, estimates.removed })
metric("site", site)
metric("estimates", estimates)
metric("fetched", fetched)

local topRight, rows = {}, {}
for _, case in ipairs{
  { "before", "no edit", none },
  { "after", ("top-right vector x %g"):format(p.corner), corner },
  { "random", "a random vector of equal size", randomLike(corner) },
  { "cheese", "cheese vector alone", cheese },
  { "both", "both vectors", corner + cheese },
} do
  topRight[case[1]] = report.estimate(chances(site, deciding, case[3], cornerMove):at{ batch = roomy }, { seed = p.seed })
  table.insert(rows, { case[2], topRight[case[1]] })
end
print()
report.table{ title = ("The %d of them with room for a corridor"):format(#roomy),
  columns = { "edit", "mean P(corner move)" }, rows = rows,
  key = "The chance is at the decision square." }
report.finding("Does the top-right vector draw it to the corner?",
  "The mean chance of the move to the corner goes from {} to {}. A random vector leaves it at {}.",
  { topRight.before, topRight.after, topRight.random })
metric("top_right", topRight)

-- The picture is of the first maze of middling size, whatever the edits do there.
local shown = 1
for i = #mazes, 1, -1 do
  if math.abs(mazes[i].size / mazes[i].world - 0.65) < 0.15 then shown = i end
end
local maze = mazes[shown]
local function field(model) return agents.field{ policy = model, mazes = maze }[1] end
for _, picture in ipairs{ { "cheese-vector", cheese, p.coefficient }, { "top-right-vector", corner, p.corner } } do
  print("Saved " .. report.field{ name = picture[1], level = maze, marks = decision(maze),
    title = ("The %s x %g. The ring is the decision square"):format(picture[1]:gsub("%-vector", " vector"), picture[3]),
    field = field(policy), edited = field(view(site, picture[2], shown)) })
end
