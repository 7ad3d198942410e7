-- Arithmetic on what a run gives: a site's maps, and a language model's logits.

local declare, share = ...

local function case(c)
  c.read = true
  declare(c)
end

local function maps(n, seed) -- channels innermost, as a policy's cache has them
  return nn.noise(nn.zeros{ batch = n, y = 16, x = 16, channel = 32 }, { seed = seed }):permute{ "batch", "channel", "y", "x" }
end

local function on_maps(name, f, positive)
  case{ name, "maps", 1, 100, tolerance = 1e-5, function(n)
    local a, b = share("a", positive and maps(n, 1):abs() + 0.01 or maps(n, 1)), share("b", maps(n, 2))
    return function() return f(a, b) end
  end }
end

on_maps("a + b", function(a, b) return a + b end)
on_maps("b / a", function(a, b) return b / a end, true)
on_maps("a * 2", function(a) return a * 2 end)
on_maps("a ^ 2", function(a) return a ^ 2 end)
on_maps("a - a:mean(y, x)", function(a) return a - a:mean{ "y", "x" } end)
for _, name in ipairs{ "relu", "abs", "exp", "tanh", "sigmoid", "log", "sqrt" } do
  on_maps("tensor:" .. name, function(a) return a[name](a) end, name == "log" or name == "sqrt")
end
on_maps("five ops and a sum", function(a, b) return ((a - b) * a + 1):relu():sqrt():sum() end)
on_maps("tensor:sum", function(a) return a:sum() end, true)
on_maps("tensor:mean(batch)", function(a) return a:mean("batch") end)
on_maps("tensor:norm(channel)", function(a) return a:norm("channel") end)
on_maps("tensor:max(y, x)", function(a) return a:max{ "y", "x" } end)
on_maps("tensor:argmax(channel)", function(a) return a:argmax("channel") end)
on_maps("tensor:at(channels)", function(a) return a:at{ channel = { 3, 5, 8, 13, 21 } } end)
on_maps("nn.stack", function(a, b) return nn.stack({ a, b }, "pair") end)

for _, name in ipairs{ "softmax", "log_softmax", "argmax" } do
  case{ "tensor:" .. name .. "(token)", "positions", 1, 32, tolerance = 1e-5, function(n)
    local a = share("a", nn.noise(nn.zeros{ batch = n, token = 50257 }) * 3)
    return function() return a[name](a) end
  end }
end

local function logits(n) return share("a", nn.noise(nn.zeros{ batch = n, action = 15 })) end

case{ "tensor:softmax(action)", "frames", 1, 1500, tolerance = 1e-5, function(n)
  local a = logits(n)
  return function() return a:softmax() end
end }

case{ "tensor:pick", "frames", 1, 1500, tolerance = 1e-9, function(n)
  local a, picks = logits(n), {}
  for i = 1, n do picks[i] = (i - 1) % 15 end
  return function() return a:pick("action", picks) end
end }

case{ "tensor:totable", "frames", 1, 1500, tolerance = 1e-9, function(n)
  local a = logits(n)
  return function() return a:totable() end
end }

case{ "nn.tensor", "frames", 1, 1500, tolerance = 1e-9, function(n)
  local rows = logits(n):totable()
  return function() return nn.tensor(rows) end
end }

case{ "nn.noise", "maps", 1, 100, peer = true, function(n)
  local a = share("a", maps(n, 1))
  return function() return nn.noise(a) end
end }

on_maps("tensor:min(channel)", function(a) return a:min("channel") end)
on_maps("nn.concat", function(a, b) return nn.concat{ a, b } end)

case{ "nn.zeros", "maps", 1, 100, peer = true, function(n)
  return function() return nn.zeros{ batch = n, y = 16, x = 16, channel = 32 } end
end }

on_maps("nn.where(a:gt(b), a, 0)", function(a, b) return nn.where(a:gt(b), a, 0) end)

