package cpu

import (
	"loupe/internal/ceil"
	"loupe/nn/cpu/kernel"
)

// winograd convolves in, a block of tiles at a time. A block is spread into 36
// planes of [tile][channel], each plane is multiplied by its weights, and the
// products are gathered into out.
type winograd struct {
	in, out        *value // out is nil if only the weights' gradient is wanted
	add, mask      *value // optional operands of gather
	spread, gather kernel.Op
	weights        *pack
	cold           []*value // what to fetch during the products

	// If against is set, it is lifted and multiplied with the spread planes to
	// give the gradient of the program's conv number index, via buffer sums.
	against     *value
	lift        kernel.Op
	index, sums int
}

func (v *winograd) sumsPlane() int { return v.in.pixel*v.against.pixel + kernel.Align }

// blockTiles is how many tiles a block holds. More of them fetch the weights less
// often, but wide planes must also stay in L2 if they are to be read only once.
func (v *winograd) blockTiles(channels int, format kernel.Format) int {
	if v.against == nil && channels > 64 || v.against != nil && channels == 64 && format == kernel.Float32 {
		return 32
	}
	return 64
}

func (v *winograd) run(w *worker, r region) {
	const side = kernel.TileSide
	channels := v.in.pixel
	for _, other := range [...]*value{v.out, v.against} {
		if other != nil {
			channels = max(channels, other.pixel)
		}
	}
	if v.out == nil {
		r = v.in.whole(r.first, r.n)
	}
	// Tiles may start anywhere, so long as they end within the padding.
	down, across := ceil.Div(r.y1-r.y0, side), ceil.Div(r.x1-r.x0, side)
	r.y0, r.x0 = min(r.y0, ceil.To(v.in.h, side)-side*down), min(r.x0, ceil.To(v.in.w, side)-side*across)

	most := v.blockTiles(channels, w.format)
	rows := min(down, max(1, most/across))
	frames := max(1, most/(down*across))
	for f := 0; f < r.n; f += frames {
		for y := 0; y < down; y += rows {
			b := block{w: w, region: r, frame: f, tiles: [3]int{min(frames, r.n-f), min(rows, down-y), across}, channels: channels}
			b.y0 += side * y
			v.convolve(&b, r.first+f == 0 && y == 0)
		}
	}
	if v.out != nil && (v.out.h%side != 0 || v.out.w%side != 0) {
		w.clearPadding(v.out, r, r.y0+side*down)
	}
	if v.against != nil && r.first+r.n == w.n {
		size, plane := v.in.pixel*v.against.pixel, v.sumsPlane()
		w.set.Run(kernel.GatherWeights, &kernel.Call{N: [3]int{1, 1, 1}, Width: size, X: [4]kernel.Operand{
			{Data: w.layerSums(v.index).weights, Row: 3 * size, Col: size},
			{Data: w.buffers[v.sums], Row: 6 * plane, Col: plane}}})
	}
}

// block is tiles[0] frames of tiles[1] by tiles[2] tiles, from the corner of the
// region in its frame number frame.
type block struct {
	w *worker
	region
	frame    int
	tiles    [3]int
	channels int // the most that any of its planes has
	plane    int // the stride between planes
}

// of steps over the block's tiles in v, which start border pixels early.
func (b *block) of(v *value, border, channel int) kernel.Operand {
	if v == nil {
		return kernel.Operand{}
	}
	return kernel.Operand{Data: b.w.at(v, b.region, b.y0-border, b.x0-border, b.frame*v.frame+channel), Row: v.row, Col: v.pixel,
		Step: [4]int{v.frame, kernel.TileSide * v.row, kernel.TileSide * v.pixel}}
}

// planes steps over the block's tiles in planes of the given width.
func (b *block) planes(data []float32, width int) kernel.Operand {
	return kernel.Operand{Data: data, Row: 6 * b.plane, Col: b.plane,
		Step: [4]int{b.tiles[1] * b.tiles[2] * width, b.tiles[2] * width, width}}
}

func (v *winograd) convolve(b *block, first bool) {
	w, tiles := b.w, b.tiles[0]*b.tiles[1]*b.tiles[2]
	rows, terms := tiles, w.format.Terms()
	if v.out != nil {
		rows = w.set.EvenRows(tiles, min(v.weights.panel, b.c1-b.c0))
	}
	// Each point has room for its products, and then for any planes that must outlast those.
	room, lasting := rows*b.channels, 0
	if v.against != nil || v.weights.kind == winogradTaps {
		lasting = ceil.Div(rows, terms) * v.in.pixel
	}
	b.plane = (room + lasting) | kernel.Align // an odd number of lines, to use every cache set
	products := w.floats((kernel.Points + 1) * b.plane)
	// Others lie one point on, so that each product overwrites the plane before its own, which is finished with.
	spread, kept := products[b.plane:], products[room:]
	if lasting > 0 && w.format == kernel.Float32 {
		spread = kept
	}

	call := kernel.Call{N: b.tiles, Width: v.in.pixel, X: [4]kernel.Operand{b.planes(spread, v.in.pixel/terms), b.of(v.in, 1, 0)}}
	if w.format == kernel.Float32 {
		w.set.Run(v.spread, &call)
	} else {
		if v.against != nil {
			call.X[2].Data = kept
		}
		w.set.RunRounded(v.spread, &call)
	}
	if v.out != nil {
		v.multiply(b, products, spread, rows)
	}
	if v.against != nil {
		v.addGradient(b, kept, products, first)
	}
}

