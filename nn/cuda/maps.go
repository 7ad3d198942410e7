//go:build gpu

package cuda

import (
	"loupe/internal/ceil"
	"loupe/nn/graph"
	"loupe/nn/ops"
)

// quads counts the groups of four channels in the chunk's maps of a shape.
func (c *chunk) quads(s graph.Shape) int { return c.n * s.H * s.W * ceil.Div(s.C, 4) }

// saveTaps makes room for a pool's choices, if the backward pass will need them.
func (c *chunk) saveTaps(s graph.Step) ptr {
	if c.flows[s.In.ID] {
		c.saved[s.Out.ID] = c.alloc(c.quads(s.Out.Shape))
	}
	return c.saved[s.Out.ID]
}

func (c *chunk) maxPool(s graph.Step, out ptr) {
	c.launchPool("pool", s, c.quads(s.Out.Shape), out, c.saveTaps(s), c.value(s.In))
}

func (c *chunk) maxPoolBack(s graph.Step, out, grad ptr) {
	c.launchPool("pool_back", s, c.quads(s.In.Shape), out, c.saved[s.Out.ID], grad)
}

func (c *chunk) launchPool(name string, s graph.Step, count int, out, taps, in ptr) {
	from, to := s.In.Shape, s.Out.Shape
	args := []any{out, taps, in, count, from.H, from.W, from.C, to.H, to.W}
	if s.Kind == graph.SmallPool {
		w := s.Layer.Op.(ops.Pool).Window
		name, args = "small_"+name, append(args, w[0].Size, w[1].Size, w[0].Stride, w[1].Stride)
	}
	c.launch(name, each(count), args...)
}

func (c *chunk) average(s graph.Step, out ptr) {
	from := s.In.Shape
	c.launch("average", grid{x: ceil.Div(from.C, 32), y: c.n, shared: threads}, out, c.value(s.In), from.H*from.W, from.C)
}

func epsilonOf(layer *graph.Node) float32 { return float32(layer.Op.(ops.BatchNorm).Epsilon) }

// batchNorm with no bias and no mean is its own gradient.
func (c *chunk) batchNorm(layer *graph.Node, out, in, bias, mean ptr) {
	count := c.quads(layer.Shape)
	c.launch("batch_norm", each(count), out, in, count, layer.Shape.C, c.weights.of(layer.Weight), bias, mean, c.weights.of(layer.Statistics[1]), epsilonOf(layer))
}

func (c *chunk) batchNormWeights(s graph.Step, grad, weight, bias ptr) {
	channels, pixels := s.In.Shape.C, c.n*s.In.Shape.H*s.In.Shape.W
	g := grid{x: ceil.Div(channels, 32), shared: 2 * threads}
	g.y = min(ceil.Div(pixels, 64), ceil.Div(8*c.processors, g.x))
	partial := c.alloc(g.y * 2 * channels)
	c.launch("batch_norm_weights", g, partial, c.value(s.In), grad, pixels, channels, c.weights.of(s.Layer.Statistics[0]), c.weights.of(s.Layer.Statistics[1]), epsilonOf(s.Layer))
	c.sumWeights(weight, bias, partial, g.y, 1, channels, 1)
	c.free(partial)
}
