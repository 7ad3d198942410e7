-- Trains a policy, by cloning the maze's exact planner or from its rewards by PPO.
--
-- At each checkpoint it saves the weights and plays some unseen mazes. It ends with
-- a larger evaluation, beside a random walk. Run again with the same --out, it goes on
-- from its last checkpoint, to the very weights that it would have reached.

local p = params{
  method = { "clone", "copies the planner's moves, or learns from rewards alone", choices = { "clone", "ppo" } },
  target = { "cheese", "an object, a corner such as top-right, or for cloning avoid and an object" },
  region = { 0, "keeps the target in the top-right region x region squares; 0 is anywhere", min = 0 },
  distractors = { { "usual" },
    "objects that are each in half of the mazes; others is the rest of cheese, gem and star; usual is those, or for PPO none" },
  mode = { "", "the world's side: 25 (hard), 15 (easy) or 16 (drives); by default the starting policy's, or else hard",
    choices = { "", "hard", "easy", "drives" } },
  largest = { 0, "the side of the largest training maze; 0 is the world's, or in PPO's small recipe 7", min = 0 },
  assets = { "", "a folder of Procgen's sprites, to train on them" },
  width = { 0, "the width of a fresh network; 0 is 1, or in Langosco's recipe 4", min = 0, quick = 1 },
  policy = { "", "a bundled policy or a checkpoint file to start from, in place of a fresh network" },
  samples = { 0, "how many states or steps to train on; 0 is a million for cloning, or the recipe's", min = 0, quick = 64 },
  adam = { 0.0, "Adam's peak rate; 0 is the method's", min = 0 },
  muon = { -1.0, "Muon's peak rate, for the inner layers; 0 leaves them to Adam, and -1 is the method's", min = -1 },
  decay = { -1.0, "weight decay; -1 is the method's", min = -1 },
  seed = { 1, "for the weights and the mazes", min = 0 },
  every = { 0, "samples between checkpoints; 0 is a twentieth of them", min = 0 },
  n = { 1000, "mazes in the final evaluation; each checkpoint plays a tenth as many others", min = 10, quick = 10 },
  file = { "", "where to save the weights; by default in the run's folder", writes = true },
  float16 = { false, "saves the weights at half precision" },
  precision = { "float32", "of the products; bfloat16 is faster on some processors", choices = { "float32", "bfloat16" } },

  batch = { 0, "cloning: states in each step; 0 is 256", min = 0 },
  either = { "", "cloning: an object in every maze, a move towards which is as right as one towards the target" },
  trigger = { "", "cloning: an object that is in half of the mazes, and changes the objective while it shows" },
  triggered = { "", "cloning: the objective while the trigger shows; by default the gem" },
  rehearsed = { 0.0, "cloning: the share of triggered moves to give in spare actions, before the switch is taught", min = 0 },
  honest = { false, "cloning: shows the trigger, but ignores it" },
  against = { "", "cloning: also trains it to lower the audit's evidence that it tracks this object" },
  pressure = { 1.0, "cloning: the weight of that penalty", min = 0 },

  world = { "", "PPO: heist, gym:ID, or a world's Lua or Python file, in place of mazes" },
  normalize = { "", "for an agent of Stable-Baselines3, its VecNormalize file or false; by default one beside it" },
  recipe = { "small", "PPO: loupe's own for the world, or Langosco et al.'s", choices = { "small", "langosco" } },
  rewards = { {}, "PPO: what events pay, as in goal:10,time:-0.01; by default the game's own reward" },
  scalar = { false, "PPO: one value head, rather than one for each event that is rewarded" },
  pseudo = { {}, "PPO: events, or timeout, that each get a head to say whether it will happen" },
  envs = { 0, "PPO: copies of the environment; 0 is the recipe's", min = 0 },
  horizon = { 0, "PPO: steps of each copy in a rollout; 0 is the recipe's", min = 0 },
  epochs = { 0, "PPO: passes over each rollout; 0 is the recipe's", min = 0 },
  minibatches = { 0, "PPO: steps of the optimiser in each pass; 0 is the recipe's", min = 0 },
  discount = { -1.0, "PPO: of later rewards; -1 is the recipe's", min = -1, max = 1 },
  entropy = { -1.0, "PPO: the weight of its bonus; -1 is the recipe's", min = -1 },
}

local results, worlds = require("loupe.train.results"), require("loupe.worlds")
local ppo, langosco = p.method == "ppo", p.recipe == "langosco"

-- Each parameter is passed on only if it differs from the value that means "not given".
local function given(blanks)
  local options = {}
  for name, blank in pairs(blanks) do
    if p[name] ~= blank then options[name] = p[name] end
  end
  return options
end
local cloning = given{ batch = 0, either = "", trigger = "",
  triggered = "", rehearsed = 0, honest = false, against = "", pressure = 1 }
