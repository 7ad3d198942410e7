package cpu

import (
	"fmt"
	"sync"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/tensor"
)

// A product is cut into blocks that one thread multiplies at a time. A few rows
// of A stay in L1 while a packed block of B streams past them from L2.
const (
	blockRows  = 96
	blockCols  = 256
	blockTerms = 256
	// slabFloats bounds how much of B is packed at once.
	slabFloats = 1 << 20
)

// scratch is a buffer that grows to the largest size asked of it.
type scratch struct{ data []float32 }

func (s *scratch) floats(n int) []float32 {
	if len(s.data) < n {
		s.data = tensor.Alloc(n)
	}
	return s.data[:n]
}

var slabs, blockScratch = sync.Pool{New: newScratch}, sync.Pool{New: newScratch}

func newScratch() any { return new(scratch) }

// MatMul is c = a b. Like all products here it uses every thread, gives the
// same bits at any thread count, and needs c to overlap neither a nor b.
func MatMul(c, a, b Matrix) { matMul{c: c, a: a, b: b, alpha: 1}.run() }

// MatMulAdd is c += alpha a b.
func MatMulAdd(c Matrix, alpha float32, a, b Matrix) {
	matMul{c: c, a: a, b: b, alpha: alpha, add: true}.run()
}

// MatMulRounded is MatMul, or with add MatMulAdd, on factors rounded to bfloat16 if the processor multiplies those.
func MatMulRounded(c Matrix, alpha float32, a, b Matrix, add bool) {
	matMul{c: c, a: a, b: b, alpha: alpha, add: add, format: formatFor(Kernels(), true)}.run()
}

// Gram is c = a aᵀ, for half the work of MatMul.
func Gram(c, a Matrix) { matMul{c: c, a: a, b: a.T(), alpha: 1, symmetric: true}.run() }

// GramAdd is c += a aᵀ, for a symmetric c.
func GramAdd(c, a Matrix) { matMul{c: c, a: a, b: a.T(), alpha: 1, add: true, symmetric: true}.run() }

type matMul struct {
	c, a, b        Matrix
	alpha          float32
	add, symmetric bool
	set            kernel.Set
	format         kernel.Format
}

func (m matMul) run() {
	if m.a.Cols != m.b.Rows || m.c.Rows != m.a.Rows || m.c.Cols != m.b.Cols {
		panic(fmt.Sprintf("cannot multiply %dx%d by %dx%d into %dx%d", m.a.Rows, m.a.Cols, m.b.Rows, m.b.Cols, m.c.Rows, m.c.Cols))
	}
	if m.c.ColStride != 1 && m.c.RowStride == 1 {
		m.c, m.a, m.b = m.c.T(), m.b.T(), m.a.T()
	}
	if m.c.Rows == 0 || m.c.Cols == 0 {
		return
	}
	if m.a.Cols == 0 && !m.add {
		m.c.CopyFrom(Matrix{zero[:], m.c.Rows, m.c.Cols, 0, 0})
	}
	m.set = Kernels()
	across := ceil.Div(m.c.Cols, blockCols)
	height := min(blockRows, ceil.To(ceil.Div(m.c.Rows*across, 2*parallel.Threads()), 24)) // enough blocks for every thread
	down := ceil.Div(m.c.Rows, height)
	blockSize := m.words(min(m.a.Cols, blockTerms)) * min(ceil.To(m.c.Cols, kernel.Align), blockCols)
	deep := max(1, slabFloats/max(across*blockSize, 1))
	slab := slabs.Get().(*scratch)
	defer slabs.Put(slab)

	for k0 := 0; k0 < m.a.Cols; k0 += deep * blockTerms {
		depth := min(deep, ceil.Div(m.a.Cols-k0, blockTerms))
		packed := slab.floats(depth * across * blockSize)
		terms := func(d int) (int, int) { return k0 + d*blockTerms, min(k0+(d+1)*blockTerms, m.a.Cols) }
		parallel.For(depth*across, func(i int) {
			from, to := terms(i % depth)
			j := i / depth * blockCols
			m.pack(packed[i*blockSize:], m.b.View(from, to, j, min(j+blockCols, m.c.Cols)))
		})
		parallel.For(across*down, func(i int) {
			top, left := i%down*height, i/down*blockCols
			bottom, right := min(top+height, m.c.Rows), min(left+blockCols, m.c.Cols)
			if m.symmetric {
				right = min(right, ceil.To(bottom, m.set.Tiles()[0].Cols))
			}
			s := blockScratch.Get().(*scratch)
			for d := 0; d < depth && left < right; d++ {
				from, to := terms(d)
				m.block(s, m.c.View(top, bottom, left, right), m.a.View(top, bottom, from, to),
					packed[(i/down*depth+d)*blockSize:], m.add || from > 0)
			}
			blockScratch.Put(s)
		})
	}
	if m.symmetric {
		mirror(m.c)
	}
}

