package sae

import (
	"sort"

	"loupe/internal/ceil"
	"loupe/nn"
	"loupe/sae/internal/vec"
)

// pass carries one batch through a decoder and back. Its cost goes with the
// number of entries, until they are so many that dense products are faster.
type pass struct {
	x nn.Matrix
	// code holds the pre-activations that have a gradient, and active the features.
	code, active *sliced
	decoder      nn.Matrix
	grad         parameters
	// gateErrors, for Gated, is the gradient at the reconstruction from the gates.
	gateErrors nn.Matrix
	dense      bool
	precision  nn.Precision // of dense products
	// Slab s, which one thread takes at a time, is the features from lows[s] up to
	// lows[s+1]. Group g is the slabs from firstSlab[g] up to firstSlab[g+1].
	lows, firstSlab []int
}

const (
	// denseFrom is the share of entries from which a pass is dense.
	denseFrom = 0.1
	// The rows, or the features, that one thread takes at a time.
	sparseRows, denseRows         = 32, 1024
	sparseFeatures, denseFeatures = 128, 768
)

// newPass takes the groups of features by where they end.
func (t *Trainer) newPass(code, active *Code, ends []int, decoder nn.Matrix, grad parameters) *pass {
	p := &pass{x: t.x, precision: t.Precision, decoder: decoder, grad: grad, lows: []int{0}, firstSlab: []int{0},
		dense: float64(len(code.Entries)) > denseFrom*float64(t.x.Rows)*float64(decoder.Rows)}
	size := max(sparseFeatures, decoder.Rows/256)
	if p.dense {
		size = denseFeatures
	}
	slabOf := make([]int32, decoder.Rows)
	for _, end := range ends {
		for low := p.lows[len(p.lows)-1]; low < end; low += size {
			for f := low; f < min(low+size, end); f++ {
				slabOf[f] = int32(len(p.lows) - 1)
			}
			p.lows = append(p.lows, min(low+size, end))
		}
		p.firstSlab = append(p.firstSlab, len(p.lows)-1)
	}
	p.code = slice(code, slabOf, len(p.lows))
	p.active = p.code
	if active != code {
		p.active = slice(active, slabOf, len(p.lows))
	}
	return p
}

// sliced is a code, and for each row the number of its entries before each slab and after the last.
type sliced struct {
	*Code
	before []int32
	stride int
}

func slice(c *Code, slabOf []int32, stride int) *sliced {
	s := &sliced{c, make([]int32, c.Rows()*stride), stride}
	inBlocks(c.Rows(), scanRows, func(_, from, to int) {
		for i := from; i < to; i++ {
			before, count := s.before[i*stride:][:stride], int32(0)
			for k, e := range c.Row(i) {
				before[slabOf[e.Index]+1] = int32(k + 1)
			}
			for j, n := range before {
				count = max(count, n)
				before[j] = count
			}
		}
	})
	return s
}

// in is a row's entries in the slabs from first up to end.
func (c *sliced) in(row, first, end int) []Entry {
	return c.Row(row)[c.before[row*c.stride+first]:c.before[row*c.stride+end]]
}

// columns lists by row the entries of each feature of a slab, whose first is low.
func (c *sliced) columns(lists [][]Entry, slab, low int) {
	for i := range c.Rows() {
		for _, e := range c.in(i, slab, slab+1) {
			k := int(e.Index) - low
			lists[k] = append(lists[k], Entry{int32(i), e.Value})
		}
	}
}

// reconstruct decodes c and gives its mean squared distance from the target.
//
// The loss is the weighted sum of that over the prefixes of the features
// that stop at each group's end. errors[i] gets its gradient at what group i decodes, and
// biasGrad, if set, that at the bias.
func (p *pass) reconstruct(c *sliced, weights, bias []float32, target nn.Matrix, errors []nn.Matrix, biasGrad []float32) float64 {
	rows, size := p.x.Rows, sparseRows
	if p.dense {
		size = denseRows
	}
	blocks := ceil.Div(rows, size)
	losses, sums := make([]float64, blocks), vec.NewRows(blocks, target.Cols)
	factor := func(g int) float32 { return 2 * weights[g] / float32(rows) }
	inBlocks(rows, size, func(b, from, to int) {
		w := borrow()
		defer w.release()
		for i := from; i < to; i++ {
			if bias == nil {
				vec.Blend(errors[0].Row(i), -1, target.Row(i), 0, target.Row(i))
			} else {
				vec.Blend(errors[0].Row(i), -1, target.Row(i), 1, bias)
			}
		}
		for g := range weights {
			if g > 0 {
				vec.Span(errors[g], from, to).CopyFrom(vec.Span(errors[g-1], from, to))
			}
			p.decode(w, errors[g], c, from, to, g)
		}
		for i := from; i < to; i++ {
			later := vec.Whole(errors[len(weights)-1], i)
			losses[b] += float64(vec.Dot(later, later))
			vec.Scale(later, factor(len(weights)-1))
			for g := len(weights) - 2; g >= 0; g-- {
				row := vec.Whole(errors[g], i)
				vec.Blend(row, factor(g), row, 1, later)
				later = row
			}
			vec.Blend(vec.Whole(sums, b), 1, vec.Whole(sums, b), 1, later)
		}
	})
	var loss float64
	for b := range blocks {
		loss += losses[b]
		if biasGrad != nil {
			vec.Blend(biasGrad, 1, biasGrad, 1, sums.Row(b))
		}
	}
	return loss / float64(rows)
}

