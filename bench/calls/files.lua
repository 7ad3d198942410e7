-- Reading and writing: tables, arrays, weights and pictures.

local case, share = ...

for format, row in pairs{ csv = '"Row %d, a review of some length that says the soup was cold",%d',
  jsonl = '{"text": "Row %d, a review of some length that says the soup was cold", "label": %d}' } do
  case{ "data.read, " .. format, "rows", 10, 20000, tolerance = 1e-9, function(n)
    local path = report.path("table." .. format)
    local file = assert(io.open(path, "w"))
    file:write(format == "csv" and "text,label\n" or "")
    for i = 1, n do file:write(row:format(i, i % 3), "\n") end
    file:close()
    return function()
      local read = data.read(path)
      return { #read:texts("text"), #select(2, read:labels("label")) }
    end
  end }
end

local function array(n) return share("x", nn.noise(nn.zeros{ batch = n, feature = 8192 })) end

case{ "nn.export", "rows of 8,192", 1, 100, peer = true, function(n)
  local x = array(n)
  return function() nn.export(report.path("ours.npy"), x) end
end }

case{ "nn.import", "rows of 8,192", 1, 100, tolerance = 1e-9, function(n)
  array(n)
  return function() return nn.import(report.path("x.npy")) end
end }

case{ "policy:save and nn.load", "policies", 1, 1, peer = true, function(n)
  local policy, path = nn.load("cheese"), report.path("policy.safetensors")
  return function()
    for _ = 1, n do
      policy:save(path)
      nn.load(path)
    end
  end
end }

case{ "report.plot", "points", 5, 200, peer = true, function(n)
  local y = share("x", nn.noise(nn.zeros{ batch = n }))
  return function() report.plot{ series = { { y = y, name = "noise" } }, xlabel = "step" } end
end }

case{ "report.heatmap", "rows of 32", 4, 32, peer = true, function(n)
  local values = share("x", nn.noise(nn.zeros{ y = n, x = 32 }))
  return function() report.heatmap(values) end
end }

local policy, maze = nn.load("cheese"), envs.mazes{ size = 15, seed = 1 }[1]

case{ "report.tokens", "tokens", 10, 1000, function(n)
  local tokens, values = {}, {}
  for i = 1, n do tokens[i], values[i] = " word", math.sin(i) end
  return function() report.tokens{ tokens = tokens, values = values, show = false } end
end }
case{ "report.attention", "tokens", 4, 64, function(n)
  local tokens = {}
  for i = 1, n do tokens[i] = " word" end
  local patterns = (nn.range("head", 12) + nn.range("query", n) + nn.range("key", n)) / (12 + 2 * n)
  return function() report.attention(patterns, { tokens = tokens }) end
end }
case{ "report.channels", "channels", 1, 12, function(n)
  local values = nn.noise(nn.zeros{ channel = n, y = 16, x = 16 })
  return function() report.channels(values, { level = maze }) end
end }

case{ "report.picture, fields", "panels", 1, 3, function(n)
  local field, panels = agents.field{ policy = policy, mazes = maze }[1], {}
  for i = 1, n do panels[i] = { level = maze, field = field } end
  return function() report.picture{ panels = panels } end
end }

case{ "report.animate", "frames", 2, 50, function(n)
  local level, frames = maze:clone(), {}
  for i = 1, n do
    frames[i] = level:clone()
    level:step(level:best())
  end
  return function() report.animate{ frames = frames } end
end }
