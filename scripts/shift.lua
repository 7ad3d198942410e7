-- Cuts a classifier's reliance on a spurious label out of it, by SHIFT, and compares that with its rivals.
--
-- The head learns from examples in which the two labels always agree. A judge reads the top contexts
-- of the features that it relies on, and marks the irrelevant ones. With no data, the task is to tell
-- a cheese from a gem in mazes where the colour of a mat gives it away. To change marks, edit marks.csv and give it as judge.

local p = params{
  model = { "", "by default the policy cheese, or with data distilbert/distilgpt2" },
  data = { "", "a CSV, TSV, JSON or Parquet file, a folder or a Hugging Face data set; by default mazes" },
  text = { "text", "its column of texts" },
  image = { "", "in place of that, its column of image files, for a ViT or another model of ImageNet's kind" },
  intended = { "", "its column of the label to learn" },
  spurious = { "", "its column of the label to ignore" },
  intended_values = { {}, "two of that label's values; by default the first and the last, in sorted order" },
  spurious_values = { {}, "the two that go with those in training; by default likewise" },
  split = { "", "a column of train and test, or none for a random split; by default split, if there is one" },
  group = { "", "a column whose equal rows stay on one side, or none; by default group, if there is one" },
  n = { 0, "the most rows for each pair of labels, in each split; 0 is 12,000 texts or 250 pictures", min = 0, quick = 10 },
  context = { 128, "cuts texts to this many tokens", min = 2 },
  judge = { "", "terminal, a bundled judge, marks (.csv), words (.txt) or a function (.lua); by default one for the task" },
  labeller = { "", "in place of judge, a model that labels the features: a local one or, with endpoint, that server's" },
  endpoint = { "", "the address of a server of OpenAI's chat completions; any key is in LOUPE_LABEL_KEY" },
  words = { "", "a bundled judge or a .txt file, for token deletion; by default the judge's, or else the task's" },
  site = { "", "where the head reads; by default the middle of the model" },
  penalty = { 0.0, "on the heads' squared weights; 0 is 300 for texts and 10 for mazes", min = 0 },
  autoencoders = { "", "a folder, zip archive or place on Hugging Face; by default they are trained, and cached" },
  corpus = { "", "general text, a document a line, for the autoencoders and the judge, beside the training texts" },
  features = { 0, "in each autoencoder; 0 is 512, or 128 for mazes", min = 0, quick = 16 },
  k = { 0, "features for each token; 0 is 16 for texts and 3 for mazes", min = 0, quick = 2 },
  tokens = { 0, "to train the autoencoders on; 0 is 131,072", min = 0, quick = 2048 },
  method = { "linear", "attribution patching, or integrated gradients", choices = { "linear", "integrated" } },
  attributed = { 0, "examples to rank features on; 0 is 1,000, or 100 for integrated gradients", min = 0, quick = 4 },
  top = { 0, "the most features to judge; 0 is 1,000 for texts, 400 for pictures and 60 for a person", min = 0, quick = 8 },
  earlier = { 0, "the most of those at sites before the head's; 0 is 120 for texts, and no limit for mazes", min = 0 },
  threshold = { 0.0, "judges only the features whose effect is above it", min = 0 },
  errors = { "kept", "kept is the paper's rule; shared ablates each feature's share of the error too",
    choices = { "", "kept", "shared" } },
  seed = { 1, "for the rows, the autoencoders and the random features", min = 0 },
}

