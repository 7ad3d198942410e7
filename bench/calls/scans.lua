-- Scans, and what is done with probes. The case layers has scikit-learn beside a whole scan.

local case, share = ...
local policy, site = nn.load("cheese"), "embedder.block3.res2.resadd_out"

local function scan(n, targets)
  return probes.scan{ models = { cheese = policy }, mazes = envs.mazes{ n = n }, sites = site, targets = targets }
end

case{ "probes.scan, one site", "mazes", 50, 200, function(n) return function() return scan(n) end end }

local found = scan(200, { "cheese", "control" })
local probe = found:probe{ model = "cheese", target = "cheese", kind = "full", site = site }
case{ "probe:evaluate", "mazes", 20, 200, function(n)
  local mazes = envs.mazes{ n = n, seed = 9 }
  return function() return probe:evaluate{ policy = policy, mazes = mazes } end
end }
case{ "scan:probe, scores and selectivity, probes.gain and probe:features", function()
  local ours = found:scores{ model = "cheese", target = "cheese", kind = "full" }
  return probes.gain(ours[#ours], ours[1]), found:selectivity{ model = "cheese", target = "cheese", kind = "full" },
    found:probe{ model = "cheese", target = "cheese", kind = "full", site = site }:features()
end }
case{ "probe:save and probes.load", function()
  return probe:save(report.path("probe.safetensors")), probes.load(report.path("probe.safetensors"))
end }

local function rows(n)
  local x = nn.noise(nn.zeros{ batch = n, feature = 768 }, { seed = 1 })
  return share("x", x), share("y", x:slice("feature", 0, 8):sum("feature") + nn.noise(nn.zeros{ batch = n }, { seed = 2 }))
end

case{ "probes.control", "rows of 768", 50, 2000, peer = true, function(n)
  local x, y = rows(n)
  return function() return probes.control{ activations = x, labels = y } end
end }
case{ "probe:score", "rows of 768", 50, 2000, peer = true, function(n)
  local x, y = rows(n)
  local fitted = probes.fit{ activations = x, labels = y, penalty = 10, holdout = 0 }
  return function() return fitted:score{ activations = x, labels = y } end
end }
local x, y = rows(1000)
local eraser = probes.leace{ activations = x, labels = y }
case{ "eraser:random and apply", "rows of 768", 1, 2000, function(n)
  local others = rows(n)
  return function() return eraser:random{}:apply(others) end
end }

local mazes = envs.mazes{ n = 5, size = 9, objects = { "cheese", "gem" } }
local monitor = probes.monitor{ policy = policy, mazes = mazes }
case{ "monitor:watch", "mazes", 1, 10, function(n)
  local watched = envs.mazes{ n = n, size = 9, objects = { "cheese", "gem" }, seed = 1 }
  return function() return monitor:watch{ mazes = watched } end
end }
case{ "monitor:read", "frames", 1, 50, function(n)
  local level, frames = mazes[1]:clone(), {}
  for i = 1, n do
    frames[i] = level:clone()
    level:step(i % 2 == 0 and 1 or 7)
  end
  return function() return monitor:read(frames) end
end }

case{ "policy:images", "images", 1, 32, function(n)
  local net, files = nn.impala{}, {}
  for i = 1, n do
    files[i] = report.path(("level%d.png"):format(i))
    envs.procgen{ seed = i }:frame():save(files[i])
  end
  return function() return net:images(files) end
end }
