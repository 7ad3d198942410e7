package tensor

import (
	"maps"
	"slices"
)

// Permute reorders the axes.
type Permute struct{ Axes []string }

// Rename gives an axis another name.
type Rename struct{ From, To string }

// Split replaces an axis by several, of which the last varies fastest.
type Split struct {
	Axis string
	Into Shape
}

// Merge replaces some axes by one, in the place of the earliest. The last listed varies fastest.
type Merge struct {
	Axes []string
	Into string
}

func init() {
	Register("permute", On(Permute{[]string{"b", "c", "a"}}, "a 2, b 3, c 4"))
	Register("rename", On(Rename{"a", "c"}, "a 2, b 3"))
	Register("split", On(Split{"a", Shape{[]string{"c", "a"}, []int{2, 3}}}, "a 6, b 2"))
	Register("merge", On(Merge{[]string{"c", "a"}, "a"}, "a 2, b 3, c 4"), On(Merge{[]string{"b", "c"}, "d"}, "a 2, b 3, c 4"))
}

// Permute applies the op of that name.
func (t *Tensor) Permute(axes ...string) (*Tensor, error) { return Apply(Permute{axes}, t) }

// Rename applies the op of that name.
func (t *Tensor) Rename(from, to string) (*Tensor, error) { return Apply(Rename{from, to}, t) }

// TakesPadding implements Padded.
func (Permute) TakesPadding() {}

// Shape implements Op.
func (op Permute) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	shape := ShapeOf(in[0]).Only(op.Axes...)
	if !ShapeOf(in[0]).Equal(shape) {
		Failf("the order %q must name each axis of %s once", op.Axes, in[0].Describe())
	}
	return shape
}

// Reference implements Primitive.
func (Permute) Reference(out *Tensor, in []*Tensor) { out.Set(in[0].At) }

// Gradient implements Primitive.
func (Permute) Gradient(_ int, grad, _ *Tensor, _ []*Tensor) *Tensor { return grad }

// Compute implements Fast.
func (op Permute) Compute(shape Shape, in []*Tensor) *Tensor {
	t := in[0].stored()
	out := t.view(slices.Clone(op.Axes), shape.Sizes, make([]int, len(op.Axes)), 0)
	out.ragged = t.ragged
	for k, axis := range op.Axes {
		out.strides[k] = t.strides[slices.Index(t.axes, axis)]
	}
	return out
}

// TakesPadding implements Padded.
func (Rename) TakesPadding() {}

// Shape implements Op.
func (op Rename) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	return ShapeOf(in[0]).Replace(op.From, Shape{[]string{op.To}, []int{in[0].Size(op.From)}})
}

// Reference implements Primitive.
func (op Rename) Reference(out *Tensor, in []*Tensor) {
	out.Set(func(at Index) float64 { return in[0].At(at.With(op.From, at.Of(op.To))) })
}

// Gradient implements Primitive.
func (op Rename) Gradient(_ int, grad, _ *Tensor, _ []*Tensor) *Tensor {
	return Do(Rename{op.To, op.From}, grad)
}

// Compute implements Fast.
func (op Rename) Compute(shape Shape, in []*Tensor) *Tensor {
	t := in[0].stored()
	out := *t
	out.axes = shape.Axes
	if t.rows == op.From {
		out.rows = op.To
	} else if lengths := t.lengths[op.From]; lengths != nil {
		out.lengths = maps.Clone(t.lengths)
		delete(out.lengths, op.From)
		out.lengths[op.To] = lengths
	}
	return &out
}

// flat is the row-major number of a place among those of s.
func (s Shape) flat(at Index) (n int) {
	for i, axis := range s.Axes {
		n = n*s.Sizes[i] + at.Of(axis)
	}
	return n
}

// Shape implements Op.
func (op Split) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	size := ShapeOf(in[0]).Only(op.Axis).Len()
	if Must(Check(op.Into.Axes, op.Into.Sizes)) != size {
		Failf("%s %d cannot be split into %s, which has %d values", op.Axis, size, op.Into, op.Into.Len())
	}
	return ShapeOf(in[0]).Replace(op.Axis, op.Into)
}

// Reference implements Primitive.
func (op Split) Reference(out *Tensor, in []*Tensor) {
	out.Set(func(at Index) float64 { return in[0].At(at.With(op.Axis, op.Into.flat(at))) })
}

// Gradient implements Primitive.
func (op Split) Gradient(_ int, grad, _ *Tensor, _ []*Tensor) *Tensor {
	if len(op.Into.Axes) == 0 {
		return grad
	}
	return Do(Merge{op.Into.Axes, op.Axis}, grad)
}

// Compute implements Fast.
func (op Split) Compute(shape Shape, in []*Tensor) *Tensor {
	t := in[0].stored()
	i, inner := slices.Index(t.axes, op.Axis), dense(nil, op.Into.Axes, op.Into.Sizes).strides
	for k := range inner {
		inner[k] *= t.strides[i]
	}
	return t.view(shape.Axes, shape.Sizes, slices.Concat(t.strides[:i], inner, t.strides[i+1:]), 0)
}

// Shape implements Op.
func (op Merge) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	shape := ShapeOf(in[0])
	rest, first := shape.Without(op.Axes...), len(shape.Axes)
	for _, axis := range op.Axes {
		first = min(first, shape.Find(axis))
	}
	return Shape{slices.Insert(slices.Clone(rest.Axes), first, op.Into), slices.Insert(slices.Clone(rest.Sizes), first, shape.Only(op.Axes...).Len())}
}

// Reference implements Primitive.
func (op Merge) Reference(out *Tensor, in []*Tensor) {
	merged := ShapeOf(in[0]).Only(op.Axes...)
	ShapeOf(in[0]).Each(Index{}, func(at Index) { out.AddAt(at.With(op.Into, merged.flat(at)), in[0].At(at)) })
}

// Gradient implements Primitive.
func (op Merge) Gradient(_ int, grad, _ *Tensor, in []*Tensor) *Tensor {
	return Do(Split{op.Into, ShapeOf(in[0]).Only(op.Axes...)}, grad)
}

// Compute implements Fast. It copies only if the axes do not already follow each other in memory.
func (op Merge) Compute(shape Shape, in []*Tensor) *Tensor {
	t := in[0].stored()
	if stride, ok := t.Merged(op.Axes...); ok {
		strides := t.stridesOf(shape.Axes)
		strides[shape.Find(op.Into)] = stride
		return t.view(shape.Axes, shape.Sizes, strides, 0)
	}
	order := shape.Replace(op.Into, ShapeOf(t).Only(op.Axes...))
	return Do(Permute{order.Axes}, t).Flat().Shaped(shape)
}

// Merged gives the one stride that steps through some axes in row-major order, if there is one.
func (t *Tensor) Merged(axes ...string) (stride int, ok bool) {
	stride, size := 1, 1
	for _, axis := range slices.Backward(axes) {
		switch {
		case t.Size(axis) <= 1:
			continue
		case size == 1:
			stride = t.stride(axis)
		case t.stride(axis) != stride*size:
			return 0, false
		}
		size *= t.Size(axis)
	}
	return stride, true
}
