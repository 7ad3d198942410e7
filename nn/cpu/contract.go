package cpu

import (
	"slices"

	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

func init() { tensor.Claim(contract) }

// contract does an ops.Contract as a batch of matrix products.
func contract(op ops.Contract, shape tensor.Shape, in []*tensor.Tensor) *tensor.Tensor {
	a := reduced(in[0], in[1], op.Keep)
	b := reduced(in[1], a, op.Keep)
	a = reduced(a, b, op.Keep)
	var batch, rows, cols, terms []string
	for _, axis := range a.MemoryOrder() {
		switch {
		case b.Size(axis) == 0:
			rows = append(rows, axis)
		case slices.Contains(op.Keep, axis):
			batch = append(batch, axis)
		default:
			terms = append(terms, axis)
		}
	}
	cols = slices.DeleteFunc(b.MemoryOrder(), func(axis string) bool { return a.Size(axis) > 0 })
	var out *tensor.Tensor
	if len(terms) == 0 || len(rows)+len(cols) == 0 {
		out = tensor.Sum.Of(tensor.Mul.Of(a, b), terms...)
	} else {
		if n := shape.Only(rows...).Len(); n < kernel.Align && n < shape.Only(cols...).Len() { // the second factor is the one to be packed
			a, b, rows, cols = b, a, cols, rows
		}
		out = tensor.Blank(shape.Only(slices.Concat(batch, rows, cols)...))
		c, left, right := stackOf(out, batch, rows, cols), stackOf(a, batch, rows, terms), stackOf(b, batch, terms, cols)
		parallel.For(shape.Only(batch...).Len(), func(i int) { multiply(c(i), left(i), right(i)) })
	}
	return tensor.Do(tensor.Broadcast{}, out, tensor.Full(shape, 0)).Marked(in...)
}

// multiply is MatMul, for half the work if b is the transpose of a.
func multiply(c, a, b Matrix) {
	if &a.Data[0] == &b.Data[0] && a.Rows == b.Cols && a.RowStride == b.ColStride && a.ColStride == b.RowStride {
		Gram(c, a)
	} else {
		MatMul(c, a, b)
	}
}

// reduced is x without its padding's mark, summed over the axes that no product needs, and without those of size 1.
func reduced(x, other *tensor.Tensor, keep []string) *tensor.Tensor {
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

// stackOf presents t as a matrix for each place of the batch. It copies t only if its strides do not allow that.
func stackOf(t *tensor.Tensor, batch, rows, cols []string) func(i int) Matrix {
	shape := tensor.ShapeOf(t)
	rowStride, rowsFit := t.Merged(rows...)
	colStride, colsFit := t.Merged(cols...)
	if !rowsFit || !colsFit || rowStride*colStride == 0 {
		order := shape.Only(slices.Concat(batch, rows, cols)...)
		t = tensor.Must(tensor.From(tensor.Must(t.Permute(order.Axes...)).Floats(), order.Axes, order.Sizes))
		rowStride, colStride = shape.Only(cols...).Len(), 1
	}
	data, strides := t.Strided(batch...)
	sizes, height, width := shape.Only(batch...).Sizes, shape.Only(rows...).Len(), shape.Only(cols...).Len()
	return func(i int) Matrix {
		offset := 0
		for k, size := range slices.Backward(sizes) {
			offset, i = offset+i%size*strides[k], i/size
		}
		return Matrix{data[offset:], height, width, rowStride, colStride}
	}
}
