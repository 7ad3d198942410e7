package cpu

import (
	"loupe/internal/ceil"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

func oneWider(r rect) rect { return rect{r.y0 - 1, r.y1 + 1, r.x0 - 1, r.x1 + 1} }

func (c *compiler) conv(s graph.Step, in, skip *value) *value {
	if in.thin() {
		out := c.directConv(in, s.Out.Shape, c.pack(s.Layer, direct))
		if skip != nil {
			return c.lanes(kernel.Add, out, skip, nil)
		}
		return out
	}
	// For a few tiles, transforming large weights again is quicker than fetching them.
	kind := winogradForward
	if c.shard*in.h*in.w <= 64 && in.C*s.Out.Shape.C > 64*64 && c.format == kernel.Float32 {
		kind = winogradTaps
	}
	v := &winograd{in: in, out: c.newValue(s.Out.Shape), add: skip, weights: c.pack(s.Layer, kind),
		spread: kernel.Spread, gather: kernel.GatherBias}
	if s.Rectify {
		v.spread = kernel.SpreadReLU
	}
	if skip != nil {
		v.gather = kernel.GatherBiasAdd
	}
	// Threads divide whichever costs more to fetch: the map or the weights.
	how := byRows
	if in.h*in.w < 4*v.out.pixel {
		how = byChannels
	}
	return c.emit(&instruction{out: v.out, reads: []*value{in, skip}, over: skip, split: how, reach: oneWider, cold: &v.cold, run: v.run})
}

// convBack emits the gradients of a convolution, and returns that of its input
// added to sum; or just sum unless onward is set.
//
// The input's gradient is a convolution of grad by the weights turned about.
// The turned weights' gradient is found as if in were the gradient of that
// convolution's result, so that both use one transform of grad.
func (c *compiler) convBack(s graph.Step, in, grad, sum *value, onward bool) *value {
	v := &winograd{in: grad, spread: kernel.Spread}
	code := &instruction{reads: []*value{grad, sum}, group: c.groupFor(grad), run: v.run}
	if c.weights {
		index, plane := len(c.layers), in.pixel*grad.pixel
		if in.thin() { // summed as [tap][in][out]
			c.layers = append(c.layers, layerGradient{layer: s.Layer, size: 9 * plane, tap: plane, out: 1, in: grad.pixel})
		} else { // as [8-tap][out][in]
			c.layers = append(c.layers, layerGradient{layer: s.Layer, size: 9 * plane, first: 8 * plane, tap: -plane, out: in.pixel, in: 1, overwritten: true})
		}
		c.biasGradient(grad, index)
		if in.thin() {
			c.directGradient(in, grad, index)
		} else {
			v.against, v.lift, v.index = in, kernel.Lift, index
			if s.Rectify {
				v.lift = kernel.LiftReLU
			}
			v.sums = c.sumsBuffer(kernel.Points*v.sumsPlane(), code.group)
			code.reads = append(code.reads, in)
		}
	}
	if !onward {
		if v.against != nil {
			c.emit(code)
		}
		return sum
	}
	v.out, v.add, v.weights = c.newValue(in.Shape), sum, c.pack(s.Layer, winogradBackward)
	gathers := [2]kernel.Op{kernel.Gather, kernel.GatherAdd}
	if s.Rectify {
		v.mask, gathers = in, [2]kernel.Op{kernel.GatherMask, kernel.GatherMaskAdd}
	}
	v.gather = gathers[0]
	if sum != nil {
		v.gather = gathers[1]
	}
	code.out, code.over, code.reads, code.cold = v.out, sum, append(code.reads, v.mask), &v.cold
	return c.emit(code)
}

// sumsBuffer is where a layer adds up its weights' gradient. Layers that take
// the whole shard in one pass can take turns with one buffer.
func (c *compiler) sumsBuffer(size, group int) int {
	if group < c.shard {
		return c.newBuffer(size)
	}
	if _, ok := c.sums[size]; !ok {
		c.sums[size] = c.newBuffer(size)
	}
	return c.sums[size]
}

// directConv convolves a thin image, whose three pixels in a row of the window
// are one contiguous run of terms.
func (c *compiler) directConv(in *value, shape graph.Shape, weights *pack) *value {
	out := c.newValue(shape)
	var cold []*value
	return c.emit(&instruction{out: out, reads: []*value{in}, split: byRows, reach: oneWider, cold: &cold, run: func(w *worker, r region) {
		terms := weights.k / 3
		for f := range r.n {
			image := w.at(in, r, r.y0-1, r.x0-1, f*in.frame)
			if weights.rounded() {
				image = w.paired(image, (r.y1-r.y0+1)*in.row+(r.x1-r.x0+2)*in.pixel, 1)
			}
			one := r
			one.n = 1
			w.multiplyFetching(kernel.Product{M: r.x1 - r.x0, N: out.pixel, K: terms, Segments: 3, Batch: r.y1 - r.y0, Format: weights.format,
				A:   kernel.Operand{Data: image, Row: in.pixel, Col: weights.format.Terms(), Step: [4]int{in.row, in.row}},
				B:   kernel.Operand{Data: weights.data, Row: out.pixel, Step: [4]int{0, weights.words(terms) * out.pixel}},
				C:   kernel.Operand{Data: w.at(out, r, r.y0, r.x0, f*out.frame), Row: out.pixel, Step: [4]int{out.row}},
				Add: kernel.Operand{Data: weights.bias}}, cold, one, f, out.h)
		}
	}})
}

// paired pairs each of the first n values with the one that lies so far on, in bfloat16, so that a run of terms can start at any of them.
func (w *worker) paired(values []float32, n, apart int) []float32 {
	pairs := w.floats(padded(n))
	w.set.Zip(&kernel.Call{N: [3]int{1, 1, 1}, Width: len(pairs), X: [4]kernel.Operand{{Data: pairs}, {Data: values}, {Data: values[apart:]}}})
	return pairs
}

func (c *compiler) directGradient(in, grad *value, index int) {
	// A term of the sum has one row of grad, or two if they are rounded. A band of those fits in L1.
	terms, deep := 3*in.pixel, c.format.Terms()
	band := deep * max(1, 8192/grad.row/deep)
	c.emit(&instruction{reads: []*value{in, grad}, group: c.groupFor(grad), run: func(w *worker, r region) {
		sums := kernel.Operand{Data: w.layerSums(index).weights, Row: grad.pixel, Step: [4]int{terms * grad.pixel}}
		for f := range r.n {
			for y := 0; y < in.h; y += band {
				p := kernel.Product{M: terms, N: grad.pixel, K: deep * in.w, Segments: ceil.Div(min(band, in.h-y), deep), Batch: 3, Format: w.format,
					A: kernel.Operand{Data: w.at(in, r, y-1, -1, f*in.frame), Row: 1, Col: in.pixel, Step: [4]int{in.row, deep * in.row}},
					B: kernel.Operand{Data: w.at(grad, r, y, 0, f*grad.frame), Row: grad.pixel, Step: [4]int{0, grad.row}},
					C: sums, Add: sums}
				if deep == 2 {
					p.A.Data = w.paired(p.A.Data, (2*p.Segments+1)*in.row, in.row)
					pairs := w.points.floats(p.Segments * grad.row)
					w.set.ZipRows(pairs, p.B.Data, 2*p.Segments, grad.row)
					p.B.Data = pairs
				}
				w.set.Multiply(&p)
			}
		}
	}})
}

// biasGradient sums grad over its pixels: down the columns, and then across.
func (c *compiler) biasGradient(grad *value, index int) {
	c.emit(&instruction{reads: []*value{grad}, group: c.groupFor(grad), run: func(w *worker, r region) {
		sums := w.layerSums(index)
		if r.first == 0 && w.layers[index].overwritten {
			clear(sums.bias)
		} else if r.first == 0 {
			clear(sums.all)
		}
		row, bias := kernel.Operand{Data: w.floats(grad.w * grad.pixel)}, kernel.Operand{Data: sums.bias}
		clear(row.Data)
		w.set.Run(kernel.Add, &kernel.Call{N: [3]int{r.n, grad.h, 1}, Width: len(row.Data), X: [4]kernel.Operand{row, row, w.lines(grad, r)}})
		row.Step[2] = grad.pixel
		w.set.Run(kernel.Add, &kernel.Call{N: [3]int{1, 1, grad.w}, Width: grad.pixel, X: [4]kernel.Operand{bias, bias, row}})
	}})
}
