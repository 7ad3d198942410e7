package sae

import (
	"math"
	"slices"

	"loupe/internal/ceil"
	"loupe/nn"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/sae/internal/vec"
)

// screen is an encoder rounded to 16-bit integers, which multiply twice as fast.
// It only rules out features, by a bound that holds for any input. Those that are
// left are computed in float32, so it changes no choice and no value, but for the
// order in which a sum is rounded.
type screen struct {
	pairs nn.Matrix
	// units has the worth of an integer for each chunk of features.
	units []float32
}

// screenPays reports whether a screen saves time, if so many of an encoder's
// features are to be computed again for each row.
func screenPays(encoder nn.Matrix, entries float64) bool {
	return cpu.Kernels().FastPairs() && encoder.Cols >= 256 && encoder.RowStride%(2*kernel.Align) == 0 && 64*entries <= float64(encoder.Rows)
}

// pairUp rounds rows into dst, at the finest unit that all of them allow.
func pairUp(dst, rows nn.Matrix) (unit float32) {
	var square float32
	for i := range rows.Rows {
		square = max(square, vec.Dot(vec.Whole(rows, i), vec.Whole(rows, i)))
	}
	const shortest = 1e-15 // so that squares neither vanish nor lose digits
	unit = float32(max(math.Sqrt(float64(square)), shortest) / cpu.Kernels().PairLimit())
	for i := range rows.Rows {
		cpu.Kernels().Pair(dst.Row(i), vec.Whole(rows, i), 1/unit)
	}
	return unit
}

func (s *screen) update(encoder nn.Matrix) {
	if s.units == nil {
		s.units = make([]float32, ceil.Div(encoder.Rows, scanFeatures))
		rows := len(s.units) * scanFeatures
		s.pairs = nn.NewMatrix(rows, kernel.Paired(encoder.RowStride))
	}
	inBlocks(encoder.Rows, scanFeatures, func(chunk, from, to int) {
		s.units[chunk] = pairUp(vec.Span(s.pairs, from, to), vec.Span(encoder, from, to))
	})
}

// roughly multiplies integers. Rounding moves a vector by at most √width / 2, and
// both have norms of at most PairLimit, so by Cauchy and Schwarz their product
// moves by at most √width PairLimit + width / 4. The margin has a twentieth more,
// for float32's own rounding.
func (s *screen) roughly(w *scratch, x nn.Matrix) product {
	set, k := cpu.Kernels(), s.pairs.Cols
	panel := set.PairTile().Cols
	lanes := ceil.To(x.Rows, panel)
	pairs, packed, spare := nn.MatrixOf(w.room(1, x.Rows*k), x.Rows, k), w.room(0, lanes*k), w.zeros(3, 3, lanes)
	units, factors, margins := spare.Row(0), spare.Row(1), spare.Row(2)
	for j := range x.Rows {
		units[j] = pairUp(vec.Span(pairs, j, j+1), vec.Span(x, j, j+1))
	}
	transposed(packed, pairs, panel)
	bound := 1.05 * (math.Sqrt(float64(x.Cols))*set.PairLimit() + float64(x.Cols)/4)
	vec.Blend(margins, float32(bound)*slices.Max(s.units), units, 0, units)
	return product{lanes, margins, func(pre []float32, first, _ int) {
		vec.Blend(factors, s.units[first/scanFeatures], units, 0, units)
		set.MultiplyPairs(pre, s.pairs.Data[first*k:], packed, factors, k)
	}}
}

// confirm gives the entries their true values, and keeps those that still pass.
func (s scan) confirm(w *scratch, x []float32, list []Entry) []Entry {
	values, n := w.room(1, len(list)), 0
	w.dots(values, x, list, s.encoder)
	for i, e := range list {
		if value := values[i] + s.bias[e.Index]; value > s.least(int(e.Index)) {
			list[n], n = Entry{e.Index, value}, n+1
		}
	}
	return list[:n]
}
