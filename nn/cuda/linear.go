//go:build gpu

package cuda

import "loupe/nn/graph"

// linearProduct is c = a b + add + bias. A small product with many terms would leave the tiled kernel a few long blocks.
func (s *session) linearProduct(c, a, b matrix, add, bias ptr) {
	if a.cols < 128 || c.rows*c.cols*a.cols >= largeProduct || c.rows*c.cols > 1<<14 {
		s.product(c, 1, a, b, term{float32(bit(add != null)), add}, bias)
		return
	}
	s.launch("long_product", each(32*c.rows*c.cols), c.at, add, bias, c.rows, c.cols, a.cols, a.at, a.row, a.col, b.at, b.row, b.col)
}

// linearWeight is [out][in].
func linearWeight(at ptr, s graph.Step) matrix { return matrixAt(at, s.Out.Shape.C, s.In.Shape.C) }

func (c *chunk) linear(s graph.Step, out ptr) {
	w := linearWeight(c.weights.of(s.Layer.Weight), s)
	c.linearProduct(matrixAt(out, c.n, w.rows), matrixAt(c.value(s.In), c.n, w.cols), w.t(), null, c.weights.of(s.Layer.Bias))
}

// linearBack is out = the gradient of a step's input + sum.
func (c *chunk) linearBack(s graph.Step, out, grad, sum ptr) {
	w := linearWeight(c.weights.of(s.Layer.Weight), s)
	c.linearProduct(matrixAt(out, c.n, w.cols), matrixAt(grad, c.n, w.rows), w, sum, null)
}

// linearWeights adds to the gradients of a step's weight and bias.
func (c *chunk) linearWeights(s graph.Step, grad, weight, bias ptr) {
	w := linearWeight(weight, s)
	c.linearProduct(w, matrixAt(grad, c.n, w.rows).t(), matrixAt(c.value(s.In), c.n, w.cols), weight, null)
	c.sumRows(bias, grad, c.n, w.rows)
}
