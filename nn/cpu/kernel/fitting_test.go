package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestClipMatchesItsTwin(t *testing.T) {
	forVectorSets(t, func(t *testing.T, s Set) {
		const rows, n, stride = 3, 32, 37
		rng := rand.New(rand.NewPCG(7, 0))
		x, centre, reach, got := noise(rng, 1+rows*stride), noise(rng, n), noise(rng, n), noise(rng, rows*n+2)
		for j, r := range reach {
			reach[j] = r * r
		}
		x[1], x[2], x[3], x[4] = float32(math.Inf(-1)), float32(math.NaN()), 1e30, -1e30
		want := slices.Clone(got)
		s.Clip(got[1:1+rows*n], x[1:], stride, centre, reach)
		Go.Clip(want[1:1+rows*n], x[1:], stride, centre, reach)
		same := func(a, b float32) bool { return a == b || a != a && b != b }
		if !slices.EqualFunc(got, want, same) || !math.IsNaN(float64(got[1])) || got[3] != reach[2] || got[4] != -reach[3] {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestSubtractDoublesIsExactOnWholeNumbers(t *testing.T) {
	check := func(t *testing.T, s Set) {
		const terms, panels = 5, 3
		rng, panel := rand.New(rand.NewPCG(8, 0)), s.DoublePanel()
		whole := func(n int) []float64 {
			values := make([]float64, n)
			for i := range values {
				values[i] = float64(rng.IntN(1<<24) - 1<<23)
			}
			return values
		}
		stride := panel + 3
		a, b, got := whole(panels*terms*panel), whole(terms*panel), whole(1+panels*panel*stride)
		want := slices.Clone(got)
		for at, v := range a {
			row, k := at/len(b)*panel+at%panel, at/panel%terms
			for j := range panel {
				want[1+row*stride+j] -= v * b[k*panel+j]
			}
		}
		s.SubtractDoubles(got[1:], stride, a, b)
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	check(t, Go)
	forVectorSets(t, check)
}
