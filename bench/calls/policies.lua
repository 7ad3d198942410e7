-- Hooks, gradients, attribution and evaluation on the bundled policy.

local case, share = ...
local policy, site = nn.load("cheese"), "embedder.block2.res1.resadd_out"
policy:save(report.path("policy.safetensors"))

local function up(out) return out.logits:at{ action = 5 } - out.logits:mean("action") end

-- Gradients get more room, since rounding decides which side of a ReLU some units fall.
local function on_mazes(name, usual, tolerance, f)
  case{ name, "mazes", 1, usual, tolerance = tolerance, function(n)
    local mazes, frames = envs.mazes{ n = n, seed = 3 }, {}
    for i = 1, tolerance and n or 0 do frames[i] = mazes[i]:frame():tensor():at{ batch = 0 } end
    if tolerance then share("frames", nn.stack(frames)) end
    return function() return f(mazes) end
  end }
end

local directions = share("directions", nn.noise(nn.zeros{ direction = 4, channel = 32 }))
on_mazes("policy:activations", 100, 1e-4, function(mazes) return policy:activations(mazes, site) end)
on_mazes("policy:run, Lua hook", 100, 1e-4, function(mazes)
  return policy:run(mazes, { hooks = { [site] = function(x) return x - x:mean{ "y", "x" } * 0.5 end } }).logits
end)
on_mazes("policy:run, nn.project", 100, 1e-4, function(mazes)
  return policy:run(mazes, { hooks = { [site] = nn.project(directions) } }).logits
end)
on_mazes("policy:gradient", 100, 5e-2, function(mazes) return policy:gradient(mazes, { sites = site, of = up })[site] end)
for _, method in ipairs{ "linear", "integrated", "exact" } do
  on_mazes("policy:attribute, " .. method, method == "linear" and 100 or 20, 5e-2, function(mazes)
    return policy:attribute(mazes, { sites = site, metric = up, by = "channel", method = method })[site]
  end)
end

on_mazes("agents.evaluate", 100, nil, function(mazes) return agents.evaluate{ policy = policy, mazes = mazes } end)
on_mazes("agents.evaluate, exact", 20, nil, function(mazes)
  return agents.evaluate{ policy = policy, mazes = mazes, exact = true }
end)
on_mazes("agents.rollout", 10, nil, function(mazes)
  for _, maze in ipairs(mazes) do agents.rollout{ policy = policy, maze = maze } end
end)
on_mazes("agents.field", 10, nil, function(mazes) return agents.field{ policy = policy, mazes = mazes } end)

on_mazes("policy:run", 100, 1e-4, function(mazes) return policy:run(mazes).logits end)
on_mazes("policy:sweep, 8 channels", 20, 1e-4, function(mazes)
  local variants = {}
  for i = 1, 8 do variants[i] = { [site] = nn.zero{ channel = i - 1 } } end
  return policy:sweep(mazes, variants)[8].logits
end)

local reference = share("reference", policy:activations(envs.mazes{ n = 20, seed = 5 }, site))
on_mazes("policy:with and run, six edits", 100, 1e-4, function(mazes)
  return policy:with{ [site] = {
    nn.zero{ channel = 0 }, nn.mean(reference, { channel = 1 }), nn.patch(0.5, { channel = 2 }), nn.add(-1, { channel = 3 }),
    nn.scale(0.5), nn.clamp{ max = 0.4 },
  } }:run(mazes).logits
end)
on_mazes("policy:run, nn.resample", 100, nil, function(mazes)
  return policy:run(mazes, { hooks = { [site] = nn.resample(reference, { channel = 7, n = #mazes }) } })
end)

local function small(image)
  local x = image:conv("stem", 16):maxpool("pool1"):maxpool("pool2")
  x = x:relu("relu"):conv("conv", 16):add("sum", x):flatten("flat")
  return x:linear("actor", 15), x:linear("critic", 1)
end
local own = nn.define(small)
own:save(report.path("own.safetensors"))
on_mazes("policy:run, own architecture", 100, 1e-4, function(mazes) return own:run(mazes).logits end)

case{ "agents.moves", "frames", 1, 1500, tolerance = 1e-5, function(n)
  local logits = share("logits", nn.noise(nn.zeros{ batch = n, action = 15 }))
  return function() return agents.moves(logits) end
end }

case{ "nn.define and layer:conv, maxpool, relu, add, flatten and linear", function() return nn.define(small) end }

local function recurrent(inputs)
  local x = inputs.x:conv("conv", 32, { kernel = 4, stride = 2 }):batch_norm("bn"):group_norm("gn", 4):avgpool("pool"):site("map")
  x = x:merge({ "y", "x" }, "position"):rename("channel", "feature") + inputs.word:embedding("embed", 10, 32)
  x = x + x:layer_norm("ln"):attention("attn", 4)
  x = x:lstm("lstm", 64, { along = "position" }):rms_norm("rms"):at{ position = -1 }:gru("gru", 64)
  local total = nn.state("total", { feature = 64 })
  total:carry(total + x)
  return { y = (x + total + nn.weight("shift", { feature = 64 })):linear("head", 10) }
end
local mixed = nn.define(recurrent, { inputs = { x = { channel = 3, y = 18, x = 18 }, word = {} } })

local function examples(n)
  return { x = nn.noise(nn.zeros{ batch = n, channel = 3, y = 18, x = 18 }), word = nn.zeros{ batch = n } }
end

case{ "policy:run, with attention and an LSTM", "examples", 1, 100, function(n)
  local inputs = examples(n)
  return function() return mixed:run(inputs) end
end }

case{ "policy:fit, with attention and an LSTM", "examples", 1, 100, function(n)
  local inputs, net = examples(n), mixed:clone()
  return function() return net:fit(inputs, { loss = function(out) return out.y ^ 2 end }) end
end }

case{ "nn.impala", peer = true, function() return nn.impala{} end }
case{ "policy:untrained", peer = true, function() return policy:untrained{} end }
case{ "policy:clone", peer = true, function() return policy:clone() end }
case{ "policy:shape, sites and trunk", function() return policy:shape(site), policy:sites(), policy:trunk{} end }