// multiply finds a block of out, from so many rows of the spread planes.
func (v *winograd) multiply(b *block, products, spread []float32, rows int) {
	w, width := b.w, b.c1-b.c0
	step := width
	if v.weights.kind == winogradTaps {
		step = min(width, v.weights.panel)
	}
	for part := b.region; part.c0 < b.c1; part.c0 += step {
		part.c1, part.y1, part.n = part.c0+step, b.y0+kernel.TileSide*b.tiles[1], b.tiles[0]
		p := v.weights.product(part, rows)
		p.A = kernel.Operand{Data: spread, Row: v.weights.words(v.in.pixel), Col: 1, Step: [4]int{b.plane}}
		p.C = kernel.Operand{Data: products[part.c0-b.c0:], Row: width, Step: [4]int{b.plane}}
		if v.weights.kind == winogradTaps {
			w.spreadWeights(&p)
		}
		w.multiplyFetching(p, v.cold, part, b.frame, v.out.h)
	}

	last := kernel.Operand{Data: v.weights.bias[b.c0:]}
	if v.mask != nil {
		last = b.of(v.mask, 0, b.c0)
	}
	w.set.Run(v.gather, &kernel.Call{N: b.tiles, Width: width,
		X: [4]kernel.Operand{b.of(v.out, 0, b.c0), b.planes(products, width), b.of(v.add, 0, b.c0), last}})
}

// sumsAhead is how far before their use the sums are fetched, in floats.
const sumsAhead = 4096

// addGradient adds a block's part of the weights' gradient to the sums, or if it is the first, starts them.
func (v *winograd) addGradient(b *block, spread, lifted []float32, first bool) {
	w, x := b.w, v.against
	call := kernel.Call{N: b.tiles, Width: x.pixel, X: [4]kernel.Operand{b.planes(lifted, x.pixel), b.of(x, 0, 0)}}
	if w.format == kernel.Float32 {
		w.set.Run(v.lift, &call)
	} else {
		call.X[0].Data, call.X[2].Data = nil, lifted
		w.set.RunRounded(v.lift, &call)
	}
	p := kernel.Product{M: v.in.pixel, N: x.pixel, K: ceil.To(b.tiles[0]*b.tiles[1]*b.tiles[2], w.format.Terms()), Batch: kernel.Points, Format: w.format,
		A: kernel.Operand{Data: spread, Row: 1, Col: v.in.pixel, Step: [4]int{b.plane}},
		B: kernel.Operand{Data: lifted, Row: x.pixel, Step: [4]int{b.plane}},
		C: kernel.Operand{Data: w.buffers[v.sums], Row: x.pixel, Step: [4]int{v.sumsPlane()}}}
	if !first {
		p.Add = p.C
	}
	p.Next = p.C.Data[min(v.sumsPlane(), sumsAhead):]
	w.set.Multiply(&p)
}

// spreadWeights turns a product by one panel of taps into one by their transform.
func (w *worker) spreadWeights(p *kernel.Product) {
	taps, plane := p.B, p.K*p.N+kernel.Align
	p.B = kernel.Operand{Data: w.points.floats(kernel.Points * plane), Row: p.N, Step: [4]int{plane}}
	p.Batch, p.Ahead = kernel.Points, 0
	w.set.Run(kernel.SpreadWeights, &kernel.Call{N: [3]int{1, 1, p.K}, Width: p.N, X: [4]kernel.Operand{
		{Data: p.B.Data, Row: 6 * plane, Col: plane, Step: [4]int{2: p.N}},
		{Data: taps.Data, Row: 3 * taps.Step[0], Col: taps.Step[0], Step: [4]int{2: taps.Row}}}})
}

// clearPadding zeroes what tiles wrote beyond the edge of v, in rows up to end.
func (w *worker) clearPadding(v *value, r region, end int) {
	for f := range r.n {
		for y := r.y0; y < end; y++ {
			x := v.w
			if y >= v.h {
				x = 0
			}
			for ; x < ceil.To(v.w, kernel.TileSide); x++ {
				clear(w.at(v, r, y, x, f*v.frame)[r.c0:r.c1])
			}
		}
	}
}
