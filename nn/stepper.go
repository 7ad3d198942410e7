package nn

import (
	"math"
	"slices"

	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// stepper is the graph.Stepper for weights in the host's memory.
type stepper struct {
	model        *Model
	mean, square Gradients
	muons        []*muon // by param; nil where Adam works
}

func newStepper(m *Model, marked []bool) *stepper {
	s := &stepper{model: m, mean: m.NewGradients(), square: m.NewGradients(), muons: make([]*muon, len(marked))}
	for id, p := range m.graph.Params {
		if marked[id] {
			s.muons[id] = newMuon(p)
		}
	}
	return s
}

// piece is how many weights one task takes.
const piece = 1 << 15

func (s *stepper) Step(grads [][]float32, u graph.Update) error {
	if u.Clip > 0 {
		clip(grads, u.Clip)
	}
	s.model.Update(func(params []*Param) {
		var tasks []func()
		for _, p := range slices.Backward(params) {
			id := p.ID
			if m := s.muons[id]; m != nil {
				tasks = append(tasks, func() { m.step(grads[id], s.mean[id], u.MuonRate, u.MuonKeep) })
				continue
			}
			for from := 0; from < len(p.Data) && !p.Fixed; from += piece {
				tasks = append(tasks, func() {
					to := min(from+piece, len(p.Data))
					cpu.Kernels().Map(kernel.Adam, [4][]float32{p.Data[from:to], grads[id][from:to], s.mean[id][from:to], s.square[id][from:to]}, u.Scalars()...)
				})
			}
		}
		Parallel(len(tasks), func(i int) { tasks[i]() })
	})
	return nil
}

func clip(grads [][]float32, most float32) {
	var pieces [][]float32
	for _, g := range grads {
		pieces = slices.AppendSeq(pieces, slices.Chunk(g, piece))
	}
	squares, total := make([]float64, len(pieces)), 0.0
	Parallel(len(pieces), func(i int) {
		sum := 0.0
		for _, v := range pieces[i] {
			sum += float64(v) * float64(v)
		}
		squares[i] = sum
	})
	for _, sum := range squares {
		total += sum
	}
	if by := most / float32(math.Sqrt(total)+graph.ClipEpsilon); by < 1 {
		Parallel(len(pieces), func(i int) { blend(pieces[i], by, pieces[i], 0, pieces[i]) })
	}
}

func (s *stepper) Moments(mean, square [][]float32) error {
	for id := range mean {
		copy(mean[id], s.mean[id])
		copy(square[id], s.square[id])
	}
	return nil
}

func (s *stepper) SetMoments(mean, square [][]float32) error {
	for id := range mean {
		copy(s.mean[id], mean[id])
		copy(s.square[id], square[id])
	}
	return nil
}
