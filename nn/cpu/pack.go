package cpu

import (
	"cmp"
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

type packKind int

const (
	direct packKind = iota
	winogradForward
	winogradTaps // winogradForward before its transform, at a quarter of the size
	winogradBackward
	denseForward
	denseBackward
	wideForward
	wideBackward
	phasedForward
	gains
)

type packKey struct {
	layer  *graph.Node
	kind   packKind
	pixel  int // of a wide convolution's input
	format kernel.Format
}

// pack is a layer's weights in the order that a product reads them: a batch of
// k x n matrices, each as panels of [k][panel]. The batch is the 36 Winograd
// points, the 9 taps, or for a dense layer the blocks of its inputs.
type pack struct {
	packKey
	batch, k, n, panel int
	data               []float32
	bias               []float32 // zeros for a backward kind
	version            int
}

func (p *pack) backward() bool {
	return p.kind == winogradBackward || p.kind == denseBackward || p.kind == wideBackward
}
func (p *pack) rounded() bool { return p.format == kernel.BothBFloat16 }

// words is the room that so many terms take.
func (p *pack) words(terms int) int { return terms / p.format.Terms() }
func (p *pack) stride() int         { return p.words(p.k)*p.n + kernel.Align }

// register notes weights that the program reads. If they are new, size gives them their dimensions.
func (c *compiler) register(key packKey, size func(*pack)) *pack {
	key.layer = cmp.Or(key.layer.Owner, key.layer)
	p := c.engine.packs[key]
	if p == nil {
		p = &pack{packKey: key, version: -1}
		size(p)
		p.data, p.bias = tensor.Alloc(p.batch*p.stride()), tensor.Alloc(p.n)
		c.engine.packs[key] = p
	}
	c.packs = append(c.packs, p)
	return p
}

// smallDense is the most weights of a dense layer that is never rounded. A policy's heads take no time, and their errors are not averaged.
const smallDense = 4096

// pack registers those of a 3x3 convolution or a dense layer.
func (c *compiler) pack(layer *graph.Node, kind packKind) *pack {
	key := packKey{layer: layer, kind: kind, format: c.format}
	if layer.Kind == graph.Linear && layer.Weight.Len() <= smallDense {
		key.format = kernel.Float32
	}
	return c.register(key, func(p *pack) {
		w := p.matrix(0)
		p.batch, p.k, p.n = kernel.Points, padded(w.Rows), padded(w.Cols)
		tile, _ := c.set.TileFor(p.n)
		p.panel = tile.Cols
		switch kind {
		case direct:
			p.batch, p.k, p.panel = 1, 3*ceil.To(3*w.Rows, p.format.Terms()), p.n
		case winogradTaps:
			p.batch, p.panel = 9, min(p.panel, 32)
		case denseForward, denseBackward:
			block := min(128, p.k&-p.k)
			p.batch, p.k = p.k/block, block
		}
	})
}

func (p *pack) taps() int {
	return p.layer.Weight.Len() / (p.layer.Weight.Shape[0] * p.layer.Weight.Shape[1])
}

// matrix is the weights from inputs (rows) to results (columns), for one of a
// convolution's taps. Winograd's backward pass takes those in reverse.
func (p *pack) matrix(tap int) Matrix {
	w, taps := p.layer.Weight, p.taps()
	if p.kind == winogradBackward {
		tap = taps - 1 - tap
	}
	m := Matrix{w.Data[tap:], w.Shape[1], w.Shape[0], taps, w.Shape[1] * taps}
	if p.backward() {
		return m.T()
	}
	return m
}

// product multiplies rows rows by the columns of the weights that r asks for.
// The caller fills in A and C.
func (p *pack) product(r region, rows int) kernel.Product {
	panel := p.words(p.k) * p.panel
	return kernel.Product{M: rows, N: r.c1 - r.c0, K: p.k, Batch: p.batch, Panel: min(p.panel, r.c1-r.c0), Ahead: p.stride(), Format: p.format,
		B: kernel.Operand{Data: p.data[r.c0/p.panel*panel+r.c0%p.panel:], Row: p.panel, Col: panel, Step: [4]int{p.stride()}}}
}

// repack brings packs up to date with the weights.
func (e *Engine) repack(packs []*pack) {
	type task struct {
		*pack
		column int
	}
	var tasks []task
	for _, p := range slices.Backward(packs) {
		if p.version == e.graph.Version {
			continue
		}
		p.version = e.graph.Version
		if !p.backward() && p.layer.Bias != nil {
			copy(p.bias, p.layer.Bias.Data)
		}
		for column := 0; column < p.n; column += p.panel {
			tasks = append(tasks, task{p, column})
		}
	}
	parallel.For(len(tasks), func(i int) { tasks[i].fill(e.set, tasks[i].column) })
}

// put copies some rows of one tap's weights, from a column on, to a panel.
func (p *pack) put(dst []float32, tap, top, rows, column int) {
	w := p.matrix(tap)
	w = w.View(top, min(top+rows, w.Rows), column, min(column+p.panel, w.Cols))
	Matrix{dst, w.Rows, w.Cols, p.panel, 1}.CopyFrom(w)
}

// fill packs the panel that starts at a column.
func (p *pack) fill(set kernel.Set, column int) {
	put := func(dst []float32, tap, top, rows int) { p.put(dst, tap, top, rows, column) }
	s := blockScratch.Get().(*scratch)
	defer blockScratch.Put(s)
	// whole has write fill one matrix's panel in float32.
	whole := func(batch int, write func(dst []float32)) {
		dst := p.data[batch*p.stride()+column*p.words(p.k):]
		if !p.rounded() {
			write(dst)
			return
		}
		plain := s.floats(p.k * p.panel)
		clear(plain)
		write(plain)
		set.ZipRows(dst, plain, p.k, p.panel)
	}
	switch p.kind {
	case phasedForward:
		p.fillPhases(set, column)
	case gains:
		p.fillGains()
	case wideForward, wideBackward:
		for tap := range p.taps() {
			put(p.data[column*p.k+tap*p.pixel*p.panel:], tap, 0, p.pixel)
		}
	case direct:
		whole(0, func(dst []float32) {
			for tap := range 9 {
				put(dst[(tap/3*p.k/3+tap%3*p.layer.Weight.Shape[1])*p.n:], tap, 0, p.k)
			}
		})
	case winogradTaps:
		for tap := range 9 {
			put(p.data[tap*p.stride()+column*p.k:], tap, 0, p.k)
		}
	case denseForward, denseBackward:
		for b := range p.batch {
			whole(b, func(dst []float32) { put(dst, 0, b*p.k, p.k) })
		}
	default:
		p.fillPoints(set, s, column)
	}
}

// fillPoints is fill for Winograd's transform of the weights.
func (p *pack) fillPoints(set kernel.Set, s *scratch, column int) {
	const rows = kernel.Align // few enough for their nine taps to stay in L1
	size := rows * p.panel
	room := s.floats(9*size + kernel.Points*(size+kernel.Align))
	taps := room[:9*size]
	for top := 0; top < p.k; top += rows {
		clear(taps)
		for tap := range 9 {
			p.put(taps[tap*size:], tap, top, rows, column)
		}
		dst := p.data[column*p.words(p.k)+p.words(top)*p.panel:]
		points, plane := dst, p.stride()
		if p.rounded() {
			points, plane = room[9*size:], size+kernel.Align
		}
		set.Run(kernel.SpreadWeights, &kernel.Call{N: [3]int{1, 1, 1}, Width: size, X: [4]kernel.Operand{
			{Data: points, Row: 6 * plane, Col: plane}, {Data: taps, Row: 3 * size, Col: size}}})
		for point := 0; p.rounded() && point < kernel.Points; point++ {
			set.ZipRows(dst[point*p.stride():], points[point*plane:], rows, p.panel)
		}
	}
}
