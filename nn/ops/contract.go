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
		tensor.On(keep("b k"), "b 1, j 3, i 2", "b 2, j 3, k 2"), tensor.On(keep("i"), "i 20, j 1", "j 4"),
		tensor.On(keep("i k"), "i 1, j 16", "k 67, j 16"))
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

// Products is a matrix product for each place of a batch. Every axis has more than one index.
type Products struct {
	A, B                     *Tensor
	Batch, Rows, Cols, Terms []string
}

// Shape is that of the result, in its order in memory.
func (p Products) Shape() tensor.Shape {
	return tensor.ShapeOf(p.A).Union(tensor.ShapeOf(p.B)).Only(slices.Concat(p.Batch, p.Rows, p.Cols)...)
}

// ByProducts computes op with a back end's matrix products.
func (op Contract) ByProducts(shape tensor.Shape, in []*Tensor, multiply func(p Products) *Tensor) *Tensor {
	a := reduced(in[0], in[1], op.Keep)
	b := reduced(in[1], a, op.Keep)
	a = reduced(a, b, op.Keep)
	p := Products{A: a, B: b, Cols: slices.DeleteFunc(b.MemoryOrder(), func(axis string) bool { return a.Size(axis) > 0 })}
	for _, axis := range a.MemoryOrder() {
		switch {
		case b.Size(axis) == 0:
			p.Rows = append(p.Rows, axis)
		case slices.Contains(op.Keep, axis):
			p.Batch = append(p.Batch, axis)
		default:
			p.Terms = append(p.Terms, axis)
		}
	}
	var out *Tensor
	if len(p.Terms) == 0 || len(p.Rows)+len(p.Cols) == 0 {
		out = tensor.Sum.Of(tensor.Mul.Of(a, b), p.Terms...)
	} else {
		out = multiply(p)
	}
	return tensor.Do(tensor.Broadcast{}, out, tensor.Full(shape, 0)).Marked(in...)
}

// reduced is x without its padding's mark, summed over the axes that no product needs, and without those of size 1.
func reduced(x, other *Tensor, keep []string) *Tensor {
	x = x.Unmarked()
	for _, axis := range x.Axes() {
		if x.Size(axis) == 1 {
			x = tensor.Do(tensor.Select{Axis: axis}, x)
		} else if other.Size(axis) <= 1 && !slices.Contains(keep, axis) {
			x = tensor.Sum.Of(x, axis)
		}
	}
	return x
}
