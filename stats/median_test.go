package stats

import (
	"math/rand/v2"
	"testing"
)

func TestMedianIntervalsCoverTheTruth(t *testing.T) {
	if got := Median([]float64{9, 1, 2, 100}, 1).Value; got != 5.5 {
		t.Errorf("got %g", got)
	}
	rng, values, covered := rand.New(rand.NewPCG(1, 1)), make([]float64, 51), 0
	for seed := range uint64(100) {
		for i := range values {
			values[i] = rng.NormFloat64()
		}
		if e := Median(values, seed); e.Low < 0 && e.High > 0 && e.High-e.Low < 1.5 {
			covered++
		}
	}
	if covered < 88 {
		t.Errorf("%d of 100 intervals held the median", covered)
	}
}
