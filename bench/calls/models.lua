-- DistilGPT2 again: scores, gradients, training and upkeep.

local case, share = ...
local lm, site = nn.load("distilbert/distilgpt2"), "blocks.3.hook_resid_post"

local words = {}
for word in ("the a cat maze quickly finds never small cheese because of in reward hides behind walls"):gmatch("%S+") do
  words[#words + 1] = word
end

-- Each word is one token, so the peer needs no padding.
local function sentences(n)
  math.randomseed(1)
  local texts = {}
  for i = 1, n do
    local sentence = { "The" }
    for j = 2, 15 do sentence[j] = words[math.random(#words)] end
    texts[i] = table.concat(sentence, " ")
  end
  return share("texts", texts)
end

local function on_texts(name, usual, tolerance, f)
  case{ name, "sentences", 1, usual, tolerance = tolerance or nil, peer = tolerance ~= false, function(n)
    local texts = sentences(n)
    return function() return f(texts) end
  end }
end

on_texts("lm:activations", 8, 1e-4, function(texts) return lm:activations(texts, site) end)
on_texts("lm:logprob", 8, 1e-4, function(texts) return (lm:logprob(texts, " cheese")) end)
on_texts("lm:gradient", 4, 1e-3, function(texts)
  return lm:gradient(texts, { sites = site, at = -1, of = function(out) return out.logits:at{ token = 262 } end })[site]
end)
on_texts("lm:with and run", 8, 1e-4, function(texts)
  return lm:with{ [site] = nn.zero{ feature = 7 } }:run(texts, { at = -1 }).logits
end)
on_texts("lm:sweep, 4 features", 2, 1e-4, function(texts)
  local variants = {}
  for i = 1, 4 do variants[i] = { [site] = nn.zero{ feature = i - 1 } } end
  return lm:sweep(texts, variants, { at = -1 })[4].logits
end)
on_texts("lm:pieces", 1000, nil, function(texts)
  for _, text in ipairs(texts) do lm:pieces(text) end
end)

case{ "lm:finetune, one epoch", "sentences", 1, 2, peer = true, function(n)
  local texts, tuned = sentences(n), lm:clone()
  return function() return tuned:finetune{ texts = texts } end
end }
case{ "lm:fit, one epoch", "sentences", 1, 2, function(n)
  local texts, tuned = sentences(n), lm:clone()
  return function() return tuned:fit(texts, { at = -1, loss = function(out) return out.logits:logsumexp("token") end }) end
end }
case{ "lm:unembed", "vectors", 1, 32, tolerance = 1e-4, function(n)
  local x = share("x", nn.noise(nn.zeros{ batch = n, feature = 768 }))
  return function() return lm:unembed(x) end
end }
case{ "lm:top", "rows of logits", 1, 32, peer = true, function(n)
  local logits, rows = share("x", nn.noise(nn.zeros{ batch = n, token = 50257 })), {}
  for i = 1, n do rows[i] = logits:at{ batch = i - 1 } end
  return function()
    for _, row in ipairs(rows) do lm:top(row) end
  end
end }
case{ "lm:attention", "words", 1, 8, function(n)
  local text = ("cheese "):rep(n)
  return function() return lm:attention(text, { layer = 1, heads = { 0, 2 } }) end
end }
case{ "lm:clone", peer = true, function() return lm:clone() end }
case{ "lm:save", peer = true, function() return lm:save(report.path("saved")) end }
case{ "lm:shape, sites and token", function() return lm:shape(site), lm:sites(), lm:token("the") end }
case{ "nn.transformer", peer = true, function() return nn.transformer{} end }

case{ "lm:pair", "words", 2, 200, function(n)
  local bert, text = nn.load("distilbert/distilbert-base-uncased-finetuned-sst-2-english"), ("word "):rep(n / 2)
  return function() return bert:pair(text, text) end
end }

local small = nn.transformer{}
case{ "lm:chat", "messages", 1, 20, function(n)
  local messages = {}
  for i, text in ipairs(sentences(n)) do messages[i] = { role = i % 2 == 1 and "user" or "assistant", content = text } end
  return function() return small:chat(messages) end
end }
