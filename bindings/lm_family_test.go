package bindings

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"loupe/nn/language/tokenizer"
)

// withTokenizer copies one of the small models that transformers saved, and has it read bytes.
func withTokenizer(t *testing.T, name string) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join("../nn/language/testdata", name))); err != nil {
		t.Fatal(err)
	}
	for file, data := range tokenizer.Bytes().Files() {
		if err := os.WriteFile(filepath.Join(dir, file), data, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestTheManualsFamilyMatchesTransformers(t *testing.T) {
	page, err := os.ReadFile("../docs/reference/families.md")
	if err != nil {
		t.Fatal(err)
	}
	run(t, string(regexp.MustCompile(`(?s)local function granite.*?\nend\n`).Find(page))+`
		local folder = "`+withTokenizer(t, "granite")+`"
		local logits = nn.load(folder, { family = granite }):run({ 3, 1, 4, 1, 5 }, { at = -1 }).logits
		for token, want in ipairs{ 0.730657, -0.504545, -0.365035, -0.838242 } do
			assert(math.abs(logits:at{ batch = 0, token = token - 1 } - want) < 1e-5)
		end
		local function refused(family, reason)
			local ok, message = pcall(nn.load, folder, { family = family })
			assert(not ok and message:find(reason, 1, true), message)
		end
		refused(nil, 'the model type "granite" is not supported')
		refused(function(b) return b:embed("model.embed_tokens") end, "must come from the unembedding")
		refused(function(b) return b:blocks("layers", b:embed("e"), function(x) return x end) end, "must end by adding")
		refused(function() error("my mistake") end, "my mistake")
		local function without(key)
			return function(b)
				return granite(setmetatable({}, { __index = function(_, method)
					return function(_, first, ...)
						if first == key then return 1 end
						return b[method](b, first, ...)
					end
				end }))
			end
		end
		refused(without("residual_multiplier"), '"residual_multiplier" may change the result')`)
}

func TestEncodersClassifyAndDoNotGenerate(t *testing.T) {
	run(t, `
		local lm, texts = nn.transformer{ family = "bert", seed = 1 }, { "a text", "a longer text" }
		local out, cache = lm:run(texts, { cache = "blocks.0.hook_resid_post", at = -1 })
		assert(#lm.labels == 2 and out.logits:size("label") == 2 and #cache["blocks.0.hook_resid_post"].shape == 2)
		assert((out.logits - lm:run(texts).logits):norm() == 0)
		assert((lm:run(texts[2]).logits:at{ batch = 0 } - out.logits:at{ batch = 1 }):norm() == 0)
		local hooks = { ["blocks.0.hook_mlp_out"] = nn.add(1, { feature = 3, position = -1 }) }
		local edited = lm:run(texts, { hooks = hooks }).logits
		assert((edited - out.logits):norm() > 0 and (lm:sweep(texts, { hooks }, { at = -1 })[1].logits - edited):norm() == 0)
		local best = lm:top(out.logits:at{ batch = 1 })
		assert(#best == 2 and best[1].text == lm.labels[best[1].id + 1] and best[1].logit == out.logits:at{ batch = 1 }:max())
		assert(math.abs(best[1].probability + best[2].probability - 1) < 1e-6)
		assert(select(2, pcall(lm.generate, lm, "a")):find("does not predict the next token"))

		local vit = nn.load("../nn/language/testdata/vit")
		local images = vit:images{ "../nn/language/testdata/picture.png", "../nn/language/testdata/picture.png" }
		assert(vit:with{ ["blocks.0.attn.hook_z"] = nn.zero{ head = 1 } }:run(images).logits:size("batch") == 2)
		assert(select(2, pcall(vit.run, vit, "a text")):find("reads images"))
		assert(select(2, pcall(lm.run, lm, images)):find("reads texts"))
		assert(select(2, pcall(vit.images, vit, "lm.go")):find("unknown format"))
		vit:save(report.path("vit"))
		local again = nn.load(report.path("vit"))
		assert((again:run(again:images("../nn/language/testdata/picture.png")).logits - vit:run(images).logits):norm() == 0)`)
}

func TestAnUnknownKeyIsRefusedUnlessItIsIgnored(t *testing.T) {
	dir := withTokenizer(t, "llama")
	path := filepath.Join(dir, "config.json")
	config, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, append([]byte(`{"loops": 2,`), config[1:]...), 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
	run(t, `local folder = "`+dir+`"
		local ok, message = pcall(nn.load, folder)
		assert(not ok and message:find('"loops" may change the result'), message)
		assert(nn.load(folder, { ignore = "loops" }).family == "llama")`)
}
