package cpu

import (
	"loupe/internal/ceil"
	"loupe/nn/cpu/kernel"
)

// phased is a wide convolution by Winograd's method. With stride s, the pixels of each s by s
// square act as further channels of a convolution with stride 1, whose window is s times smaller.
// One of 2x2 or 3x3 then takes 36 multiplications for each 5x5 or 4x4 tile of its result.
type phased struct {
	wide
	// side is that of a tile, and down and across count the tiles.
	side, down, across int
}

// phasedOf reports whether that suits a convolution, and saves enough to pay for its transforms.
func phasedOf(v wide, pixel int) (p phased, ok bool) {
	s, out := v.x.Stride, v.layer.Shape
	reach := ceil.Div(v.x.Size, s)
	if v.y.Size != v.x.Size || v.y.Stride != s || reach < 2 || reach > 3 || s*pixel%kernel.Align != 0 {
		return p, false
	}
	p = phased{v, 7 - reach, ceil.Div(out.H, 7-reach), ceil.Div(out.W, 7-reach)}
	return p, 10*kernel.Points*p.down*p.across*s*s <= 6*out.H*out.W*v.x.Size*v.x.Size
}

// whole is the convolution with the zeros after the map that whole tiles read.
func (p phased) whole(in *value) wide {
	v := p.wide
	v.y.After = max(0, ((p.down-1)*p.side+6)*v.y.Stride-v.y.Before-in.h)
	v.x.After = max(0, ((p.across-1)*p.side+6)*v.x.Stride-v.x.Before-in.w)
	return v
}

func (c *compiler) phasedConv(p phased, in *value) *value {
	in = c.bordered(in, p.whole(in))
	s, shape := p.x.Stride, p.layer.Shape
	tiled := layoutOf(shape, padded(shape.C))
	if p.down*p.side > shape.H || p.across*p.side > shape.W { // tiles spill over the edge
		tiled.row, tiled.origin, tiled.dirty = p.across*p.side*tiled.pixel, 0, true
		tiled.frame = p.down * p.side * tiled.row
	}
	out, terms := c.valueOf(tiled), s*s*in.pixel
	weights := c.register(packKey{layer: p.layer, kind: phasedForward, pixel: in.pixel}, func(w *pack) {
		tile, _ := c.set.TileFor(out.pixel)
		w.batch, w.k, w.n, w.panel = kernel.Points, terms, out.pixel, tile.Cols
	})
	gather := map[int]kernel.Op{4: kernel.GatherBias, 5: kernel.GatherFiveBias}[p.side]
	// A block's transformed tiles stay in the second-level cache, beside the weights.
	const most = 24
	rows, frames := min(p.down, max(1, most/p.across)), max(1, most/(p.down*p.across))
	out.group = frames
	c.emit(&instruction{out: out, reads: []*value{in}, run: func(w *worker, r region) {
		for f := 0; f < r.n; f += frames {
			for y := 0; y < p.down; y += rows {
				b := block{tiles: [3]int{min(frames, r.n-f), min(rows, p.down-y), p.across}}
				product := weights.product(r, w.set.EvenRows(b.tiles[0]*b.tiles[1]*b.tiles[2], weights.panel))
				b.plane = product.M*max(terms, out.pixel) | kernel.Align
				products := w.floats((kernel.Points + 1) * b.plane) // each overwrites the plane before its own
				for phase := range s {
					from := kernel.Operand{Data: p.under(w, in, r, f, y*p.side, phase, 0), Row: s * in.row, Col: s * in.pixel,
						Step: [4]int{in.frame, p.side * s * in.row, p.side * s * in.pixel}}
					w.set.Run(kernel.Spread, &kernel.Call{N: b.tiles, Width: s * in.pixel, X: [4]kernel.Operand{b.planes(products[b.plane+phase*s*in.pixel:], terms), from}})
				}
				product.A = kernel.Operand{Data: products[b.plane:], Row: terms, Col: 1, Step: [4]int{b.plane}}
				product.C = kernel.Operand{Data: products, Row: out.pixel, Step: [4]int{b.plane}}
				w.set.Multiply(&product)
				to := kernel.Operand{Data: w.at(out, r, y*p.side, 0, f*out.frame), Row: out.row, Col: out.pixel, Step: [4]int{out.frame, p.side * out.row, p.side * out.pixel}}
				w.set.Run(gather, &kernel.Call{N: b.tiles, Width: out.pixel, X: [4]kernel.Operand{to, b.planes(products, out.pixel), {}, {Data: weights.bias}}})
			}
		}
	}})
	if tiled.dirty {
		return c.moved(out, layoutOf(shape, out.pixel))
	}
	return out
}

// fillPhases packs the panel that starts at a column, one pixel of the square at a time.
func (p *pack) fillPhases(set kernel.Set, column int) {
	span := p.layer.ConvWindow()[0]
	reach, size := ceil.Div(span.Size, span.Stride), p.pixel*p.panel
	s := blockScratch.Get().(*scratch)
	defer blockScratch.Put(s)
	taps := s.floats(reach * reach * size)
	for phase := range span.Stride * span.Stride {
		clear(taps)
		for tap := range reach * reach {
			if y, x := tap/reach*span.Stride+phase/span.Stride, tap%reach*span.Stride+phase%span.Stride; max(y, x) < span.Size {
				p.put(taps[tap*size:], y*span.Size+x, 0, p.pixel, column)
			}
		}
		set.Run(map[int]kernel.Op{2: kernel.SpreadTwoWeights, 3: kernel.SpreadWeights}[reach], &kernel.Call{N: [3]int{1, 1, 1}, Width: size, X: [4]kernel.Operand{
			{Data: p.data[column*p.k+phase*size:], Row: 6 * p.stride(), Col: p.stride()}, {Data: taps, Row: reach * size, Col: size}}})
	}
}