// panels calls visit for each run of equal panels that covers cols columns: the
// widest that fit, and then those of one cache line.
func (m *matMul) panels(cols int, visit func(from, to, panel int)) {
	widest := m.set.Tiles()[0].Cols
	whole := cols / widest * widest
	if whole > 0 {
		visit(0, whole, widest)
	}
	if whole < cols {
		visit(whole, cols, kernel.Align)
	}
}

// words is the room that so many terms take.
func (m *matMul) words(terms int) int { return ceil.Div(terms, m.format.Terms()) }

func (m *matMul) pack(dst []float32, b Matrix) {
	if m.format == kernel.Float32 {
		m.packFloats(dst, b)
		return
	}
	s := blockScratch.Get().(*scratch)
	defer blockScratch.Put(s)
	rows := 2 * m.words(b.Rows)
	m.panels(b.Cols, func(from, to, panel int) {
		plain := s.floats(rows * panel)
		clear(plain[b.Rows*panel:])
		for j := from; j < to; j += panel {
			m.packFloats(plain, b.View(0, b.Rows, j, min(j+panel, to)))
			m.set.ZipRows(dst[j*rows/2:], plain, rows, panel)
		}
	})
}

// round gives the rows of a as pairs, in some room.
func (m *matMul) round(room []float32, a Matrix) Matrix {
	pairs := MatrixOf(room, a.Rows, m.words(a.Cols))
	if a.ColStride != 1 {
		near := MatrixOf(room[pairs.Rows*pairs.Cols:], a.Rows, a.Cols)
		near.CopyFrom(a)
		a = near
	}
	for i := range a.Rows {
		pairs.Row(i)[pairs.Cols-1] = 0
		m.set.Round(pairs.Row(i), a.Row(i))
	}
	return pairs
}

func (m *matMul) packFloats(dst []float32, b Matrix) {
	dst = dst[:b.Rows*ceil.To(b.Cols, kernel.Align)]
	if b.Cols%kernel.Align != 0 {
		clear(dst[len(dst)-b.Rows*kernel.Align:])
	}
	m.panels(b.Cols, func(from, to, panel int) {
		for j := from; j < to; j += panel {
			cols := min(panel, to-j)
			Matrix{dst[j*b.Rows:], b.Rows, cols, panel, 1}.CopyFrom(b.View(0, b.Rows, j, j+cols))
		}
	})
	if m.alpha != 1 {
		m.set.Map(kernel.Blend, [4][]float32{dst, dst, dst}, m.alpha, 0)
	}
}

// block is c = a times packed, plus c if add is set.
func (m *matMul) block(s *scratch, c, a Matrix, packed []float32, add bool) {
	spare := s.floats(blockRows * (blockTerms + blockCols))
	if m.format != kernel.Float32 {
		a = m.round(spare, a)
	} else if a.ColStride != 1 {
		near := MatrixOf(spare, a.Cols, a.Rows).T()
		near.CopyFrom(a)
		a = near
	}
	m.panels(c.Cols, func(from, to, panel int) {
		want := c.View(0, c.Rows, from, to)
		out, cols := want, ceil.To(to-from, panel)
		indirect := cols != to-from || c.ColStride != 1
		if indirect {
			out = MatrixOf(spare[blockRows*blockTerms:], c.Rows, cols).View(0, c.Rows, 0, to-from)
			if add {
				out.CopyFrom(want)
			}
		}
		tile, _ := m.set.TileFor(panel)
		for top := 0; top < c.Rows; {
			rows := min(tile.Rows, c.Rows-top)
			p := kernel.Product{M: rows, N: cols, K: a.Cols * m.format.Terms(), Format: m.format, Panel: panel, Batch: (c.Rows - top) / rows,
				A: kernel.Operand{Data: a.Data[top*a.RowStride:], Row: a.RowStride, Col: a.ColStride, Step: [4]int{rows * a.RowStride}},
				B: kernel.Operand{Data: packed[from*a.Cols:], Row: panel, Col: panel * a.Cols},
				C: kernel.Operand{Data: out.Data[top*out.RowStride:], Row: out.RowStride, Step: [4]int{rows * out.RowStride}}}
			if add {
				p.Add = p.C
			}
			m.set.Multiply(&p)
			top += rows * p.Batch
		}
		if indirect {
			want.CopyFrom(out)
		}
	})
}

// mirror copies the lower triangle of c over the upper.
func mirror(c Matrix) {
	const band = 32
	parallel.For(ceil.Div(c.Rows, band), func(b int) {
		top, bottom := b*band, min((b+1)*band, c.Rows)
		for i := top; i < bottom; i++ {
			for j := i + 1; j < bottom; j++ {
				c.Data[i*c.RowStride+j*c.ColStride] = c.At(j, i)
			}
		}
		if bottom < c.Rows {
			c.View(top, bottom, bottom, c.Rows).CopyFrom(c.View(bottom, c.Rows, top, bottom).T())
		}
	})
}
