package cpu

import (
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// pool emits a max-pool, which records its choices if a gradient will need them.
func (c *compiler) pool(n *graph.Node, in *value, record bool) (out, which *value) {
	out, op, window := c.newValue(n.Shape), kernel.Pool, n.Op.(ops.Pool).Window
	var reach func(rect) rect
	if record {
		which, op = c.newValue(n.Shape), kernel.PoolWhich
	} else if n.Kind == graph.MaxPool {
		reach = func(r rect) rect { return rect{r.y0 / 2, r.y1/2 + 1, r.x0 / 2, r.x1/2 + 1} }
	}
	c.emit(&instruction{out: out, also: which, reads: []*value{in}, group: c.groupFor(in), split: byRows, reach: reach,
		run: func(w *worker, r region) { w.windows(op, window, r, out, in, which) }})
	return out, which
}

func (c *compiler) poolBack(n *graph.Node, grad, which *value) *value {
	out := c.newValue(n.In[0].Shape)
	return c.emit(&instruction{out: out, reads: []*value{grad, which}, run: func(w *worker, r region) {
		clear(w.at(out, r, 0, 0, 0)[:r.n*out.frame-out.origin])
		w.windows(kernel.PoolBack, n.Op.(ops.Pool).Window, grad.whole(r.first, r.n), grad, out, which)
	}})
}

// band is a run of pooled rows (or columns) whose windows have one shape: they
// start at an offset from their index times the stride, and span that many rows.
type band struct{ from, to, offset, span int }

// bands covers the pooling of size rows. With padding, that is the first window, the whole ones, and
// the last if the edge cuts it.
func bands(s tensor.Span, size int) [3]band {
	if s.Before == 0 {
		return [3]band{{0, s.Places(size), 0, s.Size}}
	}
	whole := max(1, size/2)
	return [3]band{{0, 1, 0, min(size, 2)}, {1, whole, -1, 3}, {whole, (size + 1) / 2, -1, 2}}
}

// windows runs a pooling kernel over region r of small.
func (w *worker) windows(op kernel.Op, spans tensor.Window, r region, small, large, which *value) {
	down, across := spans[0].Stride, spans[1].Stride
	for _, rows := range bands(spans[0], large.h) {
		for _, cols := range bands(spans[1], large.w) {
			part := r
			part.rect = r.intersect(rect{rows.from, rows.to, cols.from, cols.to})
			if part.empty() {
				continue
			}
			window := kernel.Operand{
				Data: w.at(large, r, down*part.y0+rows.offset, across*part.x0+cols.offset, 0),
				Row:  min(rows.span-1, 1) * large.row, Col: min(cols.span-1, 1) * large.pixel,
				Step: [4]int{large.frame, down * large.row, across * large.pixel},
			}
			w.set.Run(op, &kernel.Call{N: [3]int{r.n, part.y1 - part.y0, part.x1 - part.x0}, Width: small.pixel,
				LastRow: (rows.span - 1) * large.row, LastCol: (cols.span - 1) * large.pixel,
				X: [4]kernel.Operand{w.lines(small, part), window, w.lines(which, part)}})
		}
	}
}
