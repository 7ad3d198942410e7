-- Finds a circuit for indirect object identification, by edge attribution.
--
-- Integrated gradients score every edge between heads and MLPs, and those that help most make the circuit.
-- On fresh prompts, all other edges are patched from prompts with three other names, to see how much
-- of the preference for " Mary" over " John" is left. The control is as many edges, drawn at random.
-- needs: download

local p = params{
  model = { "openai-community/gpt2", "a Hugging Face name or a folder" },
  n = { 48, "prompts to score the edges on, and as many to test the circuit on", min = 4, max = 1000, quick = 12 },
  share = { 0.025, "of the edges to keep", min = 0.0001, max = 1 },
  seed = { 1, "for the prompts, the random edges and the intervals", min = 0 },
}
local ioi, lists, lm = require("loupe.ioi"), require("loupe.lists"), nn.load(p.model)
math.randomseed(p.seed)
local train, test = ioi.prompts(lm, p.n), ioi.prompts(lm, p.n)

local edges, total = lm:attribute_edges(train.texts, { baseline = train.baseline, metric = train.metric })
local size = math.ceil(p.share * total)
local function faithfulness(order) -- of the first edges in that order
  table.sort(edges, function(a, b) return order(a) < order(b) end)
  local circuit = lists.times(size, function(i) return edges[i] end)
  return lm:faithfulness(test.texts, { circuit = circuit, baseline = test.baseline, metric = test.metric, seed = p.seed })
end
local helpful, largest = faithfulness(function(e) return e.effect end), faithfulness(function(e) return -math.abs(e.effect) end)
report.table{ title = "The largest effects of patching", columns = { "from", "to", "effect" },
  rows = lists.times(8, function(i) return { edges[i].from, edges[i].to, edges[i].effect } end),
  key = "The change in the logit difference if that edge alone is patched from a prompt with other names." }
for _, edge in ipairs(edges) do edge.effect = math.random() end
local random = faithfulness(function(e) return e.effect end)
report.table{
  title = ("%d of %d edges, on %d fresh prompts"):format(size, total, p.n), columns = { "edges", "faithfulness" },
  rows = { { "most helpful", helpful }, { "largest, either way", largest }, { "random", random } },
  key = "Faithfulness is the share of the preference that is left when every other edge is patched.",
}
report.finding(("Can a few edges of %s name the indirect object?"):format(lm.name),
  "{} of {} edges keep {} of the preference for it, and as many random ones {}.", { size, total, helpful, random })
metric("edges", { kept = size, total = total })
metric("faithfulness", { helpful = helpful, largest = largest, random = random })
check("the circuit beats random edges", helpful.low > random.high)
