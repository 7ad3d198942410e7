package tensor

import (
	"math"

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

func newTotals(how Reduction, n int) totals {
	if how < Max {
		return totals{how: how, sums: make([]float64, n)}
	}
	extremes := make([]float32, n)
	extremes[0] = float32(math.Inf(2*int(how-Max) - 1))
	return totals{how: how, extremes: repeat(extremes, 1)}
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
	least := ceil.Div(512, max(1, t.strides[cut])) // so that threads read whole runs of memory
	each := max(least, ceil.Div(size, min(32, t.Len()/share)))
	if t.strides[cut] == 1 {
		each = ceil.To(each, kernel.Align)
	}
	parts := ceil.Div(size, each)
	apart := newTotals(s.how, parts)
	parallel.Evenly(parts, func(i int) {
		part, chained := t.slab(axis, i*each, each), c
		if c != nil {
			chained = c.slab(axis, i*each, each)
		}
		if into.Len() == 1 {
			apart.from(i).add(part, chained, into)
		} else {
			own := into.slab(axis, i*each, each)
			s.from(len(into.data)-len(own.data)).add(part, chained, own)
		}
	})
	if into.Len() == 1 {
		s.merge(apart, 1)
	}
}

// merge folds other, which is rows of width totals, into the first width.
func (s totals) merge(other totals, width int) {
	for row := 0; row < len(other.sums); row += width {
		for i, v := range other.sums[row:][:width] {
			s.sums[i] += v
		}
	}
	for row := 0; row < len(other.extremes); row += width {
		for i, v := range other.extremes[row:][:width] {
			s.addOne(i, v)
		}
	}
}

// add folds t into the totals, which are laid out as into is. If there is a chain, that computes t.
func (s totals) add(t *Tensor, c *chain, into *Tensor) {
	if c == nil {
		t.blocks(into, func(r, rows run) { s.addBlock(t.data, r, rows) })
		return
	}
	p := t.chunks(into, c)
	p.run(0, p.count, s.addBlock)
}

func (s totals) addBlock(values []float32, r, rows run) {
	from, to, done := values[r.at[0]:], s.from(r.at[1]), r.n-r.n%kernel.Align
	switch {
	case r.step[0] != 1 || r.step[1] > 1 || done == 0:
		done = 0
	case r.step[1] == 0:
		to.addLines(from, done, rows)
	default:
		to.addRows(from, done, rows)
	}
	for row := 0; row < rows.n && done < r.n; row++ {
		from, at := from[row*rows.step[0]:], row*rows.step[1]
		for i := done; i < r.n; i++ {
			to.addOne(at+i*r.step[1], from[i*r.step[0]])
		}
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

// addRows folds runs of width values into as many totals, lane by lane.
func (s totals) addRows(from []float32, width int, rows run) {
	ops := [...]kernel.Op{Sum: kernel.Total, Mean: kernel.Total, Norm: kernel.Squares, Max: kernel.Greater, Min: kernel.Lesser}
	// Each narrow row would wait for the one before, so several are taken side by side.
	if abreast := 8 * kernel.Align / width; abreast > 1 && rows.n >= 16*abreast && rows.step[0] == width && rows.step[1] == 0 {
		wide := newTotals(s.how, abreast*width)
		wide.run(ops[s.how], from, abreast*width, run{n: rows.n / abreast, step: steps{abreast * width}})
		s.merge(wide, width)
		from, rows.n = from[rows.n/abreast*abreast*width:], rows.n%abreast
	}
	s.run(ops[s.how], from, width, rows)
}

// addLines folds each run of width values into one total.
func (s totals) addLines(from []float32, width int, rows run) {
	ops := [...]kernel.Op{Sum: kernel.LineTotal, Mean: kernel.LineTotal, Norm: kernel.LineSquares, Max: kernel.LineGreatest, Min: kernel.LineLeast}
	s.run(ops[s.how], from, width, rows)
}

func (s totals) run(op kernel.Op, from []float32, width int, rows run) {
	own := kernel.Operand{Data: s.extremes, Step: [4]int{2: rows.step[1]}}
	if s.how < Max {
		own = kernel.Operand{Data: kernel.Doubles(s.sums), Step: [4]int{2: 2 * rows.step[1]}}
	}
	kernels.Run(op, &kernel.Call{N: [3]int{1, 1, rows.n}, Width: width, X: [4]kernel.Operand{own, {Data: from, Step: [4]int{2: rows.step[0]}}, own}})
}
