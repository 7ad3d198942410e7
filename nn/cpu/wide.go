package cpu

import (
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// wide is a convolution of any size and stride, as direct products. The pixels under one row of its
// window are one contiguous run of terms, so nothing is copied but a map that needs a wider border.
type wide struct {
	y, x  tensor.Span
	layer *graph.Node
}

func wideOf(layer *graph.Node) wide {
	window := layer.ConvWindow()
	return wide{window[0], window[1], layer}
}

// padding is the layout of a map with the window's own zeros around it.
func (v wide) padding(in *value) layout {
	l := in.layout
	l.row = (v.x.Before + l.w + v.x.After) * l.pixel
	l.frame, l.origin = (v.y.Before+l.h+v.y.After)*l.row, v.y.Before*l.row+v.x.Before*l.pixel
	return l
}

func (c *compiler) bordered(in *value, v wide) *value {
	if max(v.y.Before, v.x.Before) <= 1 && v.y.After <= in.frame/in.row-1-in.h && v.x.After <= in.row/in.pixel-1-in.w {
		return in
	}
	return c.moved(in, v.padding(in))
}

// moved copies a map to another layout.
func (c *compiler) moved(in *value, to layout) *value {
	out := c.valueOf(to)
	out.group = in.group
	return c.emit(&instruction{out: out, reads: []*value{in}, run: func(w *worker, r region) {
		if line := in.w * in.pixel; line%kernel.Align == 0 {
			w.copyLines(w.lines(out, r), w.lines(in, in.whole(r.first, r.n)), r.n, in.h, line)
			return
		}
		for f := range r.n {
			for y := range in.h {
				copy(w.at(out, r, y, 0, f*out.frame)[:in.w*in.pixel], w.at(in, r, y, 0, f*in.frame))
			}
		}
	}})
}

// under is the memory of a map from a tap of the window that gives row y of a frame.
func (v wide) under(w *worker, in *value, r region, frame, y, tapY, tapX int) []float32 {
	return w.at(in, r, y*v.y.Stride+tapY-v.y.Before, tapX-v.x.Before, frame*in.frame)
}

func (c *compiler) wideConv(s graph.Step, in *value) *value {
	v := wideOf(s.Layer)
	if p, quicker := phasedOf(v, in.pixel); quicker {
		if c.weights {
			c.saved[s.Out.ID] = c.bordered(in, v)
		}
		return c.phasedConv(p, in)
	}
	in = c.bordered(in, v)
	out, weights, terms := c.newValue(s.Out.Shape), c.widePack(s.Layer, wideForward, in.pixel), v.x.Size*in.pixel
	c.saved[s.Out.ID] = in
	return c.emit(&instruction{out: out, reads: []*value{in}, split: byRows, run: func(w *worker, r region) {
		for column := 0; column < out.pixel; column += weights.panel { // a panel stays in cache for all the frames
			for f := range r.n {
				w.set.Multiply(&kernel.Product{M: out.w, N: weights.panel, K: terms, Segments: v.y.Size, Batch: r.y1 - r.y0,
					A:   kernel.Operand{Data: v.under(w, in, r, f, r.y0, 0, 0), Row: v.x.Stride * in.pixel, Col: 1, Step: [4]int{v.y.Stride * in.row, in.row}},
					B:   kernel.Operand{Data: weights.data[column*weights.k:], Row: weights.panel, Step: [4]int{0, terms * weights.panel}},
					C:   kernel.Operand{Data: w.at(out, r, r.y0, 0, f*out.frame+column), Row: out.pixel, Step: [4]int{out.row}},
					Add: kernel.Operand{Data: weights.bias[column:]}})
			}
		}
	}})
}

// wideBack adds each tap's part of the gradient to the pixels under it, padding and all.
func (c *compiler) wideBack(s graph.Step, grad *value) *value {
	v, shape := wideOf(s.Layer), s.In.Shape
	std := &value{layout: layoutOf(shape, padded(shape.C))}
	loose := v.padding(std)
	loose.dirty = true
	out, weights := c.valueOf(loose), c.widePack(s.Layer, wideBackward, grad.pixel)
	c.emit(&instruction{out: out, reads: []*value{grad}, group: c.groupFor(grad), run: func(w *worker, r region) {
		clear(w.at(out, r, 0, 0, -out.origin)[:r.n*out.frame])
		for column := 0; column < out.pixel; column += weights.panel {
			for f := range r.n {
				for tap := range v.y.Size * v.x.Size {
					sums := kernel.Operand{Data: v.under(w, out, r, f, 0, tap/v.x.Size, tap%v.x.Size)[column:], Row: v.x.Stride * out.pixel, Step: [4]int{v.y.Stride * out.row}}
					w.set.Multiply(&kernel.Product{M: grad.w, N: weights.panel, K: grad.pixel, Batch: grad.h, C: sums, Add: sums,
						A: kernel.Operand{Data: w.at(grad, r, 0, 0, f*grad.frame), Row: grad.pixel, Col: 1, Step: [4]int{grad.row}},
						B: kernel.Operand{Data: weights.data[column*weights.k+tap*grad.pixel*weights.panel:], Row: weights.panel}})
				}
			}
		}
	}})
	return c.moved(out, std.layout)
}

// wideGradient sums the weights' gradient as [tap][in][out], in pieces that stay in cache for all the frames.
func (c *compiler) wideGradient(s graph.Step, grad *value) {
	v, in := wideOf(s.Layer), c.saved[s.Out.ID]
	terms, index := v.x.Size*in.pixel, len(c.layers)
	c.layers = append(c.layers, layerGradient{layer: s.Layer, size: v.y.Size * terms * grad.pixel, tap: in.pixel * grad.pixel, out: 1, in: grad.pixel})
	c.biasGradient(grad, index)
	rows, band := max(48, 32768/grad.pixel/48*48), max(1, 8192/grad.row)
	c.emit(&instruction{reads: []*value{in, grad}, group: c.groupFor(grad), run: func(w *worker, r region) {
		for tapY := range v.y.Size {
			for top := 0; top < terms; top += rows {
				sums := kernel.Operand{Data: w.layerSums(index).weights[(tapY*terms+top)*grad.pixel:], Row: grad.pixel}
				for f := range r.n {
					for y := 0; y < grad.h; y += max(band, 8) {
						w.set.Multiply(&kernel.Product{M: min(rows, terms-top), N: grad.pixel, K: grad.w, Segments: min(max(band, 8), grad.h-y), C: sums, Add: sums,
							A: kernel.Operand{Data: v.under(w, in, r, f, y, tapY, 0)[top:], Row: 1, Col: v.x.Stride * in.pixel, Step: [4]int{1: v.y.Stride * in.row}},
							B: kernel.Operand{Data: w.at(grad, r, y, 0, f*grad.frame), Row: grad.pixel, Step: [4]int{1: grad.row}}})
					}
				}
			}
		}
	}})
}

// widePack registers weights as panels of [tap][pixel][panel], where pixel is the channels that a product reads.
func (c *compiler) widePack(layer *graph.Node, kind packKind, pixel int) *pack {
	return c.register(packKey{layer: layer, kind: kind, pixel: pixel}, func(p *pack) {
		p.batch, p.k, p.n = 1, p.taps()*pixel, padded(p.matrix(0).Cols)
		// A row of a small map is seldom a multiple of the widest tile's rows, and fits the next tile whole.
		tile, _ := c.set.TileFor(p.n)
		p.panel = tile.Cols
		if layer.Shape.W%tile.Rows != 0 && layer.Shape.W < 8*tile.Rows {
			p.panel = min(p.panel, 2*kernel.Align)
		}
	})
}
