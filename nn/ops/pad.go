package ops

import "loupe/nn/tensor"

// Pad lengthens an axis with zeros.
type Pad struct {
	Axis          string
	Before, After int
}

func init() { tensor.Register("pad", tensor.On(Pad{"a", 1, 2}, "a 3, b 2")) }

// Shape implements tensor.Op.
func (op Pad) Shape(in []*Tensor) tensor.Shape {
	tensor.Arity(in, 1, 1)
	span := tensor.Span{Axis: op.Axis, Size: 1, Stride: 1, Dilation: 1, Before: op.Before, After: op.After}
	return tensor.ShapeOf(in[0]).With(op.Axis, span.Places(size(in[0], op.Axis)))
}

// Reference implements tensor.Primitive.
func (op Pad) Reference(out *Tensor, in []*Tensor) {
	out.SetLines(op.Axis, in[0], func(dst, src []float32) { copy(dst[op.Before:], src) })
}

// Gradient implements tensor.Primitive.
func (op Pad) Gradient(_ int, grad, _ *Tensor, in []*Tensor) *Tensor {
	return tensor.Do(tensor.Slice{Axis: op.Axis, From: op.Before, To: op.Before + in[0].Size(op.Axis)}, grad)
}
