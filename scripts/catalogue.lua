-- Finds a model's behaviours without labels, and a circuit of features for each.
--
-- Contexts in which the model is sure of its answer are clustered by the features that
-- the answer rests on. Each cluster's circuit is found on a few of its contexts, and tested
-- on others, beside random features and the other circuits. The page draws each circuit,
-- and lists under each feature the circuits that it takes part in.

local p = params{
  model = { "cheese", "a policy or a language model: a bundled name, a file, a folder or a Hugging Face name" },
  data = { "", "for a language model, a corpus: a document on each line, or .jsonl; a policy gets fresh levels" },
  sites = { { "" }, "names or patterns; by default a policy's trunk, or the embedding and each block's three outputs" },
  autoencoders = { "", "a folder, zip archive or Hugging Face name with one for each site, in place of training" },
  features = { 0, "of each autoencoder; 0 is 8 times its site's width", min = 0, quick = 64 },
  tokens = { 65536, "to train them on", min = 256, quick = 8192 },
  context = { 24, "the most tokens in a text", min = 3 },
  contexts = { 400, "to cluster", min = 8, quick = 160 },
  behaviours = { 8, "clusters", min = 2, quick = 2 },
  examples = { 12, "contexts to find each circuit on", min = 1, quick = 6 },
  nodes = { 40, "in each circuit", min = 1, quick = 30 },
  steps = { 5, "of integrated gradients", min = 1, quick = 2 },
  seed = { 1, "for the autoencoders, the contexts and the clusters", min = 0 },
}

local function given(text) return text ~= "" and text or nil end

local set = sae.set{
  model = p.model, data = given(p.data), context = p.context, sites = given(p.sites[1]) and p.sites,
  from = given(p.autoencoders), features = p.features, tokens = p.tokens, seed = p.seed,
}
local found = set:catalogue{
  n = 5 * p.contexts, contexts = p.contexts, behaviours = p.behaviours, examples = p.examples, nodes = p.nodes, steps = p.steps,
  seed = p.seed,
}

local circuits, behaviours, needed, distinct, effective, specific = {}, {}, {}, {}, 0, 0
for i, b in ipairs(found) do
  local name = b.circuit.name
  circuits[i], needed[i], distinct[i] = b.circuit, { name, b.contexts, b.drop, b.random }, { name, b.own, b.others }
  behaviours[i] = { name = name, contexts = b.contexts, drop = b.drop, random = b.random, own = b.own, others = b.others }
  if b.drop.low > b.random.high then effective = effective + 1 end
  if b.own.low > b.others.high then specific = specific + 1 end
end
report.table{
  title = "Nats that the answer loses in held-out contexts, without the features that support it",
  columns = { "commonest answers", "contexts", "the circuit's", "as many random ones" }, rows = needed,
  key = "Each row is a cluster of contexts. The larger the loss of log probability, the more the answer needs those "
    .. "features.",
}
report.table{
  title = "The same for distinctive features, which at most a quarter of the other circuits have",
  columns = { "commonest answers", "the circuit's", "another circuit's" }, rows = distinct,
  key = "A circuit is specific if its own features cost more than another's, beyond the intervals.",
}

report.finding(("What behaviours does the model %s have, and does a small circuit carry each?"):format(p.model),
  "Of {} behaviours, {} have a circuit that matters more than random features, and {} one that matters more than the "
    .. "others' circuits.", { #found, effective, specific })
metric("behaviours", behaviours)
metric("effective", effective)
metric("specific", specific)
check("most circuits beat random features", 2 * effective > #found)
print("Saved " .. set:page{ circuits = circuits, name = "catalogue", title = "Circuits of " .. p.model, n = 2 * p.contexts })
