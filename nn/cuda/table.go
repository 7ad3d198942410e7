//go:build gpu

package cuda

import (
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Compute implements tensor.Device. An op that is not here runs on the host.
func (d *Device) Compute(op tensor.Op, shape tensor.Shape, in []*tensor.Tensor) *tensor.Tensor {
	switch op := op.(type) {
	case tensor.Gather:
		return d.gather(op, shape, in[0], in[1])
	case tensor.Scatter:
		return d.scatter(op, shape, in[0], in[1])
	case tensor.Argmax:
		return d.argmax(op, shape, in[0])
	case ops.Argsort:
		return d.argsort(op, shape, in[0])
	case ops.Cumsum:
		return d.cumsum(op, in[0])
	case ops.Contract:
		return op.ByProducts(shape, []*tensor.Tensor{in[0].To(d), in[1].To(d)}, d.products)
	case ops.Flip:
		return takeEach(in[0], op.Axis, shape, func(i int) int { return -1 - i })
	case ops.Upsample:
		return takeEach(in[0], op.Axis, shape, func(i int) int { return i / op.Times })
	case ops.Pad:
		out := d.blankIn(shape, in[0].MemoryOrder())
		out.Write(tensor.Scalar(0))
		tensor.Do(tensor.Slice{Axis: op.Axis, From: op.Before, To: op.Before + in[0].Size(op.Axis)}, out).Write(in[0])
		return out
	}
	return nil
}

func takeEach(x *tensor.Tensor, axis string, shape tensor.Shape, source func(i int) int) *tensor.Tensor {
	indices := make([]int, shape.Size(axis))
	for i := range indices {
		indices[i] = source(i)
	}
	return tensor.Do(tensor.Take{Axis: axis, Indices: indices}, x)
}

// Repays implements tensor.Device. Only a product can.
func (d *Device) Repays(op tensor.Op, in []*tensor.Tensor) bool {
	product, ok := op.(ops.Contract)
	if !ok {
		return false
	}
	all, copied := tensor.ShapeOf(in[0]).Union(tensor.ShapeOf(in[1])), 0
	for _, x := range in {
		if x.Device() == nil {
			copied += x.Len()
		}
	}
	result := all.Only(product.Keep...).Len()
	return repays(all.Len(), copied+result) && d.Holds(copied+result)
}

// mostBatch is how many matrices one launch takes.
const mostBatch = 1<<16 - 1

func (d *Device) products(p ops.Products) *tensor.Tensor {
	if len(p.Rows) == 0 || len(p.Cols) == 0 { // reading the matrix is all of the work
		return tensor.Sum.Of(tensor.Mul.Of(p.A, p.B), p.Terms...)
	}
	out := tensor.BlankOn(d, p.Shape())
	c, left, right := d.stackOf(out, p.Batch, p.Rows, p.Cols), d.stackOf(p.A, p.Batch, p.Rows, p.Terms), d.stackOf(p.B, p.Batch, p.Terms, p.Cols)
	d.work(func(s *session) {
		for first := 0; first < c.batch; first += mostBatch {
			s.product(c.from(s, first), 1, left.from(s, first), right.from(s, first), term{}, null)
		}
	})
	return out
}

// matrices are those in a tensor's memory.
type matrices struct {
	matrix
	memory tensor.Flat
}

// from gives as many of the batch as one launch takes.
func (m matrices) from(s *session, first int) matrix {
	m.at, m.batch = s.address(m.memory).plus(first*m.step), min(mostBatch, m.batch-first)
	return m.matrix
}

// stackOf presents t as a matrix for each place of the batch. It copies t only if its strides do not allow that.
func (d *Device) stackOf(t *tensor.Tensor, batch, rows, cols []string) matrices {
	shape, t := tensor.ShapeOf(t), t.To(d)
	m := matrixAt(null, shape.Only(rows...).Len(), shape.Only(cols...).Len()).times(shape.Only(batch...).Len())
	step, batchFits := t.Merged(batch...)
	row, rowsFit := t.Merged(rows...)
	col, colsFit := t.Merged(cols...)
	contiguous := col == 1 && row >= m.cols || row == 1 && col >= m.rows
	if !batchFits || !rowsFit || !colsFit || !contiguous {
		return matrices{m, tensor.Do(tensor.Permute{Axes: slices.Concat(batch, rows, cols)}, t).Flat()}
	}
	if len(batch) > 0 {
		m.step = step
	}
	m.row, m.col = row, col
	memory, _ := t.Located()
	return matrices{m, memory}
}
