//go:build gpu

package cuda

import (
	"loupe/internal/ceil"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// weights is a graph's parameters on the device. They lie end to end, as do
// their gradients and an optimiser's moments, so one launch can cover them all.
type weights struct {
	offsets []int // by param
	size    int
	at      ptr
	// version is that of the graph when they were copied from it, and ahead says
	// that they have been trained since.
	version int
	ahead   bool

	packs packs
}

// alignment is the floats that each parameter is padded to.
const alignment = 64

func layOut(g *graph.Graph) weights {
	w := weights{}
	for _, p := range g.Params {
		size := 1 // Data may not be there yet
		for _, n := range p.Shape {
			size *= n
		}
		w.offsets, w.size = append(w.offsets, w.size), w.size+ceil.To(size, alignment)
	}
	w.packs = layOutPacks(g, w.offsets)
	return w
}

// part is a parameter's place in a buffer that is laid out as the weights are.
func (w *weights) part(all ptr, p *graph.Param) ptr {
	if p == nil {
		return null
	}
	return all.plus(w.offsets[p.ID])
}

func (w *weights) of(p *graph.Param) ptr { return w.part(w.at, p) }

// scatter writes a slice for each parameter to such a buffer, and collect reads them.
func (w *weights) scatter(s *session, all ptr, parts [][]float32) {
	for id, part := range parts {
		s.write(all.plus(w.offsets[id]), whole(tensor.BytesOf(part)))
	}
}

func (w *weights) collect(s *session, parts [][]float32, all ptr) {
	for id, part := range parts {
		s.download(part, all.plus(w.offsets[id]))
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
	if w.size == 0 || w.at != null && w.version == e.graph.Version {
		return
	}
	if w.at == null {
		at, packs, table := s.zeros(w.size), s.alloc(w.packs.size), upload(s, w.packs.list)
		if s.err != nil {
			return
		}
		w.at, w.packs.at, w.packs.table = at, packs, table
		bequeath(s, e, at, packs, table)
	}
	w.scatter(s, w.at, e.hostWeights())
	w.repack(s)
	w.version, w.ahead = e.graph.Version, false
	s.flush() // so that the tape of the job is that of any other like it
}

// Fetch implements graph.Resident.
func (e *Engine) Fetch() error {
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
		}
	})
}
