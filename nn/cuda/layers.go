//go:build gpu

package cuda

import (
	"loupe/internal/ceil"
	"loupe/nn/graph"
)

// layer is a product of rows with a matrix, on tensor cores where it can be. Sums are in float32.
type layer struct {
	// weights has outs rows of ins terms. If they are bfloat16, ins is a multiple of viewAlignment.
	weights   view
	outs, ins int
	// back multiplies by the weights and not by their transpose, so from outs values to ins.
	back bool
	// exact keeps float32 rows from being rounded, for three times the work. Weights in float32 need it, and take six times.
	exact bool
	// bias is in float32, and halfBias the same in bfloat16. gelu then applies graph.GELUTanh.
	bias, halfBias ptr
	gelu           bool
	// float16 says that its halves are that and not bfloat16, which only blasLayer takes.
	float16 bool
	// group, from 1 on, numbers the buffer of weights that a model was loaded with.
	group int
}

// fewRows is FEW in kernels/layers.cu, and mostFewRows the most that it has blocks for.
const fewRows, mostFewRows = 8, 65535 * 8

func (l layer) sizes() (cols, terms int) {
	if l.back {
		return l.ins, l.outs
	}
	return l.outs, l.ins
}

func (l layer) activation() graph.Activation {
	if l.gelu {
		return graph.GELUTanh
	}
	return identity
}

// columns is the layer for some of its outputs.
func (l layer) columns(first, count int) layer {
	l.weights, l.outs = l.weights.from(first*l.weights.row), count
	if l.bias != null {
		l.bias, l.halfBias = l.bias.plus(first), l.halfBias+ptr(2*first)
	}
	return l
}

// A product of float32 matrices is split into bfloat16s if it has so many rows, and no more terms:
// tensor cores round down as they add, which would show in a longer sum.
var leastSplitRows, mostSplitTerms = 384, 1 << 14

// splits reports whether tensor cores are so much quicker that six products of bfloat16 beat one of float32.
func (d *Device) splits() bool { return !d.tf32 && d.capability%10 == 0 && d.capability <= 100 }

// apply writes the layer's outputs for the rows of x.
func (s *session) apply(out view, l layer, x view, rows int) {
	cols, terms := l.sizes()
	if x.half && !l.weights.half {
		x = s.converted(x, rows, terms, false)
		defer s.free(x.at)
	}
	aligned, few := l.ins%viewAlignment == 0, !l.back && rows <= fewRows
	tensors := aligned && (l.weights.half || s.splits() && rows >= leastSplitRows && terms <= mostSplitTerms && terms%viewAlignment == 0)
	large := tensors && !few && rows*cols*terms >= largeProduct && s.hasBlas()
	switch {
	case large && terms%viewAlignment != 0:
		s.applyPadded(out, l, x, rows)
	case large && cols%viewAlignment != 0 && l.bias == null && cols > 2*viewAlignment && s.applyRagged(out, l, x, rows):
	case large && cols%viewAlignment == 0 && s.applyByBlas(out, l, x, rows):
	case !l.back && (l.weights.half || few && aligned):
		s.applyToFew(out, l, x, rows)
	default:
		s.applyPlainly(out, l, x, rows)
	}
}

// applyPlainly multiplies in float32.
func (s *session) applyPlainly(out view, l layer, x view, rows int) {
	cols, terms := l.sizes()
	if l.weights.half {
		l.weights = s.converted(l.weights, l.outs, l.ins, false)
		defer s.free(l.weights.at)
	}
	weights, in := matrixAt(l.weights.at, l.outs, l.ins), matrixAt(x.at, rows, terms)
	in.row = x.row
	if !l.back {
		weights = weights.t()
	}
	s.product(matrixAt(out.at, rows, cols), 1, in, weights, term{}, l.bias)
}

