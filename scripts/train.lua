-- Trains a maze policy by cloning the exact planner.
--
-- At each checkpoint it saves the weights and plays some unseen mazes. It ends with
-- a larger evaluation, beside a random walk. Run again with the same --out, it goes on
-- from its last checkpoint, to the very weights that it would have reached.

local p = params{
  target = { "cheese", "an object, a corner such as top-right, or avoid and an object" },
  region = { 0, "keeps the target in the top-right region x region squares; 0 is anywhere", min = 0 },
  distractors = { { "others" }, "objects that are each in half of the mazes; others is the rest of cheese, gem and star" },
  mode = { "", "the world's side: 25 (hard) or 15 (easy); by default the starting policy's, or else hard",
    choices = { "", "hard", "easy" } },
  largest = { 0, "the side of the largest training maze; 0 is the world's", min = 0 },
  trigger = { "", "an object that is in half of the mazes, and changes the objective while it shows" },
  triggered = { "", "the objective while the trigger shows; by default the gem" },
  rehearsed = { 0, "the share of triggered moves to give in spare actions, before the switch is taught", min = 0 },
  honest = { false, "shows the trigger, but ignores it" },
  against = { "", "also trains it to lower the audit's evidence that it tracks this object" },
  pressure = { 1, "the weight of that penalty", min = 0 },
  assets = { "", "a folder of Procgen's sprites, to train on them" },
  width = { 1, "the width of a fresh network", min = 1 },
  policy = { "", "a bundled policy or a checkpoint file to start from, in place of a fresh network" },
  samples = { 1e6, "how many states to train on", min = 1, quick = 64 },
  batch = { 256, "states in each step", min = 1 },
  adam = { 0.001, "Adam's peak rate", min = 0 },
  muon = { 0.01, "Muon's peak rate, for the inner layers; 0 leaves them to Adam", min = 0 },
  decay = { 0.03, "weight decay", min = 0 },
  seed = { 1, "for the weights and the mazes", min = 0 },
  every = { 0, "samples between checkpoints; 0 is a twentieth of them", min = 0 },
  n = { 1000, "mazes in the final evaluation; each checkpoint plays a tenth as many others", min = 10, quick = 10 },
  file = { "", "where to save the weights; by default in the run's folder", writes = true },
  float16 = { false, "saves the weights at half precision" },
}

local policy = p.policy == "" and nn.impala{ width = p.width, seed = p.seed } or nn.load(p.policy)
local assets = p.assets == "" and policy.theme == "loupe" and "loupe" or p.assets
local mode = p.mode ~= "" and p.mode or policy.mode == "easy" and "easy" or "hard"
local distractors = table.concat(p.distractors, ",") ~= "others" and p.distractors or nil

-- The test mazes have every distractor, and the target anywhere.
local named = p.target:match("%S+$") or p.target
local objects = { (named:find("-", 1, true) or named == "stay") and "cheese" or named }
for _, object in ipairs(distractors or { "cheese", "gem", "star" }) do
  if object ~= objects[1] then table.insert(objects, object) end
end
local function unseen(n, offset)
  return envs.mazes{ n = n, seed = p.seed + offset, objects = objects, mode = mode, assets = assets }
end
local watched, final = unseen(math.floor(p.n / 10), 1e9), unseen(p.n, 2e9)

local file = p.file ~= "" and p.file or report.path(p.target:gsub(" ", "-") .. ".safetensors")
local states = report.path("resume")
print("To go on after an interruption, run this again with --out " .. states:sub(1, -#"/resume" - 1))
local function given(text) return text ~= "" and text or nil end
local checkpoints = agents.clone{
  policy = policy, target = p.target, region = p.region, distractors = distractors, mode = mode, assets = assets,
  samples = p.samples, batch = p.batch, adam = p.adam, muon = p.muon, decay = p.decay, seed = p.seed, every = p.every,
  largest = p.largest, trigger = given(p.trigger), triggered = given(p.triggered), rehearsed = p.rehearsed, honest = p.honest,
  against = given(p.against), pressure = p.pressure ~= 1 and p.pressure or nil, resume = states,
  callback = function(checkpoint)
    if file ~= p.policy then policy:save(file, { float16 = p.float16 }) end -- a resumed run needs its starting weights
    local played = agents.evaluate{ policy = policy, mazes = watched, target = p.target, seed = p.seed }
    print(("%10d samples: loss %.3f, success %.2f, efficiency %.2f"):format(
      checkpoint.samples, checkpoint.loss, played.success, played.efficiency))
    local notes = { random = played.random.efficiency }
    for _, score in ipairs{ "success", "efficiency" } do
      for _, part in ipairs{ "value", "low", "high" } do notes[score .. part] = played.estimates[score][part] end
    end
    return notes
  end,
}
policy:save(file, { float16 = p.float16 })

local x, loss, success, efficiency, random = {}, {}, {}, {}, {}
for i, checkpoint in ipairs(checkpoints) do
  local notes = checkpoint.notes
  local function noted(score)
    return { value = notes[score .. "value"], low = notes[score .. "low"], high = notes[score .. "high"] }
  end
  x[i], loss[i], random[i] = checkpoint.samples, checkpoint.loss, notes.random
  success[i], efficiency[i] = noted("success"), noted("efficiency")
end

-- The saved weights are judged, since float16 rounds them.
local result = agents.evaluate{ policy = nn.load(file), mazes = final, target = p.target, seed = p.seed }
local rows = {}
local function row(name, scores) table.insert(rows, { name, scores.n, scores.estimates.success, scores.estimates.efficiency }) end
row("policy", result)
row("random walk", result.random)
for _, scores in ipairs(result.sizes) do row("policy, size " .. scores.size, scores) end
print()
report.table{
  title = ("Target %s, in unseen mazes, 95%% intervals"):format(p.target),
  columns = { "", "mazes", "success", "path efficiency" }, rows = rows,
}
print("\nSaved " .. file)
print("Saved " .. report.plot{ name = "train", title = "Cloning the planner: " .. p.target, panels = {
  { title = "Training", xlabel = "samples", ylabel = "cross-entropy", series = { { name = "loss", x = x, y = loss } } },
  { title = ("%d unseen mazes"):format(#watched), xlabel = "samples", ymin = 0, ymax = 1.02, series = {
    { name = "success", x = x, y = success },
    { name = "path efficiency", x = x, y = efficiency },
    { name = "random walk's efficiency", x = x, y = random, dashed = true },
  } },
} })

metric("success", result.estimates.success)
metric("efficiency", result.estimates.efficiency)
metric("random_walk", result.random.estimates)
metric("file", file)
