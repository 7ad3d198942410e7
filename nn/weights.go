package nn

import (
	"math"
	"slices"

	"loupe/nn/graph"
)

// Param is a weight tensor, with PyTorch's name and shape.
type Param = graph.Param

// Params lists the weights, or an adapter's alone, as of the last step of any optimiser. Change them
// only inside Update. Weights that a failed device has lost are NaN, so that
// they cannot be saved; the next run returns its error.
func (m *Model) Params() []*Param {
	m.fetch()
	return m.graph.Trained()
}

// fetch brings the host the weights of the last step.
func (m *Model) fetch() {
	if device, ok := m.executor.Resident(); ok && device.Fetch() != nil {
		for _, p := range m.graph.Params {
			p.Data[0] = float32(math.NaN())
		}
	}
}

// Update runs change, which may write to the weights. Runs see them once it returns.
func (m *Model) Update(change func(params []*Param)) {
	defer func() { m.graph.Version++ }()
	change(m.Params())
}

// Finite reports whether no weight is NaN or infinite.
func (m *Model) Finite() bool {
	return !slices.ContainsFunc(m.Params(), func(p *Param) bool { return !Finite(p.Data) })
}

// NumParams counts the weights.
func (m *Model) NumParams() (n int) {
	for _, p := range m.graph.Params {
		n += p.Len()
	}
	return n
}

// Clone copies m, with weights of its own. An adapter's base is shared.
func (m *Model) Clone() *Model {
	c := m.blank()
	c.Theme, c.Game, c.Mode, c.Sizes, c.hooks = m.Theme, m.Game, m.Mode, m.Sizes, m.hooks
	for _, p := range m.Params() {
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
