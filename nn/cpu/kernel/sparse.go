package kernel

import (
	"math"
	"unsafe"
)

// Term is one weight of a sparse row: Value times the row of B that starts
// Offset floats in.
type Term struct {
	Offset int
	Value  float32
}

// Terms lists in room the values of x that are not zero, for rows a stride apart.
func Terms(room []Term, x []float32, stride int) []Term {
	n, room := 0, room[:len(x)]
	for k, v := range x {
		room[n] = Term{k * stride, v}
		n += int((uint64(math.Float32bits(v)<<1) + 1<<32 - 1) >> 32) // 1 unless v is zero, with no branch to mispredict
	}
	return room[:n]
}

// AddTerms adds the terms' rows of b to dst, whose length is a multiple of
// Align. Offsets must ascend. The result has the bits that Multiply gives for
// the same row with its zeros, and the rows of those are never read.
func (s Set) AddTerms(dst []float32, terms []Term, b []float32) {
	if len(terms) == 0 {
		return
	}
	b = b[: terms[len(terms)-1].Offset+len(dst) : len(b)]
	if s == Go {
		for j := range dst {
			var sum float32
			for _, t := range terms {
				sum += t.Value * b[t.Offset+j]
			}
			dst[j] += sum
		}
		return
	}
	tile, first := s.TileFor(len(dst))
	lanes := [4]int{2: tile.Cols}
	vector(s, first, &Call{N: [3]int{1, 1, len(dst) / tile.Cols}, Width: len(terms), X: [4]Operand{
		{Data: dst, Step: lanes}, {Data: unsafe.Slice((*float32)(unsafe.Pointer(&terms[0])), 1)}, {Data: b, Step: lanes}}})
}
