-- Probes one policy for several objects, the mouse included.
--
-- An untrained network and the raw pixels are the baselines. What the policy needs
-- should stay readable late, and a distractor should not.

local p = params{
  policy = { "cheese", "a bundled policy or a checkpoint file" },
  objects = { { "cheese", "gem" }, "what the mazes hold besides the mouse" },
  n = { 1500, "how many mazes", min = 20, max = 200000 },
  seed = { 1, "for the mazes, the split and the intervals", min = 0 },
  mode = { "hard", "the mode that the policy was trained in", choices = { "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for a policy trained on them" },
}

local policy, assets = nn.load(p.policy), p.assets
if assets == "" and policy.theme == "loupe" then assets = "loupe" end
local mazes = envs.mazes{ n = p.n, seed = p.seed, objects = p.objects, mode = p.mode, assets = assets }
local targets = { unpack(p.objects) }
table.insert(targets, "mouse")
local scan = probes.scan{ models = { policy = policy }, mazes = mazes, targets = targets, seed = p.seed }

local kinds = {
  full = { title = "Full-image probe", ylabel = "R² on held-out mazes", chance = 0, ymin = -0.2 },
  conv = { title = "Convolutional probe", ylabel = "accuracy on held-out mazes", chance = 0.5, ymin = 0.4 },
}
local panels = {}
for kind, k in pairs(kinds) do
  local rows, columns, results = {}, { "site" }, {}
  for _, target in ipairs(targets) do
    local scores, sites = scan:scores{ model = "policy", target = target, kind = kind }
    local untrained = scan:scores{ model = "untrained", target = target, kind = kind }
    local pixels = {}
    results[target] = {}
    for depth, site in ipairs(sites) do
      rows[depth] = rows[depth] or { (site:gsub("^embedder%.", "")) }
      table.insert(rows[depth], scores[depth])
      table.insert(rows[depth], untrained[depth].value)
      results[target][site] = { policy = scores[depth], untrained = untrained[depth] }
      pixels[depth] = scores[1].value -- the first site is the input
    end
    table.insert(columns, target)
    table.insert(columns, "untr.")
    table.insert(panels, {
      title = k.title .. ": " .. target, ylabel = k.ylabel, labels = sites, rules = k.chance, ymin = k.ymin, ymax = 1.03,
      series = {
        { name = p.policy, y = scores },
        { name = "untrained network", y = untrained },
        { name = "raw pixels", y = pixels, dashed = true },
      },
    })
  end
  report.table{
    title = ("%s in %s: %s, 95%% intervals"):format(k.title, p.policy, k.ylabel),
    columns = columns, rows = rows, digits = 2,
  }
  print()
  metric(kind, results)
end

print(("%d mazes, seed %d. untr. is an untrained network. The first site is the raw pixels."):format(p.n, p.seed))
print("Saved " .. report.plot{
  name = "objects", title = ("What can be read in %s? %d mazes, 95%% intervals"):format(p.policy, p.n),
  panels = panels, across = #targets,
})
