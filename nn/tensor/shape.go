package tensor

import (
	"slices"

	"loupe/internal/suggest"
)

// Shape is some axes and their sizes. Its methods leave it as it is.
type Shape struct {
	Axes  []string `json:"axes"`
	Sizes []int    `json:"sizes"`
}

// ShapeOf is the shape of t.
func ShapeOf(t *Tensor) Shape { return Shape{t.axes, t.shape} }

func (s Shape) String() string { return Describe(s.Axes, s.Sizes) }

// Len is the number of values.
func (s Shape) Len() int {
	n := 1
	for _, size := range s.Sizes {
		n *= size
	}
	return n
}

// Size is the length of an axis, or 0 if s lacks it.
func (s Shape) Size(axis string) int {
	if i := slices.Index(s.Axes, axis); i >= 0 {
		return s.Sizes[i]
	}
	return 0
}

// Equal reports whether two shapes have the same axes and sizes, in any order.
func (s Shape) Equal(other Shape) bool {
	return len(s.Axes) == len(other.Axes) && !slices.ContainsFunc(s.Axes, func(axis string) bool { return s.Size(axis) != other.Size(axis) })
}

// Find gives the place of an axis, and fails if there is none.
func (s Shape) Find(axis string) int {
	i := slices.Index(s.Axes, axis)
	if i < 0 {
		Failf("no axis %q in a tensor of shape %s%s", axis, s, suggest.Hint(axis, s.Axes))
	}
	return i
}

// With sets the size of an axis, which comes last if it is new.
func (s Shape) With(axis string, size int) Shape {
	if !slices.Contains(s.Axes, axis) {
		return Shape{append(slices.Clip(s.Axes), axis), append(slices.Clip(s.Sizes), size)}
	}
	return s.Replace(axis, Shape{[]string{axis}, []int{size}})
}

// Replace puts some axes in the place of one.
func (s Shape) Replace(axis string, by Shape) Shape {
	i := s.Find(axis)
	return Shape{slices.Concat(s.Axes[:i], by.Axes, s.Axes[i+1:]), slices.Concat(s.Sizes[:i], by.Sizes, s.Sizes[i+1:])}
}

// Without drops some axes, all of which s must have.
func (s Shape) Without(axes ...string) Shape {
	for _, axis := range axes {
		s = s.Replace(axis, Shape{})
	}
	return s
}

// Only keeps some axes, in the order given.
func (s Shape) Only(axes ...string) Shape {
	kept := Shape{axes, make([]int, len(axes))}
	for k, axis := range axes {
		kept.Sizes[k] = s.Sizes[s.Find(axis)]
	}
	return kept
}

// Others lists the axes that are not among those given.
func (s Shape) Others(axes ...string) []string {
	return slices.DeleteFunc(slices.Clone(s.Axes), func(axis string) bool { return slices.Contains(axes, axis) })
}

// Spare is name, with primes added until it is not an axis of s.
func (s Shape) Spare(name string) string {
	for slices.Contains(s.Axes, name) {
		name += "'"
	}
	return name
}

// Union is the shape to which two broadcast. Axes match by name, and have one size unless
// it is 1. The order is that of the one with more axes, and then of the other.
func (s Shape) Union(other Shape) Shape {
	if slices.Equal(s.Sizes, other.Sizes) && slices.Equal(s.Axes, other.Axes) {
		return s
	}
	larger, smaller := s, other
	if len(other.Axes) > len(s.Axes) {
		larger, smaller = other, s
	}
	for i, axis := range smaller.Axes {
		switch have, size := larger.Size(axis), smaller.Sizes[i]; {
		case have == size, have > 0 && size == 1:
		case have <= 1:
			larger = larger.With(axis, size)
		default:
			Failf("shapes %s and %s differ along %q", s, other, axis)
		}
	}
	return larger
}

// Index is a place, by axis name. References read and write through it.
type Index struct {
	n    int
	axes [2 * MaxAxes]string
	at   [2 * MaxAxes]int
}

// Of is the index along an axis, or 0 if there is none.
func (i Index) Of(axis string) int {
	if k := slices.Index(i.axes[:i.n], axis); k >= 0 {
		return i.at[k]
	}
	return 0
}

// With sets the index along an axis.
func (i Index) With(axis string, index int) Index {
	k := slices.Index(i.axes[:i.n], axis)
	if k < 0 {
		k, i.n = i.n, i.n+1
	}
	i.axes[k], i.at[k] = axis, index
	return i
}

// Each visits every place of s in row-major order, with the other indices of from.
func (s Shape) Each(from Index, visit func(Index)) {
	if len(s.Axes) == 0 {
		visit(from)
		return
	}
	for i := range s.Sizes[0] {
		Shape{s.Axes[1:], s.Sizes[1:]}.Each(from.With(s.Axes[0], i), visit)
	}
}

func (t *Tensor) place(at Index) *float32 {
	offset := 0
	for i, axis := range t.axes {
		if t.shape[i] > 1 {
			offset += at.Of(axis) * t.strides[i]
		}
	}
	return &t.data[offset]
}

// At is one value. A tensor repeats along the axes that it lacks, or has with size 1.
func (t *Tensor) At(at Index) float64 { return float64(*t.plain().place(at)) }

// Set writes every value of the result of a reference.
func (t *Tensor) Set(value func(at Index) float64) {
	ShapeOf(t).Each(Index{}, func(at Index) { *t.place(at) = float32(value(at)) })
}

// AddAt adds to one value of the result of a reference.
func (t *Tensor) AddAt(at Index, v float64) { *t.place(at) += float32(v) }

// SetLines writes the result of a reference one line along an axis at a time, on all
// threads, from the matching line of x. line must not change src. The two differ only in the size of that axis.
func (t *Tensor) SetLines(axis string, x *Tensor, line func(dst, src []float32)) {
	i, k := ShapeOf(t).Find(axis), ShapeOf(x).Find(axis)
	t.at(i, 0).walkShared(x.at(k, 0), x.shape[k], func(r run) {
		dst, room := make([]float32, t.shape[i]), []float32(nil)
		for j := range r.n {
			src := x.data[r.at[1]+j*r.step[1]:]
			if x.strides[k] != 1 {
				room = room[:0]
				for n := range x.shape[k] {
					room = append(room, src[n*x.strides[k]])
				}
				src = room
			}
			line(dst, src[:x.shape[k]])
			for n, v := range dst {
				t.data[r.at[0]+j*r.step[0]+n*t.strides[i]] = v
			}
		}
	})
}
