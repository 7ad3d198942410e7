//go:build gpu

package cuda

import (
	"slices"

	"loupe/internal/ceil"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// fragment is the words that hold the factors of 8 terms in 16 results: FRAGMENT in kernels/conv.h, twice.
const fragment = 256

// packing is Pack in kernels/conv_pack.cu: how to lay out a convolution's weights for one direction.
type packing struct {
	from, to, fragments, steps, back        int
	ins, outs, rows, cols, strideY, strideX int
}

// packs holds the convolutions' weights as tensor cores read them, rounded and split.
type packs struct {
	list          []packing
	offsets       map[int][2]int // by param: forwards and back
	size, largest int
	at, table     ptr
}

// packable refuses a window that skips so much of its input that the pack for its gradient would be nearly all zeros.
func packable(w tensor.Window) bool {
	return !slices.ContainsFunc(w, func(s tensor.Span) bool { return s.Stride > 4*s.Size })
}

func layOutPacks(g *graph.Graph, weights []int) packs {
	p := packs{offsets: map[int][2]int{}}
	for _, n := range g.Nodes {
		if n.Kind != graph.Conv && n.Kind != graph.WideConv || n.Owner != nil || !packable(n.ConvWindow()) {
			continue
		}
		var offsets [2]int
		y, x := n.ConvWindow()[0], n.ConvWindow()[1]
		for back, sweep := range []sweep{sweepOf(n), sweepBack(n)} {
			steps := ceil.Div(sweep.terms(), 8)
			fragments := ceil.To(sweep.results(), 32) / 16 * steps
			p.list = append(p.list, packing{weights[n.Weight.ID], p.size, fragments, steps, back, n.In[0].Shape.C, n.Shape.C, y.Size, x.Size, y.Stride, x.Stride})
			offsets[back] = p.size
			p.size += fragments * fragment
			p.largest = max(p.largest, fragments)
		}
		p.offsets[n.Weight.ID] = offsets
	}
	return p
}

func (p *packs) of(layer *graph.Node, back bool) ptr {
	return p.at.plus(p.offsets[layer.Weight.ID][bit(back)])
}

func (w *weights) repack(s *session) {
	if p := &w.packs; len(p.list) > 0 {
		s.launch("conv_pack", grid{x: min(ceil.Div(p.largest, threads/32), s.processors), y: len(p.list)}, p.at, w.at, p.table)
	}
}
