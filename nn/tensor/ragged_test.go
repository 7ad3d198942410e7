package tensor

import (
	"slices"
	"strings"
	"testing"
)

// texts is [[-1 -3] [2 4 9] [5]], stored by rows and stored by columns.
func texts() []*Tensor {
	lengths := []int{2, 3, 1}
	return []*Tensor{
		must(must(From([]float32{-1, -3, 0, 2, 4, 9, 5, 0, 0}, []string{"batch", "position"}, []int{3, 3})).Ragged(lengths, TextAxes...)),
		must(must(must(From([]float32{-1, 2, 5, -3, 4, 0, 0, 9, 0}, []string{"position", "batch"}, []int{3, 3})).Ragged(lengths, "position")).Permute("batch", "position")),
	}
}

func TestOperationsIgnorePadding(t *testing.T) {
	const mixed = "[batch 3, position 1 to 3]"
	for _, x := range texts() {
		rows := []*Tensor{must(x.Select("batch", 0)), must(x.Select("batch", 1)), must(x.Select("batch", 2))}
		pairs := must(must(x.Rename("position", "query")).Mul(must(x.Rename("position", "key"))))
		for i, c := range []struct {
			got   *Tensor
			shape string
			want  []float32
		}{
			{must(x.Reduce(Mean, "position")), "[batch 3]", []float32{-2, 5, 5}},
			{must(x.Reduce(Max, "position")), "[batch 3]", []float32{-1, 9, 5}},
			{must(x.Reduce(Mean, "batch")), "[position 3]", []float32{2, 0.5, 9}},
			{Scalar(float32(x.Total(Mean))), "[]", []float32{16.0 / 6}},
			{must(x.Argmax("position")), "[batch 3]", []float32{0, 2, 0}},
			{must(must(x.Mul(Scalar(1000))).Softmax("position")), mixed, []float32{1, 0, 0, 0, 0, 1, 1, 0, 0}},
			{must(x.Add(Scalar(1))), mixed, []float32{0, -2, 0, 3, 5, 10, 6, 0, 0}},
			{x.Map(func(float32) float32 { return 1 }), mixed, []float32{1, 1, 0, 1, 1, 1, 1, 0, 0}},
			{must(must(New(x.Axes(), x.Shape()).Add(Scalar(2))).Like(x)), mixed, []float32{2, 2, 0, 2, 2, 2, 2, 0, 0}},
			{rows[0], "[position 2]", []float32{-1, -3}},
			{must(rows[1].Select("position", -2)), "[]", []float32{4}},
			{must(x.Select("position", -1)), "[batch 3]", []float32{-3, 9, 5}},
			{must(x.Take("position", []int{-1, 0})), "[batch 3, position 2]", []float32{-3, -1, 9, 2, 5, 5}},
			{must(x.Take("batch", []int{2, 0})), "[batch 2, position 1 to 2]", []float32{5, 0, -1, -3}},
			{must(must(x.Slice("batch", 0, 2)).Slice("position", 1, 3)), "[batch 2, position 1 to 2]", []float32{-3, 0, 4, 9}},
			{must(Stack("batch", rows)), mixed, x.Floats()},
			{must(must(Stack("layer", []*Tensor{x, x})).Reduce(Min, "layer")), mixed, x.Floats()},
			{must(pairs.Reduce(Mean, "query", "key")), "[batch 3]", []float32{4, 25, 25}},
			{must(pairs.Select("query", -1)), "[batch 3, key 1 to 3]", []float32{3, 9, 0, 18, 36, 81, 25, 0, 0}},
		} {
			if c.got.Describe() != c.shape || !slices.Equal(c.got.Floats(), c.want) {
				t.Errorf("case %d: got %v, want %v of shape %s", i, c.got, c.want, c.shape)
			}
		}
	}
}

func TestPaddingCannotBeRead(t *testing.T) {
	x := texts()[0]
	fails := func(_ *Tensor, err error) error { return err }
	for want, err := range map[string]error{
		"position 1 is out of range in batch 2":  fails(x.Select("position", 1)),
		"position -2 is out of range in batch 2": fails(x.Take("position", []int{-2})),
		"position 2 is out of range in batch 0":  fails(x.Slice("position", 2, 3)),
		"texts of different lengths":             fails(x.Add(must(x.Take("batch", []int{1, 0, 2})))),
		"cannot be compared":                     fails(x.Softmax("batch")),
		"2 lengths do not fit":                   fails(x.Ragged([]int{1, 2}, "position")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
	if text := x.String(); strings.Contains(text, "0") {
		t.Errorf("printed as\n%s", text)
	}
}
