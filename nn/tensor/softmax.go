package tensor

import (
	"math"
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
)

// SoftmaxAlong turns logits into probabilities along an axis, or into their logarithms.
type SoftmaxAlong struct {
	Axis string
	Log  bool `json:",omitempty"`
}

func init() {
	Register("softmax", On(SoftmaxAlong{"b", false}, "a 3, b 19"), On(SoftmaxAlong{"a", false}, "a 3, b 19"),
		On(SoftmaxAlong{"b", true}, "a 2, b 70"), On(SoftmaxAlong{"a", true}, "a 3, b 5"))
}

// TakesPadding implements Padded.
func (SoftmaxAlong) TakesPadding() {}

// Shape implements Op.
func (op SoftmaxAlong) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	ShapeOf(in[0]).Find(op.Axis)
	check(in[0].comparable(op.Axis))
	return ShapeOf(in[0])
}

// Reference implements Primitive.
func (op SoftmaxAlong) Reference(out *Tensor, in []*Tensor) {
	out.SetLines(op.Axis, in[0], func(dst, logits []float32) {
		top, sum := float64(slices.Max(logits)), 0.0
		for _, v := range logits {
			sum += math.Exp(float64(v) - top)
		}
		for i, v := range logits {
			dst[i] = float32(math.Exp(float64(v)-top) / sum)
			if op.Log {
				dst[i] = float32(float64(v) - top - math.Log(sum))
			}
		}
	})
}

// Gradient implements Primitive.
func (op SoftmaxAlong) Gradient(_ int, grad, out *Tensor, _ []*Tensor) *Tensor {
	if op.Log {
		return Sub.Of(grad, Mul.Of(Exp.Of(out), Sum.Of(grad, op.Axis)))
	}
	return Mul.Of(out, Sub.Of(grad, Sum.Of(Mul.Of(grad, out), op.Axis)))
}

// Compute implements Fast. It takes parts that are small enough to stay in cache between passes.
func (op SoftmaxAlong) Compute(_ Shape, in []*Tensor) *Tensor {
	t := in[0].plain()
	if t.stride(op.Axis) == 1 && t.Size(op.Axis) >= chunk && !t.IsRagged() {
		return op.ofLongLines(t)
	}
	out := t.blank(t.axes, t.shape).marked(t.ragged)
	cut := t.slowest(func(string) bool { return true })
	if cut < 0 || t.axes[cut] == op.Axis || t.IsRagged() || t.Len() < 2*share {
		op.write(out, t)
		return out.cleared()
	}
	along, each := t.axes[cut], max(1, share*t.shape[cut]/t.Len())
	parallel.Evenly(ceil.Div(t.shape[cut], each), func(i int) { op.write(out.slab(along, i*each, each), t.slab(along, i*each, each)) })
	return out
}

// ofLongLines reads each line for its greatest value and its total while it is in cache, and leaves the rest pending.
func (op SoftmaxAlong) ofLongLines(t *Tensor) *Tensor {
	rest, n := ShapeOf(t).Without(op.Axis), t.Size(op.Axis)
	tops, sums := Blank(rest), Blank(rest)
	t.at(ShapeOf(t).Find(op.Axis), 0).walkShared(tops, n, func(r run) {
		for k := range r.n {
			rest, at := t.data[r.at[0]+k*r.step[0]:], r.at[1]+k*r.step[1]
			line, next := rest[:n], rest[min(r.step[0], len(rest)-n):]
			(&totals{extremes: tops.data[at : at+1]}).restarted(Max, 1).addBlock(block{values: line, cols: n, rows: 1, step: 1})
			total := kernels.TotalOdds(line, tops.data[at], next)
			sums.data[at] = float32(1 / total)
			if op.Log {
				sums.data[at] = float32(math.Log(total))
			}
		}
	})
	in, last := []*Tensor{t, tops, sums}, kernel.Odds
	if op.Log {
		last = kernel.LogOdds
	}
	return (&call{lanes: Kernel(last), in: slices.Clone(in), steps: 1, quick: op.Log}).chained(ShapeOf(t), in)
}

func (op SoftmaxAlong) write(out, logits *Tensor) {
	top := Max.Of(logits, op.Axis)
	shifted := step{Sub.lanes(), [3]int{0, 1}, mostLeaves}
	out.compute(&chain{[]*Tensor{logits, top}, []step{shifted, {Exp.lanes(), [3]int{mostLeaves}, mostLeaves + 1}}})
	sums := Sum.Of(out, op.Axis)
	if op.Log {
		out.compute(&chain{[]*Tensor{logits, top, Log.Of(sums).plain()}, []step{shifted, {Sub.lanes(), [3]int{mostLeaves, 2}, mostLeaves + 1}}})
	} else {
		out.compute(single(Div.lanes(), out, sums))
	}
}

// Softmax turns logits into probabilities along an axis.
func (t *Tensor) Softmax(axis string) (*Tensor, error) { return Apply(SoftmaxAlong{Axis: axis}, t) }

// LogSoftmax gives log probabilities along an axis, however far apart the logits are.
func (t *Tensor) LogSoftmax(axis string) (*Tensor, error) { return Apply(SoftmaxAlong{axis, true}, t) }

// Softmax writes the probabilities of logits to dst, which may be logits. A policy's
// few are summed in float64, and a vocabulary's go through the vector kernel.
func Softmax(dst, logits []float32) {
	if len(logits) > kernel.Align {
		kernels.Softmax(dst[:len(logits)], logits)
		return
	}
	top, sum := slices.Max(logits), 0.0
	for j, v := range logits {
		e := math.Exp(float64(v - top))
		dst[j], sum = float32(e), sum+e
	}
	for j := range logits {
		dst[j] = float32(float64(dst[j]) / sum)
	}
}
