package probes

import (
	"loupe/nn/tensor"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAProbeOfClassesGivesTheirProbabilitiesAndSurvivesSaving(t *testing.T) {
	data := cut(synthetic(32), 8, 12)
	for i, class := range data.Labels[0] {
		data.Labels[0][i] = 2*class + 1
	}
	fitted := tensor.Must(Fit(t.Context(), data, FitOptions{Spec: Spec{Kind: Logistic}}))
	path := filepath.Join(t.TempDir(), "probe.safetensors")
	if err := fitted.Probe.Save(path); err != nil {
		t.Fatal(err)
	}
	loaded := tensor.Must(Load(path))
	chances := tensor.Must(loaded.Apply(data.Activations, "")).Floats()
	if !slices.Equal(loaded.Classes, []int{1, 3, 5}) || !slices.Equal(chances, tensor.Must(fitted.Probe.Apply(data.Activations, "")).Floats()) {
		t.Fatalf("the loaded probe has the classes %v, or other predictions", loaded.Classes)
	}
	var right, all [3]float64
	for _, row := range fitted.Test {
		own, class := chances[3*row:][:3], int(data.Labels[0][row])/2
		if math.Abs(float64(own[0]+own[1]+own[2]-1)) > 1e-6 {
			t.Fatalf("the probabilities are %v", own)
		}
		all[class]++
		if own[class] == slices.Max(own) {
			right[class]++
		}
	}
	for class, recall := range fitted.Score.Outputs {
		if math.Abs(recall-right[class]/all[class]) > 1e-6 {
			t.Errorf("class %d is scored %g, and %g of %g are right", class, recall, right[class], all[class])
		}
	}
	data.Labels[0][0] = 2
	if _, err := loaded.Score(data, 0); err == nil || !strings.Contains(err.Error(), "none of the probe's classes") {
		t.Errorf("an unknown class gives %v", err)
	}
}

func TestTwoClassesOfAnyNumbersScoreAsZeroAndOne(t *testing.T) {
	data, o := classes(synthetic(32)), FitOptions{Spec: Spec{Kind: Logistic, Penalty: 30}}
	want := tensor.Must(Fit(t.Context(), data, o)).Score
	for i := range data.Labels[0] {
		data.Labels[0][i]++
	}
	if got := tensor.Must(Fit(t.Context(), data, o)).Score; math.Abs(got.Value-want.Value) > 1e-4 || math.Abs(got.Bits-want.Bits) > 1e-4 {
		t.Errorf("got %v and %g bits, want %v and %g", got, got.Bits, want, want.Bits)
	}
}
