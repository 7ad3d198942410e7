-- The worker that times single calls. ../side.go describes the protocol, and ../calls.go what is done with it.
-- A group is a file in this folder. It is given case and share, and declares each call as
--   case{ name, unit, tiny size, usual size, tolerance = ..., peer = ..., function(n) return function() ... end end }
-- The outer function makes the inputs, and the inner one is timed. With a tolerance or peer = true, the call has a
-- Python twin; with a tolerance, its result is a tensor, number or list that the twin's must match.
-- With read = true, a result that is a tensor is summed on the clock, so that no work is merely put off.
-- Calls whose cost has no size are timed together, as case{ name, function() ... end }.

local p = params{ group = { "tensors", "which file of calls" } }
local cases, listing = {}, {}

local function case(c)
  if #c == 2 then
    local whole = c[2]
    c[2], c[3], c[4], c[5] = "", 0, 0, function() return whole end
  end
  assert(not cases[c[1]], c[1] .. " is declared twice")
  cases[c[1]] = c
  table.insert(listing, ('{"name": %q, "unit": %q, "tiny": %d, "usual": %d, "peer": %s, "tolerance": %g}'):format(
    c[1], c[2], c[3], c[4], tostring(c.peer or c.tolerance ~= nil), c.tolerance or 0))
end

-- share hands the peer a tensor as NAME.npy, or a string or a list of lines as NAME.txt, and gives it back.
local function share(name, value)
  if type(value) == "userdata" then
    nn.export(report.path(name .. ".npy"), value)
  else
    local file = assert(io.open(report.path(name .. ".txt"), "w"))
    file:write(type(value) == "table" and table.concat(value, "\n") or value)
    file:close()
  end
  return value
end

assert(loadfile(debug.getinfo(1, "S").source:match("^@?(.*)worker%.lua$") .. p.group .. ".lua"))(case, share)

local run
local function begin(c, n)
  run = nil -- frees the last inputs
  run = c[5](n)
  local start = os.clock()
  local result = run()
  local first = os.clock() - start
  if c.read and type(result) == "userdata" then
    local unread = run
    run = function() return unread():sum() end
  end
  if c.tolerance then
    share("result", type(result) == "userdata" and result or nn.tensor(type(result) == "table" and result or { result }))
  end
  return ('{"first": %g}'):format(first)
end

io.read()
print('{"calls": [' .. table.concat(listing, ", ") .. "]}")
for line in io.lines() do
  local times = tonumber(line)
  if times then
    for _ = 1, times do run() end
    print("{}")
  else
    local ok, reply = pcall(begin, cases[line:match('"task":"(.-)"')], tonumber(line:match('"n":(%d+)')))
    print(ok and reply or ('{"error": %q}'):format((tostring(reply):gsub("%c", " "))))
  end
end
