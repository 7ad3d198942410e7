package tensor

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
)

const (
	// chunk is how many values a function gets at once: two such runs fit the first-level cache.
	chunk = 4096
	// period is as much as a function gets of an input that repeats, which leaves that cache to the others.
	period = 512
	// share is the fewest values that are worth handing to another thread.
	share = 1 << 15
	// A chain has at most so many steps, and reads at most so many tensors.
	mostSteps, mostLeaves = 12, 10
)

// pending is a function that has not been applied yet.
type pending struct {
	// call is dropped once there is a value, so that its inputs can be collected.
	call  atomic.Pointer[call]
	once  sync.Once
	value *Tensor
	// joint is set in place of a call if it is large tensors that have not been joined yet.
	joint atomic.Pointer[joint]
	// fused counts the chains that have computed it on the way.
	fused atomic.Int32
}

// fuses reports whether another chain should compute a waiting t on the way. If not, it is time to keep t.
func (t *Tensor) fuses(c *call) bool {
	times := t.pending.fused.Add(1)
	return times == 1 || times <= 3 && c.quick && c.steps <= 2
}

// quick reports whether f takes less time than fetching its result would.
func (f Function) quick() bool {
	return f == Add || f == Sub || f == Mul || f == Neg || f == Abs || f == ReLU
}

type call struct {
	lanes         Lanes
	in            []*Tensor
	steps, leaves int  // bounds on those of its chain
	quick         bool // so are all its steps
}

// waiting gives t's call, if that has not run.
func (t *Tensor) waiting() *call {
	if t.pending == nil {
		return nil
	}
	return t.pending.call.Load()
}

// chained applies f, or leaves that until the result is read.
func (f Function) chained(shape Shape, in []*Tensor) *Tensor {
	c := f.call(untracked(in), shape.Len())
	c.quick = f.quick()
	return c.chained(shape, in)
}

func (c *call) chained(shape Shape, in []*Tensor) *Tensor {
	size := shape.Len()
	for i, x := range c.in {
		before := x.waiting()
		if before == nil || x.Len() < size || c.steps+before.steps > mostSteps || c.leaves+before.leaves+len(c.in)-1-i > mostLeaves {
			c.in[i], c.leaves = x.plain(), c.leaves+1
		} else {
			c.steps, c.leaves, c.quick = c.steps+before.steps, c.leaves+before.leaves, c.quick && before.quick
		}
	}
	lead := c.in[0]
	for _, x := range c.in[1:] {
		if x.distinct() > lead.distinct() {
			lead = x
		}
	}
	out := lead.arrange(dense(nil, shape.Axes, shape.Sizes))
	lengths := Must(joined(in...))
	if size < chunk || len(lengths.lengths) > 0 {
		out.data = AllocDirty(size)
		return out.compute(compile(c)).marked(lengths).cleared()
	}
	out.pending = new(pending)
	out.pending.call.Store(c)
	return out
}

// call folds a number that is added or multiplied by into the kernel, which then has one run less to read.
func (f Function) call(in []*Tensor, size int) *call {
	if f == Add || f == Mul || f == Sub {
		x, number := in[0], in[1]
		if f != Sub && x.distinct() == 1 {
			x, number = number, x
		}
		if number.distinct() == 1 && x.Len() == size && size >= chunk {
			v := number.plain().data[0]
			shift, scale := v, float32(1)
			switch f {
			case Sub:
				shift = -v
			case Mul:
				shift, scale = minusZero, v
			}
			return &call{lanes: affine(shift, scale), in: []*Tensor{x}, steps: 1}
		}
	}
	return &call{lanes: f.lanes(), in: slices.Clone(in), steps: 1}
}

// distinct counts the values of t, less those that only repeat.
func (t *Tensor) distinct() int {
	n := 1
	for i, size := range t.shape {
		if t.strides[i] != 0 {
			n *= size
		}
	}
	return n
}

// plain is t as float32 values in the host's memory, with no history.
func (t *Tensor) plain() *Tensor {
	switch p := t.pending; {
	case p != nil:
		t.SettleIn(AllocDirty)
		return p.value
	case t.remote != nil:
		return t.fetched()
	case t.buffer != nil:
		return t.widened()
	case t.data == nil:
		Failf("this tensor has no values: it stands for one of a network that is being defined")
	}
	return t.Detach()
}

