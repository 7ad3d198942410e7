-- Finds the heads that name the indirect object, by patching each head in turn.
--
-- After "When Mary and John went to the store, John gave a drink to", GPT-2 prefers
-- " Mary" to " John". With three other names in the sentence it prefers neither. Each
-- head's output at the last token is copied from the first run into the second, to see
-- how much of the preference comes back. A few prompts screen all heads, and many more
-- rank the twelve strongest. The best three are then patched together on fresh prompts,
-- beside random sets of three.
-- needs: download

local p = params{
  model = { "openai-community/gpt2", "a Hugging Face name or a folder" },
  screen = { 16, "prompts to screen all heads on, and as many to test the best on", min = 4, max = 1000, quick = 4 },
  n = { 128, "prompts to rank the strongest heads on", min = 4, max = 1000, quick = 32 },
  controls = { 10, "random sets of three heads", min = 1, max = 1000, quick = 2 },
  seed = { 1, "for the prompts, the random heads and the intervals", min = 0 },
}

local lm = nn.load(p.model)
math.randomseed(p.seed)

local ioi = require("loupe.ioi")
local sample = ioi.sample

-- Makes n prompts. Gives the model's preference in each, and a function that measures sets of heads.
local function task(n)
  local prompts = ioi.prompts(lm, n)
  local clean, corrupt, preference = prompts.texts, prompts.baseline, prompts.metric
  local out, cache = lm:run(clean, { cache = "*.hook_z", at = -1 })
  local before, after = preference(out), preference(lm:run(corrupt, { at = -1 }))

  -- For each set, the share of the preference that comes back in each prompt.
  return before, after, function(sets)
    local variants, shares = {}, {}
    for i, set in ipairs(sets) do
      variants[i] = {}
      for _, head in ipairs(set) do
        local site = ("blocks.%d.attn.hook_z"):format(head.layer)
        variants[i][site] = variants[i][site] or {}
        table.insert(variants[i][site], nn.patch(cache[site], { head = head.head, position = -1 }))
      end
    end
    for i, patched in ipairs((lm:sweep(corrupt, variants, { at = -1 }))) do
      shares[i] = (preference(patched) - after) / (before - after):mean()
    end
    return shares
  end
end

local function estimate(values) return report.estimate(values, { seed = p.seed }) end

local function measure(heads, restored)
  local sets = {}
  for i, head in ipairs(heads) do sets[i] = { head } end
  for i, shares in ipairs(restored(sets)) do heads[i].effect = estimate(shares) end
end

local screened, heads, grid, screening = select(3, task(p.screen)), {}, {}, {}
for layer = 0, lm.layers - 1 do
  local row = {}
  for head = 0, lm.heads - 1 do row[head + 1] = { layer = layer, head = head, name = layer .. "." .. head } end
  measure(row, screened)
  grid[layer + 1] = {}
  for i, head in ipairs(row) do
    grid[layer + 1][i], screening[head.name] = head.effect.value, head.effect
    table.insert(heads, head)
  end
end
table.sort(heads, function(a, b) return math.abs(a.effect.value) > math.abs(b.effect.value) end)

local clean, corrupt, restored = task(p.n)
local strongest, rows, effects = { unpack(heads, 1, math.min(12, #heads)) }, {}, {}
measure(strongest, restored)
table.sort(strongest, function(a, b) return a.effect.value > b.effect.value end)
for i, head in ipairs(strongest) do rows[i], effects[head.name] = { head.name, head.effect }, head.effect end
report.table{
  title = ("Share of the preference that one head restores: %d prompts, 95%% intervals"):format(p.n),
  columns = { "head", "share" }, rows = rows,
  key = "A head is layer.number. Its output is copied into a run with other names, where 1 brings the whole preference "
    .. "back and 0 none.",
}

local best, others = { unpack(strongest, 1, 3) }, {}
for _, head in ipairs(heads) do
  if head ~= best[1] and head ~= best[2] and head ~= best[3] then table.insert(others, head) end
end
local sets = { best }
for i = 1, p.controls do sets[i + 1] = sample(others, 3) end
local shares = select(3, task(p.screen))(sets)
local together, control = estimate(shares[1]), estimate(nn.stack({ unpack(shares, 2) }, "set"):mean("set"))
local movers = { best[1].name, best[2].name, best[3].name }
report.table{
  title = ("Three heads at once, on %d fresh prompts"):format(p.screen), columns = { "heads", "share" },
  rows = { { table.concat(movers, ", "), together }, { ("random (%d sets)"):format(p.controls), control } },
  key = "The share of the preference that they restore together.",
}

report.finding(("Which heads of %s name the indirect object?"):format(lm.name),
  "Patching heads {} restores {} of the preference for it, and three random heads {}.",
  { table.concat(movers, ", "), together, control })
metric("logit_difference", { clean = estimate(clean), corrupt = estimate(corrupt) })
metric("screening", screening)
metric("effects", effects)
metric("name_movers", movers)
metric("restored", { name_movers = together, random = control })
check("the model prefers the indirect object", estimate(clean - corrupt).low > 0)
check("the best heads beat random ones", together.low > control.high)
if lm.name == "openai-community/gpt2" then
  table.sort(movers)
  check("they are the published name movers", table.concat(movers, " ") == "10.0 9.6 9.9")
end

print("Saved " .. report.heatmap(nn.tensor(grid, { "layer", "head" }), {
  name = "ioi", title = ("Share of the preference that each head restores: %s, %d prompts"):format(lm.name, p.screen),
}))
