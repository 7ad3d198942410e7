package graph

import "slices"

// Derive copies g's nodes, and shares its weights. rewrite gets each copy, whose inputs are the new graph's, before
// it is added. It must Keep it, may add nodes around it, and returns the one that takes its place and its site.
func (g *Graph) Derive(rewrite func(d *Graph, old, n *Node) *Node) *Graph {
	d := &Graph{Sequence: g.Sequence, Params: slices.Clip(g.Params), Frozen: g.Frozen}
	nodes := map[*Node]*Node{}
	for _, old := range g.Nodes {
		n := *old
		n.In, n.Site, n.Remembered = twins(old.In, nodes), "", false
		nodes[old] = rewrite(d, old, &n)
		nodes[old].Site, nodes[old].Remembered = old.Site, old.Remembered
	}
	d.Inputs = twins(g.Inputs, nodes)
	for _, out := range g.Outputs {
		d.Outputs = append(d.Outputs, Output{out.Name, nodes[out.Node]})
	}
	return d
}

// Keep adds a node that Derive has copied.
func (g *Graph) Keep(n *Node) *Node { return g.add(n) }