// SettleIn computes t now if it is pending, in memory that room gives, and reports whether it did.
func (t *Tensor) SettleIn(room func(values int) []float32) (computed bool) {
	if p := t.pending; p != nil {
		p.once.Do(func() {
			p.value = &Tensor{axes: t.axes, shape: t.shape, strides: t.strides, data: room(t.Len())}
			if j := p.joint.Load(); j != nil {
				j.pieces(p.value, func(part, into *Tensor) { into.fill(part) })
			} else {
				p.value.compute(compile(p.call.Load()))
			}
			computed = true
			p.call.Store(nil)
			p.joint.Store(nil)
		})
	}
	return computed
}

// Settle computes t now if it is pending, and returns it. Call it before changing memory that t was made from.
func (t *Tensor) Settle() *Tensor {
	if t.pending == nil {
		return t
	} else if value := t.plain(); t.origin == nil {
		return value
	}
	return t
}

// chain is some functions to apply in one loop. Each step reads leaves and registers, and
// writes a register. Operands number the leaves from 0, and the registers from mostLeaves.
type chain struct {
	leaves []*Tensor
	steps  []step
}

type step struct {
	lanes Lanes
	in    [3]int
	out   int
}

// single is the chain of one function.
func single(lanes Lanes, in ...*Tensor) *chain {
	return compile(&call{lanes: lanes, in: in, steps: 1, leaves: len(in)})
}

func compile(last *call) *chain {
	c := &chain{make([]*Tensor, 0, last.leaves), make([]step, 0, last.steps)}
	c.emit(last, new([mostSteps]*call))
	c.allocate()
	return c
}

// emit adds a call after those that it reads, and gives its operand. calls has that of each step so far.
func (c *chain) emit(next *call, calls *[mostSteps]*call) int {
	if done := slices.Index(calls[:len(c.steps)], next); done >= 0 {
		return mostLeaves + done
	}
	s := step{lanes: next.lanes}
	for i, x := range next.in {
		if before := x.waiting(); before != nil && (slices.Contains(calls[:len(c.steps)], before) || x.fuses(before)) {
			s.in[i] = c.emit(before, calls)
		} else if s.in[i] = slices.Index(c.leaves, x.plain()); s.in[i] < 0 {
			s.in[i], c.leaves = len(c.leaves), append(c.leaves, x.plain())
		}
	}
	calls[len(c.steps)] = next
	c.steps = append(c.steps, s)
	return mostLeaves + len(c.steps) - 1
}

// allocate gives each step, whose operands so far number the steps, a register that no later step reads.
func (c *chain) allocate() {
	var lastRead, busyUntil [mostLeaves + mostSteps]int
	for i, s := range c.steps {
		for _, x := range s.in {
			lastRead[x] = i
		}
	}
	for i := range c.steps {
		s := &c.steps[i]
		for k, x := range s.in {
			if x >= mostLeaves {
				s.in[k] = c.steps[x-mostLeaves].out
			}
		}
		s.out = mostLeaves
		for busyUntil[s.out] > i {
			s.out++
		}
		busyUntil[s.out] = lastRead[mostLeaves+i]
	}
}

// slab is c on up to n indices of an axis.
func (c *chain) slab(axis string, from, n int) *chain {
	part := &chain{slices.Clone(c.leaves), c.steps}
	for i, x := range c.leaves {
		if x.Size(axis) > 1 {
			part.leaves[i] = x.slab(axis, from, n)
		}
	}
	return part
}

// compute writes all of t, which is dense and not yet shared, on all threads, and returns it.
func (t *Tensor) compute(c *chain) *Tensor {
	if t.Len() < 2*share {
		t.computeAlone(t, c, nil)
		return t
	}
	p := t.chunks(nil, t, c)
	runs := min(8*parallel.Threads(), t.Len()/share)
	parallel.Evenly(runs, func(i int) { p.run(i*p.count/runs, (i+1)*p.count/runs, nil) })
	return t
}

// computeAlone runs a chain on this thread: into t, or if there is a sink, for that.
func (t *Tensor) computeAlone(into *Tensor, c *chain, sink func(block)) {
	p := t.chunks(make([]run, 0, fewLoops), into, c)
	p.run(0, p.count, sink)
}

// chunks cuts the two innermost loops over a result into rectangles, each of which is one run of its memory.
type chunks struct {
	*chain
	result      []float32
	inner, next run
	cols, rows  int   // of a whole rectangle
	outer       []run // the loops over rectangles
	count       int
	whole       [mostLeaves + mostSteps]bool // the operands that a function takes first, which may not be cut to a period
}

