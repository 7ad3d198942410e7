package nn_test

import (
	"context"
	"fmt"

	"loupe/nn"
	"loupe/nn/tensor"
)

// accumulator adds twice its input to a running total.
func accumulator() *nn.Model {
	d, two := nn.NewNetwork(), tensor.Shape{Axes: []string{"feature"}, Sizes: []int{2}}
	x, total := d.Input("x", two), d.State("total", two)
	scaled := d.Site("scaled", tensor.Mul.Of(x, d.Weight("gain", two, new(float32(2)))))
	sum := tensor.Add.Of(total, scaled)
	d.Carry(total, sum)
	return tensor.Must(d.Model(map[string]*nn.Tensor{"sum": sum}, 0))
}

func oneExample(values ...float32) nn.Input {
	return nn.Named(map[string]*nn.Tensor{"x": tensor.Must(tensor.From(values, []string{"feature"}, []int{len(values)}))})
}

func ExampleNewNetwork() {
	d := nn.NewNetwork()
	x := d.Input("x", tensor.Shape{Axes: []string{"position", "feature"}, Sizes: []int{5, 3}})
	hidden := nn.Module{Design: d, Name: "core"}.GRU(x, nn.Recurrence{Axis: "feature", Size: 4, Along: "position"})
	y := nn.Module{Design: d, Name: "head"}.Linear(tensor.Mean.Of(hidden, "position"), "feature", 2)
	model, err := d.Model(map[string]*nn.Tensor{"y": y}, 1)
	fmt.Println(model.States(), model.Outputs(), err)
	// Output: [core.hidden [feature 4]] [y [feature 2]] <nil>
}

func ExampleModel_Run() {
	model, ctx := accumulator(), context.Background()
	first, _ := model.Run(ctx, oneExample(1, 2), nn.RunOptions{})
	forget := nn.Hook{Site: "total", Edit: nn.Zero(nn.Where{"feature": {0}})}
	second, _ := model.Run(ctx, oneExample(1, 2), nn.RunOptions{State: first.State, Hooks: []nn.Hook{forget}, Cache: []string{"scaled"}})
	fmt.Println(second.Cache["scaled"].Floats(), second.Outputs["sum"].Floats())
	// Output: [2 4] [2 8]
}

func ExampleModel_Gradient() {
	squares := nn.MetricOf(func(r *nn.Result) (*nn.Tensor, error) { return r.Outputs["sum"].Mul(r.Outputs["sum"]) })
	_, grads, _ := accumulator().Gradient(context.Background(), oneExample(1, 2), nn.GradientOptions{Sites: []string{"x"}, Metric: squares.Gradient})
	fmt.Println(grads["x"].Floats())
	// Output: [8 16]
}

// A steering vector is trained so that the outputs are 0.
func ExampleDescent() {
	model, vector := accumulator(), []*nn.Tensor{tensor.New([]string{"feature"}, []int{2})}
	loss := func(v []*nn.Tensor) (*nn.Tensor, error) {
		steer := nn.Hook{Site: "scaled", Edit: nn.Add(v[0], nil)}
		r, err := model.Run(context.Background(), oneExample(1, 2), nn.RunOptions{Hooks: []nn.Hook{steer}, Track: true})
		if err != nil {
			return nil, err
		}
		return r.Outputs["sum"].Mul(r.Outputs["sum"])
	}
	adam, _ := nn.NewDescent(vector, nn.OptimiserOptions{Adam: 0.1})
	for range 300 {
		_, grads, _ := tensor.Grad(loss, vector...)
		vector, _ = adam.Step(vector, grads, 1)
	}
	fmt.Printf("%.2f\n", vector[0].Floats())
	// Output: [-2.00 -4.00]
}
