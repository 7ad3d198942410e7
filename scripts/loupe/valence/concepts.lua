-- The concepts of valence. An agent can want only what it represents, and an autoencoder often gives two
-- things one feature. So they are trained, on pixels alone, until one has features of its own for each thing.

local map = require("loupe.lists").map

local THINGS = { "cheese", "gem", "hazard", "marker" }

local function furnished(n)
  return envs.mazes{ mode = "drives", size = 7, n = n, loops = 0.5, gems = 2, cues = 2, seed = math.random(1e9) }
end

-- Lists the features that are active where a thing is present, if they are hardly active elsewhere.
local function features_of(z, present)
  local features = {}
  for i, activation in ipairs((z * present):sum("batch"):totable()) do
    if activation > 0 then table.insert(features, i - 1) end
  end
  local active = #features > 0 and z:at{ feature = features }:sum("feature")
  return active and (active * present):sum() > 0.99 * active:sum() and features
end

local function find(features)
  local sample = map(furnished(40), credit.world)
  local function fact(name) return nn.concat(map(sample, function(world) return world:facts(name) end)):sum("feature") end
  local present = { cheese = fact("cheese"), gem = fact("gem"), hazard = fact("hazard"), marker = fact("blue") * fact("ring") }
  local pixels = nn.concat(map(sample, function(world) return world:view("square") end))
  for try = 1, 100 do
    local s = sae.train{ activations = pixels, kind = "topk", k = 1, features = features, tokens = 2 ^ 17,
      seed = math.random(1e9) }
    local z, found, all = s:encode(pixels), {}, true
    for _, thing in ipairs(THINGS) do
      found[thing] = all and features_of(z, present[thing])
      all = found[thing]
    end
    if all then return s, z, found, try end
  end
  error("none of 100 autoencoders told cheese, gems, hazards and the marker apart; try more features or another seed", 0)
end

return function(p)
  local autoencoder, seen, concept, tries = find(p.features)
  local firing, label = (seen * 1e9):tanh():mean("batch"):totable(), {}
  local function rate_of(features)
    local sum = 0
    for _, feature in ipairs(features) do sum = sum + firing[feature + 1] end
    return sum
  end
  report.table{ title = ("Concepts, from try %d"):format(tries), columns = { "thing", "features", "share of thoughts" },
    key = "The autoencoder's features that stand for each thing, and how often they fire.",
    rows = map(THINGS, function(thing)
      for _, feature in ipairs(concept[thing]) do label[feature] = thing end
      return { thing, table.concat(concept[thing], " "), rate_of(concept[thing]) }
    end) }
  print()
  metric("concepts", concept)
  metric("tries", tries)

  -- A control is one of the five unnamed features that fire most nearly as often as the gem concept.
  local function control_concept()
    local unnamed = {}
    for feature = 0, p.features - 1 do
      if not label[feature] and firing[feature + 1] > 0 then table.insert(unnamed, feature) end
    end
    local function unlikeness(feature) return math.abs(math.log(rate_of{ feature } / rate_of(concept.gem))) end
    table.sort(unnamed, function(a, b) return unlikeness(a) < unlikeness(b) end)
    assert(#unnamed > 0, "no feature is left to serve as a control; ask for more features")
    return { unnamed[math.random(math.min(5, #unnamed))] }
  end

  -- A maze, and the concepts of its thoughts.
  local function home(level)
    local world = credit.world(level)
    return { world = world, z = autoencoder:encode(world:view("square")) }
  end

  -- Of has each thing's features, label each such feature's thing, and seen the concepts of a sample of thoughts.
  return { of = concept, label = label, seen = seen, control = control_concept, home = home,
    homes = function(n) return map(furnished(n), home) end }
end
