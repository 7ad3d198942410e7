//go:build gpu

package cuda_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/nn"
	"loupe/nn/cuda"
	"loupe/nn/language"
	"loupe/nn/language/tokenizer"
	"loupe/nn/models"
	"loupe/nn/optest"
)

// configs have the layouts that kernels are fused for, and heads of each depth.
var configs = map[string]string{
	"gpt2":     `"n_layer": 2, "n_head": 2, "n_embd": 32, "n_positions": 400`,
	"gpt_neox": `"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 32, "intermediate_size": 40, "max_position_embeddings": 400, "rotary_pct": 0.5`,
	"qwen3": `"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 80, "hidden_size": 16, "intermediate_size": 24,
		"max_position_embeddings": 400`,
	"gemma2": `"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 144, "hidden_size": 16, "intermediate_size": 24,
		"max_position_embeddings": 400, "sliding_window": 20, "attn_logit_softcapping": 5, "final_logit_softcapping": 9, "query_pre_attn_scalar": 100, "vocab_size": 264`,
	"qwen3_moe": `"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 8, "hidden_size": 16, "moe_intermediate_size": 8,
		"intermediate_size": 8, "max_position_embeddings": 400, "num_experts": 4, "num_experts_per_tok": 2, "norm_topk_prob": true`,
}

const vocabulary = 259

// saved writes a model with random weights, after any change to them.
func saved(t *testing.T, family string, change func(p *nn.Param)) string {
	config, err := models.ParseConfig(fmt.Appendf(nil, `{"model_type": %q, "vocab_size": %d, %s}`, family, vocabulary, configs[family]))
	check(t, err)
	m, err := models.Describe(config, nil)
	check(t, err)
	rng, dir := rand.New(rand.NewPCG(1, 1)), t.TempDir()
	for _, p := range m.Graph.Params {
		p.Data = optest.Noise(rng, p.Len(), 0.2)
		for i := 0; p.Start != nil && i < len(p.Data); i++ {
			p.Data[i] += *p.Start
		}
		if change != nil {
			change(p)
		}
	}
	check(t, m.Save(dir))
	return dir
}

func load(t *testing.T, dir string, rounded bool) *language.Model {
	m, err := nn.OpenTransformer(dir, models.Options{BFloat16: rounded})
	check(t, err)
	return &language.Model{Model: m, Tokenizer: tokenizer.Bytes(), BOS: -1}
}

func randomTexts(below int, lengths ...int) (texts [][]int) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, length := range lengths {
		text := make([]int, length)
		for i := range text {
			text[i] = rng.IntN(below)
		}
		texts = append(texts, text)
	}
	return texts
}

// uses gives the results of a plain run, of one that keeps some sites, of one that edits patterns, and the gradients of each.
func uses(t *testing.T, m *nn.Model, texts [][]int) (all [][]float32) {
	squared := nn.MetricOf(func(r *nn.Result) (*nn.Tensor, error) { return r.Logits.Mul(r.Logits) })
	for _, o := range []nn.RunOptions{
		{},
		{Cache: []string{"*.hook_resid_post", "*.hook_mlp_out", "*.hook_z", "*.hook_k"}},
		{Cache: []string{"*.hook_pattern"}, Hooks: []nn.Hook{{Site: "blocks.0.attn.hook_pattern", Edit: nn.Zero(nn.Where{"head": {0}, "key": {1}})}}},
	} {
		r, err := m.Run(t.Context(), nn.Tokens(texts), o)
		check(t, err)
		o.Cache = nil
		_, grads, err := m.Gradient(t.Context(), nn.Tokens(texts), nn.GradientOptions{RunOptions: o, Metric: squared.Gradient, Sites: []string{"hook_embed"}})
		check(t, err)
		for _, x := range append(inOrder(r.Cache), r.Logits, grads["hook_embed"]) {
			all = append(all, x.Floats())
		}
	}
	return all
}

