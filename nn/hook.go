package nn

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Hook changes or watches the sites that a pattern matches. It has an Edit, a
// Func or both. At one site, edits come first, then functions, then the cache.
type Hook struct {
	Site string
	Edit *Edit
	// Func gets the activations of the whole batch, on the caller's goroutine.
	// It returns their replacement, or nil to leave them. Gradients pass through the tensor ops in it.
	Func func(site string, x *Tensor) (*Tensor, error)
}

// Where selects part of a site: for each axis named, the indices listed. An
// axis that is not named is selected whole. The batch cannot be named.
type Where map[string][]int

// Edit is an intervention given as data, which runs inside the engine.
type Edit struct {
	base      graph.Edit // all that does not depend on the site
	value     *Tensor
	tracked   *Tensor // the value as one axis, if a tape follows it
	transform Transform
	width     int // of the vectors that it takes, if it takes whole ones
	where     Where
	// In a language model first and later, if set, stand for it at position 0 and at the others.
	first, later                    *Edit
	onlyFirst, onlyLater, alongSpan bool
}

func valued(kind graph.EditKind, value *Tensor, where Where) *Edit {
	e := &Edit{base: graph.Edit{Kind: kind}, value: value, where: where}
	if value.IsTracked() {
		shaped := func(values *Tensor) *Tensor { return must(values.Flat().Shaped(tensor.ShapeOf(value)).Like(value)) }
		flat := value.Flat().Vector("values")
		e.value = shaped(flat)
		e.tracked = tensor.Record([]*Tensor{flat}, []*Tensor{value}, func(grads []*Tensor, _ []bool) []*Tensor {
			return []*Tensor{shaped(grads[0])}
		})[0]
	}
	return e
}

// reachableBy is e, with a value that an executor's back end can read.
func (e *Edit) reachableBy(executor *graph.Executor) *Edit {
	if value := executor.Reachable(e.value); value != e.value {
		e = new(*e)
		e.value = value
	}
	return e
}

// lowered is e before it is fitted to a site.
func (e *Edit) lowered() graph.Edit {
	out := e.base
	if e.tracked != nil && e.tracked.IsTracked() {
		out.Tracked = e.tracked
	}
	return out
}

// Zero sets the selected activations to 0.
func Zero(where Where) *Edit { return Patch(tensor.Scalar(0), where) }

// Patch sets the selected activations to those of value. Its axes are the
// site's, at the site's sizes; it repeats along any that it lacks, and along a
// batch of 1.
func Patch(value *Tensor, where Where) *Edit { return valued(graph.Set, value, where) }

// Add adds value, shaped as for Patch, to the selected activations.
func Add(value *Tensor, where Where) *Edit { return valued(graph.Shift, value, where) }

// Scale multiplies the selected activations by value, shaped as for Patch.
func Scale(value *Tensor, where Where) *Edit { return valued(graph.Scale, value, where) }

// Clamp keeps the selected activations from low to high.
func Clamp(low, high float32, where Where) *Edit {
	e := valued(graph.Clamp, tensor.Scalar(0), where)
	e.base.Low, e.base.High = low, high
	return e
}

// Projection maps a channel or feature vector x to x - ((x - Centre) Inᵀ) Out.
// In and Out have one size, with a row for each direction. A nil Centre is 0.
type Projection struct {
	Centre  []float32
	In, Out Matrix
}

// Project applies p to the vectors at the selected positions.
func Project(p Projection, where Where) *Edit {
	packed := func(m Matrix) []float32 {
		dense := NewMatrix(p.In.Rows, p.In.Cols)
		dense.CopyFrom(m)
		return dense.Data
	}
	e := valued(graph.Project, tensor.Scalar(0), where)
	e.width, e.base.Centre, e.base.In, e.base.Out = p.In.Cols, make([]float32, p.In.Cols), packed(p.In), packed(p.Out)
	copy(e.base.Centre, p.Centre)
	return e
}

// Transform is a function of channel or feature vectors, one in each row of a
// matrix. It runs on the host, and is called concurrently.
type Transform interface {
	// Width is the length of a vector. At a site with heads it may span them all.
	Width() int
	// Fits refuses a site that the function is not meant for.
	Fits(site Site) error
	// Apply works in place.
	Apply(x Matrix)
	// Back turns grad into the gradient at the x that Apply was given.
	Back(x, grad Matrix)
}

// Formula is a Transform that is also written in tensor ops, and so runs on a GPU. Of takes and gives the axes row and value.
type Formula interface{ Of(x *Tensor) *Tensor }

// Apply applies t to the vectors at the selected positions.
func Apply(t Transform, where Where) *Edit {
	e := valued(graph.Call, tensor.Scalar(0), where)
	e.width, e.transform, e.base.Transform = t.Width(), t, endToEnd{t}
	if f, ok := t.(Formula); ok {
		e.base.Formula = func(x *Tensor) *Tensor {
			return ops.Merge(f.Of(ops.Split(x, "values", tensor.Shape{Axes: []string{"row", "value"}, Sizes: []int{-1, t.Width()}})), "values", "row", "value")
		}
	}
	return e
}

type endToEnd struct{ t Transform }

func (e endToEnd) rows(x []float32) Matrix { return MatrixOf(x, len(x)/e.t.Width(), e.t.Width()) }
func (e endToEnd) Apply(x []float32)       { e.t.Apply(e.rows(x)) }
func (e endToEnd) Back(x, grad []float32)  { e.t.Back(e.rows(x), e.rows(grad)) }

