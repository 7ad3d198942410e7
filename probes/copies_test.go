package probes

import (
	"math"
	"slices"
	"strings"
	"testing"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/tensor"
)

// repeated is rows of noise with labels of noise, each so many times.
func repeated(distinct, times int) Data {
	rng, x, labels := random(1, 1), nn.NewMatrix(distinct*times, 200), make([]float64, distinct*times)
	for i := range x.Rows {
		if i >= distinct {
			copy(x.Row(i), x.Row(i-distinct))
			labels[i] = labels[i-distinct]
			continue
		}
		for j := range x.Cols {
			x.Row(i)[j] = rng.Float32()
		}
		labels[i] = rng.Float64()
	}
	return Data{Activations: flat(x), Labels: [][]float64{labels}}
}

func TestCopiesStayOnOneSide(t *testing.T) {
	data := repeated(100, 4)
	pairs := make([]int, 400)
	for i := range pairs {
		pairs[i] = i / 2
	}
	for _, groups := range [][]int{nil, pick.Range(400), pairs} {
		data.Groups = groups
		fitted := tensor.Must(Fit(t.Context(), data, FitOptions{}))
		split := func(row int) bool { return !slices.Contains(fitted.Test, (row+100)%400) }
		if fitted.Score.Value > 0.1 || len(fitted.Test) != 80 || slices.ContainsFunc(fitted.Test, split) {
			t.Errorf("noise scores %v, on the rows %v", fitted.Score, fitted.Test)
		}
	}
	for i := range pairs {
		pairs[i] = random(2, 1).Perm(400)[i] / 2 // groups that share single rows
	}
	if got := tensor.Must(Fit(t.Context(), data, FitOptions{})).Score; got.Value > 0.1 {
		t.Errorf("in overlapping groups noise scores %v", got)
	}
	few := repeated(12, 20)
	if _, err := Fit(t.Context(), few, FitOptions{}); err == nil || !strings.Contains(err.Error(), "12 distinct") {
		t.Errorf("12 rows, each 20 times, give %v", err)
	}
	few.Independent = true
	if got := tensor.Must(Fit(t.Context(), few, FitOptions{})).Score; got.Value < 0.99 {
		t.Errorf("as independent draws they score %v", got)
	}
}

func TestRowsThatASiteCannotTellApartAreNoCopies(t *testing.T) {
	varied, blind := repeated(100, 1), repeated(1, 100)
	blind.Labels = varied.Labels
	want := random(0, splitStream).Perm(100)[:20]
	for _, data := range []Data{varied, blind} {
		if got := tensor.Must(Fit(t.Context(), data, FitOptions{})).Test; !slices.Equal(got, want) {
			t.Errorf("held out %v, want %v", got, want)
		}
	}
}

func TestTheUnitOfTheFeaturesChangesNoScore(t *testing.T) {
	scaled := func(scale float32) Data {
		data := synthetic(24)
		for i := range data.Activations.Floats() {
			data.Activations.Floats()[i] *= scale
		}
		return data
	}
	want := tensor.Must(Fit(t.Context(), scaled(1), FitOptions{})).Score.Value
	for _, scale := range []float32{1e12, 1e-12, 1e-20, 1e-26} {
		if got := tensor.Must(Fit(t.Context(), scaled(scale), FitOptions{})).Score.Value; math.Abs(got-want) > 1e-4 {
			t.Errorf("at a scale of %g, R² is %g, want %g", scale, got, want)
		}
	}
	if _, err := Fit(t.Context(), scaled(1e-35), FitOptions{}); err == nil || !strings.Contains(err.Error(), "scale the activations up") {
		t.Errorf("a scale of 1e-35 gives %v", err)
	}
}