func TestLanguageModelsMatchTheProcessor(t *testing.T) {
	texts := randomTexts(vocabulary, pick([]int{67, 3}, []int{300, 1, 130, 64, 17})...)
	for family := range configs {
		dir := saved(t, family, nil)
		for rounded, tolerance := range map[bool]float64{false: 1e-5, true: 0.04} {
			t.Run(fmt.Sprint(family, " in bfloat16 ", rounded), func(t *testing.T) {
				if rounded && family == "qwen3_moe" {
					tolerance = 0.2 // rounding sends a few tokens to other experts
				}
				for _, product := range pick([]int{len(family) % 2 << 40}, []int{0, 1 << 40}) {
					t.Cleanup(cuda.Pretend(2, product))
					agree(t, tolerance, func() [][]float32 { return uses(t, load(t, dir, rounded).Model, texts) })
				}
			})
		}
	}
}

// These are the models that package language holds to transformers. Most are in bfloat16, which is multiplied exactly.
func TestEveryFamilyMatchesTheProcessor(t *testing.T) {
	found, _ := filepath.Glob("../language/testdata/*/model*.safetensors*")
	if len(found) == 0 {
		t.Skip("this needs loupe's repository")
	}
	var dirs []string
	for _, path := range found {
		config, err := os.ReadFile(filepath.Join(filepath.Dir(path), "config.json"))
		check(t, err)
		if !strings.Contains(string(config), `"granite"`) && !strings.Contains(string(config), `"vit"`) {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	for _, dir := range slices.Compact(dirs) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Cleanup(cuda.Pretend(2, 0))
			agree(t, 2e-5, func() [][]float32 {
				m := load(t, dir, false)
				return uses(t, m.Model, randomTexts(m.Transformer().Vocabulary, pick(5, min(150, m.Transformer().Context)), 2))
			})
		})
	}
}

// Pythia's keys share a part that is far larger than their differences.
func TestKeysAreCentred(t *testing.T) {
	dir := saved(t, "gpt2", func(p *nn.Param) {
		for i := 0; strings.HasSuffix(p.Name, "c_attn.bias") && i < 64; i++ {
			p.Data[i] = [2]float32{8, 1000}[i/32]
		}
		for i := 0; strings.HasSuffix(p.Name, "c_attn.weight") && i < len(p.Data); i++ {
			p.Data[i] /= 8
		}
	})
	texts := randomTexts(vocabulary, 40)
	for _, site := range []string{"blocks.0.hook_attn_out", "blocks.0.attn.hook_pattern", "blocks.0.attn.hook_attn_scores"} {
		on(t, "cpu")
		keys, err := load(t, dir, false).Run(t.Context(), nn.Tokens(texts), nn.RunOptions{Cache: []string{"blocks.0.attn.hook_k"}, NoOutputs: true})
		check(t, err)
		agree(t, 2e-5, func() [][]float32 { // on the same keys, which differ between devices by more than that
			r, err := load(t, dir, false).Run(t.Context(), nn.Tokens(texts), nn.RunOptions{Cache: []string{site, "blocks.0.attn.hook_z"}, NoOutputs: true,
				Hooks: []nn.Hook{{Site: "blocks.0.attn.hook_k", Edit: nn.Patch(keys.Cache["blocks.0.attn.hook_k"], nil)}}})
			check(t, err)
			return [][]float32{r.Cache["blocks.0.attn.hook_z"].Floats()}
		})
	}
}

func generate(t *testing.T, m *language.Model, texts [][]int, o language.GenerateOptions) (ids []float32) {
	o.Hooks = append(o.Hooks, nn.Hook{Site: "blocks.0.hook_resid_post", Edit: nn.Zero(nn.Where{"feature": {3}})})
	replies, err := m.Generate(t.Context(), texts, o)
	check(t, err)
	for _, reply := range replies {
		for _, id := range reply.Tokens {
			ids = append(ids, float32(id))
		}
	}
	return ids
}

