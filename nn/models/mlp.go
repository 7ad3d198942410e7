package models

import (
	"fmt"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

var activations = map[string]graph.Settings{
	"gelu_new": {Activation: graph.GELUTanh}, "gelu_pytorch_tanh": {Activation: graph.GELUTanh}, "gelu_fast": {Activation: graph.GELUTanh},
	"gelu": {Activation: graph.GELU}, "silu": {Activation: graph.SiLU}, "swish": {Activation: graph.SiLU},
	"relu": {Activation: graph.ReLUActivation}, "tanh": {Activation: graph.SoftCap, Cap: 1},
}

func activation(name string) graph.Settings {
	s, known := activations[name]
	if !known {
		tensor.Failf("the activation %.40q is not supported", name)
	}
	return s
}

// Activate applies an activation function, by its name in transformers.
func (b *Builder) Activate(name string, x Node) Node {
	return b.Graph.Token(graph.Activate, x.Shape, activation(name), x)
}

// MLP describes one: Down(Activation(Up(x))) or, with a gate, Down(Activation(Gate(x)) * Up(x)).
type MLP struct {
	// Fused may stand for Gate and Up, and holds them in that order.
	Gate, Up, Fused, Down string
	Hidden                int
	Activation            string
	Bias                  bool
}

// MLP adds one.
func (b *Builder) MLP(m MLP, x Node) Node {
	var pre, linear Node
	switch hidden := (graph.Shape{C: m.Hidden}); {
	case m.Fused != "":
		both := b.Linear(m.Fused, x, 2*m.Hidden, m.Bias)
		pre, linear = b.part(both, hidden, 0, 0), b.part(both, hidden, m.Hidden, 0)
	case m.Gate != "":
		pre, linear = b.Linear(m.Gate, x, m.Hidden, m.Bias), b.Linear(m.Up, x, m.Hidden, m.Bias)
	default:
		pre = b.Linear(m.Up, x, m.Hidden, m.Bias)
	}
	post := b.Activate(m.Activation, b.Site("mlp.hook_pre", pre))
	if linear != nil {
		post = b.Mul(post, b.Site("mlp.hook_pre_linear", linear))
	}
	return b.Linear(m.Down, b.Site("mlp.hook_post", post), b.Width, m.Bias)
}

// Experts describes a mixture of gated MLPs without biases.
type Experts struct {
	// Router names a dense layer. An expert's weights start with Prefix, its number and a dot.
	Router, Prefix string
	Expert         MLP
	// Each token goes to the Top of Count experts, whose weights add up to 1 if Renormalised.
	Count, Top   int
	Renormalised bool
}

const mostExperts = 1024

// Experts adds a mixture of them.
func (b *Builder) Experts(e Experts, x Node) Node {
	logits := b.Site("mlp.hook_router_logits", b.Linear(e.Router, b.residual(x), checkSize("the number of experts", e.Count, mostExperts), false))
	route := graph.Settings{Top: checkSize("the experts for each token", e.Top, e.Count), Renormalised: e.Renormalised}
	weights := b.Site("mlp.hook_expert_weights", b.Graph.Token(graph.Route, logits.Shape, route, logits))
	n := b.Graph.Token(graph.Mixture, x.Shape, activation(e.Expert.Activation), x, weights)
	for i := range e.Count {
		declare := func(name string, shape ...int) *graph.Param {
			return b.declare(fmt.Sprintf("%s.%d.%s.weight", e.Prefix, i, name), shape...)
		}
		m := e.Expert
		n.Experts = append(n.Experts, declare(m.Gate, m.Hidden, b.Width), declare(m.Up, m.Hidden, b.Width), declare(m.Down, b.Width, m.Hidden))
	}
	return n
}
