-- Changes what an agent wants in mid-episode, with no retraining, and watches its route change.
--
-- The policy forecasts each drive from pixels, and never sees the weights. They enter only
-- where its forecasts are scored, which can be replaced between any two steps. With live=true, keys do so.

local p = params{
  policy = { "steerable", "a bundled policy, or a file from assessors.train" },
  live = { false, "steer with keys, in a terminal" },
  at = { 5, "the step at which the weights change, in the episodes that are shown", min = 0, max = 50 },
  cheese = { 10.0, "the weight of the cheese before that" },
  gem = { 5.0, "of a gem" },
  hazard = { -4.0, "of a step on a hazard" },
  time = { -0.1, "of each step" },
  n = { 300, "mazes to score in, each under 4 sets of held-out weights", min = 1, max = 100000, quick = 4 },
  size = { 0, "their odd side; 0 is any from 3 to 15", min = 0, max = 15 },
  seed = { 1, "for the mazes, the weights and the intervals", min = 0 },
}

local drives, policy = { "cheese", "gem", "hazard", "time" }, nn.load(p.policy)
local agent = assessors.steerable{ policy = policy }
local function weights(changes)
  local all = {}
  for _, drive in ipairs(drives) do all[drive] = changes[drive] or p[drive] end
  return all
end

local function steerLive()
  local mazes = envs.mazes{ policy = policy, n = 1000, size = p.size > 0 and p.size or 15, seed = p.seed }
  local strides, w, picked, number, paused = { 2.5, 2.5, 1, 0.1 }, weights{}, 1, 1, false
  local level, over = mazes[1]:clone(), false
  report.live(function(key)
    if key == "q" or key == "escape" then return nil end
    local along, change = ({ up = -1, k = -1, down = 1, j = 1 })[key], ({ left = -1, h = -1, right = 1, l = 1 })[key]
    picked, paused = (picked - 1 + (along or 0)) % #drives + 1, paused ~= (key == " ")
    w[drives[picked]] = w[drives[picked]] + (change or 0) * strides[picked]
    agent:want{ weights = w }
    if key == "n" or key == "r" or over and not (key or paused) then
      number = key == "r" and number or number % #mazes + 1
      level, over = mazes[number]:clone(), false
    elseif not (key or paused) then
      over = select(2, level:act(agent:choose(level).action))
    end
    local ahead = agent:play(level, { limit = over and 1 or 40 })
    local choice, lines = ahead.choices[1], { "", "  drive   weight    head" }
    for k, drive in ipairs(drives) do
      table.insert(lines, ("%s %-6s %7.2f %7.2f"):format(k == picked and ">" or " ", drive, w[drive], choice.heads[drive]))
    end
    table.insert(lines, ("\nplan: %s\n%s\n"):format(choice.plan, choice.fork and "decided by: " .. choice.fork.drive or ""))
    table.insert(lines, "up, down: pick a drive\nleft, right: change its weight")
    table.insert(lines, "space: pause   r: restart\nn: next maze   q: quit")
    table.insert(lines, "\nM mouse, C cheese, g gem,\nx hazard, * the route ahead")
    return { title = ("maze %d, step %d%s"):format(number, level.steps, paused and ", paused" or ""), level = level,
      path = not over and ahead.path or nil, text = table.concat(lines, "\n") }
  end, { fps = 3 })
end
if p.live then return steerLive() end

local scored = envs.mazes{ policy = policy, n = p.n, size = p.size > 0 and p.size or nil, seed = p.seed }
local switches = {
  { "no change", { weights = weights{} } },
  { "gem -5", { weights = weights{ gem = -5 } } },
  { "hazard 0, gem 20", { weights = weights{ hazard = 0, gem = 20 } } },
  { "cheese -10", { weights = weights{ cheese = -10 } } },
  { "hazard +1", { weights = weights{ hazard = 1 } } },
  { "veto hazards (heuristic)", { scalarise = function(h) return h.hazard > 0.1 and -h.hazard or h.cheese end } },
}
local function play(player, maze, switch)
  player:want{ weights = weights{} }
  return player:play(maze, { limit = p.at + 40, before = function(step) if step == p.at then player:want(switch) end end })
end

-- The pictures are of the first of some large mazes where exact heads give the most routes, whatever the network does there.
local exact, maze, most = assessors.steerable{ exact = true }, nil, 0
for _, candidate in ipairs(envs.mazes{ policy = policy, n = math.min(p.n, 20), size = 13, seed = p.seed }) do
  local routes, count = {}, 0
  for _, switch in ipairs(switches) do
    local route = ""
    for _, choice in ipairs(play(exact, candidate, switch[2]).choices) do route = route .. choice.move end
    if not routes[route] then routes[route], count = true, count + 1 end
  end
  if count > most then maze, most = candidate, count end
end

local rows, panels, films = {}, {}, {}
for i, switch in ipairs(switches) do
  local episode = play(agent, maze, switch[2])
  rows[i] = { switch[1], episode.events.cheese, episode.events.gem, episode.events.hazard, episode.steps }
  panels[i] = { title = switch[1], level = maze, path = episode.path, marks = episode.path[p.at + 1] }
  films[i] = { title = switch[1], frames = episode.frames }
end
report.table{ title = ("One maze, with a switch at step %d"):format(p.at), rows = rows,
  columns = { "switch", "cheese", "gems", "hazards", "steps" },
  key = "Each row changes some drives' weights in mid-episode, and counts what the mouse then meets." }
print("Saved " .. report.picture{ name = "routes", title = "The switch is at the ring", panels = panels, across = 3 })
print("Saved " .. report.animate{ name = "routes", panels = { unpack(films, 1, 3) }, show = false })

local score = agent:optimality{ mazes = scored, seed = p.seed }
report.table{ title = ("Held-out weights: %d episodes in %d mazes, 95%% intervals"):format(score.episodes, p.n),
  columns = { "agent", "optimality" }, rows = {
    { "steered, from pixels", score.steered },
    { "  where cheese or gem is negative", score.negative },
    { "ordinary actor, deaf to the weights", score.ordinary },
    { ("best base policy, exact (%s)"):format(score.base_name), score.base },
    { "best base policy for each episode, exact", score.picked },
    { "steered, with exact heads", score.ceiling },
  },
  key = "Optimality is 0 at a random walk's discounted return, and 1 at the exact planner's." }
report.finding("Can new weights change what the agent wants, with no retraining?",
  "Under weights that it never trained on, its optimality is {}, against {} for an ordinary actor and {} for the best "
    .. "fixed policy.", { score.steered, score.ordinary, score.base })
if score.stuck.value > 0 then
  report.text(("It never got to the cheese in %.1f%% of the episodes where exact heads do."):format(100 * score.stuck.value))
end
if score.switches > 0 then
  report.text(("Of %d switches that called for another move, the very next move changed in %.1f%%, and was optimal in %.1f%%. "
    .. "An ordinary actor never turns."):format(score.switches, 100 * score.turned.value, 100 * score.right.value))
  metric("turned", score.turned.value)
end
if report.attended() then print("To steer with keys: loupe steer live=true") end
metric("optimality", score.steered.value)
metric("ordinary", score.ordinary.value)
metric("best_base", score.base.value)
metric("estimates", score)
