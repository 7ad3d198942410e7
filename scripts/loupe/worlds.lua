-- Turns the parameters world, size, levels and normalize into a world's levels and its agent.

local worlds = {}

-- Gives nil for a parameter that was left empty.
function worlds.given(value)
  if value ~= "" and (type(value) ~= "table" or #value > 0) then return value end
  return nil
end

-- Loads a policy, with the VecNormalize statistics that the parameter normalize names.
function worlds.policy(p, name, precision)
  return nn.load(name, { normalize = p.normalize ~= "false" and worlds.given(p.normalize), precision = precision })
end

-- Adds environment, size and levels to some options, and returns them.
function worlds.choose(p, options)
  options.environment, options.levels = worlds.given(p.world), worlds.given(p.levels)
  for i, text in ipairs(p.size) do
    options.size = options.size or {}
    options.size[i] = tonumber(text) or text
  end
  return options
end

return worlds
