//go:build gpu

package cuda

import (
	"fmt"
	"maps"
	"slices"

	"loupe/nn/graph"
)

// give adds to a node's gradient, if it has one.
func (c *chunk) give(to *graph.Node, find func() ptr) {
	if c.flows[to.ID] {
		c.contribute(to, find())
	}
}

// tokensBack passes a node's gradient to its inputs and weights.
func (c *chunk) tokensBack(n *graph.Node, grad ptr) {
	size, width, in, last := c.size(n), n.Shape.Len(), n.In[0], n.In[len(n.In)-1]
	if n.Weight != nil && c.trains(n.Weight) {
		c.tokenWeights(n, grad)
	}
	if n.Bias != nil && c.trains(n.Bias) {
		c.sumRows(c.weights.part(c.weightGrads, n.Bias), grad, size/n.Bias.Len(), n.Bias.Len())
	}
	switch n.Kind {
	case graph.Copy, graph.Pick:
		c.give(in, func() ptr {
			if c.size(in) == size {
				return c.share(grad)
			}
			out := c.zeros(c.size(in))
			c.lookupBack(out, grad, asIDs(c.texts.Picked), width, 1)
			return out
		})
	case graph.Mul:
		c.give(in, func() ptr { return c.multiply(grad, c.value(last), size, width) })
		c.give(last, func() ptr { return c.multiply(grad, c.value(in), size, width) })
	case graph.Dense:
		c.give(in, func() ptr {
			out := c.newRows(c.rows(n), in.Shape.Len(), false)
			c.apply(out, c.weights.layerOf(n.Weight, nil, n.InByOut, true), rowsAt(grad, width), c.rows(n))
			return out.at
		})
	case graph.Part:
		c.give(in, func() ptr {
			out := c.zeros(c.size(in))
			c.launch("part", each(size), grad, size, out, in.Shape.Len(), width/n.Shape.C, n.Shape.C, n.Offset, n.Stride, true)
			return out
		})
	case graph.Deviation:
		c.give(in, func() ptr {
			return c.byRows("deviation", c.size(in), size, c.value(in), c.size(in)/size, n.Centred, n.Epsilon, grad)
		})
	case graph.Normalise:
		rows, x, scale := c.size(last), c.value(in), c.value(last)
		c.give(in, func() ptr { return c.byRows("normalise", size, rows, grad, size/rows, n.Centred, scale) })
		c.give(last, func() ptr { return c.byRows("normalise_back", rows, rows, x, size/rows, n.Centred, scale, grad) })
	case graph.Gain:
		c.give(in, func() ptr { return c.fill("gain", size, grad, n.Weight.Len(), c.weights.of(n.Weight), n.Factor, null) })
	case graph.Affine:
		c.give(in, func() ptr { return c.sum(size, term{n.Factor, grad}, term{}) })
	case graph.Activate:
		c.give(in, func() ptr {
			return c.activated(activation{n.Activation, n.Cap, true}, c.value(in), grad, size/width, width)
		})
	case graph.Rotate:
		c.give(in, func() ptr { return c.turnBack(n, grad) })
	case graph.Route:
		c.give(in, func() ptr { return c.route(n, grad) })
	case graph.Mixture:
		c.mixtureBack(n, grad)
	case graph.Scores, graph.Softmax, graph.Mix:
		if n.Kind == graph.Mix && c.saved[n.ID] != null {
			c.attendBack(n, grad)
		} else {
			c.patternStepBack(n, grad)
		}
	}
}

func (c *chunk) turnBack(n *graph.Node, grad ptr) ptr {
	out, from := c.alloc(c.size(n)), deferred{view: vectorsAt(grad, n.Shape), turns: c.turnsOf(n)}
	from.turns.sign = -1
	c.moves = append(c.moves, move{deferred: from, out: vectorsAt(out, n.Shape), shape: n.Shape, rows: c.rows(n)})
	c.makeMoves()
	return out
}

// trains reports whether the job wants the gradient of a weight that this engine can train.
func (c *chunk) trains(p *graph.Param) bool {
	return c.weightGrads != null && c.job.Trains(p) && c.weights.offsets[p.ID] >= 0
}

func (c *chunk) tokenWeights(n *graph.Node, grad ptr) {
	size, width, weight := c.size(n), n.Shape.Len(), c.weights.part(c.weightGrads, n.Weight)
	switch n.Kind {
	case graph.Lookup:
		c.lookupBack(weight, grad, c.idsOf(n), width, n.Factor)
	case graph.Dense:
		c.matrixGradient(n.Weight, n.InByOut, c.value(n.In[0]), grad, c.rows(n))
	case graph.Gain:
		width = n.Weight.Len()
		parts := c.multiply(grad, c.value(n.In[0]), size, width)
		c.sumRows(weight, parts, size/width, width)
		c.free(parts)
	}
}

// matrixGradient adds to that of a matrix, if it is trained, from its inputs and the gradient of its outputs.
func (c *chunk) matrixGradient(p *graph.Param, inByOut bool, x, grad ptr, rows int) {
	if !c.trains(p) {
		return
	} else if inByOut {
		x, grad = grad, x
	}
	sum := c.weights.part(c.weightGrads, p)
	c.product(matrixAt(sum, p.Shape[0], p.Shape[1]), 1, matrixAt(grad, rows, p.Shape[0]).t(), matrixAt(x, rows, p.Shape[1]), term{1, sum}, null)
}

// idsOf gives the host the rows that a Lookup read.
func (c *chunk) idsOf(n *graph.Node) []float32 {
	in, ids := n.In[0], make([]float32, c.rows(n))
	if len(c.job.Sites[in.ID].Given) > 0 && !c.changed(in) {
		ids = c.window(graph.Given, in).Floats()
	} else {
		c.download(ids, c.value(in))
		c.wait()
	}
	if entries := float32(n.Weight.Shape[0]); slices.ContainsFunc(ids, func(id float32) bool { return !(id >= 0 && id < entries) }) {
		c.fail(fmt.Errorf("an id is outside %s", n.Weight.Name))
	}
	return ids
}

// lookupBack adds each row of grad to the table's row of its id.
func (s *session) lookupBack(table, grad ptr, ids []float32, width int, factor float32) {
	byID := map[int][]int{}
	for row, id := range ids {
		byID[int(id)] = append(byID[int(id)], row)
	}
	distinct, starts, rows := slices.Sorted(maps.Keys(byID)), []int{0}, []int{}
	for _, id := range distinct {
		rows = append(rows, byID[id]...)
		starts = append(starts, len(rows))
	}
	count, lists := len(distinct)*width, []ptr{constant(s, distinct), constant(s, starts), constant(s, rows)}
	s.launch("lookup_back", each(count), table, count, grad, lists[0], lists[1], lists[2], width, factor)
	s.free(lists...)
}
