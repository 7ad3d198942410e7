package cpu

import (
	"math"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/ops"
)

// byPixel runs a lane kernel on each pixel of a region of v.
func (w *worker) byPixel(op kernel.Op, v *value, r region, x [4]kernel.Operand, scalars ...float32) {
	call := kernel.Call{N: [3]int{r.n, r.y1 - r.y0, r.x1 - r.x0}, Width: v.pixel, X: x}
	copy(call.Scalars[:], scalars)
	w.set.Run(op, &call)
}

// inverseDeviation is what a batch norm multiplies a channel by, before its weight.
func inverseDeviation(layer *graph.Node, channel int) float32 {
	return float32(1 / math.Sqrt(float64(layer.Statistics[1].Data[channel])+layer.Op.(ops.BatchNorm).Epsilon))
}

// gains registers a batch norm as x times data, plus bias.
func (c *compiler) gains(layer *graph.Node) *pack {
	return c.register(packKey{layer: layer, kind: gains}, func(p *pack) {
		p.batch, p.k, p.n = 1, 1, padded(layer.Shape.C)
		p.panel = p.n
	})
}

func (p *pack) fillGains() {
	for i, weight := range p.layer.Weight.Data {
		p.data[i] = weight * inverseDeviation(p.layer, i)
		p.bias[i] = p.layer.Bias.Data[i] - p.layer.Statistics[0].Data[i]*p.data[i]
	}
}

// batchNorm emits one, or with the kernel Mul its backward pass. It may overwrite its input.
func (c *compiler) batchNorm(op kernel.Op, layer *graph.Node, in *value) *value {
	out, weights := c.newValue(in.Shape), c.gains(layer)
	return c.emit(&instruction{out: out, reads: []*value{nil, in}, over: in, split: byRows, reach: func(r rect) rect { return r }, run: func(w *worker, r region) {
		w.byPixel(op, out, r, [4]kernel.Operand{w.lines(out, r), w.lines(in, r), {Data: weights.data}, {Data: weights.bias}})
	}})
}

// batchNormGradient sums grad, and grad times in, down the columns and then across.
func (c *compiler) batchNormGradient(layer *graph.Node, in, grad *value) {
	index := len(c.layers)
	c.layers = append(c.layers, layerGradient{layer: layer, size: grad.pixel})
	c.biasGradient(grad, index)
	c.emit(&instruction{reads: []*value{in, grad}, group: c.groupFor(grad), run: func(w *worker, r region) {
		row, sums := kernel.Operand{Data: w.floats(grad.w * grad.pixel)}, kernel.Operand{Data: w.layerSums(index).weights}
		clear(row.Data)
		w.set.Run(kernel.MulAdd, &kernel.Call{N: [3]int{r.n, grad.h, 1}, Width: len(row.Data), X: [4]kernel.Operand{row, w.lines(in, r), w.lines(grad, r), row}})
		row.Step[2] = grad.pixel
		w.set.Run(kernel.Add, &kernel.Call{N: [3]int{1, 1, grad.w}, Width: grad.pixel, X: [4]kernel.Operand{sums, sums, row}})
	}})
}

// average emits the mean of each channel of a map.
func (c *compiler) average(in *value, shape graph.Shape) *value {
	out := c.newValue(shape)
	return c.emit(&instruction{out: out, reads: []*value{in}, group: c.groupFor(in), run: func(w *worker, r region) {
		sums, whole := kernel.Operand{Data: w.at(out, r, 0, 0, 0), Step: [4]int{out.frame}}, in.whole(r.first, r.n)
		clear(sums.Data[:r.n*out.frame])
		w.byPixel(kernel.Add, in, whole, [4]kernel.Operand{sums, sums, w.lines(in, whole)})
		w.byPixel(kernel.Affine, out, r, [4]kernel.Operand{sums, sums}, 0, 1/float32(in.h*in.w))
	}})
}

func (c *compiler) averageBack(grad *value, shape graph.Shape) *value {
	out := c.newValue(shape)
	return c.emit(&instruction{out: out, reads: []*value{grad}, run: func(w *worker, r region) {
		each := kernel.Operand{Data: w.at(grad, r, 0, 0, 0), Step: [4]int{grad.frame}}
		w.byPixel(kernel.Affine, out, r, [4]kernel.Operand{w.lines(out, r), each}, 0, 1/float32(out.h*out.w))
	}})
}
