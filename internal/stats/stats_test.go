package stats

import (
	"math"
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
