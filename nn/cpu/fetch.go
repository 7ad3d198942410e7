package cpu

import (
	"slices"

	"loupe/nn/cpu/kernel"
)

// planFetches finds the values that a stage shares with others. Those are in no near cache when a pass
// first comes to them, so each is fetched during the last product before that.
func (c *compiler) planFetches() {
	for _, s := range c.stages {
		var cold *[]*value
		seen := map[*value]bool{nil: true}
		note := func(values ...*value) {
			for _, v := range values {
				if !seen[v] && !v.local && cold != nil && !v.Flat() {
					*cold = append(*cold, v)
				}
				seen[v] = true
			}
		}
		for _, in := range s.code {
			if in.cold != nil {
				note(in.reads[0])
				cold = in.cold
			}
			note(slices.Concat(in.reads, []*value{in.out, in.also})...)
		}
	}
}

// multiplyFetching computes a batch of products for a region of a map of some height, and fetches the like region of each cold value.
func (w *worker) multiplyFetching(p kernel.Product, cold []*value, r region, frame, height int) {
	if len(cold) == 0 || w.alike || p.Batch < len(cold) {
		w.set.Multiply(&p)
		return
	}
	left := p.Batch
	for i, v := range cold {
		top, bottom := r.y0*v.h/height, min(v.h, r.y1*v.h/height)
		p.Next = w.at(v, r, top, 0, frame*v.frame)
		p.Next = p.Next[:min(len(p.Next), (r.n-1)*v.frame+(bottom-top)*v.row)] // a map may have no border below
		p.Batch = left / (len(cold) - i)
		w.set.Multiply(&p)
		if left -= p.Batch; left > 0 {
			p.Skip(p.Batch)
		}
	}
}
