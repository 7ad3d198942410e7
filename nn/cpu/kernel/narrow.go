package kernel

import "slices"

// Narrow is the shape of a short product that is one vector wide. The general kernel for those waits on its
// loads, so with AVX-512 the commonest have their own, unrolled, which give the same bits.
// B and C are contiguous, and so is each segment of B.
type Narrow struct {
	Format Format
	// Width counts the rows of B in a segment. Row and Col are the strides of A.
	Width, Segments, Row, Col int
	Bias                      bool
}

// NarrowRows is the height of their blocks.
const NarrowRows = 16

// Narrows has Winograd's products into 16 channels, and the direct convolution of a picture into as many.
var Narrows = []Narrow{
	{Float32, 16, 1, 16, 1, false},
	{Float32, 9, 3, 3, 1, true},
	{BothBFloat16, 8, 1, 8, 1, false},
	{BothBFloat16, 16, 1, 16, 1, false},
	{BothBFloat16, 5, 3, 3, 2, true},
}

// narrowKernel finds the special kernel for the blocks of a product, if there is one.
func (s Set) narrowKernel(f Format, rows int, c *Call) (kernel int, ok bool) {
	out, a, b, add := &c.X[0], &c.X[1], &c.X[2], &c.X[3]
	if s != AVX512 || rows != NarrowRows || c.N[1] != 1 || out.Row != Align || b.Row != Align || add.Row != 0 || c.Segments > 1 && c.Gaps[1] != 0 {
		return 0, false
	}
	index := slices.Index(Narrows, Narrow{f, c.Width, c.Segments, a.Row, a.Col, add.Data != nil})
	return bothProductKernel + s.tileRows(0) + len(Roundings) + index, index >= 0
}
