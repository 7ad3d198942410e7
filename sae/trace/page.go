package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"loupe/report"
	"loupe/sae"
)

// Named is a node as a set knows it. An embedding and a logit have sites of their own, and no feature.
func (g *Graph) Named(node int) sae.Node {
	n := g.Nodes[node]
	named := sae.Node{Feature: sae.ErrorNode, Position: n.Position}
	switch n.Kind {
	case Embedding:
		named.Site = "hook_embed"
	case Logit:
		named.Site = "logit"
	case Feature:
		named.Site, named.Feature = g.Layers[n.Layer].Site, n.Index
	default:
		named.Site = g.Layers[n.Layer].Site
	}
	return named
}

// Strongest is the part of p among the embeddings, the logits and so many of its other nodes. Its nodes are by influence, with the logits last.
func (g *Graph) Strongest(p Pruned, most int) (part Pruned) {
	kept := make([]bool, len(g.Nodes))
	for _, i := range append(g.Ranked(Embedding, Feature, Error), g.Ranked(Logit)...) {
		_, pruned := slices.BinarySearch(p.Nodes, i)
		if kind := g.Nodes[i].Kind; kind == Embedding || kind == Logit {
			kept[i] = true
		} else if pruned && most > 0 {
			kept[i], most = true, most-1
		}
		if kept[i] {
			part.Nodes = append(part.Nodes, i)
		}
	}
	part.Edges = slices.DeleteFunc(slices.Clone(p.Edges), func(e Edge) bool { return !kept[e.From] || !kept[e.To] })
	return part
}

// Show gives the options of a page that draws what Strongest gives.
func (g *Graph) Show(o sae.PageOptions, p Pruned) sae.PageOptions {
	shown := sae.PageGraph{Name: "of this prompt", Noun: "graph", Sites: append([]string{"hook_embed"}, g.Set().Sites()...),
		Outputs: g.Count(Logit, p.Nodes), Edges: []sae.PageEdge{}, Supports: 1, Examples: []sae.PageExample{{PageContext: o.Context(sae.Example{Tokens: g.Tokens})}},
		Note: fmt.Sprintf("They are the strongest of %d active features. Replacement is %.2f, and completeness %.2f.", g.Active, g.Replacement, g.Completeness),
		Legend: "Nodes are ranked by influence. A node's effect is what the graph predicts that ablating it does to the output logits: blue nodes support them. " +
			"An edge is what one node adds to another's input: blue edges excite, and red ones inhibit."}
	places := map[int]int{}
	for place, i := range p.Nodes {
		n := g.Nodes[i]
		node := sae.PageNode{Node: g.Named(i), Effect: sae.Brief(n.Effect), Strength: sae.Brief(n.Influence), About: fmt.Sprintf("Its influence is %.2g.", n.Influence)}
		switch n.Kind {
		case Embedding:
			node.Text = report.Escape(cmp.Or(strings.TrimSpace(o.Token(n.Index)), fmt.Sprintf("%q", o.Token(n.Index))))
		case Logit:
			node.Text = fmt.Sprintf("%s %.0f%%", report.Escape(fmt.Sprintf("%q", o.Token(n.Index))), 100*n.Value)
			node.About = fmt.Sprintf("This next token has probability %.3g.", n.Value)
		case Feature:
			node.About += fmt.Sprintf(" Its activation here is %.3g.", n.Value)
		}
		shown.Nodes, places[i] = append(shown.Nodes, node), place
	}
	for _, e := range p.Edges[:min(len(p.Edges), sae.MaxPageEdges)] {
		shown.Edges = append(shown.Edges, sae.PageEdge{From: places[e.From], To: places[e.To], Effect: sae.Brief(e.Weight)})
	}
	o.Graphs = append(o.Graphs, shown)
	return o
}
