package nn

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"loupe/internal/suggest"
	"loupe/nn/graph"
	"loupe/nn/models"
	"loupe/nn/tensor"
)

// Model is a network, with its weights.
type Model struct {
	*network
	hooks []Hook
}

// network is what a model shares with its views.
type network struct {
	// Theme names the sprites that the weights were trained on. It is empty for
	// an untrained model, which may be shown any.
	Theme string
	// Game and Mode name the levels that they were trained on, if that is known.
	Game, Mode string
	// Sizes is the least and the greatest size of those levels, or zeros if that is not known.
	Sizes [2]float64

	graph    *graph.Graph
	executor *graph.Executor
	// input is the first. logits and value are the outputs of those names in a policy, and logits alone in any other model.
	input, logits, value *graph.Node
	blueprint
	// plain is the network without any sites on demand, and base is that without its adapter, if it has one.
	plain, base *network
	lastDetour  atomic.Pointer[detour]
	sizes       otherSizes
}

// blueprint is what a model's maker knows of it, beyond its graph.
type blueprint struct {
	// description is the architecture as a file holds it, in the format of that version.
	description, version string
	initialise           func(m *Model, seed uint64)
	trunk                []string            // if the graph does not show it
	text                 *models.Transformer // of a language model
	agent                *Agent
	resize               Resize
}

func newModel(g *graph.Graph, b blueprint) *Model { return onBackend(g, b, newBackend(g)) }

func onBackend(g *graph.Graph, b blueprint, backend graph.Backend) *Model {
	n := &network{graph: g, executor: graph.NewExecutor(g, backend), input: g.Inputs[0], blueprint: b}
	n.plain = n
	vector := func(name string) *graph.Node {
		i := slices.IndexFunc(g.Outputs, func(out graph.Output) bool { return out.Name == name && len(out.Node.Dims.Axes) == 1 })
		if i < 0 {
			return nil
		}
		return g.Outputs[i].Node
	}
	n.logits = vector("logits")
	if n.logits != nil || vector("mean") != nil {
		n.value = vector("value")
	}
	return &Model{network: n}
}

// blank is a model of m's architecture, with zero weights. If m has an adapter, it shares the base.
func (m *Model) blank() *Model {
	if m.base != nil {
		base := m.Base()
		return base.withAdapter(tensor.Must(base.text.Adapted(m.text.LoRA)))
	}
	g, b := m.graph.Blank(), m.blueprint
	if b.text != nil {
		b.text = new(*b.text)
		b.text.Graph = g
	}
	return newModel(g, b)
}

// Inputs describes those of a run.
func (m *Model) Inputs() (sites []Site) {
	for _, n := range m.graph.Inputs {
		sites = append(sites, m.siteOf(n))
	}
	return sites
}

// Outputs describes those of a run.
func (m *Model) Outputs() (sites []Site) {
	for _, out := range m.graph.Outputs {
		sites = append(sites, m.siteOf(out.Node))
		sites[len(sites)-1].Name = out.Name
	}
	return sites
}

// States describes what one run carries to the next.
func (m *Model) States() (sites []Site) {
	for _, s := range m.graph.States {
		sites = append(sites, m.siteOf(s.In))
	}
	return sites
}

// ReadsFrames reports whether m's one input is a 64x64 frame.
func (m *Model) ReadsFrames() bool { return len(m.graph.Inputs) == 1 && patchOf(m.input) > 0 }

// CheckPolicy refuses a model that cannot play: one that does not map a single frame to 15 logits and a value.
func (m *Model) CheckPolicy() error {
	switch {
	case !m.ReadsFrames() || m.value == nil || m.logits == nil || m.logits.Shape.C != actions:
		return fmt.Errorf("a policy reads one %s frame and has the outputs logits, of %d, and value, but this network reads %v and gives %v",
			patchedShape(1).Named(), actions, m.Inputs(), m.Outputs())
	case len(m.graph.States) > 0:
		return fmt.Errorf("this network carries state (%s), which only play in an environment keeps: give one", m.graph.States[0].In.Site)
	}
	return nil
}

// With is a view of m, sharing its weights, that applies hooks in every run,
// after any that m has and before those of the call.
func (m *Model) With(hooks ...Hook) (*Model, error) {
	view := *m
	view.hooks = slices.Concat(m.hooks, hooks)
	for _, h := range hooks {
		if _, err := m.Match(h.Site); err != nil {
			return nil, err
		}
	}
	return &view, nil
}

// Hooked reports whether m is a view with hooks.
func (m *Model) Hooked() bool { return len(m.hooks) > 0 }

// Site is a place where a run can be read or edited. Axes and Shape leave out
// the batch.
type Site struct {
	Name  string
	Axes  []string
	Shape []int

	open bool
}

// Open reports whether each example has its own number of positions there, of which Shape has the most.
func (s Site) Open() bool { return s.open }

func (s Site) String() string { return s.Name + " " + tensor.Describe(s.Axes, s.Shape) }

func (m *Model) siteOf(n *graph.Node) Site {
	if m.graph.Sequence {
		return m.textSite(n, m.text.Context)
	}
	return siteOf(n)
}

func siteOf(n *graph.Node) Site { return Site{Name: n.Site, Axes: n.Dims.Axes, Shape: n.Dims.Sizes} }

func sitesOf(nodes []*graph.Node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Site
	}
	return names
}

// Sites lists them in the order they run.
func (m *Model) Sites() []Site {
	var sites []Site
	for _, n := range m.graph.Nodes {
		if n.Site != "" {
			sites = append(sites, m.siteOf(n))
		}
	}
	return sites
}

// Match lists, in the order they run, the sites that match any pattern. In a
// pattern, * stands for any text, ? for one character and [12] for one of
// those. A pattern that matches nothing is an error.
func (m *Model) Match(patterns ...string) ([]string, error) {
	nodes, err := m.Reaching(patterns...).match(patterns...)
	return sitesOf(nodes), err
}

func (m *Model) match(patterns ...string) ([]*graph.Node, error) {
	var nodes []*graph.Node
	for _, pattern := range patterns {
		before, literal := len(nodes), !strings.ContainsAny(pattern, "*?[")
		for _, n := range m.graph.Nodes {
			ok := n.Site == pattern
			if !literal {
				var err error
				if ok, err = path.Match(pattern, n.Site); err != nil {
					return nil, fmt.Errorf("site pattern %q: %w", pattern, err)
				}
			}
			if ok && n.Site != "" {
				nodes = append(nodes, n)
			}
		}
		if len(nodes) == before {
			names, _ := m.Match("*")
			if near := suggest.Nearest(strings.Trim(pattern, "*"), names, 3); len(near) > 0 {
				return nil, fmt.Errorf("no site matches %q; the nearest are %s", pattern, strings.Join(near, ", "))
			}
			return nil, fmt.Errorf("no site matches %q; the sites are %s", pattern, some(names))
		}
	}
	slices.SortFunc(nodes, byID)
	return slices.Compact(nodes), nil
}
