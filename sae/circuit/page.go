package circuit

import (
	"loupe/report"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// Show gives the options of a page that lists circuits beside their features. A set's page also draws them.
func Show(o sae.PageOptions, circuits ...*Circuit) sae.PageOptions {
	for _, c := range circuits {
		o.Graphs = append(o.Graphs, c.onPage(o))
	}
	return o
}

// pageExamples is how many of a circuit's a page has.
const pageExamples = 8

func (c *Circuit) onPage(o sae.PageOptions) sae.PageGraph {
	shown := sae.PageGraph{Name: report.Escape(c.Name), Noun: "circuit", Note: report.Escape(c.Note), Sites: append(c.Sites(), Output.Site),
		Outputs: 1, Edges: []sae.PageEdge{}, Supports: -1,
		Legend: "An effect is the change in the metric when a node or an edge is patched: blue ones lower it, so they support the behaviour, and red ones raise it."}
	places := map[sae.Node]int{Output: len(c.Nodes)}
	for i, n := range c.Nodes {
		shown.Nodes = append(shown.Nodes, sae.PageNode{Node: n.Node, Effect: sae.Brief(n.Effect), Strength: sae.Brief(vec.Abs(n.Effect))})
		places[n.Node] = i
	}
	shown.Nodes = append(shown.Nodes, sae.PageNode{Node: Output, Text: "metric"})
	for _, e := range c.Edges[:min(len(c.Edges), sae.MaxPageEdges)] {
		shown.Edges = append(shown.Edges, sae.PageEdge{From: places[e.From], To: places[e.To], Effect: sae.Brief(e.Effect)})
	}
	for i, e := range c.Examples[:min(len(c.Examples), pageExamples)] {
		example := sae.PageExample{PageContext: o.Context(e)}
		if c.Answers != nil {
			example.Answer = report.Escape(c.Answers[i])
		}
		shown.Examples = append(shown.Examples, example)
	}
	return shown
}