func TestGeneratingMatchesTheProcessor(t *testing.T) {
	for _, family := range []string{"gpt2", "qwen3", "gemma2"} {
		dir, texts := saved(t, family, nil), randomTexts(vocabulary, 3, 9)
		agree(t, 0, func() [][]float32 {
			m := load(t, dir, false)
			return [][]float32{
				generate(t, m, texts, language.GenerateOptions{Tokens: pick(10, 300)}),
				generate(t, m, texts, language.GenerateOptions{Tokens: 3, Temperature: 1}),
				generate(t, m, texts, language.GenerateOptions{Tokens: 3, Sites: []string{"*.hook_k"}}),
			}
		})
	}
}

// A cache that is told to expect nothing has to grow.
func TestACacheOnTheDeviceGivesTheLogitsOfWholeTexts(t *testing.T) {
	on(t, "cuda")
	texts := randomTexts(vocabulary, 12, 12)
	for rounded, tolerance := range map[bool]float64{false: 1e-5, true: 0.02} {
		m, cache, whole := load(t, saved(t, "qwen3", nil), rounded), nn.NewKVCache(2, 1), true
		agree(t, tolerance, func() [][]float32 {
			o, pieces := nn.RunOptions{At: []int{-1}}, [][][]int{texts}
			if whole = !whole; whole {
				o.KVCache, o.Cache = cache, []string{"blocks.1.attn.hook_pattern"}
				pieces = [][][]int{{texts[0][:1], texts[1][:5]}, {texts[0][1:11], texts[1][5:11]}, {texts[0][11:], texts[1][11:]}}
			}
			var r *nn.Result
			for _, piece := range pieces {
				var err error
				r, err = m.Run(t.Context(), nn.Tokens(piece), o)
				check(t, err)
			}
			return [][]float32{r.Logits.Floats()}
		})
	}
}

func TestScoresMatchTheProcessor(t *testing.T) {
	keepAll(t)
	dir, texts := saved(t, "gpt2", nil), randomTexts(vocabulary, 6, 1, 9)
	agree(t, 1e-5, func() [][]float32 {
		parts := language.Wholes(texts)
		parts[2].From, parts[2].To = 3, 7
		scores, err := load(t, dir, false).Score(t.Context(), parts, language.Options{})
		check(t, err)
		return [][]float32{slices.Concat(scores...)}
	})
}

// With a cap, the logits are the last of a chain that nothing reads but the choice. They must not be rounded on the way.
func TestGreedyChoicesSeeEveryBit(t *testing.T) {
	set := func(p *nn.Param) {
		for i := 16; strings.HasSuffix(p.Name, "embed_tokens.weight") && i < len(p.Data); i++ {
			p.Data[i] = p.Data[i%16] * (1 + float32(i/16%7)*1e-4)
		}
	}
	dir := saved(t, "gemma2", set)
	agree(t, 0, func() [][]float32 {
		return [][]float32{generate(t, load(t, dir, false), randomTexts(256, 3), language.GenerateOptions{Tokens: 2})}
	})
}

func sweepHeads(t *testing.T, m *nn.Model, texts [][]int) []*nn.Result {
	var variants [][]nn.Hook
	for i := range m.Transformer().Layers * m.Transformer().Heads {
		site := models.Site(i/m.Transformer().Heads, "attn.hook_z")
		variants = append(variants, []nn.Hook{{Site: site, Edit: nn.Zero(nn.Where{"head": {i % m.Transformer().Heads}, "position": {-1}})}})
	}
	results, err := m.Sweep(t.Context(), nn.Tokens(texts), nn.RunOptions{At: []int{-1},
		Hooks: []nn.Hook{{Site: "blocks.1.hook_mlp_out", Edit: nn.Zero(nn.Where{"feature": {2}})}}}, variants, nil)
	check(t, err)
	return results
}

