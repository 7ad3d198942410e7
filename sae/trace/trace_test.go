package trace

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"testing"

	"loupe/nn"
	"loupe/nn/models"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

func TestTheEdgesIntoANodeSumToItsInput(t *testing.T) {
	for _, family := range []string{"gpt2", "gpt_neox", "llama", "phi3", "olmo2", "qwen3", "qwen3_moe", "gemma2", "gemma3_text"} {
		for _, form := range forms {
			tracer := smallTracer(roughModel(family).Model, form)
			tracers := []*Tracer{tracer}
			if neurons, err := tracer.OverNeurons(); (err != nil) != (family == "qwen3_moe") {
				t.Fatalf("%s over neurons: %v", family, err)
			} else if err == nil && form == sae.Plain {
				tracers = append(tracers, neurons)
			}
			for _, tracer := range tracers {
				for _, most := range []int{0, 20} {
					g, err := tracer.Trace(ctx, prompt, Options{Features: most})
					if err != nil {
						t.Fatalf("%s, %s, neurons %t: %v", family, form, tracer.Neurons, err)
					}
					features := len(g.Ranked(Feature))
					if gap := worstSum(g); gap > 1e-4 || most > 0 && features != most || most == 0 && features != g.Active {
						t.Errorf("%s, %s, neurons %t: sums are %.2g off, with %d of %d features", family, form, tracer.Neurons, gap, features, g.Active)
					}
					if tracer.Neurons && most == 0 && g.Replacement < 0.999 {
						t.Errorf("%s: with all its neurons, replacement is %g", family, g.Replacement)
					}
				}
			}
		}
	}
}

func TestAnAdapterIsTraced(t *testing.T) {
	adapted := tensor.Must(roughModel("llama").NewAdapter([]string{"v_proj", "o_proj", "down_proj"}, 2, 4, 1))
	adapted.Update(func(params []*nn.Param) {
		for _, p := range params {
			for i := range p.Data {
				p.Data[i] = float32(math.Sin(float64(i+p.ID))) / 4
			}
		}
	})
	if gap := worstSum(tensor.Must(smallTracer(adapted, sae.Skip).Trace(ctx, prompt, Options{}))); gap > 1e-4 {
		t.Errorf("sums are %.2g off", gap)
	}
}

func TestALongPromptIsCarriedInParts(t *testing.T) {
	tracer := smallTracer(roughModel("gpt2").Model, sae.CrossLayer)
	whole := tensor.Must(tracer.Trace(ctx, prompt, Options{}))
	defer func(most int) { mostCarried = most }(mostCarried)
	mostCarried = 200
	for to, edges := range tensor.Must(tracer.Trace(ctx, prompt, Options{})).Into {
		for from, w := range edges {
			if math.Abs(float64(w-whole.Into[to][from])) > 1e-5 {
				t.Fatalf("the edge from %s to %s is %g in parts, and %g whole", whole.Nodes[from], whole.Nodes[to], w, whole.Into[to][from])
			}
		}
	}
}

// replaced gives the Target with a node scaled, in the real model with the prompt's attention patterns, and with
// MLPs that respond as the graph's features and skips do. Its norms are free.
func replaced(g *Graph, node int, factor float32) float64 {
	in := nn.Tokens([][]int{g.Tokens})
	clean := tensor.Must(g.Model.Run(ctx, in, nn.RunOptions{Cache: append(g.Sites(), "blocks.*.attn.hook_pattern")})).Cache
	o, width := atTheEnd, len(g.direction)
	var outputs []*nn.Tensor
	for layer, s := range g.Layers {
		outputs = append(outputs, clean[s.Site].Clone())
		read := func(_ string, x *nn.Tensor) (*nn.Tensor, error) {
			change := nn.Vectors(tensor.Sub.Of(x, clean[s.Input]))
			if s.Skip.Rows > 0 {
				nn.MatMulAdd(nn.Vectors(outputs[layer]), 1, change, s.Skip.T())
			}
			for i, n := range g.Nodes {
				var gain float32
				if n.Layer == layer && i == node {
					gain = factor - 1
				} else if n.Layer == layer && n.Kind == Feature {
					gain = float32(vec.InnerProduct(s.Encoder.Row(n.Index), change.Row(n.Position))) / n.Input
				}
				for later := 0; gain != 0 && later*width < len(n.writes); later++ {
					row := nn.Vectors(outputs[layer+later]).Row(n.Position)
					vec.Blend(row, 1, row, gain, n.writes[later*width:])
				}
			}
			return nil, nil
		}
		pattern := models.Site(layer, "attn.hook_pattern")
		o.Hooks = append(o.Hooks, nn.Hook{Site: s.Input, Func: read},
			nn.Hook{Site: pattern, Func: func(string, *nn.Tensor) (*nn.Tensor, error) { return clean[pattern], nil }},
			nn.Hook{Site: s.Site, Func: func(string, *nn.Tensor) (*nn.Tensor, error) { return outputs[layer], nil }})
	}
	return g.target(tensor.Must(g.Model.Run(ctx, in, o))).Total(tensor.Sum)
}

