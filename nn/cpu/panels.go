package cpu

import (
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

type panelsKey struct {
	weight     *graph.Param
	transposed bool
}

// panels is a large weight matrix in the order that products read it: by group
// of taskCols columns, run of terms, and panel.
type panels struct {
	set                kernel.Set
	format             kernel.Format
	terms, cols, panel int
	data               []float32
	version            int
	// unpacked counts the products that have done without, since it was last packed.
	unpacked int
}

// at is where the panels of the group at a column start, for the run at a term.
func (p *panels) at(column, term int) []float32 {
	return p.data[(column*p.terms+term*min(taskCols, ceil.To(p.cols, p.panel)-column))/p.format.Terms():]
}

// Packing a weight costs about as much as mostUnpacked products of a few rows lose by reading it as it lies.
const mostUnpacked = 8

// dense is c = a times a weight or its transpose, plus any bias. Its bits do not depend on the way that it takes.
func (e *Engine) dense(c, a Matrix, weight *graph.Param, transposed bool, bias []float32) {
	if k, ok := weight.Packed.(*packed); ok {
		k.times(c, a, transposed, bias)
		return
	}
	w := MatrixOf(weight.Data, weight.Shape[0], weight.Shape[1])
	if transposed {
		w = w.T()
	}
	switch p := e.panelsOf(panelsKey{weight, transposed}, w, c.Rows <= kernel.Align && (transposed || w.Cols%kernel.Align == 0)); {
	case p != nil:
		p.multiply(c, a, bias)
	case transposed:
		multiplyByColumns(e.set, c, a, w, bias)
	default:
		multiplyByRows(e.set, c, a, w, bias)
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

// panelsOf packs w, unless it has not changed since the last time. If that is
// optional, it gives nil until packing would have paid.
func (e *Engine) panelsOf(key panelsKey, w Matrix, optional bool) *panels {
	if e.parent != nil && key.weight.ID < len(e.parent.graph.Params) {
		return e.parent.panelsOf(key, w, optional)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	p := e.panels[key]
	if p == nil {
		p = newPanels(e.set, kernel.Float32, w.Rows, w.Cols)
		e.panels[key] = p
	}
	if p.version != e.graph.Version {
		p.unpacked++
		if optional && p.unpacked <= mostUnpacked {
			return nil
		} else if p.data == nil {
			p.data = tensor.AllocDirty(p.size())
		}
		p.version, p.unpacked = e.graph.Version, 0
		parallel.For(ceil.Div(p.cols, p.panel), func(i int) {
			left := i * p.panel
			p.put(w.View(0, p.terms, left, min(left+p.panel, p.cols)), 0, left)
		})
	}
	return p
}

// multiply is c = a times the panels, plus any bias.
func (p *panels) multiply(c, a Matrix, bias []float32) {
	set, pairs, ofA := p.set, p.format.Terms(), 1 // terms in each value of the panels, and of a
	if p.format == kernel.BothBFloat16 {
		room := slabs.Get().(*scratch)
		defer slabs.Put(room)
		wide, rounded := a, MatrixOf(room.floats(a.Rows*a.Cols/2), a.Rows, a.Cols/2)
		eachRow(wide, func(row int) { set.Round(rounded.Row(row), wide.Row(row)) })
		a, ofA = rounded, 2
	}
	down := ceil.Div(c.Rows, taskRows)
	height := ceil.To(ceil.Div(c.Rows, down), set.Tiles()[0].Rows)
	down = ceil.Div(c.Rows, height)
	width, share := taskCols, parallel.For
	if down == 1 { // whole groups would leave threads idle
		width, share = fewRowsCols, parallel.Evenly
	}
	share(down*ceil.Div(p.cols, width), func(i int) {
		top, left := i%down*height, i/down*width
		want := c.View(top, min(top+height, c.Rows), left, min(left+width, p.cols))
		out, cols, start := want, ceil.To(want.Cols, p.panel), kernel.Operand{}
		if bias != nil {
			start.Data = bias[left:]
		}
		if cols != want.Cols {
			s := blockScratch.Get().(*scratch)
			defer blockScratch.Put(s)
			room := s.floats((want.Rows + 1) * cols)
			out = MatrixOf(room[cols:], want.Rows, cols)
			copy(room[:want.Cols], start.Data)
			if bias != nil {
				start.Data = room
			}
		}
		for term := 0; term < p.terms; term += panelTerms {
			k := min(panelTerms, p.terms-term)
			product := kernel.Product{M: out.Rows, N: p.panel, K: k, Batch: cols / p.panel, Panel: p.panel, Stream: true, Add: start, Format: p.format,
				A: kernel.Operand{Data: a.Data[top*a.RowStride+term/ofA:], Row: a.RowStride, Col: 1},
				B: kernel.Operand{Data: p.at(left-left%taskCols, term)[left%taskCols*k/pairs:], Row: p.panel, Step: [4]int{k / pairs * p.panel}},
				C: kernel.Operand{Data: out.Data, Row: out.RowStride, Step: [4]int{p.panel}}}
			product.Add.Step[0] = p.panel
			set.Multiply(&product)
			start = product.C
		}
		if cols != want.Cols {
			want.CopyFrom(out.View(0, want.Rows, 0, want.Cols))
		}
	})
}
