package stats

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestShareMatchesBinomialIntervals(t *testing.T) {
	for _, c := range []struct {
		pattern []float64
		want    Estimate // Clopper and Pearson's, for 100 trials
	}{
		{[]float64{1}, Estimate{1, 0.9638, 1}},
		{[]float64{0}, Estimate{0, 0, 0.0362}},
		{[]float64{0, 1}, Estimate{0.5, 0.3983, 0.6017}},
	} {
		got := Share(slices.Repeat(c.pattern, 100/len(c.pattern)), 1)
		if got.Value != c.want.Value || math.Abs(got.Low-c.want.Low) > 0.015 || math.Abs(got.High-c.want.High) > 0.015 {
			t.Errorf("%v: got %v, want %v", c.pattern, got, c.want)
		}
	}
}

func TestResamplesAreThoseOfMathRand(t *testing.T) {
	for _, n := range []int{1, 7, 64} {
		rng := rand.New(rand.NewPCG(1, 2))
		for draw, picked := range Resampled(n, rand.NewPCG(1, 2)) {
			for _, i := range picked {
				if want := rng.IntN(n); i != want {
					t.Fatalf("draw %d of %d items has %d, want %d", draw, n, i, want)
				}
			}
		}
	}
}

func TestMeanDrawsAsBootstrapDoes(t *testing.T) {
	for _, n := range []int{1, 7, 64} {
		values := make([]float64, n)
		for i := range values {
			values[i] = float64(i * i)
		}
		want := Bootstrap(n, rand.New(rand.NewPCG(3, 0xb007)), func(picked []int) float64 { return sumAt(values, picked) / float64(n) })
		if got := Mean(values, 3); got != want {
			t.Errorf("%d values give %v, want %v", n, got, want)
		}
	}
}
