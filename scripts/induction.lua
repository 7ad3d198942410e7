-- Finds induction heads, and the earlier head that their keys read.
--
-- In random tokens that come twice, an induction head looks from each token to the one after its
-- earlier copy. It can because a previous-token head has written each token's predecessor there.
-- needs: download

local p = params{
  model = { "openai-community/gpt2", "a Hugging Face name or a folder" },
  n = { 8, "texts", min = 2, max = 100, quick = 2 },
  length = { 50, "random tokens in each, which then repeat", min = 2, max = 500, quick = 20 },
  seed = { 1, "for the tokens and the intervals", min = 0 },
}
local ranked, lm, texts = require("loupe.heads"), nn.load(p.model), {}
math.randomseed(p.seed)
for i = 1, p.n do
  texts[i] = {}
  for at = 1, 2 * p.length do texts[i][at] = texts[i][at - p.length] or math.random(0, lm.vocabulary - 1) end
end
local _, cache = lm:run(texts, { cache = "*.hook_pattern", bos = lm.adds_bos, outputs = false })

local function looking(back) -- each head's mean attention to the token so far back
  local layers = {}
  for i, site in ipairs(lm:sites("*.hook_pattern")) do
    local size = cache[site]:size("key")
    local stripe = (nn.range("query", size) - nn.range("key", size)):eq(back)
    layers[i] = (cache[site] * stripe):sum{ "query", "key" } / (size - back)
  end
  return ranked(nn.stack(layers, "layer"), p.seed)
end
local induction, previous, control = looking(p.length - 1), looking(1)[1][1], looking(p.length - 3)[1]
local layer, head = previous:match("(%d+)%.(%d+)")
local readers = ranked(lm:composition(tonumber(layer), tonumber(head), "k"))
report.table{ title = "Induction heads", columns = { "head", "attention" }, rows = { unpack(induction, 1, 5) },
  key = "A head is layer.number. This is its mean attention to the token after the earlier copy." }
report.table{ title = "Keys that read head " .. previous, columns = { "head", "composition" }, rows = { unpack(readers, 1, 5) },
  key = "Composition is how far a head's keys read what that one writes, by their weights alone: from 0 to 1." }
report.finding(("Which heads of %s are induction heads?"):format(lm.name),
  "Head {} gives {} of its attention to the token after the earlier copy, and no head gives over {} to the one two later. "
    .. "Head {} looks most at the previous token.", { induction[1][1], induction[1][2], control[2].value, previous })
metric("induction", { unpack(induction, 1, 5) })
metric("composition", { from = previous, heads = { unpack(readers, 1, 5) } })
metric("control", control)
check("they beat the best head that looks two tokens later", induction[5][2].low > control[2].high)
