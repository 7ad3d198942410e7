package cpu

import (
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// pool emits a max-pool, which records its choices if a gradient will need them.
func (c *compiler) pool(in *value, shape graph.Shape, record bool) (out, which *value) {
	out, op := c.newValue(shape), kernel.Pool
	reach := func(r rect) rect { return rect{r.y0 / 2, r.y1/2 + 1, r.x0 / 2, r.x1/2 + 1} }
	if record {
		which, op, reach = c.newValue(shape), kernel.PoolWhich, nil
	}
	c.emit(&instruction{out: out, also: which, reads: []*value{in}, group: c.groupFor(in), split: byRows, reach: reach,
		run: func(w *worker, r region) { w.windows(op, r, out, in, which) }})
	return out, which
}

func (c *compiler) poolBack(grad, which *value, shape graph.Shape) *value {
	out := c.newValue(shape)
	return c.emit(&instruction{out: out, reads: []*value{grad, which}, run: func(w *worker, r region) {
		clear(w.at(out, r, 0, 0, 0)[:r.n*out.frame-out.origin])
		w.windows(kernel.PoolBack, grad.whole(r.first, r.n), grad, out, which)
	}})
}

// band is a run of pooled rows (or columns) whose windows have one shape: they
// start at an offset from twice their index, and span that many rows.
type band struct{ from, to, offset, span int }

// bands covers the pooling of size rows: the first window, the whole ones, and
// the last if the edge cuts it.
func bands(size int) [3]band {
	whole := max(1, size/2)
	return [3]band{{0, 1, 0, min(size, 2)}, {1, whole, -1, 3}, {whole, (size + 1) / 2, -1, 2}}
}

// windows runs a pooling kernel over region r of small.
func (w *worker) windows(op kernel.Op, r region, small, large, which *value) {
	for _, rows := range bands(large.h) {
		for _, cols := range bands(large.w) {
			part := r
			part.rect = r.intersect(rect{rows.from, rows.to, cols.from, cols.to})
			if part.empty() {
				continue
			}
			window := kernel.Operand{
				Data: w.at(large, r, 2*part.y0+rows.offset, 2*part.x0+cols.offset, 0),
				Row:  min(rows.span-1, 1) * large.row, Col: min(cols.span-1, 1) * large.pixel,
				Step: [4]int{large.frame, 2 * large.row, 2 * large.pixel},
			}
			w.set.Run(op, &kernel.Call{N: [3]int{r.n, part.y1 - part.y0, part.x1 - part.x0}, Width: small.pixel,
				LastRow: (rows.span - 1) * large.row, LastCol: (cols.span - 1) * large.pixel,
				X: [4]kernel.Operand{w.lines(small, part), window, w.lines(which, part)}})
		}
	}
}
