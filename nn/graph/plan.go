package graph

import (
	"cmp"
	"fmt"
	"slices"
)

// Step computes one node that exists in memory. A convolution may also stand
// for the ReLU before it and the sum after it, if nobody observes them.
type Step struct {
	Kind Kind  // Input if Out is given
	Out  *Node // the node that is written
	In   *Node // nil if Out is given
	// Skip is added to the result: the second input of an Add, fused or not.
	Skip *Node
	// Layer is the node that holds the weights.
	Layer *Node
	// Rectify applies ReLU to In first.
	Rectify bool
}

// Needed marks the nodes that a run must have: those it observes, and their
// inputs as far back as a given one.
func (g *Graph) Needed(flags []Flags) []bool {
	needed := make([]bool, len(g.Nodes))
	for _, n := range slices.Backward(g.Nodes) {
		needed[n.ID] = needed[n.ID] || flags[n.ID]&(Kept|Seeded|Derived) != 0
		if needed[n.ID] && flags[n.ID]&(Given|Drawn) == 0 {
			for _, in := range n.In {
				needed[in.ID] = true
			}
		}
	}
	return needed
}

// Plan lists the steps that serve a job with these flags, in order.
func (g *Graph) Plan(flags []Flags) ([]Step, error) {
	needed, readers := g.Needed(flags), make([][]*Node, len(g.Nodes))
	given := func(n *Node) bool { return flags[n.ID]&(Given|Drawn) != 0 }
	for _, n := range g.Nodes {
		if needed[n.ID] && !given(n) {
			if n.Kind == Input {
				return nil, errMissing(n)
			}
			for _, in := range n.In {
				readers[in.ID] = append(readers[in.ID], n)
			}
		}
	}
	fused := func(n *Node) bool {
		r := readers[n.ID]
		switch {
		case flags[n.ID] != 0:
			return false
		case n.Kind == ReLU:
			return !slices.ContainsFunc(r, func(reader *Node) bool { return reader.Kind != Conv })
		}
		return n.Kind == Conv && len(r) == 1 && r[0].Kind == Add && r[0].In[0] == n
	}

	var steps []Step
	for _, n := range g.Nodes {
		if !needed[n.ID] || fused(n) {
			continue
		}
		if given(n) {
			steps = append(steps, Step{Kind: Input, Out: n})
			continue
		}
		s := Step{Kind: n.Kind, Out: n, In: n.In[0], Layer: n}
		if n.Kind == Add {
			s.Skip = n.In[1]
			if fused(s.In) {
				s.Kind, s.Layer, s.In = Conv, s.In, s.In.In[0]
			}
		}
		if s.Kind == Conv && fused(s.In) {
			s.Rectify, s.In = true, s.In.In[0]
		}
		steps = append(steps, s)
	}
	return steps, nil
}

// Flows marks the nodes that the backward pass must find a gradient for: those
// at or after a derived site, or after a weight if weights are wanted.
func (g *Graph) Flows(steps []Step, flags []Flags, weights bool) []bool {
	flows := make([]bool, len(g.Nodes))
	for _, s := range steps {
		flows[s.Out.ID] = flags[s.Out.ID]&Derived != 0 ||
			s.In != nil && (flows[s.In.ID] || weights && s.Layer.Weight != nil) ||
			s.Skip != nil && flows[s.Skip.ID]
	}
	return flows
}

func errMissing(input *Node) error {
	return fmt.Errorf("this run needs the input %s, which it was not given", cmp.Or(input.Site, "text"))
}
