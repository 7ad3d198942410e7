package tensor_test

import (
	"fmt"

	"loupe/nn/tensor"
)

func Example() {
	x, _ := tensor.From([]float32{1, 2, 3, 5, 6, 7}, []string{"batch", "feature"}, []int{2, 3})
	mean, _ := x.Reduce(tensor.Mean, "batch")
	centred, _ := x.Sub(mean)
	fmt.Println(centred.Describe(), centred.Floats())
	// Output: [batch 2, feature 3] [-2 -2 -2 2 2 2]
}

func ExampleTry() {
	x := tensor.Range("feature", 3)
	_, err := tensor.Try(func() *tensor.Tensor { return tensor.Sum.Of(tensor.Exp.Of(x), "features") })
	fmt.Println(err)
	// Output: no axis "features" in a tensor of shape [feature 3]; did you mean "feature"?
}

func ExampleGrad() {
	cubes := func(x []*tensor.Tensor) (*tensor.Tensor, error) { return tensor.Pow.Of(x[0], tensor.Scalar(3)), nil }
	_, grads, _ := tensor.Grad(cubes, tensor.Range("feature", 3))
	fmt.Println(grads[0].Floats())
	// Output: [0 3 12]
}
