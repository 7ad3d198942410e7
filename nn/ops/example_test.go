package ops_test

import (
	"fmt"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

func ExampleEinsum() {
	x, _ := tensor.From([]float32{1, 2, 3, 4}, []string{"batch", "feature"}, []int{2, 2})
	gram := ops.Einsum("batch feature, other feature -> batch other", x, x)
	fmt.Println(gram.Describe(), gram.Floats())
	// Output: [batch 2, other 2] [5 11 11 25]
}

func ExampleArgsort_Sort() {
	logits, _ := tensor.From([]float32{0.5, 3, -1, 2}, []string{"token"}, []int{4})
	values, tokens := ops.Argsort{Axis: "token", Descending: true, First: 2}.Sort(logits)
	fmt.Println(values.Floats(), tokens.Floats())
	// Output: [3 2] [1 3]
}
