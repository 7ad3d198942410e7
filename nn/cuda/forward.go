//go:build gpu

package cuda

import "loupe/nn/graph"

func (c *chunk) forward() {
	if c.texts != nil {
		c.forwardTokens()
		return
	}
	for i := 0; i < len(c.steps) && c.err == nil; i++ {
		s := c.steps[i]
		c.fail(c.ctx.Err())
		if c.size(s.Out) == 0 { // none of these texts has a picked token
			continue
		}
		if i+1 < len(c.steps) && c.isStem(s, c.steps[i+1]) {
			c.stem(s, c.steps[i+1])
			c.visit(s)
			i, s = i+1, c.steps[i+1]
		} else {
			c.values[s.Out.ID] = c.compute(s)
		}
		c.visit(s)
	}
}

// value is that of a node, in plain float32, or null for none.
func (c *chunk) value(n *graph.Node) ptr {
	if n == nil {
		return null
	} else if c.texts != nil && c.deferred[n.ID].at != null {
		c.settle(n, false)
		c.makeMoves()
	}
	return c.values[n.ID]
}

func (c *chunk) compute(s graph.Step) ptr {
	if s.Kind == graph.Input {
		return c.given(s.Out)
	}
	size, in, from := c.size(s.Out), c.value(s.In), s.In.Shape
	out := c.room(s.Out)
	switch s.Kind {
	case graph.Conv, graph.WideConv:
		c.convolve(s, out)
	case graph.MaxPool, graph.SmallPool:
		c.maxPool(s, out)
	case graph.Average:
		c.average(s, out)
	case graph.BatchNorm:
		c.batchNorm(s.Layer, out, in, c.weights.of(s.Layer.Bias), c.weights.of(s.Layer.Statistics[0]))
	case graph.ReLU:
		c.launch("gated", each(size), out, size, in, in, null)
	case graph.Add:
		c.combine(out, size, term{1, in}, term{1, c.value(s.Skip)}, term{}, 0)
	case graph.Flatten:
		c.launch("transpose", each(size), out, in, size, from.H*from.W, from.C)
	case graph.Linear:
		c.linear(s, out)
	}
	return out
}

func (c *chunk) given(n *graph.Node) ptr {
	if c.flags[n.ID]&graph.Drawn != 0 {
		return c.draw(n)
	}
	return c.copyIn(c.window(graph.Given, n))
}

// visit does what the job asks at a step's site, and frees what nothing will read.
func (c *chunk) visit(s graph.Step) {
	id, use := s.Out.ID, &c.job.Sites[s.Out.ID]
	if c.flows[id] && c.flags[id]&graph.Curved != 0 {
		c.unedited[id] = c.copyOf(c.values[id], c.size(s.Out))
	}
	c.edit(s.Out, c.values[id], use.Edits)
	if c.texts != nil {
		c.visitTokens(s.Out)
	}
	if use.Has(graph.Kept) {
		c.copyOut(c.window(graph.Kept, s.Out), c.values[id])
	}
	for in := range inputs(s) {
		if !c.readsBack(s, in) {
			c.unread[in.ID]--
			c.release(in)
		}
	}
	c.release(s.Out)
}

func (c *chunk) release(n *graph.Node) {
	if c.unread[n.ID] == 0 {
		c.free(c.values[n.ID])
		c.values[n.ID] = null
		if c.texts != nil {
			c.deferred[n.ID] = deferred{}
		}
	}
}
