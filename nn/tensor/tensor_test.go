package tensor

import (
	"slices"
	"strings"
	"testing"
)

func must(t *Tensor, err error) *Tensor {
	if err != nil {
		panic(err)
	}
	return t
}

// sample is [[0 1 2] [3 4 5]], stored by rows and stored by columns.
func sample() []*Tensor {
	return []*Tensor{
		must(From([]float32{0, 1, 2, 3, 4, 5}, []string{"y", "x"}, []int{2, 3})),
		must(must(From([]float32{0, 3, 1, 4, 2, 5}, []string{"x", "y"}, []int{3, 2})).Permute("y", "x")),
	}
}

func TestOperationsIgnoreTheOrderInMemory(t *testing.T) {
	perRow := must(From([]float32{10, 20}, []string{"y"}, []int{2}))
	for _, x := range sample() {
		for _, c := range []struct {
			got   *Tensor
			shape string
			want  []float32
		}{
			{x.Clone(), "[y 2, x 3]", []float32{0, 1, 2, 3, 4, 5}},
			{must(x.Permute("x", "y")), "[x 3, y 2]", []float32{0, 3, 1, 4, 2, 5}},
			{must(x.Slice("x", 1, 3)), "[y 2, x 2]", []float32{1, 2, 4, 5}},
			{must(x.Select("x", 2)), "[y 2]", []float32{2, 5}},
			{must(x.Take("x", []int{2, 0})), "[y 2, x 2]", []float32{2, 0, 5, 3}},
			{must(perRow.Sub(x)), "[y 2, x 3]", []float32{10, 9, 8, 17, 16, 15}},
			{must(must(x.Slice("x", 0, 1)).Add(x)), "[y 2, x 3]", []float32{0, 1, 2, 6, 7, 8}},
			{must(x.Mul(Scalar(2))), "[y 2, x 3]", []float32{0, 2, 4, 6, 8, 10}},
			{must(x.Add(must(x.Permute("x", "y")))), "[y 2, x 3]", []float32{0, 2, 4, 6, 8, 10}},
			{must(x.Reduce(Mean, "x")), "[y 2]", []float32{1, 4}},
			{must(x.Reduce(Max, "y")), "[x 3]", []float32{3, 4, 5}},
			{must(x.Reduce(Sum, "y", "x")), "[]", []float32{15}},
			{must(x.Argmax("x")), "[y 2]", []float32{2, 2}},
			{must(must(x.Mul(Scalar(1000))).Softmax("y")), "[y 2, x 3]", []float32{0, 0, 0, 1, 1, 1}},
			{must(Stack("batch", []*Tensor{x, x.Map(func(v float32) float32 { return v + 6 })})), "[batch 2, y 2, x 3]",
				[]float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}},
		} {
			if c.got.Describe() != c.shape || !slices.Equal(c.got.Floats(), c.want) {
				t.Errorf("got %v, want %v of shape %s", c.got, c.want, c.shape)
			}
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	x := sample()[0]
	fails := func(_ *Tensor, err error) error { return err }
	for want, err := range map[string]error{
		`no axis "z"`:              fails(x.Reduce(Sum, "z")),
		"x 3 is out of range":      fails(x.Select("x", 3)),
		"name each axis":           fails(x.Permute("x", "x")),
		"must be distinct":         fails(x.Rename("x", "y")),
		`differ along "x"`:         fails(x.Add(must(x.Slice("x", 0, 2)))),
		"holds 6 values, but got":  fails(From(nil, x.Axes(), x.Shape())),
		"GB, and this machine has": fails(From(nil, x.Axes(), []int{1 << 30, 1 << 30})),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func TestLargeTensorsPrintByTheirEdges(t *testing.T) {
	text := New([]string{"batch", "feature"}, []int{1000, 256}).String()
	if lines := strings.Split(text, "\n"); len(lines) != 8 || lines[7] != "tensor [batch 1000, feature 256]" {
		t.Errorf("printed as\n%s", text)
	}
}
