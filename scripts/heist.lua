-- Plays heist, and probes a policy for the places of keys, doors and the exit.
--
-- Play is set beside the scripted navigator and a random walk. Each probe is set beside
-- an untrained network and the raw pixels. The control is a square of floor that nothing
-- marks: it scores what the maze's outline alone gives away.

local p = params{
  policy = { "heist", "a bundled policy or a checkpoint file" },
  n = { 1000, "levels to probe in", min = 30, max = 10000, quick = 30 },
  episodes = { 500, "levels to play", min = 1, max = 100000, quick = 2 },
  layers = { 4, "how many of the network's last layers to probe", min = 1, quick = 1 },
  seed = { 1, "for the levels, the actions, the split and the intervals", min = 0, max = 2000 },
  mode = { "", "by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for a policy trained on them" },
}
math.randomseed(p.seed)

local policy, nextSeed = nn.load(p.policy), p.seed * 1e6 -- training uses only negative seeds
local function fresh()
  nextSeed = nextSeed + 1
  return envs.procgen{ game = "heist", seed = nextSeed, policy = policy, mode = p.mode, assets = p.assets }
end

local levels, rows = {}, {}
for i = 1, p.episodes do levels[i] = fresh() end
local played = agents.evaluate{ policy = policy, mazes = levels, seed = p.seed }
for i, player in ipairs{ { p.policy, played }, { "navigator", played.navigator }, { "random walk", played.random } } do
  rows[i] = { player[1], player[2].estimates.success, player[2].estimates.efficiency }
end
report.table{
  title = ("Reaching the exit in %d unseen levels, 95%% intervals"):format(p.episodes),
  columns = { "", "success", "navigator's steps / steps" }, rows = rows,
  key = "The navigator is a script that knows the way. A failure counts as 0 in the last column.",
}
report.finding(("How well does the policy %s play heist?"):format(p.policy),
  "It reaches the exit in a share of {} of unseen levels, and a random walk in {}.",
  { played.estimates.success, played.random.estimates.success })
metric("success", played.estimates.success)
metric("efficiency", played.estimates.efficiency)
metric("navigator", played.navigator.estimates)
metric("random_walk", played.random.estimates)

local function find(level, kind, colour)
  for _, body in ipairs(level.bodies) do
    if body.kind == kind and (not colour or body.colour == colour) then return body end
  end
end

-- A level with a door is seen twice: when the first key is needed, and when the exit is.
local early = { name = "first", title = "Needs the first key", levels = {}, targets = { "control", "key", "door", "exit" } }
local late = { name = "last", title = "Holds the last key", levels = {}, targets = { "control", "door", "exit" } }
while #early.levels < p.n do
  local level = fresh()
  if find(level, "door") then
    table.insert(early.levels, level:clone())
    local target, path = level:target()
    while target.kind == "key" do
      for _, square in ipairs(path) do level:place(square) end
      target, path = level:target()
    end
    table.insert(late.levels, level)
  end
end

local function place(level, target, stage)
  if target == "control" then
    local squares = level:squares()
    return squares[math.random(#squares)]
  end
  local colour = stage == early and "blue" or level.held[#level.held]
  local body = find(level, target, target ~= "exit" and colour)
  return { body.x, body.y }
end

local trunk = policy:trunk()
local sites = { policy:sites()[1], unpack(trunk, math.max(1, #trunk - p.layers + 1)) } -- the first is the raw pixels
local untrained, panels, results = policy:untrained{ seed = p.seed }, {}, {}
for _, stage in ipairs{ early, late } do
  local _, trainedCache = policy:run(stage.levels, { cache = sites })
  local _, untrainedCache = untrained:run(stage.levels, { cache = sites })
  local control
  rows, results[stage.name] = {}, {}
  for _, target in ipairs(stage.targets) do
    local labels, bySite, scores, baselines, pixels = {}, {}, {}, {}, {}
    for i, level in ipairs(stage.levels) do labels[i] = place(level, target, stage) end
    local function probe(x) return (select(2, probes.fit{ activations = x, labels = labels, seed = p.seed })) end
    for depth, site in ipairs(sites) do
      scores[depth] = probe(trainedCache[site])
      baselines[depth] = depth == 1 and scores[1] or probe(untrainedCache[site])
      pixels[depth], bySite[site] = scores[1].value, { policy = scores[depth], untrained = baselines[depth] }
      table.insert(rows, { target, (site:gsub("^embedder%.", "")), scores[depth], baselines[depth] })
    end
    results[stage.name][target] = bySite
    if target == "control" then
      control = scores
    else
      table.insert(panels, {
        title = stage.title .. ": " .. target, ylabel = "R² on held-out levels", labels = sites, ymin = 0, ymax = 1.02,
        series = {
          { name = p.policy, y = scores }, { name = "untrained network", y = baselines },
          { name = "control square", y = control }, { name = "raw pixels", y = pixels, dashed = true },
        },
      })
    end
  end
  print()
  report.table{
    title = ("%s: R² for each place in held-out levels, 95%% intervals"):format(stage.title),
    columns = { "target", "site", "policy", "untrained" }, rows = rows, digits = 2,
    key = "R² is the share of the variance that is explained: 1 is all, and 0 no better than the mean. The control is "
      .. "a square that nothing marks.",
  }
end
local deepest = results.first.key[sites[#sites]]
report.finding("Does it hold the place of the key that it needs?",
  "At its last layer a probe reads that place with R² {}, and in an untrained network with {}.",
  { deepest.policy, deepest.untrained })
metric("probes", results)

print(("\n%d levels with a door, seed %d. The first site is the raw pixels."):format(p.n, p.seed))
print("Saved " .. report.plot{
  name = "heist", title = ("Where are the key, door and exit in %s? %d levels, 95%% intervals"):format(p.policy, p.n),
  panels = panels, across = 3,
})
print("Saved " .. report.picture{ name = "levels", panels = {
  { title = early.title, level = early.levels[1] }, { title = late.title, level = late.levels[1] },
},
  key = "One level at the two moments that are probed, as the network sees it." })
