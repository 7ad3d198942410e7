package ops

import (
	"cmp"

	"loupe/nn/tensor"
)

// Linear is a dense layer along an axis. Its inputs are x, a weight of outputs by inputs, and perhaps a bias.
type Linear struct {
	Axis string
	Into string `json:",omitempty"` // the axis of the outputs, if not Axis
}

func init() {
	tensor.Register("linear", tensor.On(Linear{"f", ""}, "b 2, f 5, t 3", "out 4, in 5", "out 4"), tensor.On(Linear{"f", "g"}, "f 3", "f 2, g 3"))
}

// Shape implements tensor.Op.
func (op Linear) Shape(in []*Tensor) tensor.Shape { return tensor.Trial(op, in) }

// Formula implements tensor.Composite.
func (op Linear) Formula(in []*Tensor) *Tensor {
	tensor.Arity(in, 2, 3)
	x, out := in[0], tensor.ShapeOf(in[0]).Spare("out")
	weight := Label(in[1], out, op.Axis)
	if weight.Size(op.Axis) != size(x, op.Axis) {
		tensor.Failf("a weight of shape %s does not take the %s of %s", in[1].Describe(), op.Axis, x.Describe())
	}
	keep := tensor.ShapeOf(x).Replace(op.Axis, tensor.ShapeOf(weight).Only(out))
	return rename(biased(tensor.Do(Contract{keep.Axes}, x, weight), out, in[2:]), out, cmp.Or(op.Into, op.Axis))
}

func biased(y *Tensor, axis string, bias []*Tensor) *Tensor {
	if len(bias) == 0 {
		return y
	}
	return tensor.Add.Of(y, along(bias[0], y, axis))
}