func (s *session) applyToFew(out view, l layer, x view, rows int) {
	kernel, block := "few_rows", 768
	if l.weights.half {
		kernel, block = "few_rows_bf16", 1024
	}
	block = min(block, max(64, ceil.To(l.ins/4, 32))) // so that all its weights are fetched at once
	for first := 0; first < rows; first += mostFewRows {
		n := min(mostFewRows, rows-first)
		s.launch(kernel, grid{x: ceil.Div(l.outs, fewRows), y: ceil.Div(n, fewRows), threads: block, shared: 2 * block},
			out.from(first*out.row), x.from(first*x.row), l.weights.at, l.bias, n, l.outs, l.ins, l.exact, int(l.activation()), l.group > 0)
	}
}

// split is a layer and its rows in bfloat16. A side that is exact has three terms for each value: those of the rows
// with the least first, and those of weights with the greatest. So the terms that pair up lie end to end.
type split struct {
	layer
	x view
	// Only weights that were float32 have terms.
	xTerms, weightTerms int
	buffers             [2]ptr
}

func (s *session) split(l layer, x view, rows int) split {
	_, terms := l.sizes()
	p := split{layer: l, x: x, xTerms: 1, weightTerms: 1}
	three := func(out view, step int, from view, rows, width int) {
		s.launch("split_terms", each(rows*width/4), out, step, rows*width/4, width, from)
	}
	if !x.half && !l.exact {
		p.x = s.converted(x, rows, terms, true)
		p.buffers[0] = p.x.at
	} else if !x.half {
		p.x, p.xTerms = s.newRows(rows, 3*terms, true), 3
		three(p.x.from(2*terms), -terms, x, rows, terms)
		p.buffers[0] = p.x.at
	}
	if !l.weights.half {
		step := l.ins
		p.weights, p.weightTerms = s.newRows(l.outs, 3*l.ins, true), 3
		if l.back {
			p.weights.row, step = l.ins, l.outs*l.ins
		}
		three(p.weights, step, l.weights, l.outs, l.ins)
		p.buffers[1] = p.weights.at
	}
	return p
}

// addUp sums the products from the least to the greatest. It reports whether cuBLAS has kernels for them.
func (s *session) addUp(out view, p split, rows int) bool {
	_, terms := p.sizes()
	for i := range p.xTerms {
		l, joined := p.layer, min(p.weightTerms, p.xTerms-i)
		if l.back {
			l.outs *= joined
		} else {
			l.ins *= joined
		}
		if i < p.xTerms-1 {
			l.bias, l.gelu = null, false
		}
		if !s.blasLayer(out, l, p.x.from(i*terms), rows, i > 0) {
			return false
		}
	}
	return true
}

func (s *session) applyByBlas(out view, l layer, x view, rows int) bool {
	p := s.split(l, x, rows)
	defer s.free(p.buffers[:]...)
	return s.addUp(out, p, rows)
}

// applyRagged is for outputs such as GPT-2's 50,257 logits, as cuBLAS is quick only if each row starts on 16 bytes.
// Every fourth row is equally far from that, so those go together, less a few columns at each end.
func (s *session) applyRagged(out view, l layer, x view, rows int) bool {
	all := s.split(l, x, rows)
	defer s.free(all.buffers[:]...)
	middle, fourth := (l.outs-3)/viewAlignment*viewAlignment, func(v view, first int) view {
		v = v.from(first * v.row)
		v.row *= 4
		return v
	}
	for first := range min(4, rows) {
		skipped, some := -(int(out.at/4)+first*out.row)&3, all
		some.layer, some.x = all.columns(skipped, middle), fourth(all.x, first)
		if !s.addUp(fourth(out, first).from(skipped), some, ceil.Div(rows-first, 4)) {
			return false
		}
	}
	s.applyToFew(out, l.columns(0, 3), x, rows)
	s.applyToFew(out.from(middle), l.columns(middle, l.outs-middle), x, rows)
	return true
}

// applyPadded takes the gradient of such outputs back. The weights are followed by enough rows of zeros.
func (s *session) applyPadded(out view, l layer, x view, rows int) {
	width := l.outs
	l.outs = ceil.To(width, viewAlignment)
	padded := rowsAt(s.zeros(rows*l.outs), l.outs)
	s.activate(padded, rows, width, activation{kind: identity}, x, view{})
	s.apply(out, l, padded, rows)
	s.free(padded.at)
}
