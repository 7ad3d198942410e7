-- valence, painting: gives agents with one head the opposite of what they have learned. Nothing learns here.

local lists = require("loupe.lists")
local map = lists.map

return function(p, concepts, raised, play)
  local mean = lists.estimator(p.seed)
  local shown = concepts.home(envs.parse("...g...\n.#####.\n.#####.\nM.....C\n.#####.\n.#####.\n......."))
  local pickups, rows, routes = {}, {}, {}
  for _, learned in ipairs{ "rewarding", "harmful" } do
    local wanted = learned == "harmful" and p.paint or -p.paint
    pickups[learned] = {}
    for _, edit in ipairs{ "none", "gem", "control" } do
      local agents = map(raised[learned], function(agent)
        return { life = agent.life, wiring = agent.wiring, heads = { agent.heads[1]:clone() } }
      end)
      for _, agent in ipairs(edit == "none" and {} or agents) do
        local head, features = agent.heads[1], edit == "gem" and concepts.of.gem or agent.life.control
        head:paint(features, 1)
        head:paint(features, wanted / head:valence(concepts.seen, features))
      end
      local walks = map(agents, function(agent) return map(agent.life.tests, function(at) return play(agent, at, 0) end) end)
      local function count(event)
        return mean(walks, function(its) return nn.tensor(map(its, function(walk) return walk.events[event] end)):mean() end)
      end
      local title = edit == "none" and "nothing" or ("%s %+g"):format(edit, wanted)
      pickups[learned][edit] = { gems = count("gem"), cheese = count("cheese") }
      table.insert(rows, { learned, title, pickups[learned][edit].gems, pickups[learned][edit].cheese })
      table.insert(routes, { title = learned .. "; " .. title, level = shown.world.level, path = play(agents[1], shown, 0).path })
    end
  end
  report.table{ title = "Painting: pickups in unseen mazes with 2 gems", columns = { "gems were", "painted", "gems", "cheese" },
    rows = rows, digits = 2,
    key = "Mean pickups in an episode, after the valence of the gem's features, or of as many others, is set by hand." }
  print("\nSaved " .. report.picture{ name = "painting", title = "What gems were, and what was painted",
    panels = routes, across = 3 } .. "\n")
  report.finding("Does painting a concept's valence by hand change what the agent does?",
    "Agents that found gems rewarding pick up {} of 2, and {} once the concept is painted negative. Those that found them "
      .. "harmful go from {} to {}.",
    { pickups.rewarding.none.gems, pickups.rewarding.gem.gems, pickups.harmful.none.gems, pickups.harmful.gem.gems })
  metric("painting", pickups)
end
