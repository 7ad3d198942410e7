package nn

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"loupe/nn/graph"
	_ "loupe/nn/linalg" // so that every program reads the same ops
	"loupe/nn/tensor"
)

// architecture is a finished design, as a file holds it.
type architecture interface {
	// build makes the model, with zero weights.
	build() (*Model, error)
}

func describe(a architecture) string {
	text, _ := json.Marshal(a) // it holds only strings and finite numbers
	return string(text)
}

// designedModel refuses a graph with parts that nothing reads.
func designedModel(g *graph.Graph, a architecture, version string) (*Model, error) {
	if len(g.Inputs) == 0 || len(g.Outputs) == 0 {
		return nil, errors.New("a network needs at least one input and one output")
	}
	m := newModel(g, blueprint{description: describe(a), version: version, initialise: glorot})
	read := map[*Param]bool{}
	for id, needed := range m.needed(m.outline(nil), m.heads()) {
		n := g.Nodes[id]
		for _, p := range n.Weights() {
			read[p] = true
		}
		if !needed && n.Site != "" {
			return nil, fmt.Errorf("nothing reads the layer %s: use it or leave it out", layerOf(n.Site))
		}
	}
	if i := slices.IndexFunc(g.Params, func(p *Param) bool { return !read[p] }); i >= 0 {
		return nil, fmt.Errorf("nothing reads the weight %s: use it or leave it out", g.Params[i].Name)
	}
	g.Allocate()
	return m, nil
}

// nodeList is the architecture of any graph. Nodes and weights are referred to by their places.
type nodeList struct {
	Weights []storedWeight `json:"weights"`
	Nodes   []storedNode   `json:"nodes"`
	Outputs []storedOutput `json:"outputs"`
}

type storedWeight struct {
	Name  string   `json:"name"`
	Shape []int    `json:"shape"`
	Start *float32 `json:"start,omitempty"`
	Fixed bool     `json:"fixed,omitempty"`
}

type storedNode struct {
	// Op is one of the table, or input, state, weight or constant, which have a Shape.
	Op       string          `json:"op"`
	Settings json.RawMessage `json:"settings,omitempty"`
	In       []int           `json:"in,omitempty"`
	Weights  []int           `json:"weights,omitempty"`
	Site     string          `json:"site,omitempty"`
	Shape    *tensor.Shape   `json:"shape,omitempty"`
	Values   []byte          `json:"values,omitempty"` // of a constant, as little-endian float32
	Next     *int            `json:"next,omitempty"`   // of a state
}

type storedOutput struct {
	Name string `json:"name"`
	Node int    `json:"node"`
}

func nodeListOf(g *graph.Graph) *nodeList {
	a := new(nodeList)
	for _, p := range g.Params {
		a.Weights = append(a.Weights, storedWeight{p.Name, p.Shape, p.Start, p.Fixed})
	}
	for _, n := range g.Nodes {
		s := storedNode{Site: n.Site, Shape: &n.Dims}
		for _, in := range n.In {
			s.In = append(s.In, in.ID)
		}
		for _, p := range n.Weights() {
			s.Weights = append(s.Weights, p.ID)
		}
		switch _, function := n.Op.(tensor.Function); {
		case function:
			s.Op, s.Shape = tensor.Name(n.Op), nil
		case n.Op != nil:
			s.Op, s.Shape, s.Settings = tensor.Name(n.Op), nil, tensor.Must(json.Marshal(n.Op))
		case n.Constant != nil:
			s.Op, s.Values = "constant", tensor.BytesOf(n.Constant.Floats())
		case n.Static:
			s.Op = "weight"
		default:
			s.Op = "input"
		}
		a.Nodes = append(a.Nodes, s)
	}
	for _, s := range g.States {
		a.Nodes[s.In.ID].Op = "state"
		if s.Next != nil {
			a.Nodes[s.In.ID].Next = &s.Next.ID
		}
	}
	for _, out := range g.Outputs {
		a.Outputs = append(a.Outputs, storedOutput{out.Name, out.Node.ID})
	}
	return a
}

