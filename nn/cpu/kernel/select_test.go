package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAboveMatchesItsTwin(t *testing.T) {
	forVectorSets(t, func(t *testing.T, s Set) {
		rng := rand.New(rand.NewPCG(4, 0))
		const n = 48
		x, shift, floor, got := noise(rng, 1+MaskRows*n), noise(rng, MaskRows), noise(rng, n), noise(rng, n+2)
		x[5], shift[3], floor[7] = float32(math.NaN()), float32(math.Inf(-1)), -100
		floor[9] = x[1+9] + shift[0] // equal is not above
		want := slices.Clone(got)
		s.Above(got[1:1+n], x[1:], shift, floor)
		Go.Above(want[1:1+n], x[1:], shift, floor)
		if !slices.Equal(got, want) || want[1+7] != 1<<MaskRows-1-1<<3 {
			t.Errorf("the masks are %v, want %v", got, want)
		}
	})
}

func TestDotsMatchTheirTwin(t *testing.T) {
	forVectorSets(t, func(t *testing.T, s Set) {
		rng := rand.New(rand.NewPCG(5, 0))
		for _, n := range []int{16, 48, 64, 80, 256} {
			x, b := noise(rng, n), noise(rng, 1000)
			got := []Term{{1, 9}, {3, 9}, {1000 - n, 9}, {0, 9}}
			want := slices.Clone(got)
			s.Dots(got[:3], x, b)
			Go.Dots(want[:3], x, b)
			for i := range got {
				agree(t, "a product", []float32{float32(got[i].Offset), got[i].Value}, []float32{float32(want[i].Offset), want[i].Value})
			}
		}
	})
}