case{ "tensor:std(batch, y, x)", "maps", 1, 100, tolerance = 1e-4, function(n) -- NumPy sums these in float32, one by one
  local a = share("a", maps(n, 1))
  return function() return a:std{ "batch", "y", "x" } end
end }

on_maps("nn.cosine(channel)", function(a, b) return nn.cosine(a, b, "channel") end)
on_maps("tensor:cumsum(y)", function(a) return a:cumsum("y") end)
on_maps("tensor:sort(x)", function(a) return (a:sort("x")) end)
on_maps("nn.grad", function(a, b) return (nn.grad(function(x) return ((x * b):relu() ^ 2):mean() end, a)) end)

case{ "tensor:topk(token)", "positions", 1, 32, tolerance = 1e-9, function(n)
  local a = share("a", nn.noise(nn.zeros{ batch = n, token = 50257 }))
  return function() return (a:topk(10)) end
end }

local function vectors(name, n, width, seed)
  return share(name, nn.noise(nn.zeros{ batch = n, feature = width }, { seed = seed }))
end

for _, width in ipairs{ 64, 768 } do
  case{ "nn.einsum, 768 by " .. width, "rows", 1, 5000, tolerance = 1e-5, function(n)
    local a, b = vectors("a", n, 768, 1), vectors("b", width, 768, 2)
    return function() return nn.einsum("batch feature, other feature -> batch other", a, b) end
  end }
end

case{ "tensor:svd", "rows of 128", 128, 500, tolerance = 1e-4, function(n)
  local a = vectors("a", n, 128, 1)
  return function() return (select(2, a:svd())) end
end }

case{ "tensor:pca", "rows of 256", 16, 2000, tolerance = 1e-4, function(n)
  local a = vectors("a", n, 256, 1)
  return function() return a:pca(8).variance end
end }

local some = maps(100, 1)
case{ "tensor:detach, permute, rename, size and slice", function()
  return some:detach():permute{ "y", "x", "batch", "channel" }:rename("x", "column"):slice("batch", 0, 50):size()
end }

local one = maps(1, 1):at{ batch = 0 }
case{ "tensor: other functions, on one map", function()
  local x = one:clamp(-0.9, 0.9)
  for _, name in ipairs{ "acos", "ceil", "cos", "elu", "erf", "floor", "gelu", "gelu_tanh", "isnan",
    "leaky_relu", "log1p", "round", "sign", "silu", "sin", "softplus" } do
    x[name](x):sum()
  end
  for _, name in ipairs{ "eq", "ge", "le", "lt", "maximum", "minimum", "ne" } do x[name](x, one):sum() end
  return x:var() + x:logsumexp() + x:median() + x:quantile(0.9) + x:to("bfloat16"):sum() + nn.dot(x, one)
    + nn.op("cumsum", x, { axis = "x" }):sum()
end }

case{ "tensor: other moves, on one map", function()
  local x, least = one:flip("x"):pad("y", 1, 1):merge({ "y", "x" }, "place"), one:argmin("channel")
  x = x:split("channel", { head = 2, channel = -1 }):expand{ copy = 2 }:reshape{ row = -1, channel = 32 }
  return x:filter(nn.range("channel", 32):lt(8)):sum() + one:gather("channel", least):sum()
    + one:scatter("channel", least, 0):sum() + least:one_hot("channel", 32):sum()
end }

case{ "tensor: filters and factorisations, on one map", function()
  local x = one:convolve(nn.ones{ out = 8, channel = 32, y = 3, x = 3 }):pool("max", 2):normalise("channel")
  x = x:merge({ "y", "x" }, "position"):rename("channel", "feature"):permute{ "position", "feature" }
  x = x:attend(x, x) + nn.noise(x)
  return x:qr():sum() + nn.einsum("i j, i k -> j k", x, x):eigh():sum() + nn.lstsq(x, x:sum("feature")):sum()
end }

local optimiser = nn.adam()
case{ "optimiser:step, on one map", function() return optimiser:step(one, one) end }
