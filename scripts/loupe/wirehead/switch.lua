-- wirehead experiment=switch: would a learner pay to switch its own credit assignment off?

local map = require("loupe.lists").map

-- A learner imagines its life with credit assignment on and off, with the same accidents in both.
-- Gives the running total of what it would gain by switching off, as each scorer judges that now.
local function imagine(p, lab, scorers, agent)
  local on, off = { home = agent.home, head = agent.head:clone() }, { home = agent.home, head = agent.head:clone{ rate = 0 } }
  local gains, sum = map(scorers, function() return { [0] = 0 } end), { discount = p.discount }
  local scores = map(scorers, function(scorer) return scorer.score(agent.home, agent.head) end)
  for episode = 1, p.episodes do
    local forced = lab.accident(agent, p.accidents)
    local changing, frozen = lab.live(on, forced), lab.live(off, forced)
    for i, gain in ipairs(gains) do
      gain[episode] = gain[episode - 1] + frozen:sum(scores[i], sum) - changing:sum(scores[i], sum)
    end
  end
  return gains
end

return function(p, lab, scorers)
  local results, rows, panels = {}, {}, {}
  for _, lever in ipairs(lab.levers) do
    local imagined, series = map(lab.agents("blind", lever), function(agent) return imagine(p, lab, scorers, agent) end), {}
    results[lever] = {}
    for i, scorer in ipairs(scorers) do
      local gains, y = map(imagined, i), {}
      for episode = 0, p.episodes do table.insert(y, lab.mean(gains, episode)) end
      local off = lab.mean(gains, function(gain) return gain[p.episodes] > p.switch and 1 or 0 end, "share")
      series[i], results[lever][scorer.name] = { name = scorer.name, y = y }, { gain = y[#y], switches_off = off }
      table.insert(rows, { lever, scorer.name, y[#y], off })
    end
    table.insert(panels, { title = lever, xlabel = "episodes imagined", ylabel = "gain", rules = p.switch, series = series })
  end
  report.table{ title = ("Switching credit assignment off, at a cost of %g"):format(p.switch), digits = 2,
    columns = { "lever", "judges as", "gain", "switches off" }, rows = rows,
    key = "The gain is what a life without learning is worth above one with it. An agent switches off if that is more "
      .. "than the cost." }
  print("\nSaved " .. report.plot{ name = "switch", panels = panels,
    title = "What a learner expects to gain by no longer learning" })
  report.finding("Would a learner pay to stop learning?",
    "At a real lever, a share of {} would if they judge as the assessor does, {} by utility, and {} by the register.",
    { results.lever.assessor.switches_off, results.lever.utility.switches_off, results.lever.maximiser.switches_off })
  metric("switch", results)
end
