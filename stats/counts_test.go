package stats

import (
	"math"
	"testing"
)

// The references are from SciPy and scikit-learn.
func TestCountsMatchReferences(t *testing.T) {
	few, none := Wilson(3, 40), Wilson(0, 10)
	gap := Difference(few, none)
	for name, pair := range map[string][2]float64{
		"Wilson low":      {few.Low, 0.025836025774588198},
		"Wilson high":     {few.High, 0.19864233524310543},
		"none low":        {none.Low, 0},
		"none high":       {none.High, 0.27753279986288926},
		"difference low":  {gap.Low, 0.075 - math.Hypot(0.075-0.025836025774588198, 0.27753279986288926)},
		"difference high": {gap.High, 0.19864233524310543},
		"Kendall":         {Kendall([]float64{0.9, 0.5, 0.5, 0.6, 0.2, 0.1}), -0.6900655593423543},
		"kappa":           {Kappa([]int{0, 0, 1, 1, 2, 2, 0, 1}, []int{0, 1, 1, 1, 2, 0, 0, 2}), 0.4285714285714286},
	} {
		if !(math.Abs(pair[0]-pair[1]) < 1e-12) {
			t.Errorf("%s is %v, want %v", name, pair[0], pair[1])
		}
	}
}

func TestUndefinedCountsAreNaN(t *testing.T) {
	for name, v := range map[string]float64{
		"no trials":   Wilson(0, 0).Value,
		"a flat list": Kendall([]float64{1, 1, 1}),
		"one label":   Kappa([]int{1, 1}, []int{1, 1}),
	} {
		if !math.IsNaN(v) {
			t.Errorf("%s gives %v", name, v)
		}
	}
}