// decode adds what a group of features decodes to some rows of out.
func (p *pass) decode(w *scratch, out nn.Matrix, c *sliced, from, to, group int) {
	first, end := p.firstSlab[group], p.firstSlab[group+1]
	if !p.dense {
		for i := from; i < to; i++ {
			w.addRows(vec.Whole(out, i), c.in(i, first, end), p.decoder)
		}
		return
	}
	for s := first; s < end; s++ {
		low, high := p.lows[s], p.lows[s+1]
		values := w.zeros(0, to-from, high-low)
		for i := from; i < to; i++ {
			row := values.Row(i - from)
			for _, e := range c.in(i, s, s+1) {
				row[int(e.Index)-low] = e.Value
			}
		}
		p.precision.MatMulAdd(vec.Span(out, from, to), 1, values, vec.Span(p.decoder, low, high))
	}
}

// rule turns some of feature f's pre-activations, listed by row, into their
// gradients. slopes holds the gradients at the feature's values. It adds to the
// gradients of the feature's own biases.
type rule func(f int, column []Entry, slopes, gateSlopes []float32)

// backward writes the gradients of both matrices. It calls done for each feature
// while its rows are in cache, saying whether it had any entry.
func (p *pass) backward(errors []nn.Matrix, r rule, done func(f int, touched bool)) {
	nn.Parallel(len(p.lows)-1, func(s int) {
		w, low, n := borrow(), p.lows[s], p.lows[s+1]-p.lows[s]
		defer w.release()
		group := sort.SearchInts(p.firstSlab, s+1) - 1
		lists := w.emptyLists(2 * n)
		columns, values := lists[:n], lists[:n]
		p.code.columns(columns, s, low)
		if p.active != p.code {
			values = lists[n:]
			p.active.columns(values, s, low)
		}
		if p.dense {
			p.denseSlab(w, columns, values, low, errors[group], r)
		}
		for k, column := range columns {
			if !p.dense {
				p.sparseFeature(w, column, values[k], low+k, errors[group], r)
			}
			done(low+k, len(column) > 0)
		}
	})
}

func (p *pass) sparseFeature(w *scratch, column, values []Entry, f int, errors nn.Matrix, r rule) {
	direction, encoder, decoder := vec.Whole(p.decoder, f), vec.Whole(p.grad.Encoder, f), vec.Whole(p.grad.Decoder, f)
	slopes, gateSlopes := w.room(0, termsAtOnce), w.room(1, termsAtOnce)
	clear(encoder)
	clear(decoder)
	for len(column) > 0 {
		some := column[:min(len(column), termsAtOnce)]
		n := firstFrom(values, int(some[len(some)-1].Index)+1)
		w.dots(slopes, direction, some, errors)
		w.addRows(decoder, values[:n], errors)
		if p.gateErrors.Rows > 0 {
			w.dots(gateSlopes, direction, some, p.gateErrors)
		}
		r(f, some, slopes, gateSlopes)
		w.addRows(encoder, some, p.x)
		column, values = column[len(some):], values[n:]
	}
}

func (p *pass) denseSlab(w *scratch, columns, values [][]Entry, low int, errors nn.Matrix, r rule) {
	n, rows := len(columns), p.x.Rows
	sum := func(into nn.Matrix, lists [][]Entry, of nn.Matrix) {
		weights := w.zeros(0, n, rows)
		for k, list := range lists {
			row := weights.Row(k)
			for _, e := range list {
				row[e.Index] = e.Value
			}
		}
		p.precision.MatMul(vec.Span(into, low, low+n), weights, of)
	}
	sum(p.grad.Decoder, values, errors)
	var slopes [2]nn.Matrix
	for i, e := range []nn.Matrix{errors, p.gateErrors} {
		if e.Rows > 0 {
			slopes[i] = nn.MatrixOf(w.room(i, n*rows), n, rows)
			p.precision.MatMul(slopes[i], vec.Span(p.decoder, low, low+n), e.T())
		}
	}
	for k, column := range columns {
		var picked [2][]float32
		for i, all := range slopes {
			if all.Rows > 0 {
				picked[i] = all.Row(k)
				for j, e := range column { // rows ascend, so this overwrites nothing unread
					picked[i][j] = picked[i][e.Index]
				}
			}
		}
		r(low+k, column, picked[0], picked[1])
	}
	sum(p.grad.Encoder, columns, p.x)
}
