package tensor

import (
	"math"
	"math/bits"
	"slices"
	"sync"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
)

// totals are running results: extremes for Max and Min, and sums for the rest.
type totals struct {
	how      Reduction
	sums     []float64
	extremes []float32
}

func newTotals(how Reduction, n int) totals { return new(totals).restarted(how, n) }

// spareTotals is memory that is likely to be in cache.
var spareTotals = sync.Pool{New: func() any { return new(totals) }}

// restarted gives n totals of nothing, in the memory of s, which grows if it must.
func (s *totals) restarted(how Reduction, n int) totals {
	if how < Max {
		s.sums = slices.Grow(s.sums[:0], n)[:n]
		clear(s.sums)
		return totals{how: how, sums: s.sums}
	}
	s.extremes = slices.Grow(s.extremes[:0], n)[:n]
	s.extremes[0] = float32(math.Inf(2*int(how-Max) - 1))
	return totals{how: how, extremes: repeat(s.extremes, 1)}
}

func (s totals) from(at int) totals {
	return totals{s.how, s.sums[min(at, len(s.sums)):], s.extremes[min(at, len(s.extremes)):]}
}

// fold is values to be reduced, to totals that are laid out as into is. If there is a chain, that computes them.
type fold struct {
	values *Tensor
	chain  *chain
	into   *Tensor
}

// mostParts is how many a fold is cut into at most.
const mostParts = 32

func (f fold) small() bool { return f.values.Len() < 2*share }

// inParts visits parts of f on all threads. It cuts along the slowest axis that into has, or any if that is one value.
func (f fold) inParts(visit func(i int, part fold)) {
	t, cut := f.values, -1
	if !f.small() {
		cut = t.slowest(func(axis string) bool { return f.into.Len() == 1 || f.into.Size(axis) > 0 })
	}
	if cut < 0 {
		visit(0, f)
		return
	}
	axis, size := t.axes[cut], t.shape[cut]
	least := ceil.Div(512, max(1, t.strides[cut]))                        // so that threads read whole runs of memory
	parts := min(mostParts, 1<<max(1, bits.Len(uint(t.Len()/(8*share))))) // a power of two, as threads mostly are
	each := max(least, ceil.Div(size, parts))
	if t.strides[cut] == 1 {
		each = ceil.To(each, kernel.Align)
	}
	parallel.Evenly(ceil.Div(size, each), func(i int) { visit(i, f.slab(axis, i*each, each)) })
}

func (f fold) slab(axis string, from, n int) fold {
	f.values = f.values.slab(axis, from, n)
	if f.chain != nil {
		f.chain = f.chain.slab(axis, from, n)
	}
	if f.into.Len() > 1 {
		f.into = f.into.slab(axis, from, n)
	}
	return f
}

// addShared is add on all threads.
func (s totals) addShared(f fold) {
	switch {
	case f.small():
		s.add(f)
	case f.into.Len() > 1:
		f.inParts(func(_ int, part fold) { s.from(len(f.into.data) - len(part.into.data)).add(part) })
	default:
		apart := newTotals(s.how, mostParts*line) // so that no two share a cache line
		f.inParts(func(i int, part fold) { apart.from(i * line).add(part) })
		for i := range mostParts {
			s.merge(apart.from(i * line))
		}
	}
}

// merge folds the first total of other into that of s.
func (s totals) merge(other totals) {
	if s.how < Max {
		s.sums[0] += other.sums[0]
	} else {
		s.addOne(0, other.extremes[0])
	}
}

// block is rows of cols values at some strides, whose totals lie at strides of their own from one.
type block struct {
	values                    []float32
	cols, rows, step, rowStep int
	at, toStep, toRowStep     int
	// next is what a chain will read after this block, for a sum to fetch meanwhile.
	next [2]*float32
}

func (s totals) add(f fold) {
	t, c, into := f.values, f.chain, f.into
	if c == nil && t.distinct() < t.Len() {
		c = &chain{leaves: []*Tensor{t}}
	}
	if c == nil {
		t.blocks(into, func(r, rows run) {
			s.addBlock(block{values: t.data[r.at[0]:], cols: r.n, rows: rows.n, step: r.step[0], rowStep: rows.step[0],
				at: r.at[1], toStep: r.step[1], toRowStep: rows.step[1]})
		})
		return
	}
	t.computeAlone(into, c, s.addBlock)
}

func (s totals) addBlock(b block) {
	if b.rowStep == b.cols*b.step && b.toRowStep == b.cols*b.toStep {
		b.cols, b.rows = b.cols*b.rows, 1
	}
	to, done := s.from(b.at), b.cols-b.cols%kernel.Align
	switch {
	case b.step == 1 && b.toStep == 0 && b.toRowStep == 1 && done < b.cols && b.cols < shortLine && b.rows >= kernel.Align:
		to.addShortLines(b)
		return
	case b.step != 1 || b.toStep > 1 || done == 0:
		done = 0
	case b.toStep == 0:
		to.addLines(b, done)
	default:
		to.addRows(b, done)
	}
	for row := 0; row < b.rows && done < b.cols; row++ {
		from, at := b.values[row*b.rowStep:], row*b.toRowStep
		for i := done; i < b.cols; i++ {
			to.addOne(at+i*b.toStep, from[i*b.step])
		}
	}
}

