package nn

import (
	"strings"
	"testing"

	"loupe/nn/graph"
)

func TestTrunk(t *testing.T) {
	built := func(logits func(g *graph.Graph, image *graph.Node) *graph.Node) *Model {
		g := new(graph.Graph)
		image := g.Input("image", graph.Shape{C: 3, H: 8, W: 8})
		g.Outputs = []graph.Output{{Name: "logits", Node: logits(g, image)}, {Name: "value", Node: g.Linear("value", g.Flatten("own", image), 1)}}
		return newModel(g, blueprint{})
	}
	for want, m := range map[string]*Model{
		"block1.maxpool block1.res1.resadd block1.res2.resadd block2.maxpool block2.res1.resadd block2.res2.resadd " +
			"block3.maxpool block3.res1.resadd block3.res2.resadd relufc": impala(1),
		"pool wide": built(func(g *graph.Graph, x *graph.Node) *graph.Node {
			x = g.MaxPool("pool", g.ReLU("relu", g.Conv("conv", x, 4)))
			g.Conv("unused", x, 4)
			return g.Linear("logits", g.Linear("wide", g.Flatten("flat", x), 8), 15)
		}),
		"flat logits": built(func(g *graph.Graph, x *graph.Node) *graph.Node {
			x = g.Flatten("flat", x)
			return g.Add("logits", g.Linear("a", x, 15), g.Linear("b", x, 15))
		}),
	} {
		var names []string
		for _, site := range m.Trunk() {
			names = append(names, strings.TrimSuffix(strings.TrimPrefix(site.Name, "embedder."), "_out"))
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
