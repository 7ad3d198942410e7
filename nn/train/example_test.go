package train_test

import (
	"context"
	"fmt"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/nn/train"
)

// A dense layer learns that y = 3x - 1.
func ExampleFit() {
	d := nn.NewNetwork()
	y := nn.Module{Design: d, Name: "line"}.Linear(d.Input("x", tensor.Shape{Axes: []string{"feature"}, Sizes: []int{1}}), "feature", 1)
	model, _ := d.Model(map[string]*nn.Tensor{"y": y}, 1)

	x := nn.Noise(tensor.New([]string{"batch", "feature"}, []int{100, 1}), 1)
	want := tensor.Sub.Of(tensor.Mul.Of(x, tensor.Scalar(3)), tensor.Scalar(1))
	loss := func(batch []int, r *nn.Result) (*nn.Tensor, error) {
		miss := tensor.Sub.Of(r.Outputs["y"], tensor.Must(want.Take("batch", batch)))
		return miss.Mul(miss)
	}
	_, err := train.Fit{Model: model, Examples: nn.Images(x), Objective: train.Minimising(nn.RunOptions{}, loss),
		Samples: 3000, Batch: 10, Optimiser: nn.OptimiserOptions{Adam: 0.1}}.Run(context.Background())
	fmt.Printf("%.2f %.2f %v\n", model.Params()[0].Data, model.Params()[1].Data, err)
	// Output: [3.00] [-1.00] <nil>
}
