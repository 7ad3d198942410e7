package nn

import (
	"fmt"
	"slices"
	"sync"

	"loupe/nn/tensor"
)

// Resize builds a network again, for inputs of other sizes. Those are by input, in the order of its axes and without the batch.
type Resize func(sizes map[string][]int) (*Model, error)

// SetResize lets m, and its copies, take inputs of any size that resize can build for. A file holds only m's own size.
func (m *Model) SetResize(resize Resize) { m.resize = resize }

// otherSizes has the latest networks that a Resize gave. They share the weights of the first.
type otherSizes struct {
	sync.Mutex
	networks map[string]*network
}

const mostSizes = 32

// sizesOf gives those of a site's axes in t: by name, or else by order. It is nil if t has too few or too many.
func sizesOf(t *Tensor, site tensor.Shape) []int {
	shape := tensor.ShapeOf(t)
	switch extra := len(shape.Axes) - len(site.Axes); {
	case len(site.Others(shape.Axes...)) == 0:
		return shape.Only(site.Axes...).Sizes
	case extra == 0 && t.Size("batch") == 0 || extra == 1:
		return shape.Sizes[extra:]
	}
	return nil
}

// sizedFor is m, or its twin for inputs of another size.
func (m *Model) sizedFor(in Input) (*Model, error) {
	if m.resize == nil {
		return m, nil
	}
	sizes, same := map[string][]int{}, true
	for i, n := range m.graph.Inputs {
		t := in.named[n.Site]
		if i == 0 && in.values != nil {
			t = in.values
		}
		if t != nil {
			sizes[n.Site] = sizesOf(t, n.Dims)
			same = same && (sizes[n.Site] == nil || slices.Equal(sizes[n.Site], n.Dims.Sizes))
		}
	}
	if same {
		return m, nil
	}
	m.sizes.Lock()
	defer m.sizes.Unlock()
	m.fetch()
	key := fmt.Sprint(sizes)
	if m.sizes.networks[key] == nil {
		twin, err := m.resized(sizes)
		if err != nil {
			return nil, fmt.Errorf("for inputs of the sizes %v: %w", sizes, err)
		} else if len(m.sizes.networks)%mostSizes == 0 {
			m.sizes.networks = map[string]*network{}
		}
		m.sizes.networks[key] = twin.network
	}
	twin := m.sizes.networks[key]
	if twin.graph.Version != m.graph.Version {
		twin.graph.Version = m.graph.Version
	}
	if twin.graph.BFloat16 != m.graph.BFloat16 {
		twin.graph.BFloat16 = m.graph.BFloat16
	}
	return &Model{network: twin, hooks: m.hooks}, nil
}

func (m *Model) resized(sizes map[string][]int) (*Model, error) {
	twin, err := m.resize(sizes)
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(twin.graph.Params, m.graph.Params, func(a, b *Param) bool { return a.Name == b.Name && slices.Equal(a.Shape, b.Shape) }) {
		return nil, fmt.Errorf("the network has other weights than for %v: give nn.load these sizes", m.Inputs())
	}
	for id, p := range m.graph.Params {
		twin.graph.Params[id].Data = p.Data
	}
	return twin, nil
}
