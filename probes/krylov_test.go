package probes

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/tensor"
)

// spectral has features that share some causes of falling strength, beside their own
// noise. Its labels are a strong cause, the same again, a weak one and noise.
func spectral(rows, features, causes int, own float32) (*design, []response) {
	cause, _ := noise(rows, causes, 0, 1)
	mixing, _ := noise(causes, features, 0, 2)
	extra, _ := noise(rows, features, 0, 3)
	for k := range causes {
		scaleTo(1/float32(k+1), mixing.Row(k), mixing.Row(k))
	}
	x, labels := new(arena).matrix(rows, features), make([][]float64, 4)
	nn.MatMul(x, cause, mixing)
	rng := random(4, 0)
	for i := range rows {
		axpy(own, extra.Row(i), x.Row(i))
		x.Row(i)[3] = 7
		strong := float64(cause.At(i, 1)) + rng.NormFloat64()/4
		for k, v := range []float64{strong, strong, float64(cause.At(i, causes-1)) + rng.NormFloat64(), rng.NormFloat64()} {
			labels[k] = append(labels[k], v)
		}
	}
	set := tensor.Must(newTrainingSet(x, layout{}, labels, nil))
	return set.design, set.responses
}

func TestIteratedRidgeAgreesWithTheDirectSolver(t *testing.T) {
	for name, c := range map[string]struct {
		rows, features, causes int
		own                    float32
		penalty, within        float64
		givesUp                bool
	}{
		"tall":          {1600, 1001, 60, 0.5, 0, 3e-3, false},
		"wide":          {1000, 1500, 60, 0.5, 300, 3e-3, false},
		"of low rank":   {800, 500, 20, 0, 0, 1e-2, false}, // off the rows' span, both solvers leave rounding errors
		"slow to solve": {300, 290, 200, 0.01, 0.3, 1e-9, true},
	} {
		t.Run(name, func(t *testing.T) {
			d, y := spectral(c.rows, c.features, c.causes, c.own)
			groups := pick.Range(c.rows)
			iterated := func() *krylov { return &krylov{design: d, responses: y, groups: groups} }
			direct, penalties := newRidge(t.Context(), d, y, groups, validationStart(groups), new(arena)), slices.Repeat([]float64{c.penalty}, len(y))
			if pilot := iterated(); c.penalty == 0 {
				penalties = direct.choose(t.Context())
				if got := pilot.choose(t.Context()); !slices.Equal(got, penalties) || pilot.direct != nil {
					t.Errorf("chose %v, or gave up; want %v", got, penalties)
				}
			}
			k := iterated()
			got, want := tensor.Must(k.fit(t.Context(), penalties)), tensor.Must(direct.fit(t.Context(), penalties))
			if gaveUp := k.direct != nil; gaveUp != c.givesUp {
				t.Errorf("gave up: %v", gaveUp)
			}
			fresh, _ := noise(50, c.features, 0, 5)
			for i := range want {
				a, b := got[i].predict(fresh), want[i].predict(fresh)
				if !(floats.Distance(a, b, 2) < c.within*math.Sqrt(50)) {
					t.Errorf("output %d predicts %.4f, want %.4f", i, a[:4], b[:4])
				}
			}
			defer nn.SetThreads(0)
			nn.SetThreads(3)
			if !reflect.DeepEqual(got, tensor.Must(iterated().fit(t.Context(), penalties))) {
				t.Error("three threads gave another probe")
			}
		})
	}
}
