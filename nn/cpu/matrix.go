package cpu

import "loupe/nn/tensor"

// Matrix is a strided view of Data.
type Matrix struct {
	Data                             []float32
	Rows, Cols, RowStride, ColStride int
}

// NewMatrix makes a row-major matrix of zeros.
func NewMatrix(rows, cols int) Matrix { return MatrixOf(tensor.Alloc(rows*cols), rows, cols) }

// MatrixOf views data as a row-major matrix.
func MatrixOf(data []float32, rows, cols int) Matrix {
	return Matrix{data[:rows*cols], rows, cols, cols, 1}
}

// T is the transpose, sharing memory.
func (m Matrix) T() Matrix { return Matrix{m.Data, m.Cols, m.Rows, m.ColStride, m.RowStride} }

// View is rows r0 up to r1 and columns c0 up to c1, sharing memory.
func (m Matrix) View(r0, r1, c0, c1 int) Matrix {
	return Matrix{m.Data[min(r0*m.RowStride+c0*m.ColStride, len(m.Data)):], r1 - r0, c1 - c0, m.RowStride, m.ColStride}
}

// Row is row i of a matrix whose rows are contiguous.
func (m Matrix) Row(i int) []float32 { return m.Data[i*m.RowStride:][:m.Cols] }

// At is the element in row i and column j.
func (m Matrix) At(i, j int) float32 { return m.Data[i*m.RowStride+j*m.ColStride] }

// CopyFrom copies src, of the same size, into m.
func (m Matrix) CopyFrom(src Matrix) {
	if m.Rows == 0 || m.Cols == 0 {
		return
	}
	if m.ColStride != 1 && m.RowStride == 1 {
		m, src = m.T(), src.T()
	}
	if m.ColStride == 1 && src.ColStride == 1 {
		for i := range m.Rows {
			copy(m.Row(i), src.Row(i))
		}
		return
	}
	j := 0
	if m.ColStride == 1 && src.RowStride == 1 {
		for ; j+8 <= m.Cols; j += 8 {
			transpose8(m.Data[j:], m.RowStride, src.Data[j*src.ColStride:], src.ColStride, m.Rows)
		}
	}
	for ; j < m.Cols; j++ {
		copyStrided(m.Data[j*m.ColStride:], m.RowStride, src.Data[j*src.ColStride:], src.RowStride, m.Rows)
	}
}

func copyStrided(dst []float32, to int, src []float32, from, n int) {
	for i := range n {
		dst[i*to] = src[i*from]
	}
}

// transpose8 turns eight runs of n values into n runs of eight.
func transpose8(dst []float32, to int, src []float32, from, n int) {
	s0, s1, s2, s3 := src[:n], src[from:][:n], src[2*from:][:n], src[3*from:][:n]
	s4, s5, s6, s7 := src[4*from:][:n], src[5*from:][:n], src[6*from:][:n], src[7*from:][:n]
	for i := range n {
		d := (*[8]float32)(dst[i*to:])
		d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7] = s0[i], s1[i], s2[i], s3[i], s4[i], s5[i], s6[i], s7[i]
	}
}
