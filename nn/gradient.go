package nn

import (
	"context"
	"errors"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// Row is one example's outputs, or the gradient of a loss with respect to them.
type Row struct{ Logits, Value []float32 }

// Loss writes to grad, which starts as zeros, the gradient of one example's
// loss. It is called from many goroutines, once for each example.
type Loss func(example int, out, grad Row)

// Gradients holds a gradient for each of a model's Params.
type Gradients [][]float32

// NewGradients makes room for the gradients of m's weights.
func (m *Model) NewGradients() Gradients {
	grads := make(Gradients, len(m.graph.Params))
	for i, p := range m.graph.Params {
		grads[i] = tensor.Alloc(len(p.Data))
	}
	return grads
}

// GradientOptions says what to differentiate, and with respect to what.
type GradientOptions struct {
	RunOptions
	Loss Loss
	// Sites lists patterns for the activations whose gradients are wanted.
	Sites []string
	// Weights, if set, is overwritten with the gradients of the summed loss.
	Weights Gradients
}

// Gradient runs the model forwards and back. Beside the run's result it gives,
// by site, the gradient with respect to what the next layer received.
func (m *Model) Gradient(ctx context.Context, in Input, o GradientOptions) (*Result, map[string]*Tensor, error) {
	if o.Loss == nil {
		return nil, nil, errors.New("a gradient needs a loss")
	}
	o.NoOutputs = false
	p, err := m.newPass(in, o.RunOptions)
	if err != nil {
		return nil, nil, err
	}
	if len(p.funcs) > 0 {
		return nil, nil, errors.New("a gradient cannot pass through a hook function: give the hook as an edit, such as zero or patch")
	}
	sites, err := m.match(o.Sites...)
	if err != nil {
		return nil, nil, err
	}
	if err := fits(slices.Concat(p.wanted, sites), p.n); err != nil {
		return nil, nil, err
	}
	var room [3]buffers
	for i, nodes := range [][]*graph.Node{p.wanted, {m.logits, m.value}, sites} {
		if room[i], err = p.allocate(nodes, p.n); err != nil {
			return nil, nil, err
		}
	}
	keep, seed, grad := room[0], room[1], room[2]
	for id := range p.uses {
		clear(seed[id])
		clear(grad[id])
		p.uses[id].Keep, p.uses[id].Seed, p.uses[id].Grad = keep[id], seed[id], grad[id]
	}
	row := func(b buffers, i int) Row {
		actions := m.logits.Shape.C
		return Row{b[m.logits.ID][i*actions:][:actions], b[m.value.ID][i:][:1]}
	}
	err = m.backend.Run(ctx, &graph.Job{N: p.n, Sites: p.uses, Weights: o.Weights, Loss: func(first, n int) {
		for i := first; i < first+n; i++ {
			o.Loss(i, row(keep, i), row(seed, i))
		}
	}})
	if err != nil {
		return nil, nil, err
	}
	grads := make(map[string]*Tensor, len(sites))
	for _, node := range sites {
		grads[node.Site] = wrap(node, p.n, grad[node.ID])
	}
	return p.result(p.n, keep), grads, nil
}
