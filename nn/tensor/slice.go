package tensor

import (
	"fmt"
	"slices"
)

// Slice keeps the indices of an axis from From up to, but not including, To.
type Slice struct {
	Axis     string
	From, To int
}

// Select picks one index, and drops the axis. A negative index counts from the end, which for
// a ragged axis is each text's own.
type Select struct {
	Axis  string
	Index int
}

func init() {
	Register("slice", On(Slice{"b", 1, 3}, "a 2, b 4, c 3"))
	Register("select", On(Select{"b", 1}, "a 2, b 4, c 3"), On(Select{"a", -1}, "a 3"))
}

// Slice applies the op of that name.
func (t *Tensor) Slice(axis string, from, to int) (*Tensor, error) {
	return Apply(Slice{axis, from, to}, t)
}

// Select applies the op of that name.
func (t *Tensor) Select(axis string, index int) (*Tensor, error) {
	return Apply(Select{axis, index}, t)
}

// TakesPadding implements Padded.
func (Slice) TakesPadding() {}

// Shape implements Op.
func (op Slice) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	if size := in[0].shape[ShapeOf(in[0]).Find(op.Axis)]; op.From < 0 || op.To <= op.From || op.To > size {
		Failf("%s %d up to %d is not a range within 0 to %d", op.Axis, op.From, op.To, size)
	}
	check(in[0].reaches(op.Axis, op.From))
	return ShapeOf(in[0]).With(op.Axis, op.To-op.From)
}

// Reference implements Primitive.
func (op Slice) Reference(out *Tensor, in []*Tensor) {
	out.Set(func(at Index) float64 { return in[0].At(at.With(op.Axis, op.From+at.Of(op.Axis))) })
}

// Gradient implements Primitive.
func (op Slice) Gradient(_ int, grad, _ *Tensor, in []*Tensor) *Tensor {
	return Unmove(op, grad, in[0])
}

func (op Slice) of(t *Tensor) *Tensor { return t.slab(op.Axis, op.From, op.To-op.From) }

// Compute implements Fast.
func (op Slice) Compute(_ Shape, in []*Tensor) *Tensor {
	t := in[0].stored()
	if !t.IsRagged() {
		return op.of(t)
	}
	return op.of(t).marked(t.mapped(func(along string, lengths []int) []int {
		if op.Axis == t.rows {
			return lengths[op.From:op.To]
		}
		lengths = slices.Clone(lengths)
		for row := 0; along == op.Axis && row < len(lengths); row++ {
			lengths[row] = min(lengths[row], op.To) - op.From
		}
		return lengths
	}))
}

// CheckIndex refuses an index outside an axis of the given size.
func CheckIndex(axis string, index, size int) error {
	if index < 0 || index >= size {
		return fmt.Errorf("%s %d is out of range: there are %d, numbered 0 to %d", axis, index, size, size-1)
	}
	return nil
}

// counted checks an index, and counts it from the start of the axis.
func (t *Tensor) counted(axis string, index int) int {
	size := t.shape[ShapeOf(t).Find(axis)]
	check(t.reaches(axis, index))
	if index < 0 && -index <= size {
		index += size
	}
	check(CheckIndex(axis, index, size))
	return index
}

// TakesPadding implements Padded.
func (Select) TakesPadding() {}

// Shape implements Op.
func (op Select) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	in[0].counted(op.Axis, op.Index)
	return ShapeOf(in[0]).Without(op.Axis)
}

// Reference implements Primitive.
func (op Select) Reference(out *Tensor, in []*Tensor) {
	out.Set(func(at Index) float64 { return in[0].At(at.With(op.Axis, in[0].counted(op.Axis, op.Index))) })
}

// Gradient implements Primitive.
func (op Select) Gradient(_ int, grad, _ *Tensor, in []*Tensor) *Tensor {
	return Unmove(op, grad, in[0])
}

func (op Select) of(t *Tensor) *Tensor {
	i := slices.Index(t.axes, op.Axis)
	if op.Index < 0 && t.lengths[op.Axis] != nil {
		return t.fromEnd(i, op.Index).marked(t.ragged)
	}
	return t.pick(i, t.counted(op.Axis, op.Index))
}

// Compute implements Fast.
func (op Select) Compute(_ Shape, in []*Tensor) *Tensor { return op.of(in[0].stored()) }

// pick is at, keeping the lengths.
func (t *Tensor) pick(i, index int) *Tensor {
	if t.IsRagged() && t.axes[i] == t.rows {
		return t.row(t.ragged, index)
	}
	return t.at(i, index).marked(t.ragged)
}

func (t *Tensor) at(i, index int) *Tensor {
	out := described(len(t.axes) - 1)
	for k := range out.axes {
		from := k
		if k >= i {
			from++
		}
		out.axes[k], out.shape[k], out.strides[k] = t.axes[from], t.shape[from], t.strides[from]
	}
	return t.seenBy(out, index*t.strides[i])
}

func without[T any](s []T, i int) []T { return slices.Concat(s[:i], s[i+1:]) }

// corner is the start of t that has the sizes of part.
func (t *Tensor) corner(part *Tensor) *Tensor {
	return t.view(t.axes, ShapeOf(part).Only(t.axes...).Sizes, t.strides, 0)
}
