package nn_test

import (
	"math"
	"testing"

	"loupe/nn"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// A function for a hook keeps a run on whole tensors, which reuse no memory.
func TestShardsGiveWhatWholeTensorsDo(t *testing.T) {
	d := nn.NewNetwork()
	shape := tensor.Shape{Axes: []string{"channel", "y", "x"}, Sizes: []int{3, 16, 16}}
	layer := func(name string) nn.Module { return nn.Module{Design: d, Name: name} }
	x := layer("stem").Conv(tensor.Mul.Of(d.Input("x", shape), tensor.Scalar(0.5)), 32, ops.Conv{Axis: "channel", Window: ops.Square(3, 1, 1), Groups: 1})
	x = tensor.Do(tensor.ConcatAlong{Axis: "channel"}, tensor.Tanh.Of(x), d.Site("gate", tensor.Sigmoid.Of(x)))
	x = tensor.Do(tensor.Rename{From: "channel", To: "feature"}, ops.Merge(tensor.Do(tensor.Slice{Axis: "y", To: 2}, x), "position", "y", "x"))
	normed := layer("norm").Norm(x, ops.Normalise{Axes: []string{"feature"}, Centred: true, Epsilon: 1e-5}, "feature")
	x = d.Site("stream", tensor.Add.Of(x, layer("attention").Attention(normed, 4, ops.Pattern{Axis: "position", Feature: "feature"}, nil)))
	scores := tensor.Do(tensor.SoftmaxAlong{Axis: "key"}, ops.Dot(ops.Label(x, "feature", "query"), ops.Label(normed, "feature", "key"), "feature"))
	y := layer("gru").GRU(ops.Attend(scores, x, "position"), nn.Recurrence{Axis: "feature", Size: 48, Along: "position"})
	m := tensor.Must(d.Model(map[string]*nn.Tensor{"y": y}, 1))

	in := nn.Images(nn.Noise(tensor.Full(shape.With("batch", 150), 0), 1))
	o := nn.RunOptions{Cache: []string{"stream", "gate", "gru.hidden.7"}, Hooks: []nn.Hook{{Site: "stream", Edit: nn.Zero(nn.Where{"feature": {3}})}}}
	got := tensor.Must(m.Run(t.Context(), in, o))
	o.Hooks = append(o.Hooks, nn.Hook{Site: "gate", Func: func(string, *nn.Tensor) (*nn.Tensor, error) { return nil, nil }})
	want := tensor.Must(m.Run(t.Context(), in, o))
	got.Cache["y"], want.Cache["y"] = got.Outputs["y"], want.Outputs["y"]
	for name, values := range want.Cache {
		if gap := tensor.Abs.Of(tensor.Sub.Of(got.Cache[name], values)).Total(tensor.Max); math.IsNaN(gap) || gap > 1e-4 {
			t.Errorf("%s is out by %g", name, gap)
		}
	}
}
