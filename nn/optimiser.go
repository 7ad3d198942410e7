package nn

import (
	"cmp"
	"fmt"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/ops"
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
	// Epsilon is Adam's. 0 means 1e-8.
	Epsilon float64
	// Clip, unless 0, scales the gradients down to this norm, taken over them all.
	Clip float64
}

// Optimiser updates a model's weights from gradients.
type Optimiser struct {
	OptimiserOptions
	model   *Model
	steps   int
	stepper graph.Stepper
}

// NewOptimiser starts an optimiser for m.
func NewOptimiser(m *Model, o OptimiserOptions) (*Optimiser, error) {
	if !(o.Adam > 0 && o.Muon >= 0 && o.Decay >= 0) {
		return nil, fmt.Errorf("the rate of Adam must be positive, and that of Muon and the decay not negative, but they are %g, %g and %g", o.Adam, o.Muon, o.Decay)
	}
	if !(o.Epsilon >= 0 && o.Clip >= 0) {
		return nil, fmt.Errorf("epsilon and the clipping norm must not be negative, but they are %g and %g", o.Epsilon, o.Clip)
	}
	if err := m.widen(); err != nil {
		return nil, err
	}
	muon := make([]bool, len(m.graph.Params))
	for _, n := range m.graph.Nodes {
		_, dense := n.Op.(ops.Linear)
		_, conv := n.Op.(ops.Conv)
		if o.Muon > 0 && (dense || conv) && n.Weight != nil && n.In[0].Kind != graph.Input && !slices.Contains(m.heads(), n) {
			muon[n.Weight.ID] = true
		}
	}
	opt := &Optimiser{OptimiserOptions: o, model: m}
	var err error
	if device, ok := m.executor.Resident(); ok {
		opt.stepper, err = device.NewStepper(muon)
	} else {
		opt.stepper = newStepper(m, muon)
	}
	return opt, err
}

// Gradients makes room for gradients that only Step will read. On a GPU they
// stay there, and the result is empty.
func (o *Optimiser) Gradients() Gradients {
	if _, ok := o.model.executor.Resident(); ok {
		return Gradients{}
	}
	return o.model.NewGradients()
}

// Step updates the weights, with both rates multiplied by scale. Clipping may
// scale grads in place.
func (o *Optimiser) Step(grads Gradients, scale float64) error {
	o.steps++
	update := graph.Adam(o.steps, scale*o.Adam, cmp.Or(o.Epsilon, 1e-8))
	if o.Muon == 0 {
		update.Keep = float32(1 - scale*o.Adam*o.Decay)
	}
	update.Clip = float32(o.Clip)
	update.MuonKeep, update.MuonRate = 1-float32(scale*o.Muon)*float32(o.Decay), float32(scale*o.Muon)
	return o.stepper.Step(grads, update)
}

// OptimiserState is all that an optimiser remembers between steps.
type OptimiserState struct {
	Steps int
	// Mean and Square are the running means of each parameter's gradient and of
	// its square. For Muon, Mean is the momentum and Square is zero.
	Mean, Square Gradients
}

// State copies the optimiser's state.
func (o *Optimiser) State() (OptimiserState, error) {
	s := OptimiserState{o.steps, o.model.NewGradients(), o.model.NewGradients()}
	return s, o.stepper.Moments(s.Mean, s.Square)
}

// Restore takes up a state. With equal weights and options, later steps then
// equal those of the optimiser that it came from, bit for bit.
func (o *Optimiser) Restore(s OptimiserState) error {
	params := o.model.graph.Params
	if s.Steps < 0 || len(s.Mean) != len(params) || len(s.Square) != len(params) {
		return fmt.Errorf("the optimiser's state has %d steps, %d means and %d squares, for a model of %d tensors", s.Steps, len(s.Mean), len(s.Square), len(params))
	}
	for _, p := range o.model.graph.Trained() {
		if id := p.ID; len(s.Mean[id]) != p.Len() || len(s.Square[id]) != p.Len() {
			return fmt.Errorf("the optimiser's state has %d means and %d squares for %s, which has %d weights", len(s.Mean[id]), len(s.Square[id]), p.Name, p.Len())
		}
	}
	o.steps = s.Steps
	return o.stepper.SetMoments(s.Mean, s.Square)
}
