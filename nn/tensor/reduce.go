package tensor

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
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
	if t.isRemote() {
		return how.Of(t.Detach(), t.axes...).At(Index{})
	}
	all, one := newTotals(how, 1), Scalar(0)
	if count := t.reduce(all, one); how < Max {
		return how.finished(all.sums[0], count(0))
	}
	return float64(all.extremes[0])
}

// finished turns the total of so many values into their reduction.
func (how Reduction) finished(total, count float64) float64 {
	switch how {
	case Norm:
		return math.Sqrt(total)
	case Mean:
		return total / count
	}
	return total
}

// TakesPadding implements Padded.
func (Reduce) TakesPadding() {}

// Shape implements Op.
func (op Reduce) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	if op.How < Sum || op.How > Min {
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
	if op.How >= Max {
		in[0].reduce((&totals{extremes: out.data}).restarted(op.How, len(out.data)), out)
		return out.marked(in[0].ragged).cleared()
	}
	room := spareTotals.Get().(*totals)
	defer spareTotals.Put(room)
	all := room.restarted(op.How, len(out.data))
	count := in[0].reduce(all, out)
	if op.How == Mean && in[0].IsRagged() {
		for i := range all.sums {
			all.sums[i] /= count(i)
		}
	} else if op.How == Mean {
		floats.Scale(1/count(0), all.sums)
	}
	inPieces(len(out.data), func(from, to int) { narrow(out.data[from:to], all.sums[from:to], op.How == Norm) })
	return out.marked(in[0].ragged).cleared()
}

// inPieces shares a loop over n values among the threads, if that pays.
func inPieces(n int, visit func(from, to int)) {
	pieces := max(1, min(parallel.Threads(), 4*n/share))
	parallel.For(pieces, func(i int) { visit(i*n/pieces, (i+1)*n/pieces) })
}

// narrow rounds totals, or their roots. It takes those by the vector kernel, unless float32 cannot hold a square.
func narrow(dst []float32, totals []float64, roots bool) {
	dst = dst[:len(totals)]
	usual := true
	for i, v := range totals {
		dst[i] = float32(v)
		if roots && !(v >= 1e-37 && v <= 1e38) && v != 0 {
			usual = false
		}
	}
	if roots {
		kernels.Map(kernel.Sqrt, [4][]float32{dst, dst})
	}
	for i := 0; !usual && i < len(totals); i++ {
		if v := totals[i]; v < 1e-37 || v > 1e38 {
			dst[i] = float32(math.Sqrt(v))
		}
	}
}

// reduce folds t into one total for each place in the memory of into, and says how many values each has
// taken. A pending t is computed on the way, and not kept.
func (t *Tensor) reduce(all totals, into *Tensor) (count func(i int) float64) {
	if c := t.waiting(); c != nil && t.fuses(c) {
		all.addShared(t, compile(c), into)
	} else if j := t.unjoined(); j != nil {
		j.pieces(into, func(part, own *Tensor) { all.from(len(into.data)-len(own.data)).addShared(part, nil, own) })
	} else if into.Len() == 1 && t.distinct() == 1 && !t.IsRagged() {
		all.addRepeated(t.plain().data[0], t.Len())
	} else {
		t = t.plain()
		t.pieces(into, func(piece, into *Tensor, at int) { all.from(at).addShared(piece, nil, into) })
	}
	if t.IsRagged() && all.how == Mean {
		counts := t.counts(into)
		return func(i int) float64 { return counts[i] }
	}
	each := float64(t.Len() / into.Len())
	return func(int) float64 { return each }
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
