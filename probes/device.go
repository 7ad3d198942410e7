package probes

import (
	"context"
	"math"

	"loupe/nn"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// This file has all that reads a whole matrix of activations, for one that may be on a GPU. As a
// tensor, that has the axes row and column. The systems that it leads to are solved on the host.

func tableShape(rows, columns int) tensor.Shape {
	return tensor.Shape{Axes: []string{"row", "column"}, Sizes: []int{rows, columns}}
}

// onHost presents such a tensor as a matrix.
func onHost(x *nn.Tensor) nn.Matrix { return nn.MatrixOf(x.Floats(), x.Shape()[0], x.Shape()[1]) }

// asTable is the reverse, in new memory.
func asTable(m nn.Matrix) *nn.Tensor {
	packed := nn.NewMatrix(m.Rows, m.Cols)
	packed.CopyFrom(m)
	return tensor.FlatOf(packed.Data).Shaped(tableShape(m.Rows, m.Cols))
}

func byColumn(values []float32) *nn.Tensor { return tensor.FlatOf(values).Vector("column") }

// leastDeviceWork is the multiplications in a Gram matrix from which a ridge fit goes to a GPU. It goes by the size of a small result.
func leastDeviceWork() float64 { return 4096 * float64(tensor.FewValues) }

// ridgeDevice gives the GPU, if one has been picked that suits a ridge fit of this size.
func ridgeDevice(rows, columns int) tensor.Device {
	d := tensor.Picked()
	if d == nil || float64(rows)*float64(columns)*float64(min(rows, columns)) < leastDeviceWork() || !d.Holds(2*rows*columns) {
		return nil
	}
	return d
}

// standardiseOnDevice is standardise. It leaves x as it is.
func standardiseOnDevice(x *nn.Tensor) (*design, error) {
	rows, columns := x.Size("row"), x.Size("column")
	origin := tensor.Do(tensor.Select{Axis: "row"}, x)
	shift := tensor.Mean.Of(tensor.Sub.Of(x, origin), "row")
	norm := tensor.Norm.Of(tensor.Sub.Of(tensor.Sub.Of(x, origin), shift), "row")
	found := onHost(tensor.Do(tensor.StackAlong{Axis: "moment"}, origin, shift, norm))
	m := moments{origin: found.Row(0), shift: make([]float64, columns), variance: make([]float64, columns)}
	for j := range columns {
		shift, spread := float64(found.Row(1)[j]), float64(found.Row(2)[j])/math.Sqrt(float64(rows))
		if !(spread*spread+shift*shift < mostSquare) {
			return nil, errNotFinite
		}
		m.shift[j], m.variance[j] = shift, m.unlessFaint(unlessRounding(spread*spread, float64(m.origin[j])+shift))
	}
	d := m.design(nn.Matrix{Rows: rows, Cols: columns})
	z := tensor.Sub.Of(tensor.Mul.Of(tensor.Sub.Of(x, byColumn(d.centre)), byColumn(d.scale)), byColumn(d.offset))
	d.far = z.Flat().Shaped(tableShape(rows, columns))
	return d, nil
}

// farRows is some rows of a design that is on a device.
func (d *design) farRows(from, to int) *nn.Tensor {
	return tensor.Do(tensor.Slice{Axis: "row", From: from, To: to}, d.far)
}

// beside copies a small matrix to d's device, with the axes other and the one given.
func (d *design) beside(m nn.Matrix, axis string) *nn.Tensor {
	return asTable(m).Flat().Shaped(tensor.Shape{Axes: []string{"other", axis}, Sizes: []int{m.Rows, m.Cols}}).To(d.far.Device())
}

func fetch(t *nn.Tensor, axes ...string) nn.Matrix { return onHost(tensor.Must(t.Permute(axes...))) }

// fetched is d in the host's memory.
func (d *design) fetched(memory *arena) *design {
	if d.far == nil {
		return d
	}
	near := *d
	near.z, near.far = memory.matrix(d.z.Rows, d.z.Cols), nil
	near.z.CopyFrom(onHost(d.far))
	return &near
}

// combine sets each row of out, which starts as zeros, to a sum of d's rows from first on, with the factors in that row of by.
func (d *design) combine(out, by nn.Matrix, first int) {
	if d.far == nil {
		nn.MatMul(out, by, rowRange(d.z, first, first+by.Cols))
	} else if by.Cols > 0 {
		out.CopyFrom(fetch(ops.Dot(d.beside(by, "row"), d.farRows(first, first+by.Cols), "row"), "other", "column"))
	}
}

// dots gives the products of each of d's rows from first on with each row of v.
func (d *design) dots(v nn.Matrix, first int) nn.Matrix {
	if d.far != nil && first < d.z.Rows {
		return fetch(ops.Dot(d.farRows(first, d.z.Rows), d.beside(v, "column"), "column"), "row", "other")
	}
	out := nn.NewMatrix(d.z.Rows-first, v.Rows)
	if out.Rows > 0 {
		nn.MatMul(out, rowRange(d.z, first, d.z.Rows), v.T())
	}
	return out
}

// throughRows returns v zᵀz, for the rows before end.
func (d *design) throughRows(products *thinProducts, v nn.Matrix, end int) nn.Matrix {
	if d.far == nil {
		return products.gram(rowRange(d.z, 0, end), v)
	}
	z := d.farRows(0, end)
	return fetch(ops.Dot(ops.Dot(d.beside(v, "column"), z, "column"), z, "row"), "other", "column")
}

// gramOf sums over one axis the products of z with itself.
func gramOf(z *nn.Tensor, over string) *nn.Tensor {
	kept := tensor.ShapeOf(z).Others(over)[0]
	return ops.Dot(z, tensor.Do(tensor.Rename{From: kept, To: "other"}, z), over)
}

// addColumnsGram adds zᵀz for some rows to at least the upper triangle of gram.
func (d *design) addColumnsGram(ctx context.Context, gram nn.Matrix, from, to int) {
	if d.far == nil {
		gramAdd(ctx, gram, rowRange(d.z, from, to).T())
	} else if from < to {
		part := onHost(gramOf(d.farRows(from, to), "row"))
		nn.Parallel(gram.Rows, func(i int) { axpy(1, part.Row(i), gram.Row(i)) })
	}
}

// predictOnDevice is predict, less the bias.
func (h *head) predictOnDevice(x *nn.Tensor) *nn.Tensor {
	if h.columns != nil {
		x = tensor.Do(tensor.Take{Axis: "column", Indices: h.columns}, x)
	}
	reach := byColumn(h.reach).To(x.Device())
	clipped := tensor.Minimum.Of(tensor.Maximum.Of(tensor.Sub.Of(x, byColumn(h.centre)), tensor.Neg.Of(reach)), reach)
	return tensor.Sum.Of(tensor.Mul.Of(clipped, byColumn(h.weights)), "column")
}

func (e *Eraser) applyOnDevice(t *nn.Tensor, axis string) *nn.Tensor {
	if e.Rank() == 0 {
		return t
	}
	direction := tensor.ShapeOf(t).Spare("direction")
	rows := func(m nn.Matrix) *nn.Tensor {
		return asTable(m).Flat().Shaped(tensor.Shape{Axes: []string{direction, axis}, Sizes: []int{m.Rows, m.Cols}})
	}
	along := ops.Dot(tensor.Sub.Of(t, tensor.FlatOf(e.Centre).Vector(axis)), rows(e.In), axis)
	return tensor.Sub.Of(t, ops.Dot(along, rows(e.Out), direction))
}