// Vectors gives a site's tensor with one channel or feature vector in each row,
// in the order of its other axes. It copies nothing that a run returned whole.
func Vectors(t *Tensor) Matrix {
	inner := "feature"
	if t.Size("channel") > 0 {
		inner = "channel"
	}
	if t.Size(inner) == 0 {
		return MatrixOf(t.Floats(), t.Len(), 1)
	}
	axes := append(slices.DeleteFunc(slices.Clone(t.Axes()), func(a string) bool { return a == inner }), inner)
	return MatrixOf(must(t.Permute(axes...)).Floats(), t.Len()/t.Size(inner), t.Size(inner))
}

// fitsVectors refuses a site whose vectors are not those that e takes.
func (e *Edit) fitsVectors(site Site, inner string, width int) error {
	if e.transform != nil {
		if err := e.transform.Fits(site); err != nil {
			return err
		}
	}
	if _, named := e.where[inner]; e.width > 0 && named {
		return fmt.Errorf("it acts on whole vectors, so it cannot select by %s", inner)
	}
	if e.width > 0 && e.width != width {
		return fmt.Errorf("it takes vectors of %d values, but the site's shape is %s", e.width, tensor.Describe(site.Axes, site.Shape))
	}
	return nil
}

// fitsShape refuses a value or a selection that does not suit a site, in a run of n
// examples. An index along a text may reach as far as length, or count back from there.
func (e *Edit) fitsShape(site Site, n, length int) error {
	for i, axis := range e.value.Axes() {
		size, k := e.value.Shape()[i], slices.Index(site.Axes, axis)
		if axis == "batch" && size != 1 && size != n || axis != "batch" && (k < 0 || size != site.Shape[k]) {
			return fmt.Errorf("its value has shape %s, which does not fit the site's %s", e.value.Describe(), site.describe(n))
		}
	}
	for _, axis := range slices.Sorted(maps.Keys(e.where)) {
		k := slices.Index(site.Axes, axis)
		if axis == Spans && length > 0 {
			continue
		} else if axis == After && length > 0 {
			if bounds := e.where[After]; len(bounds) != 1 || bounds[0] < 0 || bounds[0] >= length {
				return fmt.Errorf("it selects what is after %v: want one position, from 0 to %d", bounds, length-1)
			}
			continue
		} else if k < 0 {
			return fmt.Errorf("it selects by %q, but the site's shape is %s", axis, tensor.Describe(site.Axes, site.Shape))
		}
		least, size := 0, site.Shape[k]
		if slices.Contains(tensor.TextAxes, axis) {
			least, size = -length, length
		}
		for _, index := range e.where[axis] {
			if index < least || index >= size {
				return tensor.CheckIndex(axis, index, size)
			}
		}
	}
	return nil
}

// chosen lists the selected indices below size. Negative ones count from there.
func (e *Edit) chosen(axis string, size int) (indices []int) {
	listed, named := e.where[axis]
	for index := 0; !named && index < size; index++ {
		indices = append(indices, index)
	}
	for _, index := range listed {
		if index >= -size && index < size {
			indices = append(indices, (index+size)%size)
		}
	}
	slices.Sort(indices)
	return slices.Compact(indices)
}

// at fits e to a site whose examples have one size, in a run of n of them.
func (e *Edit) at(node *graph.Node, n int) (graph.Edit, error) {
	axes, out := slices.Concat([]string{"", "", ""}, node.Stored.Axes), e.lowered()
	outer, middle, inner := axes[3:max(3, len(axes)-2)], axes[len(axes)-2], axes[len(axes)-1]
	length := 0
	for _, axis := range tensor.TextAxes {
		length = max(length, node.Dims.Size(axis))
	}
	if err := cmp.Or(e.fitsVectors(siteOf(node), inner, node.Shape.C), e.fitsShape(siteOf(node), n, length)); err != nil {
		return out, err
	} else if e.where[After] != nil || e.where[Spans] != nil {
		return out, errors.New("it selects a part of each text, which is for language models")
	}
	value, rowStride := e.value, 0
	if len(outer) == 1 {
		_, strides := value.Located(outer[0])
		rowStride = strides[0]
	} else if len(tensor.ShapeOf(value).Others(outer...)) < len(value.Axes()) { // the engine has one stride for them all
		whole := node.Stored.With(graph.Batch, max(1, value.Size(graph.Batch)))
		spread := func(t *Tensor) *Tensor {
			return must(must(t.Spread(tensor.Full(whole, 0))).Permute(batched(1, node.Stored).Axes...))
		}
		if out.Tracked != nil {
			out.Tracked = ops.Merge(spread(ops.Split(out.Tracked, "values", tensor.ShapeOf(value))), "values", batched(1, node.Stored).Axes...)
		}
		value = spread(value)
		value, rowStride = value.Flat().Shaped(tensor.ShapeOf(value)), node.Shape.W*node.Shape.C
	}
	data, strides := value.Located(graph.Batch, middle, inner)
	out.SetValues(data)
	out.Strides = [4]int{strides[0], rowStride, strides[1], strides[2]}
	out.Y, out.X, out.C = []int{0}, e.chosen(middle, max(node.Shape.W, 1)), e.chosen(inner, node.Shape.C)
	for _, axis := range outer {
		var rows []int
		for _, row := range out.Y {
			for _, index := range e.chosen(axis, node.Dims.Size(axis)) {
				rows = append(rows, row*node.Dims.Size(axis)+index)
			}
		}
		out.Y = rows
	}
	return out, nil
}
