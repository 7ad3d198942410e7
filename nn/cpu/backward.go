package cpu

import (
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// compileBackward completes the gradient at a step's site, and passes it on to
// the step's inputs and weights. Gradients are never changed in place, so a
// sum can hand one value to both of its inputs.
func (c *compiler) compileBackward(s graph.Step, flows []bool) {
	id, flags := s.Out.ID, c.flags[s.Out.ID]
	if flags&graph.Seeded != 0 {
		c.contribute(s.Out, c.load(c.newValue(s.Out.Shape), func(j *graph.Job) []float32 { return j.Sites[id].Seed }))
	}
	grad := c.backward[id]
	if grad == nil {
		return
	}
	if flags&graph.Derived != 0 {
		c.store(grad, func(j *graph.Job) []float32 { return j.Sites[id].Grad })
	}
	if s.Kind == graph.Input {
		return
	}
	if flags&graph.Edited != 0 {
		grad = c.copyOf(grad)
		c.editBack(grad, id)
	}
	if s.Skip != nil && flows[s.Skip.ID] {
		c.contribute(s.Skip, grad)
	}

	in, sum, onward := c.forward[s.In.ID], &c.backward[s.In.ID], flows[s.In.ID]
	switch {
	case !c.weights:
	case s.Kind == graph.Linear:
		c.linearGradient(s.Layer, in, grad)
	case s.Kind == graph.WideConv:
		c.wideGradient(s, grad)
	case s.Kind == graph.BatchNorm:
		c.batchNormGradient(s.Layer, in, grad)
	}
	switch {
	case s.Kind == graph.Conv:
		*sum = c.convBack(s, in, grad, *sum, onward)
	case !onward:
	case s.Kind == graph.Linear:
		*sum = c.linear(grad, *sum, in.Shape, c.pack(s.Layer, denseBackward))
	case s.Kind == graph.ReLU && *sum == nil:
		*sum = c.lanes(kernel.Mask, grad, nil, in)
	case s.Kind == graph.ReLU:
		*sum = c.lanes(kernel.MaskAdd, grad, *sum, in)
	case s.Kind == graph.Add:
		c.contribute(s.In, grad)
	case s.Kind == graph.WideConv:
		c.contribute(s.In, c.wideBack(s, grad))
	case s.Kind == graph.MaxPool || s.Kind == graph.SmallPool:
		c.contribute(s.In, c.poolBack(s.Out, grad, c.saved[id]))
	case s.Kind == graph.Average:
		c.contribute(s.In, c.averageBack(grad, in.Shape))
	case s.Kind == graph.BatchNorm:
		c.contribute(s.In, c.batchNorm(kernel.Mul, s.Layer, grad))
	case s.Kind == graph.Flatten:
		c.contribute(s.In, c.flatten(grad, in.Shape))
	}
}

func (c *compiler) contribute(n *graph.Node, grad *value) {
	if sum := c.backward[n.ID]; sum != nil {
		grad = c.lanes(kernel.Add, grad, sum, nil)
	}
	c.backward[n.ID] = grad
}

func (c *compiler) copyOf(v *value) *value {
	out := c.valueOf(v.layout)
	return c.emit(&instruction{out: out, reads: []*value{v}, run: func(w *worker, r region) {
		size := r.n*v.frame - v.origin
		copy(w.at(out, r, 0, 0, 0)[:size], w.at(v, r, 0, 0, 0))
	}})
}