// chunks covers t. The operands of its loops are t, into and then the leaves.
func (t *Tensor) chunks(room []run, into *Tensor, c *chain) chunks {
	all := [mostOperands]*Tensor{into}
	loops := t.loops(room, append(all[:1], c.leaves...)...)
	p := chunks{chain: c, result: t.data, inner: loops[0], next: loops[1], outer: loops}
	p.cols = min(p.inner.n, chunk)
	p.rows = min(p.next.n, chunk/p.cols)
	for level, size := range [...]int{p.cols, p.rows} {
		l := &p.outer[level]
		l.n = ceil.Div(l.n, size)
		for k := range l.step {
			l.step[k] *= size
		}
	}
	p.count, p.whole[0] = passes(p.outer), true
	for _, s := range c.steps {
		p.whole[s.in[0]] = true
	}
	return p
}

// room is one thread's registers, and its copies of the leaves that are not one run. A copy is reused while its leaf repeats.
type room struct {
	values []float32
	staged [mostLeaves]struct{ at, cols, rows int }
}

var rooms = sync.Pool{New: func() any { return &room{values: Alloc((mostLeaves + mostSteps) * (chunk + line))} }}

func (r *room) register(i, n int) []float32 { return r.values[i*(chunk+line):][:n] }

// run computes some rectangles: into the result, or if there is a sink, for that.
func (p *chunks) run(from, to int, sink func(block)) {
	r := rooms.Get().(*room)
	defer rooms.Put(r)
	clear(r.staged[:])
	var x [mostLeaves + mostSteps][]float32
	for i := from; i < to; i++ {
		at, across := start(p.outer, i), p.outer[0].n
		cols, rows := min(p.cols, p.inner.n-i%across*p.cols), min(p.rows, p.next.n-i/across%p.outer[1].n*p.rows)
		var next [2][]float32
		for k, leaf := range p.leaves {
			x[k] = p.leaf(k, r, at[2+k], cols, rows)
			if after := at[2+k] + cols*rows; after+chunk <= len(leaf.data) && &x[k][0] == &leaf.data[at[2+k]] {
				next[0], next[1] = leaf.data[after:], next[0]
			}
		}
		dst := x[0]
		for k, s := range p.steps {
			dst = r.register(s.out, cols*rows)
			if k == len(p.steps)-1 && sink == nil {
				dst = p.result[at[0]:][:cols*rows]
			}
			s.lanes(dst, x[s.in[0]], x[s.in[1]], x[s.in[2]])
			x[s.out] = dst
			if len(p.steps) > 1 && next[0] != nil {
				fetchPart(next, k, len(p.steps)+1)
			}
		}
		if sink != nil {
			sink(block{dst, cols, rows, 1, cols, at[1], p.inner.step[1], p.next.step[1], [2]*float32{unsafe.SliceData(next[0]), unsafe.SliceData(next[1])}})
		}
	}
}

// fetchPart starts to fetch one part in so many of the next chunk of one or two leaves, to arrive during the next step.
func fetchPart(next [2][]float32, part, parts int) {
	if next[1] == nil {
		next[1] = next[0]
	}
	size := chunk / parts / line * line
	kernels.Run(kernel.Fetch, &kernel.Call{N: [3]int{1, 1, 1}, Width: size, X: [4]kernel.Operand{1: {Data: next[0][part*size:]}, 2: {Data: next[1][part*size:]}}})
}

func (p *chunks) leaf(k int, r *room, at, cols, rows int) []float32 {
	from, step, rowStep := p.leaves[k].data[at:], p.inner.step[2+k], p.next.step[2+k]
	if repeats := !p.whole[k] && cols*rows > period && (rowStep == 0 || rows == 1); repeats && step == 0 {
		cols, rows = period, 1
	} else if repeats && period%cols == 0 {
		rows = period / cols
	}
	if (step == 1 || cols == 1) && (rowStep == cols || rows == 1) {
		return from[:cols*rows]
	}
	values, s := r.register(k, cols*rows), &r.staged[k]
	if s.at == at && s.cols == cols && s.rows == rows {
		return values
	}
	s.at, s.cols, s.rows = at, cols, rows
	for r := range rows {
		row, from := values[r*cols:][:cols], from[r*rowStep:]
		switch {
		case r == 1 && rowStep == 0:
			return repeat(values, cols)
		case step == 1:
			copy(row, from)
		case step == 0 && cols >= line:
			v := from[0]
			*(*[line]float32)(row) = [line]float32{v, v, v, v, v, v, v, v, v, v, v, v, v, v, v, v}
			repeat(row, line)
		default:
			for j := range row {
				row[j] = from[j*step]
			}
		}
	}
	return values
}

// repeat fills values with copies of the first n.
func repeat(values []float32, n int) []float32 {
	for n < len(values) {
		n += copy(values[n:], values[:n])
	}
	return values
}