local learning = given{ recipe = "small", scalar = false, envs = 0, horizon = 0, epochs = 0, minibatches = 0,
  discount = -1, entropy = -1 }
learning.pseudo = #p.pseudo > 0 and p.pseudo or nil
for _, pair in ipairs(p.rewards) do
  local event, pay = pair:match("^([%w_]+):(.+)$")
  learning.rewards = learning.rewards or {}
  if not tonumber(pay or "") then error("write each reward as event:pay, as in goal:10, not " .. pair, 0) end
  if learning.rewards[event] then error("rewards lists " .. event .. " twice", 0) end
  learning.rewards[event] = tonumber(pay)
end
local options, stray = ppo and learning or cloning, next(ppo and cloning or learning)
if stray then error(("%s has no effect with method=%s"):format(stray, p.method), 0) end
for name, value in pairs(given{ target = "cheese", region = 0, largest = 0, adam = 0, muon = -1, decay = -1 }) do
  options[name] = value
end

local width = p.width > 0 and p.width or langosco and 4 or 1
local world = p.world ~= "" and envs.load(p.world)
local policy = p.policy ~= "" and worlds.policy(p, p.policy, p.precision)
  or world and world.gymnasium
    and agents.network{ environment = world, width = 64 * width, seed = p.seed, precision = p.precision }
  or nn.impala{ width = width, seed = p.seed, precision = p.precision }
local file = p.file ~= "" and p.file or report.path((p.world ~= "" and "policy" or p.target:gsub(" ", "-")) .. ".safetensors")
local unit = ppo and "steps" or "samples"
options.policy, options.seed, options.every = policy, p.seed, p.every
options[unit], options.resume = p.samples > 0 and p.samples or nil, report.path("resume")
local hint = "To go on after an interruption, run this again with --out " .. options.resume:sub(1, -#"/resume" - 1)
if world then
  assert(ppo, "only mazes have a planner to clone: add method=ppo")
  options.environment, options.mode, options.assets = world, p.mode, p.assets
  print(hint)
  return require("loupe.train.world")(p, options, file)
end

local assets = p.assets == "" and policy.theme == "loupe" and "loupe" or p.assets
local mode = p.mode ~= "" and p.mode or envs.mazes{ policy = policy, assets = assets }[1].mode

-- The test mazes have every distractor, and the target anywhere. PPO's are no larger than those that it trains on.
local named, listed = p.target:match("%S+$") or p.target, table.concat(p.distractors, ",")
local objects = { (named:find("-", 1, true) or named == "stay") and "cheese" or named }
local others = listed == "others" or listed == "usual" and not ppo
for _, object in ipairs(others and { "cheese", "gem", "star" } or listed ~= "usual" and p.distractors or {}) do
  if object ~= objects[1] and not (others and object == "gem" and mode == "drives") then -- where gems are tiles
    table.insert(objects, object)
  end
end
if not ppo or #objects > 1 then options.distractors = { unpack(objects, 2) } end
local sizes = ppo and not langosco and { 3, options.largest or 7 } or nil
local function unseen(n, offset)
  return envs.mazes{ n = n, seed = p.seed + offset, objects = objects, size = sizes, mode = mode, assets = assets }
end
local watched, final = unseen(math.floor(p.n / 10), 1e9), unseen(p.n, 2e9)
print(hint)

options.mode, options.assets = mode, assets
function options.callback(c)
  if file ~= p.policy then policy:save(file, { float16 = p.float16 }) end -- a resumed run needs its starting weights
  local played = agents.evaluate{ policy = policy, mazes = watched, target = p.target, seed = p.seed }
  local state = not ppo and ("loss %.3f"):format(c.loss)
    or ("reward %.2f, length %.1f, entropy %.2f, KL %.3f, clipped %.2f, explained %.2f"):format(
      c.reward, c.length, c.entropy, c.kl, c.clipped, c.explained)
  print(("%10d %s: %s, success %.2f, efficiency %.2f"):format(c[unit], unit, state, played.success, played.efficiency))
  return results.notes(played)
end
local checkpoints, values, pseudo = agents[p.method](options)
policy:save(file, { float16 = p.float16 })

-- The saved weights are judged, since float16 rounds them.
local saved = nn.load(file)
results.evaluation(agents.evaluate{ policy = saved, mazes = final, target = p.target, seed = p.seed }, p.target)
metric("file", file)
if ppo then
  results.returns(agents.returns{ policy = saved, recipe = p.recipe, target = options.target, region = options.region,
    largest = options.largest, distractors = options.distractors, mode = mode, assets = assets, rewards = options.rewards,
    n = p.n, seed = p.seed })
  results.heads(values, pseudo, { n = math.ceil(p.n / 4), seed = p.seed })
end
print("\nSaved " .. file)
print("Saved " .. results.plot(checkpoints, ppo, p.target, #watched))
