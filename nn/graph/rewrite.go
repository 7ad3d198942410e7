package graph

import (
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// rewritten defines edits by the op table. x is some examples of a job, from first on, and stored is the shape of one.
func rewritten(x *tensor.Tensor, stored tensor.Shape, edits []Edit, first int) *tensor.Tensor {
	if len(edits) == 0 {
		return x
	}
	shape := shapeOf(stored.Sizes)
	grid := tensor.Shape{Axes: []string{"h", "w", "c"}, Sizes: []int{max(shape.H, 1), max(shape.W, 1), shape.C}}
	x = tensor.Do(tensor.Split{Axis: "values", Into: grid}, tensor.Do(tensor.Merge{Axes: stored.Axes, Into: "values"}, x))
	for _, e := range edits {
		if e = e.From(first); e.Kind == Project || e.Kind == Call {
			x = e.onVectors(x)
		} else {
			x = e.onValues(x)
		}
	}
	return tensor.Do(tensor.Split{Axis: "values", Into: stored}, tensor.Do(tensor.Merge{Axes: grid.Axes, Into: "values"}, x))
}

func (e *Edit) onValues(x *tensor.Tensor) *tensor.Tensor {
	if e.Values().Len() > 1<<24 {
		tensor.Failf("an edit's value has %d numbers, and one of this site or with a gradient may have %d", e.Values().Len(), 1<<24)
	}
	offsets := tensor.New([]string{Batch}, []int{x.Size(Batch)})
	for example := range offsets.Floats() {
		offsets.Floats()[example] = float32(e.Offset(example))
	}
	chosen, at := tensor.AtLeast.Of(offsets, number(0)), offsets
	for i, axis := range []string{"h", "w", "c"} {
		listed := tensor.New([]string{axis}, []int{x.Size(axis)})
		for _, index := range [][]int{e.Y, e.X, e.C}[i] {
			listed.Floats()[index] = 1
		}
		chosen = tensor.Mul.Of(chosen, listed)
		if e.Strides[1+i] != 0 {
			at = tensor.Add.Of(at, tensor.Mul.Of(tensor.Range(axis, x.Size(axis)), number(float32(e.Strides[1+i]))))
		}
	}
	if e.Kind == Clamp {
		return tensor.Where.Of(chosen, ops.Clamp(x, number(e.Low), number(e.High)), x)
	}
	all := e.Tracked
	if all == nil {
		all = e.Values().Vector("values")
	}
	// Places that are not chosen may lie outside the value.
	value := tensor.Do(tensor.Gather{Axis: all.Axes()[0]}, all, ops.Clamp(at, number(0), number(float32(all.Len()-1))))
	switch e.Kind {
	case Shift:
		value = tensor.Add.Of(x, value)
	case Scale: // a hidden score stays hidden
		finite := tensor.AtLeast.Of(x, number(-0x1.fffffep127))
		chosen, value = tensor.Mul.Of(chosen, finite), tensor.Mul.Of(tensor.Where.Of(finite, x, number(0)), value)
	}
	return tensor.Where.Of(chosen, value, x)
}

func (e *Edit) onVectors(x *tensor.Tensor) *tensor.Tensor {
	places := tensor.ShapeOf(x).Only(Batch, "h", "w")
	var rows []int
	for example := range x.Size(Batch) {
		for k := 0; k < len(e.Y)*len(e.X) && e.Offset(example) >= 0; k++ {
			rows = append(rows, (example*x.Size("h")+e.Y[k/len(e.X)])*x.Size("w")+e.X[k%len(e.X)])
		}
	}
	if rows == nil {
		return x
	}
	all, take := tensor.Do(tensor.Merge{Axes: places.Axes, Into: "row"}, x), tensor.Take{Axis: "row", Indices: rows}
	chosen := tensor.Do(take, all)
	shape, changed := tensor.ShapeOf(chosen).Only("row", "c"), e.transformed
	if e.Kind == Project {
		changed = e.projected
	}
	chosen = tensor.Do(tensor.Split{Axis: "values", Into: shape}, changed(tensor.Do(tensor.Merge{Axes: shape.Axes, Into: "values"}, chosen)))
	all = tensor.Where.Of(tensor.Unmove(take, tensor.Full(shape.Only("row"), 1), tensor.Full(tensor.ShapeOf(all).Only("row"), 0)),
		tensor.Unmove(take, chosen, all), all)
	return tensor.Do(tensor.Split{Axis: "row", Into: places}, all)
}

// projected and transformed take vectors end to end, as their width may span heads.
func (e *Edit) projected(x *tensor.Tensor) *tensor.Tensor {
	width := len(e.Centre)
	if len(e.In) == 0 {
		return x
	}
	matrix := func(values []float32) *tensor.Tensor {
		return tensor.Must(tensor.From(values, []string{"direction", "c"}, []int{len(values) / width, width}))
	}
	x = ops.Split(x, "values", tensor.Shape{Axes: []string{"row", "c"}, Sizes: []int{-1, width}})
	along := ops.Dot(tensor.Sub.Of(x, tensor.Do(tensor.Select{Axis: "direction"}, matrix(e.Centre))), matrix(e.In), "c")
	return ops.Merge(tensor.Sub.Of(x, ops.Dot(along, matrix(e.Out), "direction")), "values", "row", "c")
}

func (e *Edit) transformed(x *tensor.Tensor) *tensor.Tensor {
	if e.Formula != nil && x.Device() != nil {
		return e.Formula(x)
	}
	changed := func(t *tensor.Tensor, change func([]float32)) []*tensor.Tensor {
		values := slices.Clone(t.Floats())
		change(values)
		return []*tensor.Tensor{tensor.Must(tensor.From(values, x.Axes(), x.Shape()))}
	}
	return tensor.Record(changed(x, e.Transform.Apply), []*tensor.Tensor{x}, func(grads []*tensor.Tensor, _ []bool) []*tensor.Tensor {
		return changed(grads[0], func(grad []float32) { e.Transform.Back(slices.Clone(x.Floats()), grad) })
	})[0]
}
