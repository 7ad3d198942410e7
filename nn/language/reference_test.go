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
)

// The small models have partly rotated heads, parallel blocks, grouped keys, linear and llama3 scaling,
// a sliding window and soft caps, in float16, bfloat16 and shards. Each text has about 300 tokens.
func TestEveryLayerMatchesTransformers(t *testing.T) {
	expected := map[string]map[string][]float32{}
	for key, x := range must(checkpoint.Read("testdata/expected.safetensors")).Tensors {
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

func compute(t *testing.T, name string, ids []int) map[string][]float32 {
	m, got, sites := &Model{}, map[string][]float32{}, []string{"*_out", "*resid_post"}
	if !strings.Contains(name, "/") {
		m.Model, sites = must(nn.LoadTransformer(filepath.Join("testdata", name))), append(sites, "*pattern")
		grads := m.NewGradients()
		if _, _, err := m.CrossEntropy(t.Context(), []Part{{ids, 1, len(ids)}}, grads); err != nil {
			t.Fatal(err)
		}
		for i, p := range m.Params() {
			got["gradient "+p.Name] = grads[i]
		}
	} else if os.Getenv("LOUPE_DOWNLOADS") == "" {
		t.Skip("it needs a download: set LOUPE_DOWNLOADS=1")
	} else if dir, err := Fetch(t.Context(), name, hub.New(os.Getenv)); err != nil {
		t.Fatal(err)
	} else {
		m = must(Open(dir, name))
	}
	r := must(m.Run(t.Context(), nn.Tokens([][]int{ids}), nn.RunOptions{Cache: sites}))
	for site, x := range r.Cache {
		got[site] = x.Floats()
	}
	got["logits"], got["loss"] = r.Logits.Floats(), []float32{float32(must(m.Loss(t.Context(), [][]int{ids}, nil))[0])}
	return got
}
