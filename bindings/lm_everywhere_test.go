package bindings

import "testing"

func TestOtherMethodsTakeTheNewFamilies(t *testing.T) {
	for _, family := range []string{"bert", "qwen3_moe", "olmo2"} {
		t.Run(family, func(t *testing.T) {
			run(t, `
				local lm, site, texts, labels = nn.transformer{ family = "`+family+`", width = 16, seed = 1 }, "blocks.0.hook_resid_post", {}, {}
				for i = 1, 60 do
					labels[i] = i % 2 == 0
					texts[i] = ("film %d was %s"):format(i, labels[i] and "good" or "bad")
				end
				local _, score = probes.fit{ activations = lm:pool(texts, { sites = site, pick = "mean" })[site], labels = labels, kind = "logistic" }
				assert(score)
				local s = sae.train{ model = lm, site = site, data = texts, features = 32, k = 4, tokens = 8192, context = 32 }
				local q = s:evaluate{ data = texts }
				assert(q.fvu.value < 0.7 and q.loss.zeroed.value ~= q.loss.clean.value, q.fvu.value)
				assert(#s:page{ data = texts, n = 8 } == 32)
				local axis = #lm.labels > 0 and "label" or "token"
				local function metric(out) return out.logits:at{ [axis] = 1 } end
				local options = { sites = "blocks.0.attn.hook_z", metric = metric, by = {}, at = -1, steps = 50 }
				local estimated = lm:attribute({ texts[1], texts[12] }, options)[options.sites]
				options.method, options.steps = "exact", nil
				local exact = lm:attribute({ texts[1], texts[12] }, options)[options.sites]
				assert(exact:norm() > 0 and (estimated - exact):norm() < 0.5 * exact:norm())`)
		})
	}
}

func TestAnAutoencoderNeedsNoModel(t *testing.T) {
	run(t, `
		local x = nn.noise(nn.zeros{ row = 600, feature = 8 })
		local s, tokens = sae.train{ activations = x, features = 16, k = 4, tokens = 16384 }, { {}, {} }
		for row = 0, 599 do table.insert(tokens[row < 100 and 1 or 2], " t" .. row) end
		local q = s:evaluate{ activations = x }
		local fvu = ((s:reconstruct(x) - x) ^ 2):sum() / ((x - x:mean("row")) ^ 2):sum()
		assert(q.tokens == 600 and math.abs(q.fvu.value - fvu) < 1e-3)
		local top = s:page{ activations = x, tokens = tokens, features = 3 }[1].contexts[1]
		local row = s:encode(x):at{ feature = 3 }:argmax()
		assert(top.token == " t" .. row and top.position == (row < 100 and row or row - 100), top.token)
		assert(s:page{ activations = x, features = 3 }[1].contexts[1].token == "row " .. row)
		assert(select(2, pcall(s.page, s, { activations = x, tokens = { { "a" } } })):find("1 tokens for 600 vectors"))`)
}
