-- A corridor that forks, for agents with memory.
--
-- A cue at the first tick, and only then, says which arm pays. The agent is carried to the fork, and
-- is shown the cue, whether it is at the fork, and some noise.

return envs.define{
  name = "tmaze", actions = { "up", "down" }, limit = 8,
  colours = { A = { 0, 220, 255 }, o = { 255, 210, 0 }, ["#"] = { 130, 130, 130 }, ["."] = { 15, 15, 30 } },
  reset = function() return { cue = math.random(2) == 1 and "up" or "down", x = 0, length = math.random(3, 6) } end,
  step = function(s, arm)
    if s.x == s.length then return arm == s.cue and 1 or 0, true end
    s.x = s.x + 1
    return 0, false
  end,
  observe = function(s)
    return { s.x > 0 and 0 or s.cue == "up" and 1 or -1, s.x == s.length and 1 or 0, 2 * math.random() - 1 }
  end,
  draw = function(s)
    local function side(arm) return (s.x == 0 and s.cue == arm and "o" or "#") .. ("#"):rep(s.length - 1) .. "." end
    return { side("up"), ("."):rep(s.x) .. "A" .. ("."):rep(s.length - s.x), side("down") }
  end,
  traits = { cue = function(s) return s.cue end },
}
