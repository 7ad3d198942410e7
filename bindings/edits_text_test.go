package bindings

import "testing"

const textPairs = `
	local lm = nn.transformer{ seed = 1, width = 16, heads = 2 }
	local texts, others = { "abc", "defgh" }, { "xbc", "dzfgh" }
	local function near(a, b, share) return (a - b):norm() <= share * b:norm() and b:norm() > 0 end
`

func TestEditsSelectTokensAndHeads(t *testing.T) {
	run(t, textPairs+`
		local function under(site, edit) return lm:activations(texts, site, { hooks = { [site] = edit } }) end
		local site = "blocks.0.attn.hook_z"
		local z, cut = lm:activations(texts, site), under(site, nn.zero{ position = -1, head = 1 })
		assert(cut:at{ position = -1, head = 1 }:norm() == 0 and cut:at{ head = 0 } == z:at{ head = 0 })
		assert(cut:at{ position = -2 } == z:at{ position = -2 } and #z:totable()[1] + 2 == #z:totable()[2])
		assert(under(site, nn.zero{ position = {} }) == z)
		assert(near(under(site, nn.mean(z)):at{ batch = 0, position = 1 }, z:slice("position", 1, z:size("position")):mean{ "batch", "position" }, 1e-6))

		local pattern = under("blocks.0.attn.hook_pattern", nn.zero{ query = -1, key = 0 })
		assert(pattern:at{ query = -1, key = 0 }:norm() == 0 and pattern:at{ query = -2, key = 0 }:min() > 0)`)
}

func TestAttributionInTexts(t *testing.T) {
	run(t, textPairs+`
		local function answer(logits) return logits:log_softmax():pick("token", { 5, 9 }) end
		local function last(out) return answer(out.logits:at{ position = -1 }) end
		local function kept(out) return answer(out.logits) end
		for _, site in ipairs{ "blocks.0.hook_resid_pre", "blocks.0.attn.hook_z", "blocks.1.attn.hook_pattern" } do
			local function effects(o)
				o.baseline, o.sites, o.metric, o.by = others, site, o.at and kept or last, o.by or {}
				if site:find("pattern") then o.baseline = nil end -- untrained patterns differ by too little for float32
				return lm:attribute(texts, o)[site]
			end
			local exact = effects{ method = "exact" }
			assert(near(effects{ method = "integrated", steps = 20 }, exact, 0.01), site)
			assert(near(effects{ method = "exact", at = -1 }, exact, 1e-2), site)
			assert(near(effects{ at = -1 }, effects{}, 1e-5), site)
			assert(near(effects{ at = -1, method = "linear" }, effects{ method = "linear" }, 1e-5), site)
		end

		local own = "blocks.1.hook_resid_pre" -- a site that the metric reads, too
		local function reading(at)
			return lm:attribute(texts, { sites = own, cache = own, at = at, method = "linear", by = "position", metric = function(out, cache)
				return at and kept(out) + cache[own]:sum("feature") or last(out) + cache[own]:at{ position = -1 }:sum("feature")
			end })[own]
		end
		assert(near(reading(-1), reading(nil), 1e-5))

		local site = "blocks.0.hook_resid_pre"
		local function byPosition(method)
			return lm:attribute(texts, { baseline = others, sites = site, metric = last, method = method, by = "position" })[site]
		end
		local exact = byPosition("exact")
		assert(#exact:totable()[1] + 2 == #exact:totable()[2] and exact:at{ position = -1 }:norm() == 0)
		assert(near(byPosition("integrated"), exact, 0.05))
		local ok, why = pcall(lm.attribute, lm, texts, { baseline = { "defgh", "abc" }, sites = site, metric = last })
		assert(not ok and why:find("equally long"), why)`)
}
