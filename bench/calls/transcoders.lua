-- Transcoders, graphs, labels and the judging of dictionaries, on a small model.

local case = ...

local lm, prompt = nn.transformer{ seed = 1 }, "some text to trace"
local function train(tokens)
  return sae.transcoders{ model = lm, features = 256, k = 8, written = 2048, tokens = tokens, cache = false }
end
case{ "sae.transcoders", "tokens", 2048, 16384, function(n) return function() return train(n) end end }

local t = train(8192)
local graph = t:trace(prompt)
local strongest = graph:nodes{ kind = "feature", top = 16 }
case{ "transcoders:trace", "tokens", 4, 24, function(n) return function() return t:trace(("a"):rep(n)) end end }
case{ "transcoders:fit", function() return t:fit() end }
case{ "transcoders:splice and run", function() return t:splice{ error = false }:run(prompt) end }
case{ "transcoders:label and save", function() return t:label(strongest[1], "a label"), t:save(report.path("transcoders")) end }
case{ "graph:nodes and inputs", function() return graph:inputs(graph:nodes{ kind = "logit" }[1]) end }
case{ "graph:agreement", function() return graph:agreement() end }
case{ "graph:scale and run", function() return graph:scale(strongest):run(prompt) end }
case{ "graph:page and export", function() return graph:page(), graph:export(report.path("graph.json")) end }

local labeller = sae.labeller{ describe = function(contexts) return contexts[1].token end }
case{ "labeller:label and judge", function()
  return labeller:label(t, strongest), labeller:judge{ irrelevant = "a", relevant = "b" }
end }
local file = assert(io.open(report.path("explanations.jsonl"), "w"))
for feature = 0, 255 do file:write(('{"layer": "0-mine", "index": %d, "description": "a label"}\n'):format(feature)) end
file:close()
case{ "sae.explanations", function() return sae.explanations(t, report.path("explanations.jsonl")) end }

case{ "sae.crosscoder", "tokens", 2048, 16384, function(n)
  return function() return sae.crosscoder{ base = "cheese", tuned = "gem", tokens = n, n = 20 } end
end }

local s, mazes, large = sae.train{ model = "cheese", features = 64, tokens = 8192 }, envs.mazes{ n = 100 }, {}
for i, maze in ipairs(mazes) do large[i] = maze.size > 13 end
case{ "autoencoder:probe", function() return s:probe(mazes, large) end }
local rows, labels = {}, {}
for i = 1, 2000 do
  labels[i] = i % 2
  rows[i] = { labels[i], 1 - labels[i], math.sin(i), math.cos(3 * i) }
end
local x = nn.tensor(rows, { "batch", "feature" })
local planted = sae.train{ activations = x, features = 8, k = 2, tokens = 4096 }
case{ "autoencoder:absorption", function() return planted:absorption{ activations = x, labels = labels } end }
