package nn

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"loupe/internal/suggest"
	"loupe/nn/graph"
)

// Model is a policy or a language model, with its weights.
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

	graph                *graph.Graph
	input, logits, value *graph.Node
	backend              graph.Backend
	text                 *transformer  // nil for a policy
	rebuild              func() *Model // the same architecture, with zero weights
}

func newModel(g *graph.Graph, input, logits, value *graph.Node, rebuild func() *Model) *Model {
	return &Model{network: &network{graph: g, input: input, logits: logits, value: value, backend: newBackend(g), rebuild: rebuild}}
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
}

func siteOf(n *graph.Node) Site {
	if n.Shape.Flat() {
		return Site{n.Site, []string{"feature"}, []int{n.Shape.C}}
	}
	return Site{n.Site, []string{"channel", "y", "x"}, []int{n.Shape.C, n.Shape.H, n.Shape.W}}
}

// Sites lists the input and every op's output, in the order they run.
func (m *Model) Sites() []Site {
	var sites []Site
	for _, n := range m.graph.Nodes {
		if m.text == nil {
			sites = append(sites, siteOf(n))
		} else if n.Site != "" {
			sites = append(sites, textSite(n, m.text.Context))
		}
	}
	return sites
}

// Match lists, in the order they run, the sites that match any pattern. In a
// pattern, * stands for any text, ? for one character and [12] for one of
// those. A pattern that matches nothing is an error.
func (m *Model) Match(patterns ...string) ([]string, error) {
	nodes, err := m.match(patterns...)
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Site
	}
	return names, err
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
