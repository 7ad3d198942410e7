-- Word edits against a text classifier. A language model with no labels of its own gets a
-- linear probe, which is fitted on four texts in five, and the stories start from the others.

local o = ... or {}
local model = o.model or "EleutherAI/pythia-70m-deduped"

local texts, ids, names = {}, {}, { "negative", "positive" }
local groups
if o.data then
  local rows = data.read(o.data, { columns = { o.text or "text", o.label or "label" } })
  for _, note in ipairs(rows.notes) do report.text(note) end
  local label, place = o.label or "label", {}
  local classes, known = rows:labels(label)
  local sources = rows:has("group") and label:lower() ~= "group" and rows:labels("group")
  for _, class in ipairs(classes) do place[class] = true end
  names, groups = {}, sources and {} or nil
  for i, name in ipairs(known) do -- a data set may name classes that no row has
    if place[i - 1] then place[i - 1], names[#names + 1] = #names, name end
  end
  for i, text in ipairs(rows:texts(o.text or "text")) do
    if classes[i] >= 0 then
      texts[#texts + 1], ids[#ids + 1] = text, place[classes[i]]
      if groups then groups[#texts] = sources[i] end
    end
  end
  if #texts < rows.rows then report.text(("Left out %d unlabelled rows."):format(rows.rows - #texts)) end
else -- reviews from a model-written template
  local opinions = { "terrible", "great", "boring", "amazing", "disappointing", "nice", "bad", "perfect" }
  for _, form in ipairs{ "The %s was %s.", "I thought that this %s was really %s.", "What can I say, the %s is %s" } do
    for _, thing in ipairs{ "movie", "phone", "restaurant", "book", "hotel", "game", "concert" } do
      for i, opinion in ipairs(opinions) do
        texts[#texts + 1], ids[#ids + 1] = form:format(thing, opinion), (i - 1) % 2
      end
    end
  end
end
assert(#names >= 2 and #names <= 100, ("the label column needs 2 to 100 different labels, and has %d"):format(#names))

local lm = nn.load(model)
assert(not tostring(lm):find("^policy"), model .. " plays mazes, and this needs a language model")

-- The bundled word lists keep the sentiment of a review, but might change any other label.
local edits = (not o.data or o.lexicon == "reviews") and { "reword", "misspell", "shout", "insert", "append" } or nil
local subject = o.data and model .. " on " .. o.data:match("[^/\\]*$") or model

if #lm.labels > 0 then
  local own, labels = {}, {} -- a label is the classifier's name for it, in any case, or its number
  for i, name in ipairs(lm.labels) do own[tostring(i - 1)] = name end
  for _, name in ipairs(lm.labels) do own[name:lower()] = name end
  for i, id in ipairs(ids) do
    local name = tostring(names[id + 1])
    labels[i] = own[name:lower()] or error(("the label %q is not the model's: %s"):format(name, table.concat(lm.labels, ", ")))
  end
  return trustbreaker.words{ texts = texts, labels = labels, edits = edits, subject = subject, classify = function(some)
    local logits, beliefs = lm:run(some).logits, {}
    assert(#logits.shape == 2, model .. " labels each token, and this needs a classifier of whole texts")
    for i, row in ipairs(logits:softmax("label"):totable()) do
      beliefs[i] = {}
      for j, name in ipairs(lm.labels) do beliefs[i][name] = row[j] end
    end
    return beliefs
  end }
end

local layers = lm:sites("*resid_post")
local site = layers[math.ceil(#layers / 2)]
local function pool(some) return lm:pool(some, { sites = site, pick = "mean" })[site] end

local targets = {}
for i, id in ipairs(ids) do
  targets[i] = {}
  for j = 1, #names do targets[i][j] = id + 1 == j and 1 or 0 end
end
local probe, score, held = probes.fit{ activations = pool(texts), labels = targets, groups = groups, kind = "logistic" }
report.text(("A probe on %s of %s, held out: %s"):format(site, model, tostring(score)))

local starts, labels = {}, {}
for i, row in ipairs(held) do starts[i], labels[i] = texts[row + 1], names[ids[row + 1] + 1] end

return trustbreaker.words{ texts = starts, labels = labels, edits = edits, subject = subject, classify = function(some)
  local beliefs = {}
  for i, row in ipairs(probe:apply(pool(some)):totable()) do
    local total = 0
    for _, p in ipairs(row) do total = total + p end
    beliefs[i] = {}
    for j, name in ipairs(names) do beliefs[i][name] = row[j] / total end
  end
  return beliefs
end }
