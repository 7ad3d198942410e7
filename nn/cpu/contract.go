package cpu

import (
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

func init() { tensor.Claim(contract) }

// contract does an ops.Contract as a batch of matrix products.
func contract(op ops.Contract, shape tensor.Shape, in []*tensor.Tensor) *tensor.Tensor {
	return contractIn(op, shape, in, tensor.AllocDirty, func(c, a, b Matrix) {
		if b.Cols == 1 && b.RowStride == 1 && a.ColStride == 1 && a.Cols%kernel.Align == 0 {
			byVector(c, a, b.Data[:b.Rows])
		} else {
			multiply(c, a, b)
		}
	})
}

func contractIn(op ops.Contract, shape tensor.Shape, in []*tensor.Tensor, r room, product func(c, a, b Matrix)) *tensor.Tensor {
	return op.ByProducts(shape, in, func(p ops.Products) *tensor.Tensor {
		if n := shape.Only(p.Rows...).Len(); n < kernel.Align && n < shape.Only(p.Cols...).Len() { // the second factor is the one to be packed
			p.A, p.B, p.Rows, p.Cols = p.B, p.A, p.Cols, p.Rows
		}
		out := r.tensor(p.Shape())
		c, left, right := stackOf(out, p.Batch, p.Rows, p.Cols), stackOf(p.A, p.Batch, p.Rows, p.Terms), stackOf(p.B, p.Batch, p.Terms, p.Cols)
		parallel.For(shape.Only(p.Batch...).Len(), func(i int) { product(c(i), left(i), right(i)) })
		return out
	})
}

// multiply is MatMul, for half the work if b is the transpose of a.
func multiply(c, a, b Matrix) {
	if &a.Data[0] == &b.Data[0] && a.Rows == b.Cols && a.RowStride == b.ColStride && a.ColStride == b.RowStride {
		Gram(c, a)
	} else {
		MatMul(c, a, b)
	}
}

// byVector is MatMul by one column, for which that would do the work of Align. Its bits are
// not MatMul's, so it does not suit a network, whose examples must not depend on their batch.
func byVector(c, a Matrix, vector []float32) {
	const band, share = 64, 1 << 16 // the rows for a kernel, and the values for a thread
	rows := ceil.To(ceil.Div(share, a.Cols), band)
	parallel.Evenly(ceil.Div(a.Rows, rows), func(part int) {
		var room [band]kernel.Term
		for i := range room {
			room[i].Offset = i * a.RowStride
		}
		for top := part * rows; top < min(a.Rows, (part+1)*rows); top += band {
			terms := room[:min(band, a.Rows-top)]
			Kernels().Dots(terms, vector, a.Data[top*a.RowStride:])
			for i, term := range terms {
				c.Data[(top+i)*c.RowStride] = term.Value
			}
		}
	})
}

// stackOf presents t as a matrix for each place of the batch. It copies t only if its strides do not allow that.
func stackOf(t *tensor.Tensor, batch, rows, cols []string) func(i int) Matrix {
	shape, t := tensor.ShapeOf(t), t.To(nil)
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
