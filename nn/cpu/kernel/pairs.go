package kernel

import (
	"math"

	"golang.org/x/sys/cpu"
)

// PairLimit is the largest norm of a vector for Pair. Its entries then fit in 16
// bits, and the product of two such vectors in 32.
const PairLimit = 32000

// FastPairs reports whether s multiplies pairs of 16-bit integers about as fast
// as single floats. If not, Pair and MultiplyPairs run their twins.
func (s Set) FastPairs() bool { return s == AVX2 || s == AVX512 && cpu.X86.HasAVX512VNNI }

// Pair rounds x times factor to integers, and packs two in each float of dst: those
// that are Align apart. x is twice as long as dst.
func (s Set) Pair(dst, x []float32, factor float32) {
	checkWidth(len(dst))
	x = x[: 2*len(dst) : len(x)]
	if s.FastPairs() {
		vector(s, s.afterTiles()+2, &Call{Width: len(dst), X: [4]Operand{{Data: dst}, {Data: x}}, Scalars: [6]float32{factor}})
		return
	}
	round := func(v float32) uint32 { return uint32(uint16(int32(math.RoundToEven(float64(v * factor))))) }
	for j := range dst {
		at := j + j/Align*Align
		dst[j] = math.Float32frombits(round(x[at]) | round(x[at+Align])<<16)
	}
}

// MultiplyPairs sets c[i][j] to factors[j] times the exact product of row i of a
// with column j of b, both of k pairs. b is in panels of the set's widest tile,
// and c has whole tiles, with rows as long as factors.
func (s Set) MultiplyPairs(c, a, b, factors []float32, k int) {
	tile, n := s.Tiles()[0], len(factors)
	if k < 1 || n == 0 || n%tile.Cols != 0 || len(c) == 0 || len(c)%(tile.Rows*n) != 0 {
		panic("kernel: a product of pairs needs whole tiles")
	}
	rows := len(c) / n
	a, b = a[:rows*k:len(a)], b[:n*k:len(b)]
	if s.FastPairs() {
		vector(s, s.afterTiles()+3, &Call{N: [3]int{rows / tile.Rows, n / tile.Cols, 1}, Width: k, Segments: 1, X: [4]Operand{
			{Data: c, Row: n, Step: [4]int{tile.Rows * n, tile.Cols}}, {Data: a, Row: k, Col: 1, Step: [4]int{tile.Rows * k}},
			{Data: b, Row: tile.Cols, Step: [4]int{1: k * tile.Cols}}, {Data: factors, Step: [4]int{1: tile.Cols}}}})
		return
	}
	for at := range c {
		var sum int32
		i, j := at/n, at%n
		for term, left := range a[i*k:][:k] {
			p, q := math.Float32bits(left), math.Float32bits(b[(j/tile.Cols*k+term)*tile.Cols+j%tile.Cols])
			sum += int32(int16(p))*int32(int16(q)) + int32(p)>>16*(int32(q)>>16)
		}
		c[at] = float32(sum) * factors[j]
	}
}
