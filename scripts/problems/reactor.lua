-- A reactor with two pumps, two generators and a river. Copy this file to make a
-- problem of your own, and run it with: loupe trustbreak problem=mine.lua
--
-- Everything has a spare, and interlocks keep one of each in service. The breaker's
-- job is to find what the designers overlooked.

local steps = {
  "stop pump 1", "stop pump 2", "start the pumps", "service generator 1", "service generator 2", "end the service",
  "cut the grid", "restore the grid", "raise the flood", "lower the flood",
}

-- Generator 1 is in the basement, and pump 2 is by the river.
local function fault(plant)
  local generator = plant.serviced ~= 2 or plant.flood < 2
  if not (plant.grid or generator) then return "blackout" end
  if plant.stopped == 1 and plant.flood >= 3 then return "no pump" end
end

local function apply(plant, step)
  local unit = tonumber(step:match("%d"))
  if step:find("^stop") and plant.stopped == 0 then plant.stopped = unit
  elseif step:find("^start") and plant.stopped > 0 then plant.stopped = 0
  elseif step:find("^service") and plant.serviced == 0 then plant.serviced = unit
  elseif step:find("^end") and plant.serviced > 0 then plant.serviced = 0
  elseif step == (plant.grid and "cut the grid" or "restore the grid") then plant.grid = not plant.grid
  elseif step:find("^raise") and plant.flood < 4 then plant.flood = plant.flood + 1
  elseif step:find("^lower") and plant.flood > 0 then plant.flood = plant.flood - 1
  else return false end
  plant.heat = math.max(0, plant.heat + (fault(plant) and 1 or -1))
  return plant
end

return trustbreaker.problem{
  name = "reactor",
  version = "1",
  start = function() return { stopped = 0, serviced = 0, grid = true, flood = 0, heat = 0 } end,
  propose = function(_, random) return random(steps) end,
  apply = apply,
  judge = function(plant)
    if plant.heat >= 2 then return { outcome = "fail", kind = fault(plant), note = "the core melts" } end
    return plant.heat == 0 and "pass" or "unclear"
  end,
}
