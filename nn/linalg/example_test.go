package linalg_test

import (
	"fmt"

	"loupe/nn/linalg"
	"loupe/nn/tensor"
)

func ExampleLeastSquares() {
	a, _ := tensor.From([]float32{1, 0, 1, 1, 1, 2}, []string{"batch", "feature"}, []int{3, 2})
	b, _ := tensor.From([]float32{1, 3, 5}, []string{"batch"}, []int{3})
	x := linalg.LeastSquares(a, b, "batch")
	fmt.Printf("%s %.3f\n", x.Describe(), x.Floats())
	// Output: [feature 2] [1.000 2.000]
}

func ExamplePrincipal() {
	x, _ := tensor.From([]float32{3, 4, -3, -4, 0, 0}, []string{"batch", "feature"}, []int{3, 2})
	p := linalg.Principal(x, "feature", 1)
	fmt.Printf("%.3f %.3f\n", p.Directions.Floats(), p.Variance.Floats())
	// Output: [0.600 0.800] [25.000]
}
