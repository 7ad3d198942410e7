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

// addShared is add on all threads. It cuts t along its slowest axis that into has, if there is one.
func (s totals) addShared(t *Tensor, c *chain, into *Tensor) {
	cut := t.slowest(func(axis string) bool { return into.Len() == 1 || into.Size(axis) > 0 })
	if cut < 0 || t.Len() < 2*share {
		s.add(t, c, into)
		return
	}
	axis, size := t.axes[cut], t.shape[cut]
	least := ceil.Div(512, max(1, t.strides[cut]))                                            // so that threads read whole runs of memory
	each := max(least, ceil.Div(size, min(32, 1<<max(1, bits.Len(uint(t.Len()/(8*share))))))) // a power of two, as threads mostly are
	if t.strides[cut] == 1 {
		each = ceil.To(each, kernel.Align)
	}
	parts := ceil.Div(size, each)
	apart := newTotals(s.how, parts*line) // so that no two share a cache line
	parallel.Evenly(parts, func(i int) {
		part, chained := t.slab(axis, i*each, each), c
		if c != nil {
			chained = c.slab(axis, i*each, each)
		}
		if into.Len() == 1 {
			apart.from(i*line).add(part, chained, into)
		} else {
			own := into.slab(axis, i*each, each)
			s.from(len(into.data)-len(own.data)).add(part, chained, own)
		}
	})
	if into.Len() == 1 {
		s.merge(apart)
	}
}

// merge folds all of other into the first total.
func (s totals) merge(other totals) {
	for _, v := range other.sums {
		s.sums[0] += v
	}
	for _, v := range other.extremes {
		s.addOne(0, v)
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

// add folds t into the totals, which are laid out as into is. If there is a chain, that computes t.
func (s totals) add(t *Tensor, c *chain, into *Tensor) {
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
	p := t.chunks(into, c)
	p.run(0, p.count, s.addBlock)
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
		to.run(lineKernels[s.how], b, done)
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

// These fold a run of values into as many totals, lane by lane; many such runs at once; and a run into one total.
var (
	laneKernels   = [...]kernel.Op{Sum: kernel.Total, Mean: kernel.Total, Norm: kernel.Squares, Max: kernel.Greater, Min: kernel.Lesser}
	columnKernels = [...]kernel.Op{Sum: kernel.ColumnTotal, Mean: kernel.ColumnTotal, Norm: kernel.ColumnSquares, Max: kernel.ColumnGreatest, Min: kernel.ColumnLeast}
	lineKernels   = [...]kernel.Op{Sum: kernel.LineTotal, Mean: kernel.LineTotal, Norm: kernel.LineSquares, Max: kernel.LineGreatest, Min: kernel.LineLeast}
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
