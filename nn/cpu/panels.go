package cpu

import (
	"sync/atomic"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// A thread multiplies up to taskRows tokens by taskCols columns of a large layer,
// panelTerms terms at a time. Those stay in L2 while the next panel is fetched.
const taskRows, taskCols, panelTerms = 192, 384, 384

// fewRowsCols stands for taskCols if one task has all the tokens. It divides that, and any panel divides it.
const fewRowsCols = 64

// tileOf gives the rows and columns that a thread takes at a time, of a product with so many rows.
func tileOf(set kernel.Set, rows int) (height, cols int) {
	if rows <= taskRows {
		return rows, fewRowsCols
	}
	down := ceil.Div(rows, taskRows)
	if even := ceil.To(down, parallel.Threads()); even <= 2*down {
		down = even
	}
	return ceil.To(ceil.Div(rows, down), set.Tiles()[0].Rows), taskCols
}

type panelsKey struct {
	weight     *graph.Param
	transposed bool
}

func (k panelsKey) matrix() Matrix {
	w := MatrixOf(k.weight.Data, k.weight.Shape[0], k.weight.Shape[1])
	if k.transposed {
		return w.T()
	}
	return w
}

// panels is a large weight matrix, cut into panels of as many columns as the widest tile has.
type panels struct {
	set                kernel.Set
	format             kernel.Format
	terms, cols, panel int
	data               []float32
	version            int
	// unpacked counts the products that have done without, since it was last packed.
	unpacked atomic.Int32
}

// at is where the panel that starts at a column has a term.
func (p *panels) at(column, term int) int { return (column*p.terms + term*p.panel) / p.format.Terms() }

// Packing a weight costs about as much as mostUnpacked products of a few rows lose by reading it as it lies.
const mostUnpacked = 8

// dense is c = a times a weight or its transpose, plus any bias. Its bits do not depend on the way that it takes.
func (e *Engine) dense(c, a Matrix, weight *graph.Param, transposed bool, bias []float32) {
	if k, ok := weight.Packed.(*packed); ok {
		k.times(c, a, transposed, bias)
		return
	}
	key := panelsKey{weight, transposed}
	p, ready := e.panelsOf(key, c.Rows)
	if ready {
		p.multiply(c, a, bias)
		return
	}
	p.unpacked.Add(1)
	if transposed {
		multiplyByColumns(e.set, c, a, key.matrix(), bias)
	} else {
		multiplyByRows(e.set, c, a, key.matrix(), bias)
	}
}

// multiplyByRows is dense for a w whose rows are contiguous, and whole lines.
func multiplyByRows(set kernel.Set, c, a, w Matrix, bias []float32) {
	parallel.For(ceil.Div(w.Cols, taskCols), func(i int) {
		left := i * taskCols
		p := kernel.Product{M: c.Rows, N: min(taskCols, w.Cols-left), C: kernel.Operand{Data: c.Data[left:], Row: c.RowStride}}
		if bias != nil {
			p.Add.Data = bias[left:]
		}
		for term := 0; term < w.Rows; term += panelTerms {
			p.K, p.A = min(panelTerms, w.Rows-term), kernel.Operand{Data: a.Data[term:], Row: a.RowStride, Col: 1}
			p.B = kernel.Operand{Data: w.Data[term*w.RowStride+left:], Row: w.RowStride}
			set.Multiply(&p)
			p.Add = p.C
		}
	})
}

// multiplyByColumns is dense for a w whose columns are contiguous. It finds cᵀ = wᵀ aᵀ, with a lane for each row of a.
func multiplyByColumns(set kernel.Set, c, a, w Matrix, bias []float32) {
	const lanes, run = kernel.Align, 48
	aT := NewMatrix(a.Cols, lanes)
	aT.View(0, a.Cols, 0, a.Rows).CopyFrom(a.T())
	parallel.For(ceil.Div(w.Cols, taskCols), func(i int) {
		s := blockScratch.Get().(*scratch)
		defer blockScratch.Put(s)
		for left := i * taskCols; left < min(w.Cols, (i+1)*taskCols); left += run {
			cT := MatrixOf(s.floats(run*lanes), min(run, w.Cols-left), lanes)
			p := kernel.Product{M: cT.Rows, N: lanes, C: kernel.Operand{Data: cT.Data, Row: lanes}}
			for j := 0; bias != nil && j < cT.Rows; j++ {
				fill(cT.Row(j), bias[left+j])
				p.Add = p.C
			}
			for term := 0; term < w.Rows; term += panelTerms {
				p.K, p.A = min(panelTerms, w.Rows-term), kernel.Operand{Data: w.Data[left*w.ColStride+term:], Row: w.ColStride, Col: 1}
				p.B = kernel.Operand{Data: aT.Data[term*lanes:], Row: lanes}
				set.Multiply(&p)
				p.Add = p.C
			}
			c.View(0, c.Rows, left, left+cT.Rows).CopyFrom(cT.View(0, cT.Rows, 0, c.Rows).T())
		}
	})
}

// panelsOf packs a weight, unless it has not changed since the last time. For a product
// with few rows, the panels are not ready until packing would have paid.
func (e *Engine) panelsOf(key panelsKey, rows int) (_ *panels, ready bool) {
	if e.parent != nil && key.weight.ID < len(e.parent.graph.Params) {
		return e.parent.panelsOf(key, rows)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	p, w := e.panels[key], key.matrix()
	if p == nil {
		p = newPanels(e.set, kernel.Float32, w.Rows, w.Cols)
		e.panels[key] = p
	}
	if p.version != e.graph.Version {
		if rows <= kernel.Align && (key.transposed || w.Cols%kernel.Align == 0) && p.unpacked.Load() < mostUnpacked {
			return p, false
		} else if p.data == nil {
			p.data = tensor.AllocDirty(p.size())
		}
		p.version = e.graph.Version
		p.unpacked.Store(0)
		parallel.For(ceil.Div(p.cols, p.panel), func(i int) {
			left := i * p.panel
			p.put(w.View(0, p.terms, left, min(left+p.panel, p.cols)), 0, left)
		})
	}
	return p, true
}

// multiply is c = a times the panels, plus any bias.
func (p *panels) multiply(c, a Matrix, bias []float32) {
	if p.format == kernel.BothBFloat16 {
		room := slabs.Get().(*scratch)
		defer slabs.Put(room)
		a = roundRows(p.set, room.floats(a.Rows*a.Cols/2), a)
	}
	height, cols := tileOf(p.set, c.Rows)
	across := ceil.Div(p.cols, cols)
	parallel.Evenly(ceil.Div(c.Rows, height)*across, func(i int) {
		top, left := i/across*height, i%across*cols
		bottom := min(top+height, c.Rows)
		p.tile(c.View(top, bottom, left, min(left+cols, p.cols)), a.View(top, bottom, 0, a.Cols), left, bias)
	})
}

// roundRows writes x to some room as pairs of bfloat16 values.
func roundRows(set kernel.Set, room []float32, x Matrix) Matrix {
	rounded := MatrixOf(room, x.Rows, x.Cols/2)
	eachRow(x, func(row int) { set.Round(rounded.Row(row), x.Row(row)) })
	return rounded
}

// tile is multiply on one thread, for the columns from left on. If the format multiplies pairs, a has been rounded.
func (p *panels) tile(c, a Matrix, left int, bias []float32) {
	cols := ceil.To(c.Cols, p.panel)
	if bias != nil {
		bias = bias[left:][:c.Cols]
	}
	if cols == c.Cols {
		p.wholeTile(c, a, left, bias)
		return
	}
	s := blockScratch.Get().(*scratch)
	defer blockScratch.Put(s)
	room := s.floats((c.Rows + 1) * cols)
	if bias != nil {
		copy(room, bias)
		bias = room
	}
	wider := MatrixOf(room[cols:], c.Rows, cols)
	p.wholeTile(wider, a, left, bias)
	c.CopyFrom(wider.View(0, c.Rows, 0, c.Cols))
}

// run is how many terms a product sums at a time. It decides the bits, and only pairs have none to share with float32's.
func (p *panels) run() int {
	if p.format == kernel.BothBFloat16 {
		return 1024
	}
	return panelTerms
}

// wholeTile is tile for whole panels, and their part of the bias.
func (p *panels) wholeTile(c, a Matrix, left int, bias []float32) {
	product := kernel.Product{M: c.Rows, N: p.panel, Panel: p.panel, Format: p.format}
	if c.Rows == 1 {
		product.N = c.Cols
	}
	for term := 0; term < p.terms; term += p.run() {
		product.K = min(p.run(), p.terms-term)
		product.A = kernel.Operand{Data: a.Data[term/(p.terms/a.Cols):], Row: a.RowStride, Col: 1}
		for column := 0; column < c.Cols; column += product.N {
			product.B = kernel.Operand{Data: p.data[p.at(left+column, term):], Row: p.panel, Col: p.at(p.panel, 0)}
			product.Ahead = p.ahead(c, column, term)
			product.C = kernel.Operand{Data: c.Data[column:], Row: c.RowStride}
			if term > 0 {
				product.Add = product.C
			} else if bias != nil {
				product.Add.Data = bias[column:]
			}
			p.set.Multiply(&product)
		}
	}
}

// ahead is how far past a part of a tile's panels the weights lie that should be fetched while it is multiplied.
func (p *panels) ahead(c Matrix, column, term int) int {
	switch {
	case c.Rows <= p.set.Tiles()[0].Rows: // one pass reads them all, as fast as they come
		return 64 * p.panel
	case c.Cols == p.panel:
		return p.at(0, min(p.run(), p.terms))
	case column+p.panel < c.Cols:
		return p.at(p.panel, 0)
	case term+p.run() < p.terms:
		return p.at(-column, p.run())
	}
	return p.at(p.panel, -term) // the start of the next tile
}
