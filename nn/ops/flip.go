package ops

import (
	"slices"

	"loupe/nn/tensor"
)

// Flip reverses an axis.
type Flip struct{ Axis string }

func init() { tensor.Register("flip", tensor.On(Flip{"a"}, "a 3, b 2")) }

// Shape implements tensor.Op.
func (op Flip) Shape(in []*Tensor) tensor.Shape { return Cumsum{Axis: op.Axis}.Shape(in) }

// Reference implements tensor.Primitive.
func (op Flip) Reference(out *Tensor, in []*Tensor) {
	out.SetLines(op.Axis, in[0], func(dst, src []float32) { slices.Reverse(dst[:copy(dst, src)]) })
}

// Gradient implements tensor.Primitive.
func (op Flip) Gradient(_ int, grad, _ *Tensor, _ []*Tensor) *Tensor { return tensor.Do(op, grad) }
