package ops

import "loupe/nn/tensor"

// Normalise divides by the root mean square along some axes, after taking off the mean if Centred.
// With weights of its own after it, that is a layer norm, an RMS norm, or a batch norm in training.
type Normalise struct {
	Axes    []string
	Centred bool
	Epsilon float64
}

// GroupNorm normalises each of some groups of channels, along Axis, together with the axes Over.
type GroupNorm struct {
	Axis    string
	Groups  int
	Over    []string
	Epsilon float64
}

// BatchNorm is a batch norm in evaluation. Its inputs are x, and for each index of Axis a weight, a bias, a mean and a variance.
type BatchNorm struct {
	Axis    string
	Epsilon float64
}

func init() {
	tensor.Register("normalise", tensor.On(Normalise{[]string{"f"}, true, 1e-5}, "b 2, f 7"), tensor.On(Normalise{[]string{"b", "f"}, false, 1e-6}, "b 2, c 2, f 3"))
	tensor.Register("group_norm", tensor.On(GroupNorm{"c", 2, []string{"y"}, 1e-5}, "b 2, c 4, y 3"))
	running := tensor.On(BatchNorm{"c", 1e-5}, "b 2, c 3, y 2", "c 3", "c 3", "c 3", "c 3")
	running.In[4].Positive = true
	tensor.Register("batch_norm", running)
}

// Shape implements tensor.Op.
func (op Normalise) Shape(in []*Tensor) tensor.Shape { return tensor.Trial(op, in) }

// Formula implements tensor.Composite.
func (op Normalise) Formula(in []*Tensor) *Tensor {
	tensor.Arity(in, 1, 1)
	x := in[0]
	if op.Centred {
		x = centred(x, op.Axes)
	}
	return tensor.Div.Of(x, tensor.Sqrt.Of(tensor.Add.Of(tensor.Mean.Of(tensor.Mul.Of(x, x), op.Axes...), number(op.Epsilon))))
}

func centred(x *Tensor, axes []string) *Tensor { return tensor.Sub.Of(x, tensor.Mean.Of(x, axes...)) }

// Shape implements tensor.Op.
func (op GroupNorm) Shape(in []*Tensor) tensor.Shape { return tensor.Trial(op, in) }

// Formula implements tensor.Composite.
func (op GroupNorm) Formula(in []*Tensor) *Tensor {
	tensor.Arity(in, 1, 1)
	channels, group := size(in[0], op.Axis), tensor.ShapeOf(in[0]).Spare("group")
	if op.Groups < 1 || channels%op.Groups != 0 {
		tensor.Failf("%s %d does not divide into %d groups", op.Axis, channels, op.Groups)
	}
	x := split(in[0], op.Axis, []string{group, op.Axis}, op.Groups, channels/op.Groups)
	return merge(tensor.Do(Normalise{append([]string{op.Axis}, op.Over...), true, op.Epsilon}, x), op.Axis, group, op.Axis)
}

// Shape implements tensor.Op.
func (op BatchNorm) Shape(in []*Tensor) tensor.Shape { return tensor.Trial(op, in) }

// Formula implements tensor.Composite.
func (op BatchNorm) Formula(in []*Tensor) *Tensor {
	tensor.Arity(in, 5, 5)
	part := func(i int) *Tensor { return along(in[i], in[0], op.Axis) }
	weight, bias, mean, variance := part(1), part(2), part(3), part(4)
	gain := tensor.Div.Of(weight, tensor.Sqrt.Of(tensor.Add.Of(variance, number(op.Epsilon))))
	return tensor.Add.Of(tensor.Mul.Of(tensor.Sub.Of(in[0], mean), gain), bias)
}
