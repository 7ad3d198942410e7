package trace

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"testing"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae"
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
	adapted := must(roughModel("llama").NewAdapter([]string{"v_proj", "o_proj", "down_proj"}, 2, 4, 1))
	adapted.Update(func(params []*nn.Param) {
		for _, p := range params {
			for i := range p.Data {
				p.Data[i] = float32(math.Sin(float64(i+p.ID))) / 4
			}
		}
	})
	if gap := worstSum(must(smallTracer(adapted, sae.Skip).Trace(ctx, prompt, Options{}))); gap > 1e-4 {
		t.Errorf("sums are %.2g off", gap)
	}
}

func TestALongPromptIsCarriedInParts(t *testing.T) {
	tracer := smallTracer(roughModel("gpt2").Model, sae.CrossLayer)
	whole := must(tracer.Trace(ctx, prompt, Options{}))
	defer func(most int) { mostCarried = most }(mostCarried)
	mostCarried = 200
	for to, edges := range must(tracer.Trace(ctx, prompt, Options{})).Into {
		for from, w := range edges {
			if math.Abs(float64(w-whole.Into[to][from])) > 1e-5 {
				t.Fatalf("the edge from %s to %s is %g in parts, and %g whole", whole.Nodes[from], whole.Nodes[to], w, whole.Into[to][from])
			}
		}
	}
}

// Nothing that the graph holds frozen comes after the last layer's features, so they have just the effects that it predicts.
func TestAgreementIsPerfectWhereTheModelIsLinear(t *testing.T) {
	m := roughModel("gpt2").Model
	g := must(smallTracer(m, sae.Plain).Trace(ctx, prompt, Options{}))
	a, checked := must(g.Agreement(ctx, 1000, 0)), 0
	for i, node := range a.Nodes {
		if n := g.Nodes[node]; n.Layer == 2 && a.Predicted[i] != 0 {
			if checked++; math.Abs(a.Predicted[i]-a.AtPromptScale[i]) > 1e-5 {
				t.Errorf("%s: predicted %g, and measured %g", n, a.Predicted[i], a.AtPromptScale[i])
			}
		}
	}
	if checked == 0 || a.Rescaled.Value < 0.2 || a.Low > a.Value || a.Rescaled == a.Estimate {
		t.Errorf("%d features were checked, and agreement is %s", checked, a.Brief())
	}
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
	tracer.Model = must(m.With(nn.Hook{Site: "blocks.1.hook_attn_out", Edit: nn.Add(tensor.Range("feature", 16), nil)}))
	if _, err := tracer.Trace(ctx, prompt, Options{}); !errors.Is(err, errNotLinear) {
		t.Errorf("a steered model gives %v", err)
	}
}

func TestAnExportLinksItsOwnNodes(t *testing.T) {
	g := must(smallTracer(roughModel("gpt2").Model, sae.Plain).Trace(ctx, prompt, Options{}))
	p := g.Prune(1, 1)
	var file struct {
		Nodes []exportedNode
		Links []exportedLink
	}
	must(0, json.Unmarshal(must(g.Export(p, ExportOptions{Token: strconv.Itoa})), &file))
	ids := map[string]bool{}
	for _, n := range file.Nodes {
		ids[n.ID] = true
	}
	if len(ids) != len(p.Nodes) || len(file.Links) != len(p.Edges) || slices.ContainsFunc(file.Links, func(l exportedLink) bool { return !ids[l.Source] || !ids[l.Target] }) {
		t.Errorf("%d nodes have %d ids, or a link leads elsewhere", len(p.Nodes), len(ids))
	}
}
