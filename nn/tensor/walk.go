package tensor

import (
	"math"
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
)

// memoryOrder sorts axes from the slowest in t's memory to the fastest, in room. Those
// that t lacks, or only repeats along, come first.
func (t *Tensor) memoryOrder(room *[MaxAxes]int, axes []string) []int {
	var strides [MaxAxes]int
	order := room[:len(axes)]
	for k, axis := range axes {
		order[k], strides[k] = k, math.MaxInt
		if i := t.find(axis, k); i >= 0 && t.strides[i] != 0 {
			strides[k] = t.strides[i]
		}
		for j := k; j > 0 && strides[order[j-1]] < strides[k]; j-- { // every op sorts, and the library takes longer than a small one
			order[j-1], order[j] = k, order[j-1]
		}
	}
	return order
}

// slowest is the first wanted axis in memory that has more than one index, or -1.
func (t *Tensor) slowest(wanted func(axis string) bool) int {
	for _, i := range t.memoryOrder(new([MaxAxes]int), t.axes) {
		if t.shape[i] > 1 && wanted(t.axes[i]) {
			return i
		}
	}
	return -1
}

// slab is a plain view of up to n indices of an axis.
func (t *Tensor) slab(axis string, from, n int) *Tensor {
	i := slices.Index(t.axes, axis)
	out := t.view(t.axes, slices.Clone(t.shape), t.strides, from*t.strides[i])
	out.shape[i] = min(n, t.shape[i]-from)
	return out
}

// like makes zeros of a valid shape, where t is and laid out as it is.
func (t *Tensor) like(axes []string, shape []int) *Tensor {
	if t.isRemote() {
		return t.zerosOn(t.Device(), Shape{axes, shape})
	}
	return t.arrange(New(axes, shape))
}

// blank is like in the host's memory, for a caller that will write every value.
func (t *Tensor) blank(axes []string, shape []int) *Tensor {
	return t.arrange(dense(AllocDirty(mustCheck(axes, shape)), axes, shape))
}

func (t *Tensor) arrange(out *Tensor) *Tensor {
	stride := 1
	for _, i := range slices.Backward(t.memoryOrder(new([MaxAxes]int), out.axes)) {
		out.strides[i] = stride
		stride *= out.shape[i]
	}
	return out
}

const mostOperands = 2 + mostLeaves

// steps has a number for each operand of a loop.
type steps [mostOperands]int

// run is n values of some tensors: where they start, and their stride.
type run struct {
	n        int
	at, step steps
}

// fewLoops is as many as most tensors need.
const fewLoops = 3

// loops cover t in memory order, with the matching places of the others, which
// repeat along any axis that they lack. There are at least two, innermost first, in room if they fit.
func (t *Tensor) loops(room []run, others ...*Tensor) []run {
	loops := append(room, run{n: 1}) // neighbours are merged where memory allows
	for _, i := range slices.Backward(t.memoryOrder(new([MaxAxes]int), t.axes)) {
		if t.shape[i] == 1 {
			continue
		}
		step, last := steps{t.strides[i]}, &loops[len(loops)-1]
		follows := step[0] == last.n*last.step[0]
		for k, other := range others {
			if j := other.find(t.axes[i], i); j >= 0 && other.shape[j] > 1 {
				step[1+k] = other.strides[j]
			}
			follows = follows && step[1+k] == last.n*last.step[1+k]
		}
		switch {
		case last.n == 1:
			last.n, last.step = t.shape[i], step
		case follows:
			last.n *= t.shape[i]
		default:
			loops = append(loops, run{n: t.shape[i], step: step})
		}
	}
	if len(loops) == 1 {
		loops = append(loops, run{n: 1})
	}
	return loops
}

// passes is how many times some loops go round in all.
func passes(loops []run) int {
	n := 1
	for _, l := range loops {
		n *= l.n
	}
	return n
}

// start is where pass i of some loops begins.
func start(loops []run, i int) (at steps) {
	for j := 0; i > 0; j++ {
		l := &loops[j]
		pass := i % l.n
		for k := 0; pass > 0 && k < len(at); k++ {
			at[k] += pass * l.step[k]
		}
		i /= l.n
	}
	return at
}

// blocks visits each pass of the two innermost loops: rows.n runs, rows.step apart.
func (t *Tensor) blocks(a *Tensor, visit func(first, rows run)) {
	loops := t.loops(make([]run, 0, fewLoops), a)
	for i := range passes(loops[2:]) {
		loops[0].at = start(loops[2:], i)
		visit(loops[0], loops[1])
	}
}

// walk visits each run of the innermost loop.
func (t *Tensor) walk(a *Tensor, visit func(run)) {
	t.blocks(a, func(r, rows run) {
		for range rows.n {
			visit(r)
			r.at[0], r.at[1] = r.at[0]+rows.step[0], r.at[1]+rows.step[1]
		}
	})
}

// walkShared is walk on all threads, which may cut the runs. Each place costs as much as so many values.
func (t *Tensor) walkShared(a *Tensor, cost int, visit func(run)) {
	places := max(1, share/cost)
	if t.Len() <= places {
		t.walk(a, visit)
		return
	}
	loops := t.loops(nil, a)
	whole, outer := loops[0], loops[1:]
	size, total := whole.n, t.Len()
	parallel.Evenly(ceil.Div(total, places), func(part int) {
		for done, end := part*places, min(total, (part+1)*places); done < end; {
			r, skip := whole, done%size
			r.n, r.at = min(size-skip, end-done), start(outer, done/size)
			for k := range 2 {
				r.at[k] += skip * r.step[k]
			}
			visit(r)
			done += r.n
		}
	})
}

// fill copies src into t, which is not yet shared.
func (t *Tensor) fill(src *Tensor) {
	t.walkShared(src, 1, func(r run) {
		to, from := t.data[r.at[0]:], src.data[r.at[1]:]
		if r.step[0] == 1 && r.step[1] == 1 {
			copy(to[:r.n], from)
			return
		}
		for i := range r.n {
			to[i*r.step[0]] = from[i*r.step[1]]
		}
	})
}

// accumulate adds src to t, which is not yet shared.
func (t *Tensor) accumulate(src *Tensor) {
	if t.isRemote() {
		t.Write(Add.deferred(t.Device(), ShapeOf(t), t, src))
		return
	}
	t.walkShared(src, 1, func(r run) {
		to, from := t.data[r.at[0]:], src.data[r.at[1]:]
		if r.step[0] == 1 && r.step[1] == 1 && r.n >= 4*line {
			kernels.Map(kernel.Add, [4][]float32{to[:r.n], to, from})
			return
		}
		for i := range r.n {
			to[i*r.step[0]] += from[i*r.step[1]]
		}
	})
}

// inPieces shares a loop over n values among the threads, if that pays.
func inPieces(n int, visit func(from, to int)) {
	pieces := max(1, min(parallel.Threads(), 4*n/share))
	parallel.For(pieces, func(i int) { visit(i*n/pieces, (i+1)*n/pieces) })
}