// addLines folds the first width values of each row into one total. Rows of a few vectors go four at a time.
func (s totals) addLines(b block, width int) {
	if fours := b.rows / 4; fours > 0 && b.toRowStep == 1 && width <= 2*kernel.LineRun {
		kernels.Run(fourKernels[s.how], &kernel.Call{N: [3]int{1, 1, fours}, Width: width,
			X: [4]kernel.Operand{s.operand(4), {Data: b.values, Row: b.rowStep, Step: [4]int{2: 4 * b.rowStep}}}})
		if b.rows%4 == 0 {
			return
		}
		s, b.values, b.rows = s.from(4*fours), b.values[4*fours*b.rowStep:], b.rows%4
	}
	s.run(lineKernels[s.how], b, width)
}

// Lines below this length that are not whole vectors are quicker to turn into columns.
const shortLine = 48

// addShortLines folds each row into its own total, by way of their transpose.
func (s totals) addShortLines(b block) {
	const most = 64 // rows at a time
	r := rooms.Get().(*room)
	defer rooms.Put(r)
	turned := r.register(0, most*b.cols)
	for top := 0; top < b.rows; top += most {
		rows := min(most, b.rows-top)
		kernels.Transpose(turned, most, b.values[top*b.rowStep:], b.rowStep, rows, b.cols)
		s.from(top).addBlock(block{values: turned, cols: rows, rows: b.cols, step: 1, rowStep: most, toStep: 1})
	}
}

// addRepeated folds n copies of a value into the first total.
func (s totals) addRepeated(v float32, n int) {
	if s.how >= Max {
		s.addOne(0, v)
	} else if s.how == Norm {
		s.sums[0] += float64(n) * float64(v) * float64(v)
	} else {
		s.sums[0] += float64(n) * float64(v)
	}
}

func (s *totals) addOne(at int, v float32) {
	switch s.how {
	case Sum, Mean:
		s.sums[at] += float64(v)
	case Norm:
		s.sums[at] += float64(v) * float64(v)
	case Max:
		s.extremes[at] = max(s.extremes[at], v)
	case Min:
		s.extremes[at] = min(s.extremes[at], v)
	}
}

// These fold a run of values into as many totals, lane by lane; many such runs at once; a run into one total; and four runs into four.
var (
	laneKernels   = [...]kernel.Op{Sum: kernel.Total, Mean: kernel.Total, Norm: kernel.Squares, Max: kernel.Greater, Min: kernel.Lesser}
	columnKernels = [...]kernel.Op{Sum: kernel.ColumnTotal, Mean: kernel.ColumnTotal, Norm: kernel.ColumnSquares, Max: kernel.ColumnGreatest, Min: kernel.ColumnLeast}
	lineKernels   = [...]kernel.Op{Sum: kernel.LineTotal, Mean: kernel.LineTotal, Norm: kernel.LineSquares, Max: kernel.LineGreatest, Min: kernel.LineLeast}
	fourKernels   = [...]kernel.Op{Sum: kernel.FourTotals, Mean: kernel.FourTotals, Norm: kernel.FourSquares, Max: kernel.FourGreatest, Min: kernel.FourLeast}
)

// addRows folds the first width values of each row into as many totals. If all rows share those, it
// goes down as many rows at a time as stay in cache, or if they are wide as a prefetcher can follow.
func (s totals) addRows(b block, width int) {
	if b.toRowStep != 0 {
		s.run(laneKernels[s.how], b, width)
		return
	}
	band := max(4, chunk/max(width, b.rowStep)/4*4)
	ahead := 4 * min(band, b.rows) * b.rowStep
	for top := 0; top < b.rows; top += band {
		kernels.Run(columnKernels[s.how], &kernel.Call{N: [3]int{1, 1, 1}, Width: width, Segments: min(band, b.rows-top), Ahead: ahead,
			X: [4]kernel.Operand{s.operand(0), {Data: b.values[top*b.rowStep:], Row: b.rowStep}}})
	}
}

func (s totals) operand(step int) kernel.Operand {
	if s.how < Max {
		return kernel.Operand{Data: kernel.Doubles(s.sums), Step: [4]int{2: 2 * step}}
	}
	return kernel.Operand{Data: s.extremes, Step: [4]int{2: step}}
}

func (s totals) run(op kernel.Op, b block, width int) {
	own := s.operand(b.toRowStep)
	kernels.Run(op, &kernel.Call{N: [3]int{1, 1, b.rows}, Width: width, Next: b.next, X: [4]kernel.Operand{own, {Data: b.values, Step: [4]int{2: b.rowStep}}, own}})
}
