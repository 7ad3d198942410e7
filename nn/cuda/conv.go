//go:build gpu

package cuda

import (
	"slices"

	"loupe/internal/ceil"
	"loupe/nn/graph"
)

// sweep is a window's path over maps. It describes a convolution, and also the
// convolution of stride 1 that gives the gradient of another's input.
type sweep struct {
	from, to graph.Shape
	y, x     reach
}

// reach is a sweep along one axis. Each place of the window gives a run of so
// many pixels, the first of which starts shift before the map.
type reach struct {
	size, stride, before, places int
	pixels, shift                int
}

func sweepOf(layer *graph.Node) sweep {
	y, x := layer.ConvWindow()[0], layer.ConvWindow()[1]
	return sweep{layer.In[0].Shape, layer.Shape,
		reach{y.Size, y.Stride, y.Before, layer.Shape.H, 1, 0}, reach{x.Size, x.Stride, x.Before, layer.Shape.W, 1, 0}}
}

func sweepBack(layer *graph.Node) sweep {
	w := sweepOf(layer)
	return sweep{w.to, w.from, w.y.back(w.from.H), w.x.back(w.from.W)}
}

// back gives each place one stride of the input, whose pixels each lie under every stride-th tap.
func (r reach) back(length int) reach {
	size, shift := ceil.Div(r.size, r.stride), r.before%r.stride
	return reach{size, 1, size - 1 - r.before/r.stride, ceil.Div(length+shift, r.stride), r.stride, shift}
}

// terms and results count what one place reads and gives.
func (w sweep) terms() int   { return w.y.size * w.x.size * w.from.C }
func (w sweep) results() int { return w.y.pixels * w.x.pixels * ceil.To(w.to.C, 2) }

// window is WINDOW_PARAMS in kernels/conv_window.cu.
func (w sweep) window(n int) []any {
	return []any{n, w.from.H, w.from.W, w.from.C, w.y.size, w.x.size, w.y.stride, w.x.stride, w.y.before, w.x.before, w.y.places, w.x.places}
}

// convolution has the operands of out = gate(conv(rectify(in)) + bias, mask) + skip.
type convolution struct {
	out, in, weights, bias, mask, skip ptr
	rectify                            bool
}

func (o convolution) args() []any {
	return []any{o.out, o.in, o.weights, o.bias, o.mask, o.skip, o.rectify}
}

func (c *chunk) convolve(s graph.Step, out ptr) {
	c.slide(s.Kind, sweepOf(s.Layer), convolution{out: out, in: c.value(s.In), weights: c.weights.packs.of(s.Layer, false),
		bias: c.weights.of(s.Layer.Bias), skip: c.value(s.Skip), rectify: s.Rectify})
}

// convolveBack is out = the gradient of a step's input + sum.
func (c *chunk) convolveBack(s graph.Step, out, grad, sum ptr) {
	o := convolution{out: out, in: grad, weights: c.weights.packs.of(s.Layer, true), skip: sum}
	if s.Rectify {
		o.mask = c.value(s.In)
	}
	c.slide(s.Kind, sweepBack(s.Layer), o)
}

// inPrecision names the twin of a kernel that the device's precision asks for.
func (d *Device) inPrecision(name string) string {
	if d.tf32 {
		return name + "_tf32"
	}
	return name
}

// stagedFragment is the part of a fragment that such a kernel reads.
func (d *Device) stagedFragment() int { return fragment >> bit(d.tf32) }

// share is the largest power of two that divides count, and is at most limit.
func share(count, limit int) int { return min(count&-count, limit) }

func (c *chunk) slide(kind graph.Kind, w sweep, o convolution) {
	if inPatches(kind, w) {
		c.slidePatches(w, o)
		return
	}
	groups, runs := ceil.Div(w.results(), 32), ceil.Div(c.n*w.y.places*w.x.places, 32)
	teams := share(groups, 4)
	slots := min(4, 8/teams)
	for teams > 1 && groups/teams*ceil.Div(runs, slots) < c.processors {
		teams /= 2
	}
	stage := teams*8*c.stagedFragment() + slots*32*40
	g := grid{x: groups / teams * ceil.Div(runs, slots), threads: 32 * teams * slots, shared: 2*stage + slots*32*4}
	c.launch(c.inPrecision("conv_window"), g, slices.Concat(o.args(), w.window(c.n),
		[]any{w.to.H, w.to.W, w.to.C, w.y.pixels, w.x.pixels, w.y.shift, w.x.shift, teams, groups / teams})...)
}

// convWeights adds to the gradients of a convolution's weight and bias.
func (c *chunk) convWeights(s graph.Step, grad ptr) {
	w := sweepOf(s.Layer)
	if inPatches(s.Kind, w) {
		c.patchWeights(s, grad)
		return
	}
	const outs, terms = 64, 128 // of a block
	g := grid{x: ceil.Div(w.terms(), terms) * ceil.Div(w.to.C, outs), shared: 2*32*(outs+terms+4) + 4*terms}
	g.y = evenly(ceil.Div(c.n*w.to.H*w.to.W, 32), 2*c.processors/g.x)
	c.sumParts(s.Layer, g.y, func(partial ptr) {
		c.launch(c.inPrecision("conv_window_weights"), g, slices.Concat([]any{partial, c.value(s.In), grad, s.Rectify}, w.window(c.n), []any{w.to.C})...)
	})
}

// evenly is the fewest blocks that do some pieces of work in as few turns as the most would.
func evenly(pieces, most int) int { return ceil.Div(pieces, ceil.Div(pieces, max(1, most))) }

// sumParts has fill write so many parts of the gradient of a layer's weight and bias, and adds them up in order.
func (c *chunk) sumParts(layer *graph.Node, parts int, fill func(partial ptr)) {
	outs, ins := layer.Shape.C, layer.In[0].Shape.C
	cols := layer.Weight.Len() + outs
	partial := c.alloc(parts * cols)
	fill(partial)
	c.sumWeights(c.weights.part(c.weightGrads, layer.Weight), c.weights.part(c.weightGrads, layer.Bias), partial, parts, ins, outs, layer.Weight.Len()/ins/outs)
	c.free(partial)
}

// sumWeights adds parts, each [out][tap][in] and then [out], to the gradients of a weight and its bias.
func (s *session) sumWeights(weight, bias, partial ptr, parts, ins, outs, taps int) {
	block := 32 * min(32, ceil.Div(parts, 8))
	s.launch("conv_sum", grid{x: ceil.Div((taps*ins+1)*outs, 32), threads: block, shared: block}, weight, bias, partial, parts, ins, outs, taps)
}
