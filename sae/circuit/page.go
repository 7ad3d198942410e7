package circuit

import (
	_ "embed"
	"html/template"

	"loupe/report"
	"loupe/sae"
)

//go:embed graph.html
var graph string

// Show gives the options of a page that lists circuits beside their features. A set's page also draws them.
func Show(o sae.PageOptions, circuits ...*Circuit) sae.PageOptions {
	for _, c := range circuits {
		o.Circuits = append(o.Circuits, c.onPage(o))
		o.Graph = template.HTML(graph)
	}
	return o
}

// pageCircuit is a circuit as a page's script takes it. Its last node is Output.
type pageCircuit struct {
	Name, Note string
	Sites      []string
	Nodes      []pageNode
	Edges      []pageEdge
	Examples   []pageExample
}

type pageNode struct {
	sae.Node
	Effect sae.Brief
}

// pageEdge joins two nodes, by their places in the list.
type pageEdge struct {
	From, To int
	Effect   sae.Brief
}

type pageExample struct {
	sae.PageContext
	Answer string
}

// A page has so many of a circuit's edges, the strongest, and so many of its examples.
const pageEdges, pageExamples = 5000, 8

func (c *Circuit) onPage(o sae.PageOptions) pageCircuit {
	shown := pageCircuit{Name: report.Escape(c.Name), Note: report.Escape(c.Note), Sites: c.Sites(), Edges: []pageEdge{}}
	places := map[sae.Node]int{Output: len(c.Nodes)}
	for i, n := range c.Nodes {
		shown.Nodes, places[n.Node] = append(shown.Nodes, pageNode{n.Node, sae.Brief(n.Effect)}), i
	}
	shown.Nodes = append(shown.Nodes, pageNode{Node: Output})
	for _, e := range c.Edges[:min(len(c.Edges), pageEdges)] {
		shown.Edges = append(shown.Edges, pageEdge{places[e.From], places[e.To], sae.Brief(e.Effect)})
	}
	for i, e := range c.Examples[:min(len(c.Examples), pageExamples)] {
		example := pageExample{PageContext: o.Context(e)}
		if c.Answers != nil {
			example.Answer = report.Escape(c.Answers[i])
		}
		shown.Examples = append(shown.Examples, example)
	}
	return shown
}
