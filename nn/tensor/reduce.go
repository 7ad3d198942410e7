package tensor

import (
	"fmt"
	"math"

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
	all := newTotals(how, 1)
	t.reduce(all, onePlace)
	switch {
	case how >= Max:
		return float64(all.extremes[0])
	case how == Mean && t.IsRagged():
		return all.sums[0] / t.counts(onePlace)[0]
	}
	return how.finished(all.sums[0], float64(t.Len()))
}

// onePlace is the layout of a single total. Nothing writes to it.
var onePlace = Scalar(0)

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

// Compute implements Fast. Where it can, each thread starts and rounds the totals of its own part, while they are in cache.
func (op Reduce) Compute(shape Shape, in []*Tensor) *Tensor {
	t := in[0]
	out := t.blank(shape.Axes, shape.Sizes)
	scale := op.How.scale(t.Len() / out.Len())
	switch {
	case t.IsRagged() && op.How == Mean:
		Sum.write(out, 1, func(all totals) {
			t.reduce(all, out)
			for i, count := range t.counts(out) {
				all.sums[i] /= count
			}
		})
	case t.IsRagged() || t.unjoined() != nil || out.Len() == 1:
		op.How.write(out, scale, func(all totals) { t.reduce(all, out) })
	default:
		t.folded(out).inParts(func(_ int, part fold) {
			op.How.write(part.into, scale, func(all totals) { all.add(part) })
		})
	}
	return out.marked(t.ragged).cleared()
}

// scale is what the total of so many values is multiplied by.
func (how Reduction) scale(count int) float64 {
	if how == Mean {
		return 1 / float64(count)
	}
	return 1
}

// write fills out, which is one run of memory, with the totals that add makes.
func (how Reduction) write(out *Tensor, scale float64, add func(totals)) {
	values := out.data[:out.Len()]
	if how >= Max {
		add((&totals{extremes: values}).restarted(how, len(values)))
		return
	}
	room := spareTotals.Get().(*totals)
	defer spareTotals.Put(room)
	all, round := room.restarted(how, len(values)), kernel.RoundScaled
	if how == Norm {
		round = kernel.RoundRoot
	}
	add(all)
	kernels.RoundTotals(round, values, all.sums, scale)
}

// folded is t as the values of a reduction. If it is pending it is computed on the way, and not kept.
func (t *Tensor) folded(into *Tensor) fold {
	if c := t.waiting(); c != nil && t.fuses(c) {
		return fold{t, compile(c), into}
	}
	return fold{t.plain(), nil, into}
}

// reduce folds t into one total for each place in the memory of into.
func (t *Tensor) reduce(all totals, into *Tensor) {
	if j := t.unjoined(); j != nil {
		j.pieces(into, func(part, own *Tensor) { all.from(len(into.data) - len(own.data)).addShared(fold{part, nil, own}) })
	} else if t.IsRagged() {
		t.plain().pieces(into, func(piece, into *Tensor, at int) { all.from(at).addShared(fold{piece, nil, into}) })
	} else if into.Len() == 1 && t.distinct() == 1 {
		all.addRepeated(t.plain().data[0], t.Len())
	} else {
		all.addShared(t.folded(into))
	}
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
