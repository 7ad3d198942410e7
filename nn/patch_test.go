package nn

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// twice has two convolutions in a row on 8x8 patches.
func twice(t *testing.T, shares string) *Model {
	d, err := NewPatchedDesign(8)
	if err != nil {
		t.Fatal(err)
	}
	last := Image
	for _, l := range []Layer{{Op: "conv", Name: "stem", Size: 8}, {Op: "conv", Name: "a", Size: 8}, {Op: "relu", Name: "relu"},
		{Op: "conv", Name: "b", Size: 8, Shares: shares}, {Op: "flatten", Name: "flat"}, {Op: "linear", Name: "actor", Size: 15}, {Op: "linear", Name: "critic", Size: 1}} {
		l.In, last = []string{last}, l.Name
		if d.Add(l) != nil {
			t.Fatal(d.Add(l))
		}
	}
	m, err := d.Policy("actor", "critic", 1)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func stripe(frame, i int) byte { return byte((i + frame) * 7 % 251) }

var stripes = Frames(9, func(frame int, rgb []byte) {
	for i := range rgb {
		rgb[i] = stripe(frame, i)
	}
})

func TestPatchesHoldTheirPixels(t *testing.T) {
	r, err := twice(t, "").Run(t.Context(), stripes, RunOptions{Cache: []string{Image}})
	if err != nil {
		t.Fatal(err)
	}
	patches := must(r.Cache[Image].Permute("batch", "y", "x", "channel")).Floats()
	for i := range len(frame{}) {
		y, x := i/3/64, i/3%64
		if got := patches[(y/8*8+x/8)*192+(y%8*8+x%8)*3+i%3]; math.Abs(float64(got*255)-float64(stripe(0, i))) > 1e-3 {
			t.Fatalf("byte %d is %g, want %d", i, got*255, stripe(0, i))
		}
	}
}

func TestSharedWeightsGetTheSumOfTheirGradients(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shared.safetensors")
	if err := twice(t, "a").Save(path, false); err != nil {
		t.Fatal(err)
	}
	shared, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	owner := func(p *Param) int {
		name := p.Name
		if rest, ok := strings.CutPrefix(name, "b."); ok {
			name = "a." + rest
		}
		return slices.IndexFunc(shared.Params(), func(q *Param) bool { return q.Name == name })
	}
	apart := twice(t, "")
	apart.Update(func(params []*Param) {
		for _, p := range params {
			copy(p.Data, shared.Params()[owner(p)].Data)
		}
	})
	got, parts, want := shared.NewGradients(), apart.NewGradients(), shared.NewGradients()
	if _, _, err := shared.Gradient(t.Context(), stripes, GradientOptions{Weights: got, RunOptions: RunOptions{Cache: []string{"actor_out"}},
		SiteLoss: func(_ int, values, grads [][]float32) { copy(grads[0], values[0]) }}); err != nil {
		t.Fatal(err)
	}
	if _, _, err := apart.Gradient(t.Context(), stripes, GradientOptions{Weights: parts,
		Loss: func(_ int, out, grad Row) { copy(grad.Logits, out.Logits) }}); err != nil {
		t.Fatal(err)
	}
	for _, p := range apart.Params() {
		for i, g := range parts[p.ID] {
			want[owner(p)][i] += g
		}
	}
	for _, p := range shared.Params() {
		largest := float64(max(slices.Max(want[p.ID]), -slices.Min(want[p.ID])))
		if largest == 0 && !strings.HasPrefix(p.Name, "critic") {
			t.Errorf("%s has no gradient", p.Name)
		}
		for i, g := range got[p.ID] {
			if math.Abs(float64(g-want[p.ID][i])) > 1e-4*largest {
				t.Fatalf("%s[%d] has gradient %g, want %g", p.Name, i, g, want[p.ID][i])
			}
		}
	}
}
