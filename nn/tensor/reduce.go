package tensor

import (
	"fmt"
	"math"
)

// Reduction summarises many values by one. It is computed in float64, in an order that only the shape decides.
type Reduction int

// The reductions. Norm is Euclidean.
const (
	Sum Reduction = iota
	Mean
	Norm
	Max
	Min
)

// Reduce reduces along some axes, and drops them. Values that tie for an extreme share its
// gradient, and a norm of 0 has the gradient 0.
type Reduce struct {
	How  Reduction
	Axes []string
}

func init() {
	var cases []Case
	for how := Sum; how <= Min; how++ {
		for _, axes := range [][]string{{"a"}, {"c"}, {"a", "b", "c"}} {
			cases = append(cases, On(Reduce{how, axes}, "a 2, b 1, c 19"))
		}
	}
	Register("reduce", cases...)
}

// Of is [Do] of a Reduce.
func (how Reduction) Of(t *Tensor, axes ...string) *Tensor { return Do(Reduce{how, axes}, t) }

// Reduce reduces t along the axes named, and drops them.
func (t *Tensor) Reduce(how Reduction, axes ...string) (*Tensor, error) {
	return Apply(Reduce{how, axes}, t)
}

// Total reduces all of t, with no gradient.
func (t *Tensor) Total(how Reduction) float64 {
	all := t.reduce(how, Scalar(0))
	if how >= Max {
		return float64(all.extremes[0])
	}
	return all.sums[0]
}

// TakesPadding implements Padded.
func (Reduce) TakesPadding() {}

// Shape implements Op.
func (op Reduce) Shape(in []*Tensor) Shape {
	if Arity(in, 1, 1); op.How < Sum || op.How > Min {
		Failf("there is no reduction %d", op.How)
	}
	return ShapeOf(in[0]).Without(op.Axes...)
}

// Reference implements Primitive.
func (op Reduce) Reference(out *Tensor, in []*Tensor) {
	along := ShapeOf(in[0]).Only(op.Axes...)
	out.Set(func(at Index) float64 {
		sum, squares, most, least := 0.0, 0.0, math.Inf(-1), math.Inf(1)
		along.Each(at, func(at Index) {
			v := in[0].At(at)
			sum, squares, most, least = sum+v, squares+v*v, max(most, v), min(least, v)
		})
		return [...]float64{Sum: sum, Mean: sum / float64(along.Len()), Norm: math.Sqrt(squares), Max: most, Min: least}[op.How]
	})
}

// Gradient implements Primitive.
func (op Reduce) Gradient(_ int, grad, out *Tensor, in []*Tensor) *Tensor {
	switch op.How {
	case Sum:
		return grad
	case Mean:
		return Div.Of(grad, Count(in[0], op.Axes...))
	case Norm:
		return Mul.Of(in[0], Div.Of(grad, Where.Of(out, out, Scalar(1))))
	}
	ties := Equal.Of(in[0], out)
	return Mul.Of(ties, Div.Of(grad, Sum.Of(ties, op.Axes...)))
}

// Count is how many values of t, less its padding, a reduction along some axes takes.
func Count(t *Tensor, axes ...string) *Tensor {
	if !t.IsRagged() {
		return Scalar(float32(ShapeOf(t).Only(axes...).Len()))
	}
	return Sum.Of(Do(Broadcast{}, Scalar(1), t.Detach()), axes...)
}

// Compute implements Fast.
func (op Reduce) Compute(shape Shape, in []*Tensor) *Tensor {
	out := in[0].blank(shape.Axes, shape.Sizes)
	all := in[0].reduce(op.How, out)
	copy(out.data, all.extremes)
	for i, v := range all.sums {
		out.data[i] = float32(v)
	}
	return out.marked(in[0].ragged).cleared()
}

// reduce gives one result for each place in the memory of into. A pending t is computed on the way, and not kept.
func (t *Tensor) reduce(how Reduction, into *Tensor) totals {
	all := newTotals(how, into.Len())
	if c := t.waiting(); c != nil && !t.pending.fused.Swap(true) {
		all.addShared(t, compile(c), into)
	} else {
		t = t.plain()
		t.pieces(into, func(piece, into *Tensor, at int) { all.from(at).addShared(piece, nil, into) })
	}
	switch {
	case how == Norm:
		for i, v := range all.sums {
			all.sums[i] = math.Sqrt(v)
		}
	case how == Mean && t.IsRagged():
		for i, count := range t.counts(into) {
			all.sums[i] /= count
		}
	case how == Mean && t.Len() > into.Len():
		each := float64(t.Len() / into.Len())
		for i := range all.sums {
			all.sums[i] /= each
		}
	}
	return all
}

// counts is how many values of t, less its padding, go to each place of into.
func (t *Tensor) counts(into *Tensor) []float64 {
	counts := make([]float64, into.Len())
	t.pieces(into, func(piece, into *Tensor, at int) {
		each := float64(piece.Len() / into.Len())
		into.walk(into, func(r run) {
			for i := range r.n {
				counts[at+r.at[0]+i*r.step[0]] += each
			}
		})
	})
	return counts
}

// comparable refuses the axis along which the lengths of texts go.
func (t *Tensor) comparable(axis string) error {
	if t.IsRagged() && axis == t.rows {
		return fmt.Errorf("the texts in %s differ in length, so they cannot be compared along %q; select a position first", t.Describe(), axis)
	}
	return nil
}
