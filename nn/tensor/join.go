package tensor

import (
	"maps"
	"slices"
)

// ConcatAlong joins tensors end to end along an axis that they all have. Their other
// axes match by name, and must have equal sizes.
type ConcatAlong struct{ Axis string }

// StackAlong joins tensors of one shape along a new first axis. Single texts may
// differ in length, along TextAxes, and make a ragged tensor.
type StackAlong struct{ Axis string }

func init() {
	Register("concat", On(ConcatAlong{"b"}, "a 2, b 3", "b 1, a 2", "a 2, b 2"))
	Register("stack", On(StackAlong{"c"}, "a 2, b 3", "b 3, a 2"))
}

// Concat applies ConcatAlong.
func Concat(axis string, parts []*Tensor) (*Tensor, error) { return Apply(ConcatAlong{axis}, parts...) }

// Stack applies StackAlong.
func Stack(axis string, parts []*Tensor) (*Tensor, error) { return Apply(StackAlong{axis}, parts...) }

// TakesPadding implements Padded.
func (ConcatAlong) TakesPadding() {}

// Shape implements Op.
func (op ConcatAlong) Shape(in []*Tensor) Shape {
	if len(in) == 0 {
		Failf("there are no tensors to join")
	}
	first, size := ShapeOf(in[0]), 0
	for _, part := range in {
		if part.IsRagged() {
			Failf("cannot join %s: its texts differ in length", part.Describe())
		} else if part.Size(op.Axis) == 0 {
			Failf("cannot join along %q: %s has no such axis", op.Axis, part.Describe())
		} else if !first.Without(op.Axis).Equal(ShapeOf(part).Without(op.Axis)) {
			Failf("cannot join %s and %s along %q: their other axes differ", first, part.Describe(), op.Axis)
		}
		size += part.Size(op.Axis)
	}
	return first.With(op.Axis, size)
}

// Reference implements Primitive.
func (op ConcatAlong) Reference(out *Tensor, in []*Tensor) {
	done := 0
	for _, part := range in {
		ShapeOf(part).Each(Index{}, func(at Index) { out.AddAt(at.With(op.Axis, done+at.Of(op.Axis)), part.At(at)) })
		done += part.Size(op.Axis)
	}
}

// Gradient implements Primitive.
func (op ConcatAlong) Gradient(i int, grad, _ *Tensor, in []*Tensor) *Tensor {
	from := 0
	for _, part := range in[:i] {
		from += part.Size(op.Axis)
	}
	return Do(Slice{op.Axis, from, from + in[i].Size(op.Axis)}, grad)
}

// Compute implements Fast.
func (op ConcatAlong) Compute(shape Shape, in []*Tensor) *Tensor { return join(op.Axis, shape, in) }

// joint is some tensors that lie end to end along an axis, of which they have one index if they lack it.
type joint struct {
	axis  string
	parts []*Tensor
}

// join leaves large parts where they are until the whole is needed, which for a reduction it never is.
func join(axis string, shape Shape, in []*Tensor) *Tensor {
	j, out := &joint{axis, make([]*Tensor, len(in))}, in[0].arrange(dense(nil, shape.Axes, shape.Sizes))
	for i, part := range in {
		j.parts[i] = part.plain()
	}
	out.pending = new(pending)
	out.pending.joint.Store(j)
	if shape.Len() < chunk*len(in) {
		return out.plain()
	}
	return out
}

func (t *Tensor) unjoined() *joint {
	if t.pending == nil {
		return nil
	}
	return t.pending.joint.Load()
}

// pieces visits each part, with the matching view of a tensor that may lack the axis.
func (j *joint) pieces(whole *Tensor, visit func(part, own *Tensor)) {
	done := 0
	for _, part := range j.parts {
		own, n := whole, max(1, part.Size(j.axis))
		if whole.Size(j.axis) > 0 {
			own = whole.slab(j.axis, done, n)
		}
		visit(part, own)
		done += n
	}
}

// TakesPadding implements Padded.
func (StackAlong) TakesPadding() {}

// Shape implements Op.
func (op StackAlong) Shape(in []*Tensor) Shape {
	if len(in) == 0 {
		Failf("no tensors to stack along %q", op.Axis)
	}
	first := in[0]
	sizes := slices.Clone(first.shape)
	for _, part := range in {
		fits := len(part.axes) == len(first.axes) && maps.EqualFunc(part.lengths, first.lengths, slices.Equal)
		for i, axis := range first.axes {
			size := part.Size(axis)
			fits = fits && (size == sizes[i] || size > 0 && slices.Contains(TextAxes, axis) && !first.IsRagged())
			sizes[i] = max(sizes[i], size)
		}
		if !fits {
			Failf("cannot stack %s with %s", first.Describe(), part.Describe())
		}
	}
	return Shape{slices.Concat([]string{op.Axis}, first.axes), slices.Concat([]int{len(in)}, sizes)}
}

// Reference implements Primitive.
func (op StackAlong) Reference(out *Tensor, in []*Tensor) {
	out.Set(func(at Index) float64 { return in[at.Of(op.Axis)].At(at) })
}

// Gradient implements Primitive.
func (op StackAlong) Gradient(i int, grad, _ *Tensor, _ []*Tensor) *Tensor {
	return Do(Select{op.Axis, i}, grad)
}

// Compute implements Fast.
func (op StackAlong) Compute(shape Shape, in []*Tensor) *Tensor {
	if !slices.ContainsFunc(in, func(part *Tensor) bool { return part.IsRagged() || len(in)*part.Len() < shape.Len() }) {
		return join(op.Axis, shape, in)
	}
	out := in[0].like(shape.Axes, shape.Sizes)
	for k, part := range in {
		out.at(0, k).corner(part).fill(part.plain())
	}
	return out.marked(op.lengths(in))
}

// lengths are those of the result.
func (op StackAlong) lengths(in []*Tensor) ragged {
	if in[0].IsRagged() {
		return in[0].ragged
	}
	mixed := ragged{op.Axis, map[string][]int{}}
	for _, part := range in {
		for _, axis := range TextAxes {
			if size := part.Size(axis); size > 0 {
				mixed.lengths[axis] = append(mixed.lengths[axis], size)
			}
		}
	}
	return mixed
}