func TestSweepsMatchTheProcessor(t *testing.T) {
	dir := saved(t, "qwen3", nil)
	agree(t, 1e-5, func() (all [][]float32) {
		for _, r := range sweepHeads(t, load(t, dir, false).Model, randomTexts(vocabulary, 4, 7)) {
			all = append(all, r.Logits.Floats())
		}
		return all
	})
}

func finetune(t *testing.T, m *language.Model, epochs int) {
	parts := language.Wholes(randomTexts(vocabulary, 9, 6))
	parts[0].From, parts[1].From = 1, 3
	_, err := m.Finetune(t.Context(), parts, language.TuneOptions{Epochs: epochs, Batch: 2, Rate: 1e-3, Decay: 0.1})
	check(t, err)
}

func TestFineTuningMatchesTheProcessor(t *testing.T) {
	texts := randomTexts(vocabulary, 5)
	for _, family := range []string{"qwen3", "qwen3_moe"} {
		dir := saved(t, family, nil)
		agree(t, 1e-4, func() (all [][]float32) {
			base := load(t, dir, false)
			adapter, err := base.NewAdapter([]string{"q_proj", "o_proj"}, 2, 4, 1)
			check(t, err)
			for _, trained := range []*nn.Model{adapter, base.Model} {
				finetune(t, &language.Model{Model: trained}, 3)
				for _, m := range []*nn.Model{adapter, base.Model} {
					r, err := m.Run(t.Context(), nn.Tokens(texts), nn.RunOptions{Cache: []string{"blocks.0.attn.hook_result"}})
					check(t, err)
					all = append(all, r.Logits.Floats(), r.Cache["blocks.0.attn.hook_result"].Floats())
				}
			}
			return all
		})
	}
}

// cost is what work asks of the device, once the weights are there.
func cost(t *testing.T, work func()) cuda.Counts {
	d, err := cuda.Open()
	check(t, err)
	work()
	before := d.Counts()
	work()
	return d.Counts().Since(before)
}

func TestLanguageModelsAskOnlyForWhatTheyNeed(t *testing.T) {
	on(t, "cuda")
	keepAll(t)
	m, texts := load(t, saved(t, "qwen3", nil), true), randomTexts(vocabulary, 9, 6)
	const layers, perLayer = 2, 9 // launches: two norms, four products, the heads' moves, attention and the gate
	within := func(what string, got cuda.Counts, times int, most cuda.Counts) {
		if got.Launches > times*most.Launches || got.Uploaded > times*most.Uploaded || got.Downloaded > times*most.Downloaded || got.Waits > most.Waits {
			t.Errorf("%d %s took %+v, want at most %+v each, and those waits in all", times, what, got, most)
		}
	}
	steps := cost(t, func() { generate(t, m, texts, language.GenerateOptions{Tokens: 8}) })
	within("steps of generation", steps, 8, cuda.Counts{Launches: layers*perLayer + 10, Uploaded: 512, Downloaded: 4 * len(texts), Waits: 1})
	if steps.Replays < 4 {
		t.Errorf("only %d steps of generation were replayed", steps.Replays)
	}
	within("sweep", cost(t, func() { sweepHeads(t, m.Model, texts) }), 1, cuda.Counts{Launches: 75, Uploaded: 10_000})
	optimiser, err := nn.NewOptimiser(m.Model, nn.OptimiserOptions{Adam: 1e-3, Clip: 1})
	check(t, err)
	parts := []language.Part{{Tokens: texts[0], From: 1, To: len(texts[0])}}
	within("step of fine-tuning", cost(t, func() {
		_, _, err := m.CrossEntropy(t.Context(), parts, optimiser.Gradients())
		check(t, cmp.Or(err, optimiser.Step(optimiser.Gradients(), 1)))
	}), 1, cuda.Counts{Launches: 200, Uploaded: 2048, Downloaded: 16, Waits: 3})
}
