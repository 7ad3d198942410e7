// Package circuit finds sparse feature circuits: the effects of a set's features on a metric,
// the edges between them, their faithfulness, and a catalogue of behaviours.
package circuit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"loupe/internal/pick"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// Circuit is the nodes that matter to a metric on some examples, and the edges between them.
type Circuit struct {
	*sae.Set
	Name string
	// Note is shown beside its name on a page.
	Note string
	// Nodes and Edges have the largest effects first. Nodes are the first of Ranking,
	// which has every node with an effect.
	Nodes, Ranking []Scored
	Edges          []Edge
	// Examples are those that it was found on.
	Examples []sae.Example
	// Answers, if set, names each one's answer.
	Answers []string
}

// Edge is the part of From's effect that passes through To, and through no site of the set between them.
type Edge struct {
	From, To sae.Node
	Effect   float32
}

// Output is the node that stands for the metric, as the end of an edge.
var Output = sae.Node{Site: "metric", Position: sae.Everywhere}

// Options says how a circuit is found.
type Options struct {
	EffectOptions
	// A node's effect must pass Threshold in magnitude, and be among the Most largest unless that is 0.
	Threshold float32
	Most      int
	// Target, unless 0, also cuts the circuit to the least that has that faithfulness
	// on its own examples, with so many sites Intact. If none has, it is not cut.
	Target float64
	Intact *int
	// EdgeThreshold is by default a tenth of the weakest node's effect.
	EdgeThreshold *float32
	NoEdges       bool
}

// MaxNodes is the most nodes that edges are found between.
const MaxNodes = 5000

// Find measures the nodes' effects, keeps the largest and joins them.
func Find(ctx context.Context, s *sae.Set, examples []sae.Example, o Options) (*Circuit, error) {
	a, err := newAttributor(s, examples, o.EffectOptions)
	if err != nil {
		return nil, err
	}
	var traces []*trace
	keep := func(*trace) {}
	if !o.NoEdges {
		if err := a.roomForTraces(); err != nil {
			return nil, err
		}
		keep = func(t *trace) { traces = append(traces, t) }
	}
	found, err := a.run(ctx, keep)
	if err != nil {
		return nil, err
	}
	c := &Circuit{Set: s, Ranking: found.Nodes, Examples: examples, Nodes: Largest(found.Nodes, cmp.Or(o.Most, math.MaxInt), o.Threshold)}
	if o.Target != 0 {
		if err := c.cut(ctx, o); err != nil {
			return nil, err
		}
	}
	if o.NoEdges || len(c.Nodes) == 0 {
		return c, nil
	} else if len(c.Nodes) > MaxNodes {
		return nil, fmt.Errorf("the circuit has %d nodes, and edges are found between at most %d: raise the threshold, or leave edges out", len(c.Nodes), MaxNodes)
	}
	edges, err := a.edges(ctx, traces, c.Nodes)
	threshold := *cmp.Or(o.EdgeThreshold, new(vec.Abs(c.Nodes[len(c.Nodes)-1].Effect)/10))
	c.Edges = slices.DeleteFunc(edges, func(e Edge) bool { return vec.Abs(e.Effect) <= threshold })
	slices.SortStableFunc(c.Edges, func(a, b Edge) int { return cmp.Compare(vec.Abs(b.Effect), vec.Abs(a.Effect)) })
	return c, err
}

func (a *attributor) roomForTraces() error {
	all, values := &batch{runner: a.runner, ids: pick.Range(len(a.examples))}, 0.0
	for _, s := range a.SAEs {
		values += 4 * float64(all.starts(s.Site)[len(all.ids)]) * float64(s.Width())
	}
	if err := tensor.Fits(values); err != nil {
		return fmt.Errorf("finding edges on %d examples %w", len(all.ids), err)
	}
	return nil
}

func (c *Circuit) cut(ctx context.Context, o Options) error {
	t, err := NewTest(ctx, c.Set, c.Examples, TestOptions{Metric: o.Metric, Intact: o.Intact})
	if err != nil {
		return err
	}
	nodes := NodesOf(c.Nodes)
	_, needed, err := t.Curve(ctx, nodes, o.Target)
	if needed > 0 {
		c.Nodes = c.Nodes[:slices.Index(nodes, t.Ablated(nodes)[needed-1])+1]
	}
	return err
}

// Suits refuses texts in which the circuit's positions would mean something else.
func (c *Circuit) Suits(examples []sae.Example) error {
	for i, e := range examples {
		if own := len(c.Examples[0].Tokens); len(e.Tokens) != own && len(c.Ranking) > 0 && c.Ranking[0].Position != sae.Everywhere {
			return fmt.Errorf("the circuit keeps positions apart in texts of %d tokens, but text %d has %d", own, i+1, len(e.Tokens))
		}
	}
	return nil
}

// NodesOf leaves out the effects.
func NodesOf(scored []Scored) []sae.Node {
	nodes := make([]sae.Node, len(scored))
	for i, s := range scored {
		nodes[i] = s.Node
	}
	return nodes
}
