package nn

import (
	"fmt"
	"math"
	"slices"

	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
)

// OptimiserOptions sets an optimiser's rates.
type OptimiserOptions struct {
	// Adam is the rate of Adam, with PyTorch's other defaults.
	Adam float64
	// Muon, unless 0, is the rate of Muon, which then takes over the weights of
	// every layer but the first and the heads.
	Muon float64
	// Decay shrinks the weights that Muon has, or without it all weights, by
	// Decay times the rate each step.
	Decay float64
}

// Optimiser updates a model's weights from gradients.
type Optimiser struct {
	OptimiserOptions
	model        *Model
	steps        int
	mean, square Gradients
	muons        []*muon // by param; nil where Adam works
}

// NewOptimiser starts an optimiser for m.
func NewOptimiser(m *Model, o OptimiserOptions) (*Optimiser, error) {
	if !(o.Adam > 0 && o.Muon >= 0 && o.Decay >= 0) {
		return nil, fmt.Errorf("the rate of Adam must be positive, and that of Muon and the decay not negative, but they are %g, %g and %g", o.Adam, o.Muon, o.Decay)
	}
	opt := &Optimiser{OptimiserOptions: o, model: m, mean: m.NewGradients(), square: m.NewGradients(), muons: make([]*muon, len(m.graph.Params))}
	for _, n := range m.graph.Nodes {
		if o.Muon > 0 && n.Weight != nil && n.In[0] != m.input && n != m.logits && n != m.value {
			opt.muons[n.Weight.ID] = newMuon(n.Weight)
		}
	}
	return opt, nil
}

// Step updates the weights, with both rates multiplied by scale.
func (o *Optimiser) Step(grads Gradients, scale float64) {
	const beta1, beta2, epsilon, piece = 0.9, 0.999, 1e-8, 1 << 15
	o.steps++
	rate, keep := scale*o.Adam, 1.0
	if o.Muon == 0 {
		keep -= rate * o.Decay
	}
	root := math.Sqrt(1 - math.Pow(beta2, float64(o.steps)))
	scalars := []float32{1 - beta1, 1 - beta2, float32(keep), float32(rate * root / (1 - math.Pow(beta1, float64(o.steps)))), float32(epsilon * root)}

	o.model.Update(func(params []*Param) {
		var tasks []func()
		for id, p := range slices.Backward(params) {
			if m := o.muons[id]; m != nil {
				tasks = append(tasks, func() { m.step(grads[id], o.mean[id], float32(scale*o.Muon), float32(o.Decay)) })
				continue
			}
			for from := 0; from < len(p.Data); from += piece {
				tasks = append(tasks, func() {
					to := min(from+piece, len(p.Data))
					cpu.Kernels().Map(kernel.Adam, [4][]float32{p.Data[from:to], grads[id][from:to], o.mean[id][from:to], o.square[id][from:to]}, scalars...)
				})
			}
		}
		Parallel(len(tasks), func(i int) { tasks[i]() })
	})
}
