package tensor

import (
	"slices"

	"loupe/internal/ceil"
)

// Span is how a window moves along one axis, which is padded Before and After.
type Span struct {
	Axis                   string
	Size, Stride, Dilation int
	Before, After          int
}

// Window is a Span for each axis that it slides along. Its taps are numbered in row-major order.
type Window []Span

// mostSpan keeps a window's arithmetic far from overflow.
const mostSpan = 1 << 20

// Places is how many times the window fits along an axis of the given size.
func (s Span) Places(size int) int {
	if min(s.Size, s.Stride, s.Dilation) < 1 || min(s.Before, s.After) < 0 || max(s.Size, s.Stride, s.Dilation, s.Before, s.After) > mostSpan {
		Failf("along %s, a window needs a size, stride and dilation from 1, and padding from 0, to %d", s.Axis, mostSpan)
	}
	reach := (s.Size-1)*s.Dilation + 1
	if reach > size+s.Before+s.After {
		Failf("a window that spans %d does not fit %s %d with padding %d and %d", reach, s.Axis, size, s.Before, s.After)
	}
	return (size+s.Before+s.After-reach)/s.Stride + 1
}

// Taps is the shape of the window itself.
func (w Window) Taps() (taps Shape) {
	for _, s := range w {
		taps.Axes, taps.Sizes = append(taps.Axes, s.Axis), append(taps.Sizes, s.Size)
	}
	return taps
}

// Unfold lays out the values under each place of a window along a new axis, Tap. Padding reads as 0.
type Unfold struct {
	Window Window
	Tap    string
}

// Fold is its reverse. It adds up the taps of its first input in zeros like its second.
type Fold Unfold

func init() {
	w := Unfold{Window{{"y", 3, 2, 1, 1, 0}, {"x", 2, 1, 2, 0, 3}}, "tap"}
	Register("unfold", On(w, "c 2, y 5, x 4"), On(Unfold{w.Window[:1], "tap"}, "y 2"))
	Register("fold", On(Fold(w), "c 2, y 2, x 5, tap 6", "c 2, y 5, x 4"))
}

// Shape implements Op.
func (op Unfold) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	shape, taps := ShapeOf(in[0]), op.Window.Taps()
	for _, s := range op.Window {
		shape = shape.With(s.Axis, s.Places(shape.Sizes[shape.Find(s.Axis)]))
	}
	return Shape{append(slices.Clip(shape.Axes), op.Tap), append(slices.Clip(shape.Sizes), Must(Check(taps.Axes, taps.Sizes)))}
}

// pairs visits each place of the unfolded tensor that is not padding, with the place of x that it holds.
func (op Unfold) pairs(unfolded, x Shape, visit func(tap, source Index)) {
	taps := op.Window.Taps()
	unfolded.Without(op.Tap).Each(Index{}, func(at Index) {
		taps.Each(Index{}, func(tap Index) {
			source := at
			for _, s := range op.Window {
				i := at.Of(s.Axis)*s.Stride + tap.Of(s.Axis)*s.Dilation - s.Before
				if i < 0 || i >= x.Size(s.Axis) {
					return
				}
				source = source.With(s.Axis, i)
			}
			visit(at.With(op.Tap, taps.flat(tap)), source)
		})
	})
}

// Reference implements Primitive.
func (op Unfold) Reference(out *Tensor, in []*Tensor) {
	op.pairs(ShapeOf(out), ShapeOf(in[0]), func(tap, source Index) { out.AddAt(tap, in[0].At(source)) })
}

// Gradient implements Primitive.
func (op Unfold) Gradient(_ int, grad, _ *Tensor, in []*Tensor) *Tensor {
	return Do(Fold(op), grad, in[0])
}

// views is pairs a tap at a time.
func (op Unfold) views(unfolded, x *Tensor, visit func(tap, source *Tensor)) {
	taps := op.Window.Taps()
	taps.Each(Index{}, func(at Index) {
		tap, source := Select{op.Tap, taps.flat(at)}.of(unfolded), x
		for _, s := range op.Window {
			offset := at.Of(s.Axis)*s.Dilation - s.Before
			from, to := ceil.Div(max(0, -offset), s.Stride), min(tap.Size(s.Axis), ceil.Div(max(0, x.Size(s.Axis)-offset), s.Stride))
			if from >= to {
				return
			}
			tap, source = tap.slab(s.Axis, from, to-from), source.slab(s.Axis, from*s.Stride+offset, to-from)
			source.strides = slices.Clone(source.strides)
			source.strides[slices.Index(source.axes, s.Axis)] *= s.Stride
		}
		visit(tap, source)
	})
}

// Compute implements Fast. The taps follow the window's axes in memory, so a product can take them with the channels.
func (op Unfold) Compute(shape Shape, in []*Tensor) *Tensor {
	order, last := in[0].MemoryOrder(), 0
	for _, s := range op.Window {
		last = max(last, 1+slices.Index(order, s.Axis))
	}
	stored := shape.Only(slices.Insert(order, last, op.Tap)...)
	zeros := NewFlat(in[0].Device(), stored.Len())
	zeros.Clear()
	out := zeros.Shaped(stored)
	op.views(out, in[0].stored(), (*Tensor).Write)
	return Do(Permute{shape.Axes}, out)
}

// Shape implements Op.
func (op Fold) Shape(in []*Tensor) Shape {
	Arity(in, 2, 2)
	if !Unfold(op).Shape(in[1:]).Equal(ShapeOf(in[0])) {
		Failf("%s is not %s unfolded", in[0].Describe(), in[1].Describe())
	}
	return ShapeOf(in[1])
}

// Reference implements Primitive.
func (op Fold) Reference(out *Tensor, in []*Tensor) {
	Unfold(op).pairs(ShapeOf(in[0]), ShapeOf(out), func(tap, source Index) { out.AddAt(source, in[0].At(tap)) })
}

// Gradient implements Primitive.
func (op Fold) Gradient(i int, grad, _ *Tensor, _ []*Tensor) *Tensor {
	if i == 1 {
		return nil
	}
	return Do(Unfold(op), grad)
}

// Compute implements Fast.
func (op Fold) Compute(shape Shape, in []*Tensor) *Tensor {
	out := in[0].like(shape.Axes, shape.Sizes)
	Unfold(op).views(in[0].stored(), out, func(tap, source *Tensor) { source.accumulate(tap) })
	return out
}
