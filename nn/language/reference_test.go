package language

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/hub"
	"loupe/nn/models"
	"loupe/nn/tensor"
)

// The small models have every family, head and rope scaling, partly rotated heads, parallel blocks,
// grouped keys, sliding windows and soft caps, in float16, bfloat16 and shards. Each text has about 300 tokens.
func TestEveryLayerMatchesTransformers(t *testing.T) {
	expected := map[string]map[string][]float32{}
	for key, x := range tensor.Must(checkpoint.Read("testdata/expected.safetensors")).Tensors {
		model, name, _ := strings.Cut(key, ":")
		if expected[model] == nil {
			expected[model] = map[string][]float32{}
		}
		expected[model][name] = x.Data
	}
	for name, want := range expected {
		t.Run(name, func(t *testing.T) {
			var ids []int
			for _, id := range want["ids"] {
				ids = append(ids, int(id))
			}
			delete(want, "ids")
			got, worst := compute(t, name, ids), 0.0
			for key, samples := range want {
				if got[key] == nil {
					t.Fatalf("there is no %s", key)
				}
				off := 0.0
				for i, v := range samples[1:] { // as testdata/layers.py picks them
					off = max(off, math.Abs(float64(got[key][i*2654435761%len(got[key])]-v)/float64(samples[0])))
				}
				worst = max(worst, off)
				if !(off <= 1e-4) {
					t.Errorf("%s is off by %.2g of its scale", key, off)
				}
			}
			t.Logf("%d tensors, the worst off by %.2g of its scale", len(want), worst)
		})
	}
}

// granite stands for a family that a user describes.
func granite(b *models.Builder) {
	b.Sizes()
	norm, residual := models.Norm{Epsilon: b.Number("rms_norm_eps", 0)}, b.Number("residual_multiplier", 1)
	attention := models.Attention{Q: "self_attn.q_proj", K: "self_attn.k_proj", V: "self_attn.v_proj", Out: "self_attn.o_proj",
		KVHeads: b.Size(0, "num_key_value_heads"), HeadWidth: b.Size(0, "head_dim"), Scale: b.Number("attention_multiplier", 1), Rope: b.Rope()}
	mlp := models.MLP{Gate: "mlp.gate_proj", Up: "mlp.up_proj", Down: "mlp.down_proj", Hidden: b.Size(0, "intermediate_size"), Activation: b.Text("hidden_act", "")}
	x := b.Blocks("model.layers", b.Embed("model.embed_tokens", b.Number("embedding_multiplier", 1)), func(_ int, x models.Node) models.Node {
		x = b.AddAttention(x, b.Scale(b.Attention(attention, b.Norm(norm, "ln1", "input_layernorm", x)), residual))
		return b.AddMLP(x, b.Scale(b.MLP(mlp, b.Norm(norm, "ln2", "post_attention_layernorm", x)), residual))
	})
	b.Logits(b.Scale(b.Unembed("lm_head", b.Norm(norm, "ln_final", "model.norm", x), false), 1/b.Number("logits_scaling", 1)))
}

// saved opens one of testdata's models, or a published one.
func saved(t *testing.T, name string, o models.Options) *Model {
	dir := filepath.Join("testdata", name)
	if name == "granite" {
		o.Family = granite
	}
	if strings.Contains(name, "/") {
		if os.Getenv("LOUPE_DOWNLOADS") == "" {
			t.Skip("it needs a download: set LOUPE_DOWNLOADS=1")
		}
		dir = tensor.Must(Fetch(t.Context(), name, hub.New(os.Getenv), o))
	} else if name != "vit" { // the others have no tokenizer
		return &Model{Model: tensor.Must(nn.OpenTransformer(dir, o))}
	}
	return tensor.Must(Open(dir, name, o))
}

func compute(t *testing.T, name string, ids []int) map[string][]float32 {
	m, got, in := saved(t, name, models.Options{}), map[string][]float32{}, nn.Tokens([][]int{ids})
	if m.Transformer().Image.Side > 0 {
		pixels := pixelsOf(m, "testdata/picture.png")
		in, got["pixels"] = nn.Images(pixels), pixels.Floats()
	}
	r := tensor.Must(m.Run(t.Context(), in, nn.RunOptions{Cache: []string{"*_out", "*resid_post", "*pattern"}}))
	for site, x := range r.Cache {
		got[site] = x.Floats()
	}
	got["logits"] = r.Logits.Floats()
	grads, err := m.NewGradients(), error(nil)
	if m.Transformer().Causal() {
		got["loss"] = []float32{float32(tensor.Must(m.Loss(t.Context(), [][]int{ids}, nil))[0])}
		_, _, err = m.CrossEntropy(t.Context(), []Part{{ids, 1, len(ids)}}, grads)
	} else {
		_, _, err = m.Gradient(t.Context(), in, nn.GradientOptions{Weights: grads, Loss: func(_ int, out, grad nn.Row) {
			tensor.Softmax(grad.Logits, out.Logits)
			grad.Logits[1]--
		}})
	}
	if err != nil {
		t.Fatal(err)
	}
	for i, p := range m.Transformer().Graph.Params {
		got["gradient "+p.Name] = grads[i]
	}
	return got
}
