package tensor

import (
	"math"
	"slices"
)

// window is an op whose result is a view of part of a tensor that is not ragged.
type window interface{ of(t *Tensor) *Tensor }

// transposed is the gradient of an op that only moves, repeats or drops the values of one tensor. It
// adds each value of its first input to the place that it came from in one like its second.
type transposed struct{ move Op }

// Unmove is the Gradient of an op that only moves, repeats or drops the values of x, whatever they are.
func Unmove(move Op, grad, x *Tensor) *Tensor { return Do(transposed{move}, grad, x) }

func (transposed) TakesPadding()            {}
func (transposed) Shape(in []*Tensor) Shape { return ShapeOf(in[1]) }

func (op transposed) Gradient(i int, grad, _ *Tensor, _ []*Tensor) *Tensor {
	if i == 1 {
		return nil
	}
	return Do(op.move, grad)
}

// Reference moves the numbers of the places, as the bits of floats. Padding has 0.
func (op transposed) Reference(out *Tensor, in []*Tensor) {
	if out.Len() >= 0x7f800000 {
		Failf("a gradient cannot be traced back to %s, which has too many values", out.Describe())
	}
	places := dense(AllocDirty(out.Len()), out.axes, out.shape)
	for i := range places.data {
		places.data[i] = math.Float32frombits(uint32(i + 1))
	}
	moved := Do(op.move, places.marked(in[1].ragged).cleared()).plain()
	moved.walk(in[0], func(r run) {
		for i := range r.n {
			if from := math.Float32bits(moved.data[r.at[0]+i*r.step[0]]); from > 0 {
				out.data[from-1] += in[0].data[r.at[1]+i*r.step[1]]
			}
		}
	})
	out.ragged = in[1].ragged
}

// Broadcast repeats its first input to the shape and lengths of its second.
type Broadcast struct{}

func init() { Register("broadcast", On(Broadcast{}, "b 3, c 1", "a 2, b 3, c 4")) }

// Spread is t repeated along the axes that only like has.
func (t *Tensor) Spread(like *Tensor) (*Tensor, error) { return Apply(Broadcast{}, t, like) }

// TakesPadding implements Padded.
func (Broadcast) TakesPadding() {}

// Shape implements Op.
func (Broadcast) Shape(in []*Tensor) Shape {
	Arity(in, 2, 2)
	return ShapeOf(in[1]).Union(ShapeOf(in[0]))
}

// Reference implements Primitive.
func (Broadcast) Reference(out *Tensor, in []*Tensor) { out.Set(in[0].At) }

// Gradient implements Primitive.
func (Broadcast) Gradient(i int, grad, _ *Tensor, _ []*Tensor) *Tensor {
	return []*Tensor{grad, nil}[i]
}

// Compute implements Fast.
func (Broadcast) Compute(shape Shape, in []*Tensor) *Tensor {
	t := in[0].stored()
	view := t.view(shape.Axes, shape.Sizes, t.stridesOf(shape.Axes), 0)
	if !slices.ContainsFunc(in, (*Tensor).IsRagged) {
		return view
	}
	return in[1].blank(shape.Axes, shape.Sizes).compute(single(copied, view)).Marked(in...).cleared()
}
