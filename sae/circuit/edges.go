package circuit

import (
	"context"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// edges gives the mean effect of each edge between the nodes. Those of the last site
// that reaches the metric lead to Output.
func (a *attributor) edges(ctx context.Context, traces []*trace, nodes []Scored) (edges []Edge, err error) {
	lists, err := a.BySite(NodesOf(nodes))
	if err != nil {
		return nil, err
	}
	last := ""
	for i, s := range a.SAEs {
		if a.branches[i] != nil {
			last = s.Site
		}
		feeders, err := a.Model.Feeders(s.Site, a.Sites())
		if err != nil {
			return nil, err
		}
		j := &junction{site: i, feeders: feeders, nodes: lists[i], apart: a.Apart, sources: map[sae.Node]int{}}
		var sources []sae.Node
		for _, site := range feeders {
			for _, n := range lists[a.Index(site)] {
				j.sources[n], sources = len(sources), append(sources, n)
			}
		}
		j.totals = make([]float64, len(sources)*len(j.nodes))
		for k := 0; k < len(traces) && len(j.totals) > 0; k++ {
			if err := j.add(ctx, traces[k]); err != nil {
				return nil, err
			}
		}
		for k, total := range j.totals {
			edges = append(edges, Edge{sources[k%len(sources)], j.nodes[k/len(sources)], float32(total / float64(len(a.examples)))})
		}
	}
	for _, n := range nodes {
		if n.Site == last {
			edges = append(edges, Edge{n.Node, Output, n.Effect})
		}
	}
	return edges, nil
}

// junction is a circuit's nodes at one site, and those that may feed them.
type junction struct {
	site    int
	feeders []string
	nodes   []sae.Node
	apart   bool
	sources map[sae.Node]int
	totals  []float64 // by node and source
}

// probe is a node on one example of a batch. Its seed is the part of the metric's
// gradient at the site that passes through the node.
type probe struct {
	node, example int
	seed          nn.Matrix
}

// add takes each node's gradient back to the feeders, on each example where it has one.
// Runs resume from the feeders, so no gradient passes from one of them to another.
func (j *junction) add(ctx context.Context, t *trace) error {
	m, size := &t.moves[j.site], 0
	starts := t.starts(m.Site)
	var probes []probe
	for i, n := range j.nodes {
		seeds, err := m.through(n, t.x[m.Site], starts, t.SparesFirst())
		if err != nil {
			return err
		}
		for k, id := range t.ids {
			if seed := vec.Span(seeds, starts[k], starts[k+1]); vec.AnyNonZero(vec.Flat(seed)) {
				probes, size = append(probes, probe{i, k, seed}), size+t.size(id)
			}
			if size >= batchTokens {
				if err := j.send(ctx, t, probes); err != nil {
					return err
				}
				probes, size = nil, 0
			}
		}
	}
	if probes == nil {
		return nil
	}
	return j.send(ctx, t, probes)
}

// through gives the part of the gradient that passes through one node: for a feature,
// what its ablation stops, and for the error, what that of all features does not.
func (m *move) through(n sae.Node, x nn.Matrix, starts []int, spareFirst bool) (nn.Matrix, error) {
	ablated := []int{n.Feature}
	if n.Feature == sae.ErrorNode {
		ablated = pick.Range(m.Features())
	}
	t, err := m.Transform(sae.Ablation(ablated...))
	if err != nil {
		return x, err
	}
	var rows []int
	for k, first := range starts[:len(starts)-1] {
		for row := first; row < starts[k+1]; row++ {
			if (n.Position == sae.Everywhere || n.Position == row-first) && (row > first || !spareFirst) {
				rows = append(rows, row)
			}
		}
	}
	seeds, kept := nn.NewMatrix(x.Rows, x.Cols), vec.PickRows(m.grad, rows)
	t.Back(vec.PickRows(x, rows), kept)
	for i, row := range rows {
		copy(seeds.Row(row), kept.Row(i))
		if n.Feature != sae.ErrorNode {
			vec.Blend(seeds.Row(row), 1, m.grad.Row(row), -1, kept.Row(i))
		}
	}
	return seeds, nil
}

func (j *junction) send(ctx context.Context, t *trace, probes []probe) error {
	site, which := t.SAEs[j.site].Site, make([]int, len(probes))
	for i, p := range probes {
		which[i] = p.example
	}
	copies := t.take(which, j.feeders)
	starts := copies.starts(site)
	seeds := nn.NewMatrix(starts[len(probes)], probes[0].seed.Cols)
	for i, p := range probes {
		vec.Span(seeds, starts[i], starts[i+1]).CopyFrom(p.seed)
	}
	grads, err := copies.back(ctx, site, seeds, j.feeders)
	if err != nil {
		return err
	}
	for _, feeder := range j.feeders {
		m, own, copied := &t.moves[t.Index(feeder)], t.starts(feeder), copies.starts(feeder)
		for i, p := range probes {
			grad := vec.Span(grads[feeder], copied[i], copied[i+1])
			for _, e := range m.rows(own[p.example], own[p.example+1]).effects(grad, []int{0, grad.Rows}, j.apart)[0] {
				if source, kept := j.sources[e.node(feeder)]; kept {
					j.totals[p.node*len(j.sources)+source] += float64(e.value)
				}
			}
		}
	}
	return nil
}
