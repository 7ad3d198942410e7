package language

import (
	"math"
	"testing"

	"loupe/nn/cpu"
	"loupe/nn/graph"
	"loupe/nn/models"
	"loupe/nn/optest"
	"loupe/nn/tensor"
)

// idle claims nothing, and so leaves every node to the op table.
type idle struct{ graph.Backend }

func (idle) Claims(*graph.Node) bool { return false }

// The table is what a GPU falls back to for experts, scaled ropes and attention that is not causal.
func TestTheOpTableAgreesWithTheKernels(t *testing.T) {
	for _, name := range []string{"experts", "sparse", "qwen3", "short", "olmo2", "roberta"} {
		m := saved(t, name, models.Options{})
		g, params := m.Transformer().Graph, m.Params()
		var results [2][][]float32
		for i, backend := range []graph.Backend{cpu.New(g), idle{}} {
			job := &graph.Job{N: 7, Sites: make([]graph.Use, len(g.Nodes)), Texts: &graph.Texts{Starts: []int{0, 4, 7}, Ends: []int{4, 3}, Keys: 4}}
			job.Sites[0].Given, job.Sites[1].Given = []float32{3, 1, 4, 1, 5, 9, 2}, []float32{0, 1, 2, 3, 0, 1, 2}
			logits := g.Outputs[0].Node
			out := &job.Sites[logits.ID]
			out.Keep, out.Seed = tensor.Alloc(job.Texts.Size(logits)), tensor.Alloc(job.Texts.Size(logits))
			for k := range out.Seed {
				out.Seed[k] = float32(math.Sin(float64(k)))
			}
			job.Weights = m.NewGradients()
			if err := graph.NewExecutor(g, backend).Run(t.Context(), job); err != nil {
				t.Fatal(err)
			}
			results[i] = append(job.Weights, out.Keep)
		}
		for id, got := range results[0] {
			want := append(make([]float64, 0, len(got)+1), 1) // the 1 sets a scale for gradients that should be 0
			for _, v := range results[1][id] {
				want = append(want, float64(v))
			}
			if err := optest.Near(name, append([]float32{1}, got...), want); err != nil {
				t.Errorf("result %d of %d: %v", id, len(params), err)
			}
		}
	}
}
