package cpu

import (
	"slices"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// flatten turns a map into a vector or, for its gradient, a vector into a map.
func (c *compiler) flatten(in *value, shape graph.Shape) *value {
	out := c.newValue(shape)
	image, flat := in, out
	if in.Flat() {
		image, flat = out, in
	}
	return c.emit(&instruction{out: out, reads: []*value{in}, group: c.groupFor(image), run: func(w *worker, r region) {
		for f := range r.n {
			for y := range image.h {
				pixels := Matrix{w.at(image, r, y, 0, f*image.frame), image.w, image.C, image.pixel, 1}
				features := Matrix{w.at(flat, r, 0, 0, f*flat.frame+y*image.w), image.w, image.C, 1, image.h * image.w}
				if out == flat {
					features.CopyFrom(pixels)
				} else {
					pixels.CopyFrom(features)
				}
			}
		}
	}})
}

// linear emits in times the weights, plus sum if there is one, or else the bias.
func (c *compiler) linear(in, sum *value, shape graph.Shape, weights *pack) *value {
	out := c.newValue(shape)
	return c.emit(&instruction{out: out, reads: []*value{in, sum}, split: byChannels, run: func(w *worker, r region) {
		p := weights.product(r, w.set.EvenRows(r.n, min(weights.panel, r.c1-r.c0)))
		p.A = kernel.Operand{Data: w.at(in, r, 0, 0, 0), Row: in.frame, Col: 1, Step: [4]int{weights.k}}
		if weights.rounded() {
			words := in.frame / 2
			p.A = kernel.Operand{Data: w.floats(p.M * words), Row: words, Col: 1, Step: [4]int{weights.words(weights.k)}}
			w.set.Round(p.A.Data, w.at(in, r, 0, 0, 0)[:r.n*in.frame])
		}
		p.C = kernel.Operand{Data: w.at(out, r, 0, 0, r.c0), Row: out.frame}
		p.Add = p.C
		for f := range p.M {
			start := weights.bias[r.c0:]
			if sum != nil && f < r.n {
				start = w.at(sum, r, 0, 0, f*sum.frame+r.c0)
			}
			copy(p.C.Data[f*out.frame:][:p.N], start)
		}
		if r.n > 1 || weights.rounded() {
			w.set.Multiply(&p)
		} else {
			w.multiplySparse(&p)
		}
	}})
}

// multiplySparse is Multiply for one row that adds to C. Its time goes in
// fetching weights, so it skips those of the inputs that a ReLU zeroed.
func (w *worker) multiplySparse(p *kernel.Product) {
	w.terms = slices.Grow(w.terms[:0], p.K)
	for b := range p.Batch {
		terms := kernel.Terms(w.terms, p.A.Data[b*p.K:][:p.K], p.B.Row)
		for j := 0; j < p.N; j += p.Panel {
			w.set.AddTerms(p.C.Data[j:][:p.Panel], terms, p.B.Data[b*p.B.Step[0]+j/p.Panel*p.B.Col:])
		}
	}
}

// linearGradient saves a layer's inputs and output gradients. Its weights are
// too many to keep a sum for each shard, so the tally multiplies a whole wave.
func (c *compiler) linearGradient(layer *graph.Node, in, grad *value) {
	index := len(c.linears)
	c.linears = append(c.linears, layer)
	c.emit(&instruction{reads: []*value{in, grad}, group: c.shard, run: func(w *worker, r region) {
		for i, v := range [...]*value{in, grad} {
			rows := w.tally.linears[index][i].View(w.index*w.program.shard, w.index*w.program.shard+r.n, 0, v.C)
			rows.CopyFrom(Matrix{w.at(v, r, 0, 0, 0), r.n, v.C, v.frame, 1})
		}
	}})
}
