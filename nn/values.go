package nn

import (
	"errors"
	"fmt"
	"slices"

	"loupe/nn/graph"
)

// Critic is the layer that gives a policy's value.
type Critic struct {
	// Reads is the site that it reads.
	Reads string
	// Weight has a row for each value. Change them only inside Update.
	Weight, Bias *Param
}

// Critic finds the policy's value layer, which must be linear and feed no other.
func (m *Model) Critic() (Critic, error) {
	if m.value == nil {
		return Critic{}, errors.New("the model has no value, as a language model has none: give a policy")
	}
	if m.value.Kind != graph.Linear || slices.ContainsFunc(m.graph.Nodes, func(n *graph.Node) bool { return slices.Contains(n.In, m.value) }) {
		return Critic{}, fmt.Errorf("the value must come from a linear layer that no other reads, and %s is not one", layerOf(m.value.Site))
	}
	return Critic{m.value.In[0].Site, m.value.Weight, m.value.Bias}, nil
}

// WithValues copies a policy, but for its Critic, which has n rows of zeros.
// Above one value, Result.Value has the axes batch and feature. The copy is for
// training, and cannot be loaded from a file.
func (m *Model) WithValues(n int) (*Model, error) {
	if _, err := m.Critic(); err != nil {
		return nil, err
	}
	if n < 1 || n > MaxFeatures {
		return nil, fmt.Errorf("a policy can have 1 to %d values, and not %d", MaxFeatures, n)
	}
	g := m.graph.Blank()
	value := g.Nodes[m.value.ID]
	value.Shape.C, value.Dims = n, value.Dims.With(value.Dims.Axes[0], n)
	value.Stored = value.Dims
	for _, p := range value.Weights() {
		p.Shape = slices.Concat([]int{n}, p.Shape[1:])
		p.Data = make([]float32, p.Len())
	}
	wide := newModel(g, m.blueprint)
	wide.Theme, wide.Game, wide.Mode, wide.hooks = m.Theme, m.Game, m.Mode, m.hooks
	for id, p := range m.Params() {
		if p != m.value.Weight && p != m.value.Bias {
			copy(wide.graph.Params[id].Data, p.Data)
		}
	}
	return wide, nil
}
