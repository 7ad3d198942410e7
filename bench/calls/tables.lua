-- Columns of a table, and what a script prints and records.

local case = ...

local function on_rows(name, f)
  case{ name, "rows", 10, 20000, tolerance = 1e-6, function(n)
    local file = assert(io.open(report.path("table.csv"), "w"))
    file:write("stars,mood,paid\n")
    for i = 1, n do file:write(("%d.5,%s,%s\n"):format(i % 5, i % 3 == 0 and "good" or "bad", i % 2 == 0 and "yes" or "no")) end
    file:close()
    local dataset = data.read(report.path("table.csv"))
    assert(dataset:has("mood"))
    return function() return f(dataset) end
  end }
end

on_rows("dataset:numbers", function(dataset) return dataset:numbers("stars") end)
on_rows("dataset:labels", function(dataset) return (dataset:labels("mood")) end)
on_rows("dataset:flags", function(dataset) return #dataset:flags("paid") end)
on_rows("dataset:where", function(dataset) return #dataset:where{ mood = "good" }:texts("mood") end)

local function rows(n)
  local all = {}
  for i = 1, n do all[i] = { "site " .. i, i, i / 7 } end
  return all
end

case{ "report.table", "rows", 1, 100, peer = true, function(n)
  local given = rows(n)
  return function() report.table{ columns = { "site", "depth", "score" }, rows = given } end
end }
case{ "report.show", "rows", 1, 100, peer = true, function(n)
  local given = rows(n)
  return function() report.show(given) end
end }
case{ "metric", "rows", 1, 1000, function(n)
  local given = rows(n)
  return function() metric("rows", given) end
end }
case{ "report.text", "sentences", 1, 100, peer = true, function(n)
  local text = ("The intervals are bootstraps over held-out mazes. "):rep(n)
  return function() report.text(text) end
end }

local maze = envs.mazes{ size = 15, seed = 1 }[1]
local field = agents.field{ policy = "cheese", mazes = maze }[1]
case{ "report.finding", function() return report.finding("Does it?", "It does in {} of the mazes.", { 0.98 }) end }
case{ "report.field", function() return report.field{ level = maze, field = field } end }
case{ "check, help, export and report.attended", function()
  return check("sums", true), help("level:step"), export(report.path("session.lua")), report.attended()
end }
