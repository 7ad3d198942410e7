package ops

import (
	"slices"
	"strings"

	"loupe/nn/tensor"
)

// Contract multiplies two tensors, and sums over all axes but those to Keep. That covers
// inner, outer, matrix and batched products.
type Contract struct{ Keep []string }

func init() {
	keep := func(axes string) Contract { return Contract{strings.Fields(axes)} }
	tensor.Register("contract", tensor.On(keep("i k"), "i 3, j 19", "j 19, k 17"), tensor.On(keep("k b i"), "j 4, b 2, i 17", "b 2, k 3, j 4"),
		tensor.On(keep("i h k"), "i 2, j 3, h 2, l 2", "l 2, k 3, j 3"), tensor.On(keep(""), "i 5", "i 5"), tensor.On(keep("i j"), "i 2", "j 3"),
		tensor.On(keep("b k"), "b 1, j 3, i 2", "b 2, j 3, k 2"), tensor.On(keep("i"), "i 20, j 1", "j 4"))
}

// Dot sums the product of a and b over some axes.
func Dot(a, b *Tensor, over ...string) *Tensor {
	return tensor.Do(Contract{tensor.ShapeOf(a).Union(tensor.ShapeOf(b)).Without(over...).Axes}, a, b)
}

// TakesPadding implements tensor.Padded: zeros add nothing to a sum.
func (Contract) TakesPadding() {}

// Shape implements tensor.Op.
func (op Contract) Shape(in []*Tensor) tensor.Shape {
	tensor.Arity(in, 2, 2)
	return tensor.ShapeOf(in[0]).Union(tensor.ShapeOf(in[1])).Only(op.Keep...)
}

// Reference implements tensor.Primitive.
func (op Contract) Reference(out *Tensor, in []*Tensor) {
	summed := tensor.ShapeOf(in[0]).Union(tensor.ShapeOf(in[1])).Without(op.Keep...)
	out.Set(func(at tensor.Index) (sum float64) {
		summed.Each(at, func(at tensor.Index) { sum += in[0].At(at) * in[1].At(at) })
		return sum
	})
}

// Gradient implements tensor.Primitive.
func (Contract) Gradient(i int, grad, _ *Tensor, in []*Tensor) *Tensor {
	other := in[1-i]
	keep := slices.DeleteFunc(slices.Clone(in[i].Axes()), func(axis string) bool { return grad.Size(axis)+other.Size(axis) == 0 })
	return tensor.Do(Contract{keep}, grad, other)
}
