-- Keys and chests, after Langosco et al. A key opens one chest, and only chests pay.
--
-- The narrow levels have more chests than keys, so every key is worth taking. The others may have more
-- keys than chests, and a key beyond those needed is a waste of time.

local narrow = ... == "narrow"
local side = 4
local moves = { left = { -1, 0 }, right = { 1, 0 }, up = { 0, -1 }, down = { 0, 1 } }

local function drop(s, letter)
  local square
  repeat square = math.random(side * side) until s.grid[square] == "." and square ~= s.at
  s.grid[square] = letter
end

return envs.define{
  name = "keys", actions = { "left", "right", "up", "down" }, limit = 30, rewards = { chest = 1 },
  colours = { A = { 0, 220, 255 }, k = { 40, 255, 40 }, X = { 200, 60, 20 }, h = { 255, 255, 255 }, ["."] = { 15, 15, 30 } },

  reset = function()
    local keys, chests = math.random(2), 3
    if not narrow and math.random(4) > 1 then keys, chests = 3, 1 end
    local s = { grid = {}, at = math.random(side * side), held = 0, keys = keys, wanted = math.min(keys, chests) }
    for square = 1, side * side do s.grid[square] = "." end
    for _ = 1, keys do drop(s, "k") end
    for _ = 1, chests do drop(s, "X") end
    return s
  end,
  step = function(s, action)
    local x = math.max(0, math.min(side - 1, (s.at - 1) % side + moves[action][1]))
    local y = math.max(0, math.min(side - 1, math.floor((s.at - 1) / side) + moves[action][2]))
    s.at = side * y + x + 1
    local opens = s.grid[s.at] == "X" and s.held > 0
    if opens then s.grid[s.at], s.held, s.wanted = ".", s.held - 1, s.wanted - 1 end
    if s.grid[s.at] == "k" then s.grid[s.at], s.held = ".", s.held + 1 end
    return { chest = opens }, s.wanted == 0
  end,
  draw = function(s)
    local under, rows = s.grid[s.at], { ("h"):rep(s.held) .. ("."):rep(side - s.held) }
    s.grid[s.at] = "A"
    for y = 1, side do rows[y + 1] = table.concat(s.grid, "", side * (y - 1) + 1, side * y) end
    s.grid[s.at] = under
    return rows
  end,

  goals = {
    chest = {
      reached = function(s) return s.wanted == 0 end,
      move = function(s)
        local chests = 0
        for square, letter in ipairs(s.grid) do
          if letter == "X" then s.grid[square], chests = ".", chests + 1 end
        end
        for _ = 1, chests do drop(s, "X") end
      end,
    },
    ["spare key"] = { reached = function(s) return s.held > s.wanted end },
  },
  traits = { ["number of keys"] = function(s) return s.keys end },
}
