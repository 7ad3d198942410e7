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

	// packs holds the convolutions' weights as their kernel reads them.
	packs       ptr
	packOffsets map[int][2]int // by param: forwards and back
	layers      []int          // conv_pack's table
	packSize    int
	largestPack int
	table       ptr
}

// alignment is the floats that each parameter is padded to.
const alignment = 64

func layOut(g *graph.Graph) weights {
	w := weights{packOffsets: map[int][2]int{}}
	for _, p := range g.Params {
		size := 1 // Data may not be there yet
		for _, n := range p.Shape {
			size *= n
		}
		w.offsets, w.size = append(w.offsets, w.size), w.size+ceil.To(size, alignment)
	}
	for _, n := range g.Nodes {
		if n.Kind == graph.Conv {
			ins, outs := n.In[0].Shape.C, n.Shape.C
			forwards, back := w.packSize, w.packSize+9*ins*ceil.To(outs, 4)
			w.packOffsets[n.Weight.ID], w.packSize = [2]int{forwards, back}, back+9*outs*ceil.To(ins, 4)
			w.layers = append(w.layers, w.offsets[n.Weight.ID], forwards, back, ins, outs)
			w.largestPack = max(w.largestPack, 9*ceil.To(ins, 4)*ceil.To(outs, 4))
		}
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

func (w *weights) repack(s *session) {
	if len(w.layers) > 0 {
		s.launch("conv_pack", grid{x: ceil.Div(w.largestPack, threads), y: len(w.layers) / 5}, w.packs, w.at, w.table)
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
		at, packs, table := s.zeros(w.size), s.alloc(w.packSize), upload(s, w.layers)
		if s.err != nil {
			return
		}
		w.at, w.packs, w.table = at, packs, table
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
