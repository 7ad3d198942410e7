package nn

import (
	"slices"

	"loupe/nn/graph"
)

// Param is a weight tensor, with PyTorch's name and shape.
type Param = graph.Param

// Params lists the weights. Change them only inside Update.
func (m *Model) Params() []*Param { return m.graph.Params }

// Update runs change, which may write to the weights. Runs see them once it returns.
func (m *Model) Update(change func(params []*Param)) {
	defer func() { m.graph.Version++ }()
	change(m.graph.Params)
}

// Finite reports whether no weight is NaN or infinite.
func (m *Model) Finite() bool {
	return !slices.ContainsFunc(m.graph.Params, func(p *Param) bool { return !finite(p.Data) })
}

// NumParams counts the weights.
func (m *Model) NumParams() (n int) {
	for _, p := range m.graph.Params {
		n += len(p.Data)
	}
	return n
}

// Clone copies m, with weights of its own.
func (m *Model) Clone() *Model {
	c := m.rebuild()
	c.Theme, c.Game, c.Mode, c.hooks = m.Theme, m.Game, m.Mode, m.hooks
	for i, p := range m.graph.Params {
		copy(c.graph.Params[i].Data, p.Data)
	}
	return c
}
