package cpu

import (
	"math"
	"slices"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// room gives memory that is not cleared.
type room func(values int) []float32

func (r room) tensor(shape tensor.Shape) *tensor.Tensor {
	return tensor.Must(tensor.From(r(shape.Len()), shape.Axes, shape.Sizes))
}

// Compute implements graph.Computer, for dense layers along any axis, the ops of attention, and copies.
func (e *Engine) Compute(n *graph.Node, in []*tensor.Tensor, lend func(values int) []float32) *tensor.Tensor {
	switch op := n.Op.(type) {
	case ops.Linear:
		if n.Weight != nil {
			return e.denseAlong(n, op, in[0], lend)
		}
	case ops.Contract:
		batched := ops.Contract{Keep: append([]string{graph.Batch}, op.Keep...)}
		return contractIn(batched, batched.Shape(in), in, lend, multiply)
	case ops.Normalise:
		if len(op.Axes) == 1 {
			return alongRows(in[0], op.Axes[0], lend, func(out, x Matrix) { normalise(e.set, op, out, x) })
		}
	case tensor.SoftmaxAlong:
		if !op.Log && in[0].Size(op.Axis)%kernel.Align == 0 {
			return alongRows(in[0], op.Axis, lend, func(out, x Matrix) {
				e.set.Run(kernel.Softmax, &kernel.Call{N: [3]int{1, 1, x.Rows}, Width: x.Cols, X: [4]kernel.Operand{out.lines(), x.lines()}})
			})
		}
	case tensor.ConcatAlong:
		out, from := room(lend).tensor(batchOf(n, in)), 0
		for _, part := range in {
			tensor.Do(tensor.Slice{Axis: op.Axis, From: from, To: from + part.Size(op.Axis)}, out).Write(part)
			from += part.Size(op.Axis)
		}
		return out
	case tensor.StackAlong:
		out := room(lend).tensor(batchOf(n, in))
		for i, part := range in {
			tensor.Do(tensor.Select{Axis: op.Axis, Index: i}, out).Write(part)
		}
		return out
	case tensor.Merge:
		if _, view := in[0].Merged(op.Axes...); !view {
			merged := op.Shape(in)
			out := room(lend).tensor(merged.Replace(op.Into, tensor.ShapeOf(in[0]).Only(op.Axes...)))
			out.Write(in[0])
			return tensor.Do(op, out)
		}
	}
	return nil
}

// batchOf is the shape in memory of n's value, for the batch that one of its inputs has.
func batchOf(n *graph.Node, in []*tensor.Tensor) tensor.Shape {
	size := in[slices.IndexFunc(n.In, func(x *graph.Node) bool { return !x.Static })].Size(graph.Batch)
	return tensor.Shape{Axes: append([]string{graph.Batch}, n.Stored.Axes...), Sizes: append([]int{size}, n.Stored.Sizes...)}
}

// rowsOf presents x as a matrix with an axis along its rows, and gives its other axes in the order of those. It copies x only if it must.
func rowsOf(x *tensor.Tensor, axis string, r room) (Matrix, tensor.Shape) {
	others := tensor.ShapeOf(x).Only(slices.DeleteFunc(x.MemoryOrder(), func(other string) bool { return other == axis })...)
	stride, even := x.Merged(others.Axes...)
	data, strides := x.Strided(axis)
	if cols := x.Size(axis); even && strides[0] == 1 && stride >= cols {
		return Matrix{data, others.Len(), cols, stride, 1}, others
	}
	copied := r.tensor(others.With(axis, x.Size(axis)))
	copied.Write(x)
	return MatrixOf(copied.Floats(), others.Len(), x.Size(axis)), others
}

func (e *Engine) denseAlong(n *graph.Node, op ops.Linear, x *tensor.Tensor, r room) *tensor.Tensor {
	a, others := rowsOf(x, op.Axis, r)
	into, outputs := op.Into, n.Weight.Shape[0]
	if into == "" {
		into = op.Axis
	}
	var bias []float32
	if n.Bias != nil {
		bias = n.Bias.Data
	}
	out := r.tensor(others.With(into, outputs))
	e.dense(MatrixOf(out.Floats(), a.Rows, outputs), a, n.Weight, true, bias)
	return out
}

// alongRows applies a function of vectors along an axis.
func alongRows(x *tensor.Tensor, axis string, r room, apply func(out, x Matrix)) *tensor.Tensor {
	rows, others := rowsOf(x, axis, r)
	out := r.tensor(others.With(axis, rows.Cols))
	apply(MatrixOf(out.Floats(), rows.Rows, rows.Cols), rows)
	return tensor.Do(tensor.Permute{Axes: x.Axes()}, out)
}

func normalise(set kernel.Set, op ops.Normalise, out, x Matrix) {
	eachBand(x, func(top int, band Matrix) {
		var means [normRows]float64
		var shifts, factors [normRows]float32
		if op.Centred {
			means = rowMeans(set, kernel.LineTotal, band)
		}
		squares := rowMeans(set, kernel.LineSquares, band)
		for i := range band.Rows {
			shifts[i], factors[i] = float32(-means[i]), float32(1/math.Sqrt(max(0, squares[i]-means[i]*means[i])+op.Epsilon))
		}
		affineRows(set, out.View(top, top+band.Rows, 0, x.Cols), band, shifts[:], factors[:], 1)
	})
}
