//go:build gpu

package cuda

import (
	"loupe/internal/ceil"
	"loupe/nn/graph"
)

// isStem reports whether two steps are a convolution of three channels and its max pool, with nothing read between them.
func (c *chunk) isStem(conv, pool graph.Step) bool {
	return conv.Kind == graph.Conv && pool.Kind == graph.MaxPool && pool.In == conv.Out && conv.In.Shape.C == 3 && conv.Out.Shape.C%8 == 0 &&
		conv.Skip == nil && !conv.Rectify && c.readers[conv.Out.ID] == 1 && c.flags[conv.Out.ID]&(graph.Kept|graph.Edited) == 0
}

// isStemBack also needs the weights' gradient to be the only one wanted from there on.
func (c *chunk) isStemBack(conv, pool graph.Step) bool {
	return c.isStem(conv, pool) && c.flags[conv.Out.ID] == 0 && !c.flows[conv.In.ID] && c.weightGrads != null
}

// bands cuts the pooled maps into bands of at most so many rows, and fewer until there are as many as wanted.
// It gives their number and rows, and the floats of input that each stages.
func (c *chunk) bands(pooled graph.Shape, most, wanted int) (count, rows, staged int) {
	across := max(1, ceil.Div(pooled.W-1, 31))
	for rows = most; rows > 1 && c.n*across*ceil.Div(pooled.H, rows) < wanted; {
		rows /= 2
	}
	return c.n * across * ceil.Div(pooled.H, rows), rows, (2*rows + 4) * 206
}

func (c *chunk) stem(conv, pool graph.Step) {
	from, outs := conv.In.Shape, conv.Out.Shape.C
	name := "stem"
	if c.saveTaps(pool) != null {
		name = "stem_taps"
	}
	warps := share(outs/8, 8)
	count, rows, staged := c.bands(pool.Out.Shape, min(16, 4*warps), 12*c.processors/(outs/8))
	c.values[pool.Out.ID] = c.alloc(c.size(pool.Out))
	c.launch(name, grid{x: count, y: outs / 8 / warps, threads: 32 * warps, shared: staged + warps*28*8}, c.value(pool.Out), c.saved[pool.Out.ID],
		c.value(conv.In), c.weights.of(conv.Layer.Weight), c.weights.of(conv.Layer.Bias), from.H, from.W, outs, rows)
}

func (c *chunk) stemBack(conv, pool graph.Step, grad ptr) {
	from, outs := conv.In.Shape, conv.Out.Shape.C
	count, rows, staged := c.bands(pool.Out.Shape, 16, c.processors)
	c.sumParts(conv.Layer, count, func(partial ptr) {
		c.launch("stem_weights", grid{x: count, y: ceil.Div(outs, 16), shared: max(staged, 29*threads)},
			partial, c.value(conv.In), grad, c.saved[pool.Out.ID], from.H, from.W, outs, rows)
	})
}
