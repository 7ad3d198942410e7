//go:build gpu

package cuda

import "loupe/nn/graph"

// route gives a Route's weights, or from their gradient, that at its logits.
func (c *chunk) route(n *graph.Node, grad ptr) ptr {
	out := c.alloc(c.size(n))
	c.launch("route", each(c.rows(n)), out, c.rows(n), c.value(n.In[0]), n.Shape.C, n.Top, n.Renormalised, grad)
	return out
}

// expert is one of a Mixture's, run on the rows that go to it.
type expert struct {
	*chunk
	index, count, inner int
	matrices            []*graph.Param // gate, up and down
	// names lists its rows.
	names, in, gate, up, hidden, out ptr
	lent                             []ptr
}

// lend notes a buffer to free once the expert is done.
func (e *expert) lend(buffer ptr) ptr {
	e.lent = append(e.lent, buffer)
	return buffer
}

// times multiplies rows by one of its matrices, forwards or back.
func (e *expert) times(x ptr, matrix int, back bool) ptr {
	l := e.weights.layerOf(e.matrices[matrix], nil, false, back)
	cols, terms := l.sizes()
	out := e.newRows(e.count, cols, false)
	e.apply(out, l, rowsAt(x, terms), e.count)
	return e.lend(out.at)
}

// take copies its rows of a value.
func (e *expert) take(x ptr, n *graph.Node) ptr {
	return e.lend(e.fill("lookup", e.count*n.Shape.C, rowsAt(x, n.Shape.C), e.rows(n), n.Shape.C, e.names, float32(1)))
}

func (e *expert) addTo(sum, x ptr, n *graph.Node, weights ptr) {
	e.launch("add_rows", each(e.count*n.Shape.C), sum, e.count*n.Shape.C, x, n.Shape.C, e.names, weights, n.In[1].Shape.C)
}

// eachExpert runs those that have any rows. The host must know those, so it waits for the router.
func (c *chunk) eachExpert(n *graph.Node, visit func(e *expert)) {
	routed, experts := make([]float32, c.size(n.In[1])), n.In[1].Shape.C
	c.download(routed, c.value(n.In[1]))
	c.wait()
	for index := range experts {
		rows := graph.Routed(routed, experts, index)
		if len(rows) == 0 {
			continue
		}
		e := &expert{chunk: c, index: index, count: len(rows), matrices: n.Experts[3*index:][:3], inner: n.Experts[3*index].Shape[0]}
		e.names = e.lend(constant(c.session, asIDs(rows)))
		e.in = e.take(c.value(n.In[0]), n)
		e.gate, e.up = e.times(e.in, 0, false), e.times(e.in, 1, false)
		e.hidden = e.lend(c.activated(activation{n.Activation, n.Cap, false}, e.gate, e.up, e.count, e.inner))
		e.out = e.times(e.hidden, 2, false)
		visit(e)
		c.free(e.lent...)
	}
}

func (c *chunk) mixture(n *graph.Node) ptr {
	sum := c.zeros(c.size(n))
	c.eachExpert(n, func(e *expert) { e.addTo(sum, e.out, n, c.value(n.In[1]).plus(e.index)) })
	return sum
}

func (c *chunk) mixtureBack(n *graph.Node, grad ptr) {
	ofRows, ofRouted := c.zeros(c.size(n)), c.zeros(c.size(n.In[1]))
	c.eachExpert(n, func(e *expert) {
		ofOut := e.take(grad, n)
		c.launch("weigh_rows", grid{x: e.count, shared: threads}, ofOut, e.out, n.Shape.C, e.names,
			c.value(n.In[1]).plus(e.index), ofRouted.plus(e.index), n.In[1].Shape.C)
		ofHidden := e.times(ofOut, 2, true)
		ofUp := e.lend(c.activated(activation{n.Activation, n.Cap, false}, e.gate, ofHidden, e.count, e.inner))
		ofActive := e.lend(c.multiply(ofHidden, e.up, e.count*e.inner, e.inner))
		ofGate := e.lend(c.activated(activation{n.Activation, n.Cap, true}, e.gate, ofActive, e.count, e.inner))
		e.addTo(ofRows, e.times(ofGate, 0, true), n, null)
		e.addTo(ofRows, e.times(ofUp, 1, true), n, null)
		for i, pair := range [][2]ptr{{e.in, ofGate}, {e.in, ofUp}, {e.hidden, ofOut}} {
			c.matrixGradient(e.matrices[i], false, pair[0], pair[1], e.count)
		}
	})
	c.contribute(n.In[0], ofRows)
	c.contribute(n.In[1], ofRouted)
}
