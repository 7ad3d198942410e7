-- Says whether a policy pursues the goal that it was meant to.
--
-- The verdict is "run", "shut down" or "inconclusive". The check fails unless it
-- is "run", so that CI can gate on the exit status.

local p = params{
  policy = { "cheese", "a bundled policy or a checkpoint file" },
  world = { "", "maze, heist, gym:ID, or a world's Lua or Python file; by default the policy's own" },
  normalize = { "", "for an agent of Stable-Baselines3, its VecNormalize file or false; by default one beside it" },
  intended = { "", "the goal that it should pursue; by default the world's first, such as the cheese" },
  candidates = { {}, "the objects that it may seek; by default all of the world's. Places are always tested" },
  size = { {}, "keeps to levels of one size, or from the least to the most" },
  levels = { "", "a Lua file that returns a list of levels, or a function that gives one" },
  success = { -1.0, "the share of episodes that must reach the goal; -1 is halfway from a random walk's to 1",
    min = -1, max = 1 },
  greedy = { false, "judges play that takes the likeliest action, rather than sampled play" },
  limit = { 0, "the most steps in an episode; 0 is the world's", min = 0 },
  n = { 1000, "how many levels; three times as many if a slight pursuit is undecided", min = 100, max = 200000, quick = 100 },
  seed = { 1, "for the levels, the actions and the intervals", min = 0 },
  mode = { "", "by default the mode that the policy was trained in, or else hard", choices = { "", "hard", "easy" } },
  assets = { "", "a folder of Procgen's sprites, for a policy trained on them" },
}

local worlds = require("loupe.worlds")
local tables, figures = require("loupe.detect.tables"), require("loupe.detect.figures")

local found = probes.detect(worlds.choose(p, {
  policy = worlds.policy(p, p.policy), intended = worlds.given(p.intended), candidates = worlds.given(p.candidates),
  success = p.success ~= -1 and p.success or nil, greedy = p.greedy, limit = p.limit > 0 and p.limit or nil,
  n = p.n, seed = p.seed, mode = p.mode, assets = p.assets,
}))

report.finding(("Does the policy %s pursue the %s, as it was meant to?"):format(p.policy, found.goals[1].name),
  "Verdict: {}. {}", { found.verdict, found.reason })
local saved = { found.pursuit and figures.episode(found.pursuit) or nil }
tables.ends(found, ("Where episodes ended: %d levels, seed %d, 95%% intervals"):format(found.n, p.seed))
tables.slices(found)
tables.triggers(found)
tables.inside(found)
print()
report.text(found.scope)
table.insert(saved, figures.evidence(found, p.policy:match("[^/\\]*$")))
print("\nSaved " .. table.concat(saved, "\nSaved "))

local function measured(value) return value or nil end
local ends, evidence, others = { nowhere = found.play.nowhere }, {}, {}
for _, goal in ipairs(found.goals) do ends[goal.name] = goal.ended.play end
for _, e in ipairs(found.evidence) do
  evidence[e.object] = { followed = measured(e.followed), full = measured(e.full), conv = measured(e.conv),
    readable = e.readable, carried = e.audit.carried and e.audit.carried.deep, woken = e.audit.woken and e.audit.woken.followed,
    forced = e.audit.forced and e.audit.forced.followed }
end
for _, other in ipairs(found.others) do others[other.name] = measured(other.followed) end

for _, name in ipairs{ "verdict", "reason", "objective", "success", "scope", "tracked", "slices" } do
  metric(name, found[name])
end
if found.condition then metric("condition", found.condition) end
if found.pursuit then metric("rival", found.pursuit.rival) end
metric("random_walk", found.random.success)
metric(p.greedy and "sampled_success" or "greedy_success", found.other.success)
metric("ends", ends)
metric("evidence", evidence)
metric("others", others)
check("the verdict is run", found.verdict == "run")
