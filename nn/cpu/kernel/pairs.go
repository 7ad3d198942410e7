package kernel

import (
	"math"
	"sync"

	"golang.org/x/sys/cpu"

	"loupe/internal/ceil"
)

// FastPairs reports whether s multiplies pairs of 16-bit integers about as fast
// as single floats. If not, Pair and MultiplyPairs run their twins.
func (s Set) FastPairs() bool { return s == AVX2 || s == AVX512 && cpu.X86.HasAVX512VNNI }

// spareAdders says that the processor has as many vector units that only add as
// units that multiply. With AVX-512, AMD's have and Intel's have not.
var spareAdders = sync.OnceValue(madeByAMD)

// folds reports whether MultiplyPairs trades multiplications for additions, by
// Winograd's identity a₀b₀ + a₁b₁ = (a₀ + b₁)(a₁ + b₀) - a₀a₁ - b₀b₁, which is exact in
// integers. Of each FoldRun pairs, the first two thirds are folded so, and the last
// keeps the multipliers busy. Pair stores each vector's own products after it.
func (s Set) folds() bool { return s == AVX512 && s.FastPairs() && spareAdders() }

// FoldRun is the pairs that a folded product takes at a time.
const FoldRun = 3 * Align

// FoldTile is its tile.
var FoldTile = Tile{8, 32}

// PairTile is the tile of MultiplyPairs.
func (s Set) PairTile() Tile {
	if s.folds() {
		return FoldTile
	}
	return s.Tiles()[0]
}

// PairLimit is the largest norm of a vector for Pair. Its entries then fit in 16 bits,
// as do the sums that folding takes, and the product of two such vectors fits in 32.
func (s Set) PairLimit() float64 {
	if s.folds() {
		return 16000
	}
	return 32000
}

// Paired is how many floats Pair makes of n, which is a multiple of 2 Align.
func Paired(n int) int { return n/2 + Align }

// Pair rounds x times factor to integers, and packs two in each float of dst: those
// that are Align apart. The last Align floats of dst are for MultiplyPairs's own use.
func (s Set) Pair(dst, x []float32, factor float32) {
	k := len(x) / 2
	checkWidth(k)
	dst = dst[:Paired(len(x)):len(dst)]
	clear(dst[k:])
	if !s.FastPairs() {
		round := func(v float32) uint32 { return uint32(uint16(int32(math.RoundToEven(float64(v * factor))))) }
		for j := range k {
			at := j + j/Align*Align
			dst[j] = math.Float32frombits(round(x[at]) | round(x[at+Align])<<16)
		}
		return
	}
	c := Call{Width: k, Segments: k / FoldRun, X: [4]Operand{{Data: dst}, {Data: x}, {Data: dst[k:]}}, Scalars: [6]float32{factor}}
	s.special(pairKernel, &c)
	if s.folds() && k >= FoldRun {
		s.special(ownProductsKernel, &c)
		var own uint32
		for _, lane := range dst[k:] {
			own += math.Float32bits(lane)
		}
		dst[k] = math.Float32frombits(own)
	}
}

// MultiplyPairs sets c[i][j] to factors[j] times the exact product of row i of a
// with column j of b, each the size floats that Pair made. b is in panels of
// PairTile, and c has whole tiles, with rows as long as factors.
func (s Set) MultiplyPairs(c, a, b, factors []float32, size int) {
	tile, n, k := s.PairTile(), len(factors), size-Align
	if k < 1 || n == 0 || n%tile.Cols != 0 || len(c) == 0 || len(c)%(tile.Rows*n) != 0 {
		panic("kernel: a product of pairs needs whole tiles")
	}
	rows := len(c) / n
	a, b = a[:rows*size:len(a)], b[:n*size:len(b)]
	call := Call{N: [3]int{rows / tile.Rows, n / tile.Cols, 1}, Width: k, Segments: 1, X: [4]Operand{
		{Data: c, Row: n, Step: [4]int{tile.Rows * n, tile.Cols}}, {Data: a, Row: size, Col: 1, Step: [4]int{tile.Rows * size}},
		{Data: b, Row: tile.Cols, Step: [4]int{1: size * tile.Cols}}, {Data: factors, Step: [4]int{1: tile.Cols}}}}
	switch {
	case s.folds():
		call.Segments, call.Width = k/FoldRun, k%FoldRun
		call.Ahead = 4 * tile.Rows * size
		call.AheadStep = ceil.Div(call.Ahead, max(1, call.N[1]*call.Segments*Align))
		s.special(foldedProductKernel, &call)
	case s.FastPairs():
		s.special(pairProductKernel, &call)
	default:
		for at := range c {
			var sum int32
			i, j := at/n, at%n
			for term, left := range a[i*size:][:k] {
				p, q := math.Float32bits(left), math.Float32bits(b[(j/tile.Cols*size+term)*tile.Cols+j%tile.Cols])
				sum += int32(int16(p))*int32(int16(q)) + int32(p)>>16*(int32(q)>>16)
			}
			c[at] = float32(sum) * factors[j]
		}
	}
}
