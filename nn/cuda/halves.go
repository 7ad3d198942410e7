//go:build gpu

package cuda

import (
	"loupe/internal/ceil"
	"loupe/nn/graph"
)

// layer is a product of rows with a matrix of bfloat16, on tensor cores. Sums are in float32.
type layer struct {
	// weights has outs rows of ins terms, and ins is a multiple of viewAlignment.
	weights   view
	outs, ins int
	// back multiplies by the weights and not by their transpose, so from outs values to ins.
	back bool
	// exact keeps float32 rows from being rounded, for three times the work.
	exact bool
	// bias is in float32, and halfBias the same in bfloat16. gelu then applies graph.GELUTanh.
	bias, halfBias ptr
	gelu           bool
	// float16 says that its halves are that and not bfloat16, which only blasLayer takes.
	float16 bool
	// group, from 1 on, numbers the buffer of weights that a model was loaded with.
	group int
}

// fewRows is FEW in kernels/halves.cu, and mostFewRows the most that it has blocks for.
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

// apply writes the layer's outputs for the rows of x.
func (s *session) apply(out view, l layer, x view, rows int) {
	cols, terms := l.sizes()
	large := (l.back || rows > fewRows) && rows*cols*terms >= largeProduct && s.hasBlas()
	switch {
	case large && l.back && terms%viewAlignment != 0:
		s.applyPadded(out, l, x, rows)
	case large && cols%viewAlignment != 0 && l.bias == null && cols > 2*viewAlignment:
		s.applyRagged(out, l, x, rows)
	case large && cols%viewAlignment == 0 && s.applyByBlas(out, l, x, rows):
	case l.back:
		weights := s.converted(l.weights, l.outs, l.ins, false)
		s.product(matrixAt(out.at, rows, cols), 1, matrixAt(x.at, rows, terms), matrixAt(weights.at, terms, cols), term{}, null)
		s.free(weights.at)
	default:
		s.applyToFew(out, l, x, rows)
	}
}

func (s *session) applyToFew(out view, l layer, x view, rows int) {
	block := min(1024, max(64, ceil.To(l.ins/4, 32))) // so that all its weights are fetched at once
	for first := 0; first < rows; first += mostFewRows {
		n := min(mostFewRows, rows-first)
		s.launch("few_rows", grid{x: ceil.Div(l.outs, fewRows), y: ceil.Div(n, fewRows), threads: block, shared: 2 * block},
			out.from(first*out.row), x.from(first*x.row), l.weights.at, l.bias, n, l.outs, l.ins, l.exact, int(l.activation()), l.group > 0)
	}
}

// inTerms gives x as the arrays of bfloat16 that add up to it, the least first, and any buffer that it made for them.
func (s *session) inTerms(x view, rows, width int, exact bool) (terms []view, buffer ptr) {
	if x.half {
		return []view{x}, null
	} else if !exact {
		x = s.converted(x, rows, width, true)
		return []view{x}, x.at
	}
	if x.row != width {
		x = s.converted(x, rows, width, false)
		defer s.free(x.at)
	}
	all, size := s.newRows(3*rows, width, true), rows*width
	s.launch("split_terms", each(size/4), all.at, size/4, x.at)
	return []view{all.from(2 * size), all.from(size), all}, all.at
}

// applyByBlas reports whether cuBLAS has a kernel for the layer.
func (s *session) applyByBlas(out view, l layer, x view, rows int) bool {
	_, width := l.sizes()
	terms, buffer := s.inTerms(x, rows, width, l.exact)
	defer s.free(buffer)
	return s.addTerms(out, l, terms, rows)
}

func (s *session) addTerms(out view, l layer, terms []view, rows int) bool {
	bare := l
	bare.bias, bare.gelu = null, false
	for i, x := range terms[:len(terms)-1] {
		if !s.blasLayer(out, bare, x, rows, i > 0) {
			return false
		}
	}
	return s.blasLayer(out, l, terms[len(terms)-1], rows, len(terms) > 1)
}

// applyRagged is for outputs such as GPT-2's 50,257 logits, as cuBLAS is quick only if each row starts on 16 bytes.
// Every fourth row is equally far from that, so those go together, less a few columns at each end.
func (s *session) applyRagged(out view, l layer, x view, rows int) {
	terms, buffer := s.inTerms(x, rows, l.ins, l.exact)
	defer s.free(buffer)
	middle, fourth := (l.outs-3)/viewAlignment*viewAlignment, func(v view, first int) view {
		v = v.from(first * v.row)
		v.row *= 4
		return v
	}
	for first := range min(4, rows) {
		skipped := -(int(out.at/4) + first*out.row) & 3
		var some []view
		for _, term := range terms {
			some = append(some, fourth(term, first))
		}
		if !s.addTerms(fourth(out, first).from(skipped), l.columns(skipped, middle), some, ceil.Div(rows-first, 4)) {
			s.applyToFew(out, l, x, rows)
			return
		}
	}
	s.applyToFew(out, l.columns(0, 3), x, rows)
	s.applyToFew(out.from(middle), l.columns(middle, l.outs-middle), x, rows)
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
