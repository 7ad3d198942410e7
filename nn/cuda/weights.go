//go:build gpu

package cuda

import (
	"slices"

	"loupe/internal/ceil"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// weights is a graph's parameters on the device. They lie end to end, as do
// their gradients and an optimiser's moments, so one launch can cover them all.
type weights struct {
	offsets []int // by param, or -1 for one that is packed or inherited
	size    int
	at      ptr
	// version is that of the graph when they were copied from it, and ahead says
	// that they have been trained since.
	version int
	ahead   bool

	packs packs

	// layers has by param the matrices that are packed, and rounded says that some have their products in bfloat16.
	layers  []layer
	rounded bool
	// The first params, so many as are inherited, are those of a parent.
	parent    *weights
	inherited int
	// buffers are all that these have on the device.
	buffers []ptr
}

// alignment is the floats that each parameter is padded to.
const alignment = 64

// layOut places the weights, unless they have their places. Those change when packed ones are widened.
func (e *Engine) layOut(s *session) {
	g, w := e.graph, &e.weights
	if w.offsets != nil && !slices.ContainsFunc(g.Params[w.inherited:], func(p *graph.Param) bool { return (p.Packed != nil) != (w.offsets[p.ID] < 0) }) {
		return
	}
	for _, at := range append(w.buffers, e.grads) {
		s.pool.disown(at)
	}
	*w, e.grads = weights{offsets: slices.Repeat([]int{-1}, len(g.Params))}, null
	if e.parent != nil {
		w.parent, w.inherited = &e.parent.weights, len(e.parent.graph.Params)
	}
	for _, p := range g.Params[w.inherited:] {
		if p.Packed == nil {
			w.offsets[p.ID], w.size = w.size, w.size+ceil.To(p.Len(), alignment)
		}
	}
	w.packs = layOutPacks(g, w.offsets)
}

func (w *weights) owner(p *graph.Param) *weights {
	for p.ID < w.inherited {
		w = w.parent
	}
	return w
}

// part is a parameter's place in a buffer that is laid out as the weights are.
func (w *weights) part(all ptr, p *graph.Param) ptr {
	if p == nil {
		return null
	}
	return all.plus(w.offsets[p.ID])
}

func (w *weights) of(p *graph.Param) ptr {
	if p == nil {
		return null
	}
	w = w.owner(p)
	return w.part(w.at, p)
}

// layerOf gives any matrix as a layer, forwards or back. One that is packed has its own bias, going forwards.
func (w *weights) layerOf(p, bias *graph.Param, inByOut, back bool) layer {
	l, packed := w.packedLayer(p)
	if !packed {
		l = layer{weights: rowsAt(w.of(p), p.Shape[1]), outs: p.Shape[0], ins: p.Shape[1], exact: true}
		back = back != inByOut
	}
	l.back = back
	if !packed || bias == nil {
		l.bias = w.of(bias)
	}
	return l
}

// scatter writes a slice for each parameter to such a buffer, and collect reads them.
func (w *weights) scatter(s *session, all ptr, parts [][]float32) {
	for id, part := range parts {
		if w.offsets[id] >= 0 {
			s.write(all.plus(w.offsets[id]), whole(tensor.BytesOf(part)))
		}
	}
}

func (w *weights) collect(s *session, parts [][]float32, all ptr) {
	for id, part := range parts {
		if w.offsets[id] >= 0 {
			s.download(part, all.plus(w.offsets[id]))
		}
	}
}

func (e *Engine) hostWeights() (all [][]float32) {
	for _, p := range e.graph.Params {
		all = append(all, p.Data)
	}
	return all
}

// refresh brings the device's weights up to date with the graph's.
func (e *Engine) refresh(s *session) {
	w := &e.weights
	e.layOut(s)
	if e.parent != nil {
		e.parent.refresh(s)
		w.rounded = w.parent.rounded
	}
	if w.buffers != nil && w.version == e.graph.Version {
		return
	}
	if w.buffers == nil {
		w.at, w.packs.at, w.packs.table = s.zeros(w.size), s.alloc(w.packs.size), upload(s, w.packs.list)
		buffers := append(w.sendPacked(s, e.graph), w.at, w.packs.at, w.packs.table)
		if s.err != nil {
			return
		}
		w.buffers = buffers
		bequeath(s, e, buffers...)
	}
	w.scatter(s, w.at, e.hostWeights())
	w.repack(s)
	w.version, w.ahead = e.graph.Version, false
	s.flush() // so that the tape of the job is that of any other like it
}

// Fetch implements graph.Resident.
func (e *Engine) Fetch() error {
	if e.parent != nil {
		if err := e.parent.Fetch(); err != nil {
			return err
		}
	}
	e.device.mu.Lock()
	ahead := e.weights.ahead
	e.device.mu.Unlock()
	if !ahead {
		return nil
	}
	return e.device.do(func(s *session) {
		if e.weights.ahead {
			e.weights.collect(s, e.hostWeights(), e.weights.at)
			e.weights.ahead = s.err != nil
			e.graph.Version++ // for other graphs that share the host's weights
			e.weights.version++
		}
	})
}
