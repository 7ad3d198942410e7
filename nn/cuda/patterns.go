//go:build gpu

package cuda

import "loupe/nn/graph"

// This file has the steps of attention one by one, for runs that observe its scores or patterns.

// ends has the length of each row's text.
func (c *chunk) ends() ptr {
	if c.rowEnds == null {
		var ends []int32
		for text, end := range c.texts.Ends {
			for range c.texts.Starts[text+1] - c.texts.Starts[text] {
				ends = append(ends, int32(end))
			}
		}
		c.rowEnds = constant(c.session, ends)
	}
	return c.rowEnds
}

// centres reports whether a text's first key may be taken from all its keys, which a softmax without a cap cannot tell.
// Pythia's keys share so much that its scores pass 1e5, where float32 loses their differences.
func (c *chunk) centres(scores *graph.Node) bool {
	return scores.Cap == 0 && !c.changed(scores) && !c.job.Sites[scores.ID].Has(graph.Seeded) && c.readers[scores.ID] == 1
}

// scores gives the products of rows and keys, or with grad, the gradient at those.
func (a attention) scores(n *graph.Node, rows, keys view, grad ptr, centred bool) ptr {
	a.makeMoves()
	out := a.alloc(a.size(n))
	a.run("scores", false, 1, 1, out, a.texts.Keys, rows, keys, grad, centred)
	return out
}

// mix gives a buffer like that of n: for each query the weighted sum of x, or if byKeys is set, for each key.
func (a attention) mix(n *graph.Node, weights ptr, x view, centred, byKeys bool) ptr {
	a.makeMoves()
	out := a.alloc(a.size(n))
	a.run("mix", byKeys, 0, 1, vectorsAt(out, n.Shape), weights, a.texts.Keys, x, centred, byKeys)
	return out
}

// softmax gives a node's value, or from its gradient, that at its input.
func (c *chunk) softmax(n *graph.Node, grad ptr) ptr {
	scores, vectors := c.value(n.In[0]), c.size(n)/c.texts.Keys
	if centred := c.centred[n.In[0].ID]; centred != null {
		scores = centred
	}
	out := c.alloc(c.size(n))
	c.launch("softmax", each(32*vectors), out, vectors, scores, c.ends(), n.Shape.W, c.texts.Keys, grad)
	if grad != null || !c.flows[n.ID] {
		c.free(c.centred[n.In[0].ID])
		delete(c.centred, n.In[0].ID)
	}
	return out
}

func (c *chunk) patternStep(n *graph.Node) ptr {
	if n.Kind == graph.Softmax {
		return c.softmax(n, null)
	}
	a := c.attentionAt(n)
	keys, buffer := a.keys(n.In[1])
	defer c.free(buffer)
	if n.Kind == graph.Mix {
		return a.mix(n, c.value(n.In[0]), keys, false, false)
	}
	queries, kept := a.operand(n.In[0]), c.flags[n.ID]&graph.Kept != 0
	if kept && c.centres(n) {
		c.centred[n.ID] = a.scores(n, queries, keys, null, true)
	}
	return a.scores(n, queries, keys, null, !kept && c.centres(n))
}

func (c *chunk) patternStepBack(n *graph.Node, grad ptr) {
	in, last := n.In[0], n.In[len(n.In)-1]
	if n.Kind == graph.Softmax {
		c.give(in, func() ptr { return c.softmax(n, grad) })
		return
	}
	a := c.attentionAt(n)
	keys := a.operand(last)
	if n.Kind == graph.Mix {
		a.Settings = graph.Settings{Factor: 1, Bidirectional: true}
		c.give(in, func() ptr { return a.scores(in, vectorsAt(grad, n.Shape), keys, null, false) })
		c.give(last, func() ptr { return a.mix(last, c.value(in), vectorsAt(grad, n.Shape), false, true) })
		return
	}
	queries := a.operand(in)
	products := a.scores(n, queries, keys, grad, false)
	c.give(in, func() ptr { return a.mix(in, products, keys, c.centres(n), false) })
	c.give(last, func() ptr { return a.mix(last, products, queries, false, true) })
	c.free(products)
}