local function given(value) return value ~= "" and value ~= 0 and (type(value) ~= "table" or #value > 0) and value or nil end

local tabled = given(p.data) ~= nil
if tabled ~= (given(p.intended) ~= nil) or tabled ~= (given(p.spurious) ~= nil) then
  error("data, intended and spurious go together: a table of texts or images, and its two columns of labels", 0)
elseif given(p.image) and not (tabled and given(p.model)) then
  error("image needs data, and a model that reads images", 0)
elseif given(p.labeller) and (given(p.judge) or given(p.image) or not tabled) or given(p.endpoint) and not given(p.labeller) then
  error("labeller takes the place of judge, for texts, and endpoint goes with it", 0)
end
local texts = tabled and not given(p.image)
local usual = texts
  and { model = "distilbert/distilgpt2", penalty = 300, features = 512, k = 16, tokens = 131072, top = 1000, earlier = 120 }
  or { model = "cheese", penalty = 10, features = tabled and 512 or 128, k = 3, tokens = 131072, top = 400 }
local function chosen(name) return given(p[name]) or usual[name] end

local model = nn.load(chosen("model"))
local task = not tabled and shift.mazes{ n = given(p.n), seed = p.seed } or shift.task{
  data = p.data, model = model, text = texts and p.text or nil, image = given(p.image),
  intended = p.intended, spurious = p.spurious,
  intended_values = given(p.intended_values), spurious_values = given(p.spurious_values),
  split = given(p.split), group = given(p.group), most = given(p.n), context = texts and p.context or nil, seed = p.seed,
}
local function topic(label)
  if tonumber(label.values[1]) and tonumber(label.values[2]) then return label.name end
  return ("%s: %s or %s"):format(label.name, label.values[1], label.values[2])
end
local labelling = given(p.labeller) and sae.labeller{ model = p.labeller, url = given(p.endpoint) }
  :judge{ irrelevant = topic(task.spurious), relevant = topic(task.intended) }
local judge = shift.judge(labelling or given(p.judge) or task.judge or report.attended() and "terminal" or "none")
local words = texts and (given(p.words) or judge.has_words and judge or task.judge) or nil
words = words and shift.judge(words)
report.text(("In training, %s %s goes with %s %s, and %s with %s."):format(task.intended.name, task.intended.values[1],
  task.spurious.name, task.spurious.values[1], task.intended.values[2], task.spurious.values[2]))
report.text(("There are %d ambiguous examples, %d balanced ones for the oracle, and %d for the test."):format(
  task.sizes.ambiguous, task.sizes.balanced, task.sizes.test))
for _, note in ipairs(task.notes) do report.text(note) end

-- From here to the marks, only the ambiguous set is in use.
local examples, labels = task:ambiguous()
local original = shift.classifier{
  model = model, data = examples, labels = labels, site = given(p.site), penalty = chosen("penalty"), cache = true,
}
local function unlabelled(tokens)
  if not texts then return examples end
  return shift.unlabelled(examples, { corpus = given(p.corpus), words = tokens, seed = p.seed })
end
local sizes = { features = chosen("features"), k = chosen("k"), tokens = chosen("tokens"), seed = p.seed }
local set
if given(p.autoencoders) then
  set = sae.set{ model = model, through = original.site, from = p.autoencoders, bos = texts or nil }
elseif texts then
  sizes.model, sizes.through, sizes.data = model, original.site, unlabelled(sizes.tokens)
  set = sae.set(sizes)
else
  set = original:autoencoders(sizes)
end
local searched = unlabelled(math.min(chosen("tokens"), 24000))
local ranking = original:rank(set, {
  top = given(p.top) or judge.name == "terminal" and 60 or usual.top, earlier = chosen("earlier"), threshold = p.threshold,
  method = p.method, n = given(p.attributed) or p.method == "linear" and 1000 or 100,
  data = searched, contexts = texts and 100 or 30,
})
local features = ranking.features
if #features > 0 then
  print("\nSaved " .. set:page{ features = { unpack(features, 1, math.min(#features, 60)) }, data = searched, n = 300 })
end
local marked = ranking:judge(judge)
ranking:save(report.path("marks.csv"), marked)
print(("Saved %s\n"):format(report.path("marks.csv")))
report.text(("The judge is %s. It marked %d of %d features as irrelevant."):format(tostring(judge), #marked, #features))
if judge.name == "none" then
  report.text("So SHIFT changes nothing. Edit marks.csv and give it as judge, or give another, such as terminal or sentiment.")
end

local rows = task:compare(ranking, marked, {
  words = words, method = p.method, n = given(p.attributed), shared_error = p.errors == "shared", seed = p.seed,
})

local measures, accuracies, names, series, by_key = { "intended", "spurious", "worst_group" }, {}, {}, {}, {}
for i, measure in ipairs(measures) do series[i] = { name = measure:gsub("_", " "), y = {}, points = true } end
for i, row in ipairs(rows) do
  local scores = { ablated = row.ablated, lead = row.lead, closed = row.closed or nil, intervals = {} }
  names[i], accuracies[i], by_key[row.key] = row.name, { row.name }, row
  for j, measure in ipairs(measures) do
    scores[measure], scores.intervals[measure] = row[measure].value, row[measure]
    series[j].y[i] = row[measure]
    accuracies[i][j + 1] = { value = 100 * row[measure].value, low = 100 * row[measure].low, high = 100 * row[measure].high }
  end
  metric(row.key, scores)
end
print()
report.table{
  title = "Per cent right on balanced test data, 95% intervals", rows = accuracies, digits = 1,
  columns = { "", task.intended.name, task.spurious.name, "worst group" },
  key = "The first column should be high, and the second 50, as the head should ignore that label. The worst group is "
    .. "the pair of labels on which it does worst.",
}
print()

report.finding(("Can cutting features out stop a head for %s from relying on %s?"):format(task.intended.name, task.spurious.name),
  "With {} features cut and the head retrained, accuracy on balanced data goes from {} to {}. With random ones cut it is "
    .. "{}.", { #marked, by_key.original.intended, by_key.retrained.intended, by_key.random_retrained.intended })
local function points(e) return ("%.1f [%.1f, %.1f]"):format(100 * e.value, 100 * e.low, 100 * e.high) end
local rival = by_key.deletion or by_key.original
report.text(("SHIFT with retraining leads random ablation with retraining by %s points, and the row '%s' by %s."):format(
  points(by_key.random_retrained.lead), rival.name, points(rival.lead)))
if by_key.retrained.closed then
  report.text(("It closes %s per cent of the gap from the original to the oracle."):format(points(by_key.retrained.closed)))
  metric("gap_closed", by_key.retrained.closed.value)
else
  report.text(by_key.oracle and "The oracle is not clearly ahead of the original, so there is no gap to close."
    or "Too few training rows have labels that disagree for an oracle or skylines.")
end
print("\nSaved " .. report.plot{
  name = "shift", title = "Accuracy on balanced test data", labels = names, series = series, ymin = 0, ymax = 1.02, rules = 0.5,
})
metric("judge", { name = judge.name, kind = judge.kind })
metric("features", #features)
metric("marked", #marked)
metric("notes", task.notes)
