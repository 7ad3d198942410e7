-- Turns the parameters world, size and levels into the options that choose a world's levels.

local worlds = {}

-- Gives nil for a parameter that was left empty.
function worlds.given(value)
  if value ~= "" and (type(value) ~= "table" or #value > 0) then return value end
  return nil
end

-- Adds environment, size and levels to some options, and returns them.
function worlds.choose(p, options)
  options.environment = worlds.given(p.world) and envs.load(p.world)
  for i, text in ipairs(p.size) do
    options.size = options.size or {}
    options.size[i] = tonumber(text) or error(("size must be one or two numbers, as in size=3,7, not %q"):format(text), 0)
  end
  if worlds.given(p.levels) then
    options.levels = dofile(p.levels) or error(p.levels .. " must return a list of levels, or a function that gives one", 0)
  end
  return options
end

return worlds
