//go:build gpu

package cuda

import (
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// This file has the matrices that a model was loaded with, which stay apart from the weights that can be trained.
// Each has a row for every output. They are in bfloat16 if they came in that, and otherwise in float32.

// packedLayer gives such a matrix, with its bias.
func (w *weights) packedLayer(p *graph.Param) (_ layer, packed bool) {
	w = w.owner(p)
	if w.layers == nil {
		return layer{}, false
	}
	return w.layers[p.ID], w.layers[p.ID].outs > 0
}

// follows reports whether l could be more outputs of an earlier layer.
func (l layer) follows(earlier layer) bool {
	return l.outs > 0 && l.group == earlier.group && l.weights == earlier.weights.from(earlier.outs*earlier.ins)
}

// packedUse is a matrix as some node uses it.
type packedUse struct {
	weight, bias *graph.Param
	inByOut      bool
}

func (u packedUse) sizes() (outs, ins int) {
	return u.weight.Shape[bit(u.inByOut)], u.weight.Shape[bit(!u.inByOut)]
}

// packedGroups lists the matrices. Those of neighbouring dense layers with one input are a group, which one product can serve.
func packedGroups(g *graph.Graph, first int) (groups [][]packedUse) {
	listed := map[*graph.Param]bool{}
	isNew := func(p *graph.Param) bool {
		was := listed[p]
		listed[p] = true
		return !was && p.Packed != nil && p.ID >= first
	}
	var last *graph.Node
	for _, n := range g.Nodes {
		if n.Kind != graph.Dense || !isNew(n.Weight) {
			continue
		}
		use := packedUse{n.Weight, n.Bias, n.InByOut}
		if last != nil && last.In[0] == n.In[0] && (last.Bias == nil) == (n.Bias == nil) && last.Weight.Packed.Type() == n.Weight.Packed.Type() {
			groups[len(groups)-1] = append(groups[len(groups)-1], use)
		} else {
			groups = append(groups, []packedUse{use})
		}
		last = n
	}
	for _, p := range slices.DeleteFunc(slices.Clone(g.Params), func(p *graph.Param) bool { return !isNew(p) }) {
		groups = append(groups, []packedUse{{weight: p}})
	}
	return groups
}

// sendPacked copies them to the device, and gives the buffers.
func (w *weights) sendPacked(s *session, g *graph.Graph) (buffers []ptr) {
	for number, group := range packedGroups(g, w.inherited) {
		if w.layers == nil {
			w.layers = make([]layer, len(g.Params))
		}
		packed := group[0].weight.Packed
		all := layer{group: number + 1}
		var biases []float32
		for _, use := range group {
			outs, ins := use.sizes()
			all.outs, all.ins = all.outs+outs, ins
			if use.bias != nil {
				biases = append(biases, use.bias.Data...)
			}
		}
		half, rows := packed.Type() == tensor.BFloat16 && all.ins%viewAlignment == 0, ceil.To(all.outs, viewAlignment)+viewAlignment
		all.weights, all.exact, all.bias = s.newRows(rows, all.ins, half), !half || !packed.Rounds(), upload(s, biases)
		s.combine(all.weights.from(all.outs*all.ins).at, (rows-all.outs)*all.ins/(1+bit(half)), term{}, term{}, term{}, 0) // for applyPadded
		if !all.exact && biases != nil {
			all.halfBias = s.alloc(rows / 2)
			s.launch("place", each(all.outs), view{at: all.halfBias, half: true}, all.outs, all.bias, all.outs, 1)
		}
		buffers, w.rounded = append(buffers, all.weights.at, all.bias, all.halfBias), w.rounded || !all.exact
		first := 0
		for _, use := range group {
			outs, _ := use.sizes()
			w.layers[use.weight.ID], first = all.columns(first, outs), first+outs
			s.sendMatrix(w.layers[use.weight.ID].weights, use)
		}
	}
	if buffers != nil {
		s.wait() // few_rows reads them before the kernels ahead of it have ended
	}
	return buffers
}

func (s *session) sendMatrix(to view, use packedUse) {
	const pieceFloats, taskRows = 4 << 20, 64
	rows, cols := use.weight.Shape[0], use.weight.Shape[1]
	piece := min(rows, ceil.To(ceil.Div(pieceFloats, cols), taskRows))
	values, step := tensor.AllocDirty(piece*cols), 1
	if use.inByOut {
		to.row, step = 1, to.row
	}
	for first := 0; first < rows && s.err == nil; first += piece {
		n := min(piece, rows-first)
		parallel.For(ceil.Div(n, taskRows), func(i int) {
			use.weight.Packed.Rows(values[i*taskRows*cols:min(n, (i+1)*taskRows)*cols], first+i*taskRows)
		})
		sent := upload(s, values[:n*cols])
		s.launch("place", each(n*cols), to.from(first*to.row), n*cols, sent, cols, step)
		s.free(sent)
	}
}
