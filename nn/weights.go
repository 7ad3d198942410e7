package nn

import (
	"fmt"
	"math"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// Param is a weight tensor, with PyTorch's name and shape.
type Param = graph.Param

// Params lists the weights, or an adapter's alone, as of the last step of any optimiser. Change them
// only inside Update. Weights that a failed device has lost are NaN, so that
// they cannot be saved; the next run returns its error.
func (m *Model) Params() []*Param {
	tensor.Must(0, m.widen())
	m.fetch()
	return m.graph.Trained()
}

// widen turns packed weights into plain float32, for good. Like a change of them, it must not overlap a run.
func (m *Model) widen() error {
	packed := slices.DeleteFunc(slices.Clone(m.graph.Trained()), func(p *Param) bool { return p.Packed == nil })
	if err := tensor.Fits(float64(m.graph.Len())); err != nil && len(packed) > 0 {
		return fmt.Errorf("changing the weights takes float32, which %w: train an adapter instead", err)
	}
	for _, p := range packed {
		p.Data, p.Packed = p.Floats(), nil
	}
	return nil
}

// fetch brings the host the weights of the last step.
func (m *Model) fetch() {
	if device, ok := m.executor.Resident(); ok && device.Fetch() != nil {
		for _, p := range m.graph.Params {
			if p.Packed == nil {
				p.Data[0] = float32(math.NaN())
			}
		}
	}
}

// Update runs change, which may write to the weights. Runs see them once it returns.
func (m *Model) Update(change func(params []*Param)) {
	defer func() { m.graph.Version++ }()
	change(m.Params())
}

// Version grows whenever the weights change.
func (m *Model) Version() int { return m.graph.Version }

// Finite reports whether no weight is NaN or infinite.
func (m *Model) Finite() bool {
	m.fetch() // packed ones were checked as they were read
	return !slices.ContainsFunc(m.graph.Trained(), func(p *Param) bool { return !Finite(p.Data) })
}

// NumParams counts the weights.
func (m *Model) NumParams() int { return m.graph.Len() }

// Clone copies m, with weights of its own. An adapter's base is shared.
func (m *Model) Clone() *Model {
	c := m.blank()
	c.Theme, c.Game, c.Mode, c.Sizes, c.hooks = m.Theme, m.Game, m.Mode, m.Sizes, m.hooks
	m.fetch()
	for _, p := range m.graph.Trained() {
		copy(c.graph.Params[p.ID].Data, p.Data)
	}
	return c
}

// Untrained makes a network of m's architecture with fresh weights, no hooks and
// no record of training. It equals what Impala or NewTransformer makes with that seed.
func (m *Model) Untrained(seed uint64) *Model {
	twin := m.Base().blank()
	m.initialise(twin, seed)
	return twin
}
