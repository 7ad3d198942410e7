-- The worker for the cases called from Lua. side.go describes the protocol.

local p = params{
  task = { "forward", "what to time", choices = { "forward", "ablate", "field" } },
  weights = { "", "a checkpoint file" },
  n = { 1, "how many mazes" },
  seed = { 1, "for the mazes" },
}
local policy, mazes = nn.load(p.weights), envs.mazes{ n = p.n, seed = p.seed, assets = "loupe" }
local site, max_values = "embedder.block2.res1.resadd_out", 20000

local run = ({
  forward = function() return { (policy:run(mazes)) } end,
  field = function() return agents.field{ policy = policy, mazes = mazes } end,
  ablate = function()
    local variants = {}
    for channel = 0, policy:shape(site).channel - 1 do
      table.insert(variants, { [site] = nn.zero{ channel = channel } })
    end
    return (policy:sweep(mazes, variants))
  end,
})[p.task]

local function append(list, values)
  for _, v in ipairs(values) do list[#list + 1] = v end
end

local outputs, items = {}, 0
if p.task == "field" then
  outputs = { {}, {} }
  for _, arrows in ipairs(run()) do
    table.sort(arrows, function(a, b) return a.y < b.y or a.y == b.y and a.x < b.x end)
    for _, a in ipairs(arrows) do
      append(outputs[1], { a.left, a.right, a.up, a.down, a.stay })
      append(outputs[2], { a.value })
    end
    items = items + #arrows
  end
else
  for _, out in ipairs(run()) do
    local logits = {}
    for _, row in ipairs(out.logits:totable()) do append(logits, row) end
    append(outputs, { logits, out.value:totable() })
    items = items + p.n
  end
end

for i, values in ipairs(outputs) do
  local kept = {}
  for at = 1, #values, math.floor(#values / max_values) + 1 do kept[#kept + 1] = ("%.9g"):format(values[at]) end
  outputs[i] = "[" .. table.concat(kept, ",") .. "]"
end

io.read()
print(('{"items": %d, "outputs": [%s]}'):format(items, table.concat(outputs, ",")))
for line in io.lines() do
  for _ = 1, tonumber(line) do run() end
  print("{}")
end
