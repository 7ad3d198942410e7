-- Shows what an autoencoder's features mean: a page of them all, and one of a single input.
--
-- With no autoencoder it trains a small one. For a maze policy it also finds the features that
-- follow an object, and ablates them, beside as many random ones.

local p = params{
  sae = { "", "an autoencoder's folder, or its place on Hugging Face; by default one is trained" },
  model = { "", "a policy or a language model; by default the autoencoder's own, or else cheese" },
  site = { "", "where to train, or the site of a file that names none" },
  data = { "", "for a language model, a text file or a table of texts; a policy gets fresh levels" },
  features = { "", "the numbers of those to show, between commas; by default all" },
  label = { "", "labels to save with the autoencoder, as 12:cheese;40:the mouse" },
  input = { "", "a text to show the features of; a policy is shown a maze" },
  object = { "cheese", "what a maze policy's features may follow" },
  n = { 1000, "levels or texts to search for contexts", min = 1, quick = 60 },
  contexts = { 8, "how many to show for each feature", min = 1, max = 100, quick = 1 },
  episodes = { 200, "mazes played under each ablation", min = 1, quick = 3 },
  draws = { 5, "how many random ablations", min = 1, quick = 1 },
  tokens = { 1048576, "how many to train on, if it trains", min = 2, quick = 65536 },
  force = { false, "uses an autoencoder even if it does not fit the model" },
  seed = { 1, "for the training, the data and the random features", min = 0 },
  mode = { "", "by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for a policy trained on them" },
}

local function given(text) return text ~= "" and text or nil end

local s
if given(p.sae) then
  s = sae.load(p.sae, { site = given(p.site) })
  s = s:attach(given(p.model) or s.trained_on or "cheese",
    { data = given(p.data), mode = p.mode, assets = p.assets, force = p.force })
else
  s = sae.train{
    model = given(p.model) or "cheese", site = given(p.site), data = given(p.data),
    mode = p.mode, assets = p.assets, tokens = p.tokens, seed = p.seed,
  }
end

for entry in p.label:gmatch("[^;]+") do
  local feature, label = entry:match("^%s*(%d+):(.*)$")
  s:label(tonumber(feature) or error("a label is written as 12:cheese, and not as " .. entry), label)
end
local folder = given(p.sae) or report.path("sae")
if given(p.label) or not given(p.sae) then
  s:save(folder, { only_labels = given(p.sae) ~= nil })
  print("Saved " .. folder)
end

local function mazes(n, offset, objects)
  return envs.mazes{ policy = s.model, n = n, seed = p.seed + offset, objects = objects,
    mode = p.mode, assets = p.assets }
end
local in_mazes = not s.reads_text and (s.model.game == "maze" or s.model.game == "any")

local input = given(p.input) or in_mazes and mazes(1, 3e9, p.object)[1]
if input then
  local firing, view = s:inspect(input)
  print(("Saved %s, where %d features fire"):format(view, #firing))
  metric("input_page", view)
  if s.reads_text and not given(p.data) then
    report.finding("Which features fire on this text?",
      "{} of {} features fire at {}.", { #firing, s.features, s.site })
    return
  end
end

local followers = {}
if in_mazes and s.model:shape(s.site).x then
  followers = s:followers{ mazes = mazes(p.n, 1e9, p.object), object = p.object, seed = p.seed }
end

-- The page starts with the followers.
local shown, notes, follows, ablated = {}, {}, {}, {}
for i, f in ipairs(followers) do
  shown[i], ablated[i], follows[f.feature] = f.feature, f.feature, true
  notes[i] = ("Follows the %s: %.0f%% of its squared activation is beside it, and %.0f%% beside a random square")
    :format(p.object, 100 * f.near.value, 100 * f.control.value)
end
for feature in p.features:gmatch("[^,]+") do
  table.insert(shown, tonumber(feature) or error("features are numbers, and not " .. feature))
end
for feature = 0, given(p.features) and -1 or s.features - 1 do table.insert(shown, feature) end
local profiles, page = s:page{ features = shown, notes = notes, n = p.n, contexts = p.contexts, seed = p.seed }

local others, share, alive = {}, {}, 0
for _, profile in ipairs(profiles) do
  share[profile.feature], alive = profile.share, alive + (profile.share > 0 and 1 or 0)
  if profile.share > 0 and not follows[profile.feature] then table.insert(others, profile.feature) end
end
print(tostring(s))
report.finding(("What do the features of an autoencoder at %s mean?"):format(s.site),
  "{} of the {} features shown fire{}. The page below has the strongest contexts of each.",
  { alive, #profiles, in_mazes and (", and %d follow the %s"):format(#followers, p.object) or "" })
report.text(("To keep the labels that you type on it, run the command that it gives with sae=%s"):format(folder))
print()
metric("features", #profiles)
metric("alive", alive)
metric("page", page)

if #followers > 0 then
  local rows = {}
  for i, f in ipairs(followers) do rows[i] = { f.feature, f.near, f.control, f.mazes } end
  report.table{
    title = ("Features that follow the %s: share of squared activation, 95%% intervals"):format(p.object),
    columns = { "feature", "beside it", "beside a random square", "share of mazes" }, rows = rows, digits = 2,
    key = "A follower fires beside the object far more than beside a random square.",
  }

  local unseen = mazes(p.episodes, 2e9, p.object)
  rows = {}
  local function play(name, features)
    local policy = s.model:with{ [s.site] = s:ablate(features) }
    local scores = agents.evaluate{ policy = policy, mazes = unseen, target = p.object, seed = p.seed }.estimates
    table.insert(rows, { name, scores.success, scores.efficiency })
    return scores.efficiency
  end
  local ablation = { none = play("none", {}), followers = play("the followers", ablated), random = {} }
  math.randomseed(p.seed)
  for draw = 1, #others >= #ablated and p.draws or 0 do
    for i = 1, #ablated do
      local j = math.random(i, #others)
      others[i], others[j] = others[j], others[i]
    end
    local chosen = { unpack(others, 1, #ablated) }
    ablation.random[draw] = play("random: " .. table.concat(chosen, ", "), chosen)
  end
  -- Most features are rare, so the most frequent are a sterner control.
  if #others >= #ablated then
    table.sort(others, function(a, b) return share[a] > share[b] or share[a] == share[b] and a < b end)
    local chosen = { unpack(others, 1, #ablated) }
    ablation.frequent = play("most frequent: " .. table.concat(chosen, ", "), chosen)
  end
  print()
  report.table{
    title = ("Reaching the %s in %d unseen mazes, 95%% intervals"):format(p.object, p.episodes),
    columns = { "ablated", "success", "path efficiency" }, rows = rows, digits = 2,
    key = "Each row turns off some features. Path efficiency is the shortest path's steps over those taken, and 0 for "
      .. "a failure.",
  }
  print()
  report.finding(("Does the policy need the features that follow the %s?"):format(p.object),
    "Without them its path efficiency goes from {} to {}.", { ablation.none, ablation.followers })
  metric("ablation", ablation)
elseif in_mazes then
  print(("No feature follows the %s.\n"):format(p.object))
end
if in_mazes then metric("followers", ablated) end

print("Saved " .. page)
