-- Trains sparse autoencoders at sites of a policy or a language model.
--
-- It saves them in SAELens's format, and judges them on held-out data, beside zeros
-- in their place. If it is interrupted, run it again with the same --out to go on.

local p = params{
  model = { "cheese", "a bundled policy, a checkpoint file, or a language model's folder or Hugging Face name" },
  site = { "", "names or patterns, between commas; by default one site in the middle of the model" },
  data = { "", "for a language model, a text file or a table of texts; a policy gets fresh levels" },
  kind = { "topk", "how features are chosen",
    choices = { "relu", "gated", "topk", "batchtopk", "jumprelu", "matryoshka" } },
  features = { 0, "how many; 0 is 8 times the site's width", min = 0 },
  k = { 0, "features for each token; 0 is an eighth of the width, from 2 to 32", min = 0 },
  penalty = { 0.0, "fixes the sparsity penalty of relu, gated and jumprelu; 0 steers it towards k", min = 0 },
  tokens = { 1048576, "tokens, or positions of a policy's map, to train on", min = 2, quick = 32768 },
  batch = { 0, "tokens in each step; 0 is a thousandth of them, from 256 to 4,096", min = 0 },
  rate = { 0.0, "Adam's peak rate; 0 sets it by the width and the steps", min = 0, max = 1 },
  context = { 128, "cuts texts into parts of at most this many tokens", min = 2 },
  n = { 300, "held-out levels or texts to judge on", min = 1, quick = 10 },
  seed = { 1, "for the weights and the data", min = 0 },
  precision = { "float32", "of the products; bfloat16 is faster on some processors", choices = { "float32", "bfloat16" } },
  mode = { "", "by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for a policy trained on them" },
  file = { "", "the folder to save in, with one inside for each of several sites; by default in the run's folder",
    writes = true },
}

local sites
for pattern in p.site:gmatch("[^,]+") do
  sites = sites or {}
  table.insert(sites, pattern)
end

local x, curves = {}, {}
local model = p.data ~= "" and nn.load(p.model, { precision = p.precision }) or p.model
local trained = { sae.train{
  model = model, site = sites, data = p.data ~= "" and p.data or nil, context = p.context,
  mode = p.mode, assets = p.assets,
  kind = p.kind, features = p.features, k = p.k, penalty = p.penalty, tokens = p.tokens, batch = p.batch,
  rate = p.rate, seed = p.seed, precision = p.precision, checkpoint = report.path("sae.state"),
  callback = function(tokens, readings)
    table.insert(x, tokens)
    for i, reading in ipairs(readings) do
      curves[i] = curves[i] or { fvu = {}, l0 = {}, dead = {} }
      for name, values in pairs(curves[i]) do table.insert(values, reading[name]) end
    end
  end,
} }

local files, failure = {}, nil
for i, s in ipairs(trained) do
  local inside = #trained > 1 and "/" .. s.site or ""
  files[i] = (p.file ~= "" and p.file or report.path("sae")) .. inside
  local saved, why = pcall(s.save, s, files[i])
  if not saved then -- a mistyped path must not cost the training
    files[i], failure = report.path("sae") .. inside, why
    s:save(files[i])
  end
end
if failure then error(("%s\nSaved in %s instead"):format(failure, report.path("sae")), 0) end

local by_site = {}
for i, s in ipairs(trained) do
  local q = s:evaluate{ n = p.n, seed = p.seed }
  local plays = not s.reads_text
  local rows = {
    { "features for each token (L0)", q.l0 },
    { "variance unexplained (FVU)", q.fvu },
    { "share of dead features", q.dead },
    { plays and "action divergence, nats" or "loss, nats", q.loss.spliced, q.loss.zeroed, q.loss.clean },
  }
  if not plays then table.insert(rows, { "loss added, nats", q.added }) end
  table.insert(rows, { "loss recovered", q.recovered })
  if q.efficiency then
    table.insert(rows, { "path efficiency", q.efficiency.spliced, q.efficiency.zeroed, q.efficiency.clean })
  end
  report.table{
    title = ("%s, %d features at %s: %d held-out tokens, 95%% intervals"):format(s.kind, s.features, s.site, q.tokens),
    columns = { "", "autoencoder", "zeros", "no change" }, rows = rows,
    key = "The site is replaced by the autoencoder's output, by zeros, or not at all. Loss recovered is 1 at no "
      .. "change, and 0 at zeros.",
  }
  report.finding(("How well does a %s autoencoder stand in for %s?"):format(s.kind, s.site),
    "With {} of {} features for each token, it leaves {} of the variance unexplained, and recovers {} of the loss.",
    { q.l0.value, s.features, q.fvu, q.recovered })
  print("\nSaved " .. files[i] .. "\n")
  by_site[s.site] = {
    l0 = q.l0, fvu = q.fvu, dead = q.dead, tokens = q.tokens, loss = q.loss, loss_added = q.added,
    loss_recovered = q.recovered, efficiency = q.efficiency or nil, file = files[i],
  }
end

local panels = {}
for _, measure in ipairs{ { "fvu", "Variance unexplained" }, { "l0", "L0" }, { "dead", "Share not fired lately" } } do
  local series = {}
  for i, curve in ipairs(curves) do series[i] = { name = trained[i].site, x = x, y = curve[measure[1]] } end
  table.insert(panels, { title = measure[2], xlabel = "tokens", ymin = 0, series = series })
end
if #x > 0 then print("Saved " .. report.plot{ name = "sae", title = "Training: " .. p.kind, panels = panels }) end

for name, value in pairs(#trained == 1 and by_site[trained[1].site] or {}) do metric(name, value) end
metric("sites", by_site)
