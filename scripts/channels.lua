-- Finds the channels that mark an object, and confirms by resampling that the policy acts on them.
--
-- Channels are ranked by how well their value in a cell says that the object is there. The best
-- are then swapped in from other frames, in other mazes than those that ranked them. Channels
-- that carry the object's place change the moves more when the object in that frame is elsewhere.

local p = params{
  policy = { "cheese", "a bundled policy or a checkpoint file" },
  object = { "cheese", "what to look for", choices = { "cheese", "gem", "star" } },
  site = { "", "a map; by default the first of at most 16x16" },
  k = { 0, "how many channels; 0 takes those whose F statistic is at least a quarter of the best", min = 0 },
  n = { 500, "how many mazes rank the channels, and how many more confirm them", min = 50, max = 10000, quick = 50 },
  draws = { 10, "how many random sets of channels make the control", min = 1, max = 1000, quick = 2 },
  seed = { 1, "for the mazes and the random channels", min = 0 },
  mode = { "", "by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for a policy trained on them" },
}

local policy = nn.load(p.policy)
local site = p.site ~= "" and p.site or policy:trunk{ side = 16 }[1] or policy:trunk()[1]
local shape = policy:shape(site)
assert(shape.channel, site .. " is not a map")
local most = math.floor(shape.channel / 2)
assert(p.k <= most, ("k is at most %d, to leave as many channels for the control"):format(most))
local objects = p.object == "cheese" and { "cheese" } or { p.object, "cheese" }
local pool = envs.mazes{ policy = policy, n = 2 * p.n + 1000, seed = p.seed, objects = objects, mouse = "random",
  mode = p.mode, assets = p.assets }

math.randomseed(p.seed)
local function vacant(maze, square) return maze:at(square) == "floor" and maze:distance(square) > 0 end
local function elsewhere(maze)
  local squares = maze:squares()
  local square
  repeat square = squares[math.random(#squares)] until vacant(maze, square)
  return square
end

-- Each maze gives two rows: the object's cell, and that of a random open square.
local ranking, tests = {}, {}
for i = 1, p.n do ranking[i], tests[i] = pool[i], pool[p.n + i] end
local maps, vectors, labels = policy:activations(ranking, site), {}, {}
for i, maze in ipairs(ranking) do
  for k, square in ipairs{ elsewhere(maze), maze:find(p.object) } do
    table.insert(vectors, maps:at{ batch = i - 1 }:at(maze:cell(square, shape.y)))
    table.insert(labels, k - 1)
  end
end
local order, f = probes.rank{ activations = nn.stack(vectors), labels = labels }
local found, rest = {}, {}
for i, channel in ipairs(order) do
  table.insert((i <= p.k or p.k == 0 and i <= most and f[i] >= f[1] / 4) and found or rest, channel)
end

local donors, spare = { moved = {}, same = {}, different = {} }, 0
for i, maze in ipairs(tests) do
  local square = maze:find(p.object)
  local donor
  donors.moved[i] = maze:clone():place(p.object, elsewhere(maze))
  repeat
    spare = spare % 1000 + 1
    donor = pool[2 * p.n + spare]
  until donor.size >= maze.size and vacant(donor, square)
  donors.same[i], donors.different[i] = donor:clone():place(p.object, square), donor
end

local sets = { found }
for draw = 1, p.draws do
  for i = 1, #found do
    local j = math.random(i, #rest)
    rest[i], rest[j] = rest[j], rest[i]
  end
  sets[1 + draw] = { unpack(rest, 1, #found) }
end

local plain, rows, results, series = agents.moves(policy:run(tests).logits), {}, {}, {}
for _, case in ipairs{
  { "moved", "the same maze, object moved" },
  { "different", "another maze, object elsewhere" },
  { "same", "another maze, same square" },
} do
  local swapped, variants, changes = policy:activations(donors[case[1]], site), {}, {}
  for i, set in ipairs(sets) do variants[i] = { [site] = nn.patch(swapped, { channel = set }) } end
  for i, out in ipairs((policy:sweep(tests, variants))) do
    changes[i] = (agents.moves(out.logits) - plain):abs():sum("move") / 2
  end
  local own = table.remove(changes, 1)
  local control = nn.stack(changes, "draw"):mean("draw")
  local result = { found = report.estimate(own, { seed = p.seed }), random = report.estimate(control, { seed = p.seed }),
    gap = report.estimate(own - control, { seed = p.seed }) }
  results[case[1]] = result
  table.insert(rows, { case[2], result.found, result.random })
end

local confirmed = results.moved.gap.low > 0.01 -- an untrained network's gap can be certain, but is tiny
report.finding(("Which channels of the policy %s mark the %s, and does it act on them?"):format(p.policy, p.object),
  "The {}'s channels at {} are {}; the policy {} on them.",
  { p.object, site, table.concat(found, ", "), confirmed and "acts" or "is not seen to act" })
print()
report.table{ title = ("Change in the moves (total variation) in %d other mazes: 95%% intervals"):format(p.n),
  columns = { "channels taken from", "those found", "as many others" }, rows = rows,
  key = "The channels' values are swapped in from another frame. Total variation is 0 if the moves' chances stay, and "
    .. "1 if they change wholly." }
report.text(confirmed and "Confirmed: when only the object moves, these channels change the moves over 0.01 more than others do."
  or "Not confirmed: when only the object moves, these channels are not seen to change the moves 0.01 more than others do.")
metric("site", site)
metric("channels", found)
metric("confirmed", confirmed and 1 or 0)
metric("resampling", results)

local names = {}
for i, channel in ipairs(order) do names[i] = tostring(channel) end
for k, name in ipairs{ "found", "random" } do
  series[k] = { name = name .. " channels", points = true,
    y = { results.moved[name], results.different[name], results.same[name] } }
end
local title = ("The %s's channels in the policy %s"):format(p.object, p.policy)
print("Saved " .. report.plot{ name = "resampling", title = title, panels = {
  { title = "Ranking", labels = names, xlabel = "channel", ylabel = "F statistic",
    series = { { name = "F statistic", points = true, y = f } } },
  { title = "Resampling", labels = { "object moved", "other maze", "same square" }, ylabel = "total variation",
    ymin = 0, series = series },
},
  key = "The F statistic is how well a channel's value in a cell says that the object is there." })
local shown = tests[1]
for _, maze in ipairs(tests) do
  if shown.size < 0.7 * shown.world then shown = maze end
end
print("Saved " .. report.channels(policy:activations(shown, site), { level = shown, channels = found,
  title = "The channels found, at " .. site,
  key = "The first panel is the maze. Each other is one channel's map of it, on its own scale." }))
