package cpu

import (
	"context"
	"sync"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// packed is a matrix that is held only as panels, in the type that it came in. It never changes.
type packed struct {
	*panels
	// transposed says that the panels' columns are the matrix's rows.
	transposed bool
	// asked is the format before the processor had its say.
	asked kernel.Format
	// back has the panels of the other way, which gradients need, if they are kept.
	keepBack bool
	back     func() *panels
}

// Packing says how to hold a matrix.
type Packing struct {
	Format kernel.Format
	// InByOut is as for a Dense node. KeepBack allows a second copy once a gradient passes, without which each packs it afresh.
	InByOut, KeepBack bool
}

// Pack fills p.Packed. read gives the matrix's values from some place on, and is called concurrently.
func Pack(p *graph.Param, how Packing, read func(dst []float32, first int) error) error {
	rows, cols := p.Shape[0], p.Shape[1]
	k, step := &packed{transposed: !how.InByOut, asked: how.Format, keepBack: how.KeepBack}, panelTerms
	if how.InByOut {
		k.panels = newPanels(Kernels(), how.Format, rows, cols)
	} else {
		k.panels = newPanels(Kernels(), how.Format, cols, rows)
		step = k.panel
	}
	k.data, k.back = tensor.AllocDirty(k.size()), sync.OnceValue(func() *panels { return k.turned(new(scratch)) })
	p.Packed = k
	return parallel.Try(context.Background(), ceil.Div(rows, step), func(i int) error {
		s := blockScratch.Get().(*scratch)
		defer blockScratch.Put(s)
		part := MatrixOf(s.floats(step*cols), min(step, rows-i*step), cols)
		if err := read(part.Data, i*step*cols); err != nil {
			return err
		}
		if how.InByOut {
			k.put(part, i*step, 0)
		} else {
			k.put(part.T(), 0, i*step)
		}
		return nil
	})
}

// Bytes implements graph.Packed.
func (k *packed) Bytes() int { return 4 * len(k.data) }

// Type implements graph.Packed.
func (k *packed) Type() tensor.Type {
	return [...]tensor.Type{kernel.Float32: tensor.Float32, kernel.BFloat16: tensor.BFloat16, kernel.Float16: tensor.Float16, kernel.BothBFloat16: tensor.BFloat16}[k.format]
}

// Rounds implements graph.Packed.
func (k *packed) Rounds() bool { return k.asked == kernel.BothBFloat16 }

// Rows implements graph.Packed.
func (k *packed) Rows(dst []float32, first int) {
	if k.transposed {
		k.get(MatrixOf(dst, len(dst)/k.terms, k.terms).T(), 0, first)
	} else {
		k.get(MatrixOf(dst, len(dst)/k.cols, k.cols), first, 0)
	}
}

// turned packs the transpose of p in some room.
func (p *panels) turned(room *scratch) *panels {
	t := newPanels(p.set, p.format, p.cols, p.terms)
	t.data = room.floats(t.size())
	down := ceil.Div(p.terms, panelTerms)
	parallel.For(down*ceil.Div(p.cols, taskCols), func(i int) {
		s, term, left := blockScratch.Get().(*scratch), i%down*panelTerms, i/down*taskCols
		defer blockScratch.Put(s)
		block := MatrixOf(s.floats(panelTerms*taskCols), min(panelTerms, p.terms-term), min(taskCols, p.cols-left))
		p.get(block, term, left)
		t.put(block.T(), left, term)
	})
	return t
}

// times is dense for a packed weight.
func (k *packed) times(c, a Matrix, transposed bool, bias []float32) {
	switch {
	case transposed == k.transposed:
		k.multiply(c, a, bias)
	case k.keepBack:
		k.back().multiply(c, a, bias)
	default:
		room := slabs.Get().(*scratch)
		defer slabs.Put(room)
		k.turned(room).multiply(c, a, bias)
	}
}

// newPanels has no data yet. An odd number of terms is held in float32.
func newPanels(set kernel.Set, format kernel.Format, terms, cols int) *panels {
	if terms%2 == 1 {
		format = kernel.Float32
	} else if format == kernel.BothBFloat16 && !set.MultipliesHalves() {
		format = kernel.BFloat16
	}
	return &panels{set: set, format: format, terms: terms, cols: cols, panel: set.Tiles()[0].Cols, version: -1}
}

func (p *panels) size() int { return p.terms / p.format.Terms() * ceil.To(p.cols, p.panel) }

// eachCell cuts a block of the matrix, whose corner is at a term and a column, where its runs and panels end.
// visit gets each part, the panel that it lies in from its first term on, and its first column there.
func (p *panels) eachCell(block Matrix, term, column int, visit func(part Matrix, panel []float32, term, column int)) {
	for left := column; left < column+block.Cols; left += p.panel - left%p.panel {
		for top := term; top < term+block.Rows; top += panelTerms - top%panelTerms {
			run, start := top-top%panelTerms, left-left%p.panel
			words := min(panelTerms, p.terms-run) / p.format.Terms()
			part := block.View(top-term, min(block.Rows, run+panelTerms-term), left-column, min(block.Cols, start+p.panel-column))
			visit(part, p.data[p.at(start, run):][:words*p.panel], top-run, left-start)
		}
	}
}

// put stores a block that starts and ends where runs and panels do.
func (p *panels) put(block Matrix, term, column int) {
	p.eachCell(block, term, column, func(part Matrix, panel []float32, _, _ int) {
		if part.Cols < p.panel {
			clear(panel)
		}
		if p.format == kernel.Float32 {
			Matrix{panel, part.Rows, part.Cols, p.panel, 1}.CopyFrom(part)
			return
		}
		step := p.format.Index(0, 1, p.panel)
		for k := range part.Rows {
			row, values := kernel.Halves(panel[k/2*p.panel:])[p.format.Index(k%2, 0, p.panel):], part.Data[k*part.RowStride:]
			for j := range part.Cols {
				row[j*step] = p.format.Narrow(values[j*part.ColStride])
			}
		}
	})
}

// get reads any block.
func (p *panels) get(block Matrix, term, column int) {
	p.eachCell(block, term, column, func(part Matrix, panel []float32, top, left int) {
		if p.format == kernel.Float32 {
			part.CopyFrom(Matrix{panel[top*p.panel+left:], part.Rows, part.Cols, p.panel, 1})
			return
		}
		step := p.format.Index(0, 1, p.panel)
		for k := range part.Rows {
			row, values := kernel.Halves(panel[(top+k)/2*p.panel:])[p.format.Index((top+k)%2, left, p.panel):], part.Data[k*part.RowStride:]
			for j := range part.Cols {
				values[j*part.ColStride] = p.format.Widen(row[j*step])
			}
		}
	})
}
