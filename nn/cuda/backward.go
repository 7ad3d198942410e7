//go:build gpu

package cuda

import "loupe/nn/graph"

// readsBack reports whether a step's backward pass reads an input again.
func (c *chunk) readsBack(s graph.Step, in *graph.Node) bool {
	switch s.Kind {
	case graph.Add, graph.MaxPool, graph.SmallPool, graph.Average, graph.Flatten, graph.Copy, graph.Part, graph.Pick, graph.Rotate, graph.Affine:
		return false
	case graph.Conv, graph.WideConv, graph.BatchNorm, graph.Linear:
		return c.flows[s.Out.ID] && in == s.In && (s.Rectify || c.weightGrads != null)
	case graph.Lookup, graph.Dense, graph.Gain:
		return c.flows[s.Out.ID] && c.trains(s.Layer.Weight)
	}
	return c.flows[s.Out.ID]
}

// back runs the backward pass. Gradients are never changed in place, so a sum
// can hand one buffer to both of its inputs.
func (c *chunk) back() {
	for i := len(c.steps) - 1; i >= 0 && c.err == nil; i-- {
		s := c.steps[i]
		if !c.flows[s.Out.ID] || c.size(s.Out) == 0 {
			continue
		}
		grad := c.gradient(s)
		if grad != null && s.Kind > graph.Linear {
			c.tokensBack(s.Out, grad)
		} else if grad != null && s.Kind != graph.Input {
			if s.Skip != nil {
				c.contribute(s.Skip, c.share(grad))
			}
			if i > 0 && c.isStemBack(c.steps[i-1], s) {
				c.stemBack(c.steps[i-1], s, grad)
				c.finish(s)
				i, s = i-1, c.steps[i-1]
			} else {
				c.weightGradient(s, grad)
				c.passBack(s, grad)
			}
		}
		c.free(grad)
		c.finish(s)
	}
}

// finish frees what was kept for a step's backward pass.
func (c *chunk) finish(s graph.Step) {
	c.free(c.saved[s.Out.ID], c.unedited[s.Out.ID])
	for in := range inputs(s) {
		if c.readsBack(s, in) {
			c.unread[in.ID]--
			c.release(in)
		}
	}
}

// gradient completes that at a step's site, and takes it back through the edits.
func (c *chunk) gradient(s graph.Step) ptr {
	use := &c.job.Sites[s.Out.ID]
	if use.Has(graph.Seeded) {
		c.contribute(s.Out, c.copyIn(c.window(graph.Seeded, s.Out)))
	}
	grad := c.gradients[s.Out.ID]
	if use.Has(graph.Derived) {
		c.copyOut(c.window(graph.Derived, s.Out), grad)
	}
	if grad == null || len(use.Edits) == 0 || s.Kind == graph.Input {
		return grad
	}
	before := c.copyOf(grad, c.size(s.Out))
	c.free(grad)
	c.editBack(s.Out, before, use.Edits)
	return before
}

// contribute adds to a node's gradient, and takes over a reference to grad.
func (c *chunk) contribute(n *graph.Node, grad ptr) {
	switch sum := c.gradients[n.ID]; {
	case !c.flows[n.ID]:
		c.free(grad)
	case sum == null:
		c.gradients[n.ID] = grad
	default:
		c.replace(n, c.sum(c.size(n), term{1, grad}, term{1, sum}))
		c.free(grad)
	}
}

// replace sets a node's gradient to one that includes what it had.
func (c *chunk) replace(n *graph.Node, grad ptr) {
	c.free(c.gradients[n.ID])
	c.gradients[n.ID] = grad
}

func (c *chunk) weightGradient(s graph.Step, grad ptr) {
	if c.weightGrads == null || s.Layer.Weight == nil {
		return
	}
	weight, bias := c.weights.part(c.weightGrads, s.Layer.Weight), c.weights.part(c.weightGrads, s.Layer.Bias)
	switch s.Kind {
	case graph.Conv, graph.WideConv:
		c.convWeights(s, grad)
	case graph.BatchNorm:
		c.batchNormWeights(s, grad, weight, bias)
	case graph.Linear:
		c.linearWeights(s, grad, weight, bias)
	}
}

// passBack adds a step's part to the gradient of its first input.
func (c *chunk) passBack(s graph.Step, grad ptr) {
	if !c.flows[s.In.ID] {
		return
	}
	if s.Kind == graph.Add {
		c.contribute(s.In, c.share(grad))
		return
	}
	size, sum := c.size(s.In), c.gradients[s.In.ID]
	out := c.alloc(size)
	switch s.Kind {
	case graph.Conv, graph.WideConv:
		c.convolveBack(s, out, grad, sum)
	case graph.ReLU:
		c.launch("gated", each(size), out, size, grad, c.value(s.In), sum)
	case graph.Linear:
		c.linearBack(s, out, grad, sum)
	default:
		c.passAlone(s, out, grad)
		c.contribute(s.In, out)
		return
	}
	c.replace(s.In, out)
}

// passAlone writes the gradient of a step whose kernel cannot add to another.
func (c *chunk) passAlone(s graph.Step, out, grad ptr) {
	switch size, from := c.size(s.In), s.In.Shape; s.Kind {
	case graph.MaxPool, graph.SmallPool:
		c.maxPoolBack(s, out, grad)
	case graph.Average:
		c.launch("average_back", grid{x: each(from.Len()).x, y: c.n}, out, grad, from.H*from.W, from.C)
	case graph.BatchNorm:
		c.batchNorm(s.Layer, out, grad, null, null)
	case graph.Flatten:
		c.launch("transpose", each(size), out, grad, size, from.C, from.H*from.W)
	}
}