func TestAnEffectIsTheSlopeOfTheReplacementModel(t *testing.T) {
	const step = 0.03
	for _, family := range []string{"gpt2", "gpt_neox", "llama", "olmo2", "gemma2"} {
		for _, form := range forms {
			g := tensor.Must(smallTracer(roughModel(family).Model, form).Trace(ctx, prompt, Options{}))
			for _, i := range g.Ranked(Feature, Error)[:12] {
				want := (replaced(g, i, 1-step) - replaced(g, i, 1+step)) / (2 * step)
				if n := g.Nodes[i]; math.Abs(n.Effect-want) > 1e-4+0.02*math.Abs(want) {
					t.Errorf("%s, %s: %s has the effect %g, and the slope is %g", family, form, n, n.Effect, want)
				}
			}
		}
	}
}

func TestLearningEffectsRaisesAgreement(t *testing.T) {
	m, texts := roughModel("gpt2").Model, randomTexts(256)
	agreement := func(outputsOnly bool) (free, frozen float64) {
		o := sae.TranscoderOptions{OutputsOnly: outputsOnly, Options: sae.Options{Rows: 1 << 15, Batch: 64, Recipe: sae.Recipe{Features: 48, K: 4}}}
		tracer := tensor.Must(New(tensor.Must(sae.TrainTranscoders(ctx, m, texts, o))))
		prompts := tensor.Must(texts.Sample(12, 1))
		for _, p := range prompts {
			a := tensor.Must(tensor.Must(tracer.Trace(ctx, p.Tokens[:6], Options{})).Agreement(ctx, 32, 0))
			free, frozen = free+a.Value/12, frozen+a.Frozen.Value/12
		}
		return free, frozen
	}
	published, _ := agreement(true)
	free, frozen := agreement(false)
	if t.Log(free, frozen, published); free <= max(frozen, published) {
		t.Errorf("agreement is %.2f, but %.2f with frozen norms and %.2f from the outputs alone", free, frozen, published)
	}
}

func TestEqualValuesShareTheirRank(t *testing.T) {
	if got := ranks([]float64{5, 1, 5, 3}); !slices.Equal(got, []float64{3, 0.5, 3, 1.5}) {
		t.Errorf("ranks: %v", got)
	}
}

func TestWhatCannotBeTracedIsRefused(t *testing.T) {
	m := roughModel("gpt2").Model
	tracer := smallTracer(m, sae.Plain)
	for _, tokens := range [][]int{{256}, make([]int, MaxTokens+1), {256, 999}} {
		if _, err := tracer.Trace(ctx, tokens, Options{}); err == nil {
			t.Errorf("a prompt of %d tokens was traced", len(tokens))
		}
	}
	tracer.Model = tensor.Must(m.With(nn.Hook{Site: "blocks.1.hook_attn_out", Edit: nn.Add(tensor.Range("feature", 16), nil)}))
	if _, err := tracer.Trace(ctx, prompt, Options{}); !errors.Is(err, errNotLinear) {
		t.Errorf("a steered model gives %v", err)
	}
}

func TestAnExportLinksItsOwnNodes(t *testing.T) {
	g := tensor.Must(smallTracer(roughModel("gpt2").Model, sae.Plain).Trace(ctx, prompt, Options{}))
	p := g.Prune(1, 1)
	var file struct {
		Nodes []exportedNode
		Links []exportedLink
	}
	tensor.Must(0, json.Unmarshal(tensor.Must(g.Export(p, ExportOptions{Token: strconv.Itoa})), &file))
	ids := map[string]bool{}
	for _, n := range file.Nodes {
		ids[n.ID] = true
	}
	if len(ids) != len(p.Nodes) || len(file.Links) != len(p.Edges) || slices.ContainsFunc(file.Links, func(l exportedLink) bool { return !ids[l.Source] || !ids[l.Target] }) {
		t.Errorf("%d nodes have %d ids, or a link leads elsewhere", len(p.Nodes), len(ids))
	}
}
