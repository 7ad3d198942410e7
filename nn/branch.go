package nn

import (
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// Branch is the part of a model that a change at one site reaches.
type Branch struct {
	// Sites lists that site and those that depend on it.
	Sites []string
	// Inputs lists the other sites that those read. A run that resumes from them,
	// and from the site, repeats no work that the change cannot affect.
	Inputs []string
}

// Branch finds what depends on a site.
func (m *Model) Branch(site string) (b Branch, err error) {
	root, err := m.resumed(site)
	if err != nil {
		return b, err
	}
	reached := make([]bool, len(m.graph.Nodes))
	var readers []*graph.Node
	for _, n := range m.graph.Nodes[root.ID:] {
		if n != root && !slices.ContainsFunc(n.In, func(in *graph.Node) bool { return reached[in.ID] }) {
			continue
		}
		reached[n.ID] = true
		if n.Site != "" {
			b.Sites = append(b.Sites, n.Site)
		}
		if n != root {
			readers = append(readers, n)
		}
	}
	for _, n := range m.nearest(readers, func(n *graph.Node) bool { return reached[n.ID] || n.Site != "" && !n.Paired() }) {
		if !reached[n.ID] && n.Kind != graph.Input {
			b.Inputs = append(b.Inputs, n.Site)
		}
	}
	return b, nil
}

// Feeders lists those of some sites that reach a site by a path through none of the others.
func (m *Model) Feeders(site string, among []string) (feeders []string, err error) {
	reader, err := m.resumed(site)
	if err != nil {
		return nil, err
	}
	for _, n := range m.nearest([]*graph.Node{reader}, func(n *graph.Node) bool { return slices.Contains(among, n.Site) }) {
		feeders = append(feeders, n.Site)
	}
	return feeders, nil
}

// nearest walks back from the readers, and lists the nodes where it stops, in the order they run.
func (m *Model) nearest(readers []*graph.Node, stop func(*graph.Node) bool) (found []*graph.Node) {
	read := make([]bool, len(m.graph.Nodes))
	mark := func(n *graph.Node) {
		for _, in := range n.In {
			read[in.ID] = true
		}
	}
	for _, n := range readers {
		mark(n)
	}
	for _, n := range slices.Backward(m.graph.Nodes) {
		if read[n.ID] && stop(n) {
			found = append(found, n)
		} else if read[n.ID] {
			mark(n)
		}
	}
	slices.Reverse(found)
	return found
}

// Resuming is the view for runs that resume from values of some sites that m gave.
// It lacks the hooks that have had their effect on those.
func (m *Model) Resuming(sites ...string) (*Model, error) {
	view := Model{network: m.network}
	m = m.Reaching(sites...)
	given, err := m.match(sites...)
	if err != nil {
		return nil, err
	}
	uses := m.outline(given)
	needed := m.needed(uses, m.heads())
	for _, h := range m.hooks {
		nodes, _ := m.match(h.Site) // With has checked it
		for _, n := range nodes {
			h.Site = n.Site
			if needed[n.ID] && uses[n.ID]&graph.Given == 0 {
				view.hooks = append(view.hooks, h)
			}
		}
	}
	return &view, nil
}

// FinalSite is a language model's last site before the logits.
const FinalSite = "ln_final.hook_normalized"

// Unembedding gives the logits of some tokens as rows·x + biases, where x is a vector
// of FinalSite. It has none to give for a policy, or if the logits are capped or hooked.
func (m *Model) Unembedding(tokens []int) (rows Matrix, biases []float32, ok bool) {
	if m.logits == nil || m.logits.Kind != graph.Dense || !m.text.Causal() || m.hooksAt(m.logits) {
		return rows, nil, false
	}
	m.fetch()
	_, err := tensor.Try(func() any {
		directions, constants := m.text.Directions(tokens)
		rows, biases = Vectors(directions), constants.Floats()
		return nil
	})
	return rows, biases, err == nil
}
