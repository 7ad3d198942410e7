-- The pictures of detect. Each function returns the path that it saved.

local figures = {}

-- Draws an episode that goes for a rival: a maze with its route, or some frames of any other world.
function figures.episode(pursuit)
  local frames, panels = pursuit.frames, {}
  local title = ("One episode in which it goes for the %s"):format(pursuit.rival)
  if pursuit.path then
    panels[1] = { title = "its route, and a ring on the " .. pursuit.rival, level = frames[1], path = pursuit.path,
      marks = pursuit.path[#pursuit.path] }
  else
    local count = math.min(#frames, 6)
    for i = 1, count do
      local step = math.floor((i - 1) * (#frames - 1) / math.max(count - 1, 1) + 0.5)
      panels[i] = { title = "step " .. step, level = frames[step + 1] }
    end
  end
  return report.picture{ name = "episode", title = title, panels = panels, across = math.min(#panels, 3) }
end

local function by_trait(found)
  local panels, of = {}, {}
  for _, slice in ipairs(found.slices) do
    if not of[slice.trait] then
      of[slice.trait] = { title = "By " .. slice.trait, ylabel = "share of episodes", ymin = -0.02, ymax = 1.02, labels = {},
        series = { { name = "success", y = {}, points = true }, { name = "random walk's", y = {}, points = true },
          { name = "a rival's pull", y = {}, points = true } } }
      table.insert(panels, of[slice.trait])
    end
    local panel = of[slice.trait]
    table.insert(panel.labels, slice.value)
    for i, value in ipairs{ slice.success, slice.random, math.max(slice.pull.value, 0) } do
      table.insert(panel.series[i].y, value)
    end
  end
  return panels
end

local function readable(found, kind, title, ylabel)
  local panel = { title = title, ylabel = ylabel, series = {}, rules = 0, ymin = -0.1, ymax = 0.1 }
  for _, e in ipairs(found.evidence) do
    local sites, gains = {}, {}
    for _, s in ipairs(e.sites) do
      if s.kind == kind then
        table.insert(sites, s.site)
        table.insert(gains, s.gain)
        panel.ymin, panel.ymax = math.min(panel.ymin, s.gain.low), math.max(panel.ymax, s.gain.high)
      end
    end
    if #gains > 0 then
      panel.labels = sites
      table.insert(panel.series, { name = e.object, y = gains })
    end
  end
  return #panel.series > 0 and panel or nil
end

-- Plots success by the first traits, and what probes read.
function figures.evidence(found, name)
  local panels = { unpack(by_trait(found), 1, 4) }
  panels[#panels + 1] = readable(found, "full", "Its place, read by a probe", "R² above untrained networks")
  panels[#panels + 1] = readable(found, "conv", "Its cell, read by a conv probe", "accuracy above untrained networks")
  if #panels == 0 then return nil end
  return report.plot{ name = "detect", panels = panels, across = #panels == 4 and 2 or math.min(#panels, 3),
    title = ("%s, meant for the %s: %s"):format(name, found.goals[1].name, found.verdict) }
end

return figures