// numbered gives the items at some places.
func numbered[T any](items []T, places ...int) (picked []T) {
	for _, i := range places {
		if i < 0 || i >= len(items) {
			tensor.Failf("its architecture refers to number %d, where there are %d", i, len(items))
		}
		picked = append(picked, items[i])
	}
	return picked
}

func (a *nodeList) build() (*Model, error) {
	return tensor.Try(func() *Model {
		g, size, names := new(graph.Graph), new(cost), map[string]bool{}
		unique := func(what, name string) {
			checkName(name)
			if names[what+name] {
				tensor.Failf("two of its %s are called %s", what, name)
			}
			names[what+name] = true
		}
		for _, w := range a.Weights {
			unique("weights", w.Name)
			if len(w.Shape) >= tensor.MaxAxes || slices.ContainsFunc(w.Shape, func(n int) bool { return n < 1 }) {
				tensor.Failf("the weight %s has the shape %v", w.Name, w.Shape)
			}
			size.addWeight(w.Name, w.Shape)
			p := g.Declare(w.Name, w.Shape...)
			p.Start, p.Fixed = w.Start, w.Fixed
		}
		for _, s := range a.Nodes {
			n := s.addTo(g)
			checkExample(n.Dims)
			size.addNode(n.Dims)
			n.Site = s.Site
			if s.Site != "" || n.Kind == graph.Input {
				unique("sites", varying(n).Site)
			}
		}
		for id, s := range a.Nodes {
			if s.Op == "state" {
				g.States = append(g.States, s.state(g, g.Nodes[id]))
			}
		}
		for _, out := range a.Outputs {
			unique("outputs", out.Name)
			if out.Name == "state" && len(g.States) > 0 {
				tensor.Failf("an output may not be called state, as the next state is")
			}
			n := varying(numbered(g.Nodes, out.Node)[0])
			if names["sites"+out.Name] && n.Site != out.Name {
				tensor.Failf("the output %s has the name of another site", out.Name)
			}
			g.Outputs = append(g.Outputs, graph.Output{Name: out.Name, Node: n})
		}
		return tensor.Must(designedModel(g, a, graphVersion))
	})
}

func varying(n *graph.Node) *graph.Node {
	if n.Static {
		tensor.Failf("a site, an output or a state must depend on an input or a state, and one of shape %s does not", n.Dims)
	}
	return n
}

func (s storedNode) state(g *graph.Graph, in *graph.Node) graph.State {
	if s.Next == nil {
		tensor.Failf("the state %s has no next value: carry one", s.Site)
	}
	next := varying(numbered(g.Nodes, *s.Next)[0])
	if !next.Dims.Equal(in.Dims) {
		tensor.Failf("the state %s has the shape %s, and its next value %s", s.Site, in.Dims, next.Dims)
	}
	return graph.State{In: in, Next: next}
}

func (s storedNode) addTo(g *graph.Graph) *graph.Node {
	weights := numbered(g.Params, s.Weights...)
	if s.Shape == nil {
		op := tensor.Must(tensor.Parse(s.Op, s.Settings))
		if len(weights) > 0 && (!takesWeights(op) || len(s.In) != 1) {
			tensor.Failf("%s does not take weights in that way", s.Op)
		}
		return g.Apply(op, numbered(g.Nodes, s.In...), weights...)
	}
	checkExample(*s.Shape)
	switch {
	case s.Op == "input":
		g.Inputs = append(g.Inputs, g.Source(s.Site, *s.Shape))
		return g.Inputs[len(g.Inputs)-1]
	case s.Op == "state":
		return g.Source(s.Site, *s.Shape)
	case s.Op == "weight" && len(weights) == 1 && slices.Equal(weights[0].Shape, s.Shape.Sizes):
		return g.WeightNode(weights[0], s.Shape.Axes)
	case s.Op == "constant" && len(s.Values) == 4*s.Shape.Len():
		t := tensor.Blank(*s.Shape)
		copy(tensor.BytesOf(t.Floats()), s.Values)
		return g.ConstantNode(t)
	}
	tensor.Failf("its architecture has a %.40q of shape %s that cannot be read", s.Op, *s.Shape)
	return nil
}
