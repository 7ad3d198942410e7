package ops

import "loupe/nn/tensor"

// Upsample repeats each value of an axis some Times, as PyTorch's nearest-neighbour upsampling does.
type Upsample struct {
	Axis  string
	Times int
}

func init() {
	tensor.Register("upsample", tensor.On(Upsample{"b", 2}, "a 2, b 3, c 4"), tensor.On(Upsample{"a", 3}, "a 2, b 5"))
}

// Shape implements tensor.Op.
func (op Upsample) Shape(in []*Tensor) tensor.Shape {
	tensor.Arity(in, 1, 1)
	n := size(in[0], op.Axis)
	if op.Times < 1 || op.Times > mostIndices/n {
		tensor.Failf("cannot repeat each of %s %d times: want 1 to %d", op.Axis, op.Times, mostIndices/n)
	}
	return tensor.ShapeOf(in[0]).With(op.Axis, n*op.Times)
}

// Reference implements tensor.Primitive.
func (op Upsample) Reference(out *Tensor, in []*Tensor) {
	out.SetLines(op.Axis, in[0], func(dst, src []float32) {
		for i := range dst {
			dst[i] = src[i/op.Times]
		}
	})
}

// Gradient implements tensor.Primitive.
func (op Upsample) Gradient(_ int, grad, _ *Tensor, in []*Tensor) *Tensor {
	copies := tensor.ShapeOf(grad).Spare("copy")
	parts := tensor.Shape{Axes: []string{op.Axis, copies}, Sizes: []int{in[0].Size(op.Axis), op.Times}}
	return tensor.Sum.Of(tensor.Do(tensor.Split{Axis: op.Axis, Into: parts}, grad), copies)
}
