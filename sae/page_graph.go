package sae

import _ "embed"

//go:embed graph.html
var graphDrawing string

// PageGraph is a circuit or an attribution graph, as a page's script takes it. Its texts must have been escaped.
type PageGraph struct {
	// Noun says which of those it is, and Legend what its numbers mean.
	Name, Noun, Note, Legend string
	// Sites are its rows, from the input on.
	Sites []string
	// Nodes has the strongest first, and ends with Outputs that are always drawn.
	Nodes   []PageNode
	Outputs int
	// Edges has the strongest first. Those of the sign of Supports are drawn as supporting the answer.
	Edges    []PageEdge
	Supports int
	Examples []PageExample
}

// PageNode is one of a graph's. It supports the answer if its Effect is negative.
type PageNode struct {
	Node
	Effect Brief
	// Strength is what ranks it.
	Strength Brief
	// Text names a node that is no feature or error. About adds to what is said of any.
	Text, About string `json:",omitempty"`
}

// PageEdge joins two nodes, by their places in the list.
type PageEdge struct {
	From, To int
	Effect   Brief
}

// PageExample is an input that a graph was found on.
type PageExample struct {
	PageContext
	Answer string
}

// MaxPageEdges is the most edges of one graph on a page.
const MaxPageEdges = 5000
