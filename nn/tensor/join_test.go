package tensor

import (
	"slices"
	"strings"
	"testing"
)

func TestConcatMatchesAxesByName(t *testing.T) {
	a, _ := From([]float32{1, 2, 3, 4}, []string{"batch", "feature"}, []int{2, 2})
	b, _ := From([]float32{5, 6}, []string{"feature", "batch"}, []int{1, 2})
	joined, err := Concat("feature", []*Tensor{a, b})
	if err != nil || !slices.Equal(joined.Floats(), []float32{1, 2, 5, 3, 4, 6}) || !slices.Equal(joined.Axes(), a.Axes()) {
		t.Errorf("got %v, %v", joined, err)
	}
	for axis, want := range map[string]string{"batch": "other axes differ", "x": "no such axis"} {
		if _, err := Concat(axis, []*Tensor{a, b}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("along %s: got %v, want an error with %q", axis, err, want)
		}
	}
}
