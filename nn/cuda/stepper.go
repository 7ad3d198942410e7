//go:build gpu

package cuda

import (
	"errors"
	"math"
	"slices"

	"loupe/internal/ceil"
	"loupe/nn/graph"
)

// stepper is an optimiser whose moments live beside the engine's weights.
type stepper struct {
	*Engine
	mean, square ptr
	// others has a byte for each aligned group of weights, set where Adam keeps off.
	others ptr
	// muons has Muon's weights, in batches of one shape.
	muons [][]*graph.Param
}

// NewStepper implements graph.Resident.
func (e *Engine) NewStepper(muon []bool) (graph.Stepper, error) {
	if err := e.device.do(e.layOut); err != nil {
		return nil, err
	}
	o, others := &stepper{Engine: e}, make([]byte, e.weights.size/alignment)
	for id, p := range e.graph.Params {
		if e.weights.offsets[id] < 0 {
			continue
		} else if muon[id] || p.Fixed {
			for group := range ceil.Div(len(p.Data), alignment) {
				others[e.weights.offsets[id]/alignment+group] = 1
			}
		}
		if !muon[id] {
			continue
		}
		if at := slices.IndexFunc(o.muons, func(batch []*graph.Param) bool { return slices.Equal(batch[0].Shape, p.Shape) }); at >= 0 {
			o.muons[at] = append(o.muons[at], p)
		} else {
			o.muons = append(o.muons, []*graph.Param{p})
		}
	}
	return o, e.device.do(func(s *session) {
		o.mean, o.square, o.others = s.zeros(e.weights.size), s.zeros(e.weights.size), upload(s, others)
		bequeath(s, o, o.mean, o.square, o.others)
	})
}

// Step returns as soon as the step is on the stream.
func (o *stepper) Step(host [][]float32, u graph.Update) error {
	return o.device.do(func(s *session) {
		o.refresh(s)
		w, grads := &o.weights, o.grads
		if len(host) > 0 {
			grads = s.zeros(w.size)
			w.scatter(s, grads, host)
		} else if grads == null {
			s.fail(errors.New("the optimiser has no gradients to take a step with"))
		}
		// Everything is allocated before any weight moves, so that a step is whole or not at all.
		room := s.alloc(o.muonRoom())
		norms, update := s.alloc(normRoom(len(o.graph.Params))), upload(s, []graph.Update{u})
		if len(o.muons) > 0 {
			s.hasBlas()
		}
		if u.Clip > 0 {
			s.shrink(grads, 1, w.size, u.Clip, graph.ClipEpsilon, 1, norms)
		}
		s.launch("adam", each(w.size), w.at, w.size, grads, o.mean, o.square, update, o.others, alignment)
		for _, batch := range o.muons {
			o.muon(s, batch, grads, update, room, norms)
		}
		w.repack(s)
		s.steps++
		w.ahead = w.ahead || s.err == nil
	})
}

// normBlocks is the most blocks that share one vector's norm.
const normBlocks = 128

func normRoom(vectors int) int { return (1 + normBlocks) * vectors }

// shrink scales each of n vectors by limit / (its norm + epsilon), but by no more than most.
func (s *session) shrink(x ptr, n, size int, limit, epsilon, most float32, room ptr) {
	blocks := min(normBlocks, ceil.Div(size, 8*threads))
	s.launch("squares", grid{x: blocks, y: n, shared: threads}, room.plus(n), x, size)
	s.combine(room, n, term{}, term{}, term{}, 0)
	s.sumRows(room, room.plus(n), blocks, n)
	s.launch("shrink", grid{x: ceil.Div(size, threads), y: n}, x, size, room, limit, epsilon, most)
}

// muonRoom is the floats that the largest batch works in: two directions, and
// two square matrices that are no larger.
func (o *stepper) muonRoom() (floats int) {
	for _, batch := range o.muons {
		floats = max(floats, 4*ceil.To(len(batch)*len(batch[0].Data), alignment))
	}
	return floats
}

// muon takes each weight as a matrix with a row for each output.
func (o *stepper) muon(s *session, batch []*graph.Param, grads, update, room, norms ptr) {
	n, size, rows := len(batch), len(batch[0].Data), batch[0].Shape[0]
	cols, side := size/rows, min(rows, size/rows)
	part := func(i, rows, cols int) matrix {
		return matrixAt(room.plus(i*ceil.To(n*size, alignment)), rows, cols).times(n)
	}
	x, next, gram, factor := part(0, rows, cols), part(1, rows, cols), part(2, side, side), part(3, side, side)
	for i, p := range batch {
		s.launch("nesterov", each(size), x.at.plus(i*size), size, o.weights.part(grads, p), o.weights.part(o.mean, p), float32(graph.MuonMomentum))
	}
	s.shrink(x.at, n, size, 1, 1e-7, math.MaxFloat32, norms)
	for range graph.MuonSteps {
		left, right, a, b := x, x.t(), factor, x
		if rows > cols {
			left, right, a, b = right, left, b, a
		}
		s.product(gram, 1, left, right, term{}, null)
		s.product(factor, graph.MuonC, gram, gram, term{graph.MuonB, gram.at}, null)
		s.product(next, 1, a, b, term{graph.MuonA, x.at}, null)
		x, next = next, x
	}
	gain := float32(math.Sqrt(max(1, float64(rows)/float64(cols))))
	for i, p := range batch {
		s.launch("descend", each(size), o.weights.of(p), size, x.at.plus(i*size), update, gain)
	}
}

func (o *stepper) Moments(mean, square [][]float32) error {
	return o.device.do(func(s *session) {
		o.weights.collect(s, mean, o.mean)
		o.weights.collect(s, square, o.square)
	})
}

func (o *stepper) SetMoments(mean, square [][]float32) error {
	return o.device.do(func(s *session) {
		o.weights.scatter(s, o.mean, mean)
		o.weights.scatter(s, o.square, square)
	})
}
