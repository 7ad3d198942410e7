package linalg

import (
	"math"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/nn/tensor"
)

// padded makes a matrix whose rows are followed by zeros, up to a length that the kernels take.
func padded(rows, cols int) cpu.Matrix {
	stride := ceil.To(cols, kernel.Align)
	return cpu.MatrixOf(tensor.Alloc(rows*stride), rows, stride).View(0, rows, 0, cols)
}

// tail is a padded row from a column on, which is a multiple of kernel.Align.
func tail(m cpu.Matrix, row, from int) []float32 {
	return m.Data[row*m.RowStride+from : (row+1)*m.RowStride]
}

func scale(x []float32, by float64) {
	cpu.Kernels().Map(kernel.Affine, [4][]float32{x, x}, 0, float32(by))
}

// reflections is a product of Householder reflections, each I - vvᵀ for a row v that is 0 up to the diagonal.
type reflections struct {
	v     cpu.Matrix
	terms []kernel.Term
}

// panel is how many reflections are applied together, as one matrix product.
const panel = 2 * kernel.Align

// tridiagonalise reduces a padded symmetric matrix, which it overwrites, as LAPACK's ssytrd does.
func tridiagonalise(a cpu.Matrix) (tridiagonal, *reflections) {
	n := a.Rows
	t := tridiagonal{diagonal: make([]float64, n), beside: make([]float64, n)}
	q := &reflections{v: padded(n, n), terms: make([]kernel.Term, n)}
	updates := padded(panel, n)
	for top := 0; top < n; top += panel {
		end := min(top+panel, n)
		// Until the panel ends, the matrix stands for a - vᵀw - wᵀv.
		v, w := q.v.View(top, end, 0, n), updates.View(0, end-top, 0, n)
		clear(updates.Data)
		for k := top; k < end; k++ {
			done, row := k-top, tail(a, k, top)
			q.addRows(row, v, done, top, func(p int) float32 { return -w.At(p, k) })
			q.addRows(row, w, done, top, func(p int) float32 { return -v.At(p, k) })
			t.diagonal[k] = float64(row[done])
			t.beside[k] = reflect(v.Row(done)[k+1:], a.Row(k)[k+1:])

			own, update := tail(v, done, top), tail(w, done, top)
			q.multiply(update, a, k+1, top, v.Row(done))
			q.addProjected(update, v, w, done, top, own)
			q.addProjected(update, w, v, done, top, own)
			clear(update[:done+1])
			cpu.Kernels().Map(kernel.Blend, [4][]float32{update, update, own}, 1, -cpu.Kernels().Sum(update, own)/2)
		}
		if end < n {
			rest, v, w := a.View(end, n, end, n), v.View(0, panel, end, n), w.View(0, panel, end, n)
			cpu.MatMulAdd(rest, -1, v.T(), w)
			cpu.MatMulAdd(rest, -1, w.T(), v)
		}
	}
	return t, q
}

// reflect sets v so that its reflection leaves x only a first entry, which it returns.
func reflect(v, x []float32) float64 {
	length := math.Sqrt(float64(cpu.Kernels().Sum(x, x)))
	if length < 1e-15 { // the matrix's norm is about 1, and smaller squares underflow
		return 0
	}
	first := float64(x[0])
	copy(v, x)
	v[0] = float32(first + math.Copysign(length, first))
	scale(v, 1/math.Sqrt(length*(length+math.Abs(first))))
	return -math.Copysign(length, first)
}

// addRows adds to dst the tails of m's first rows, each times its weight.
func (q *reflections) addRows(dst []float32, m cpu.Matrix, rows, from int, weight func(row int) float32) {
	terms := q.terms[:rows]
	for p := range terms {
		terms[p] = kernel.Term{Offset: p * m.RowStride, Value: weight(p)}
	}
	cpu.Kernels().AddTerms(dst, terms, m.Data[from:])
}

// addProjected is dst -= aᵀbx, over the tails of the first rows of a and b, which have one stride.
func (q *reflections) addProjected(dst []float32, a, b cpu.Matrix, rows, from int, x []float32) {
	terms := q.terms[:rows]
	for p := range terms {
		terms[p].Offset = p * b.RowStride
	}
	cpu.Kernels().Dots(terms, x, b.Data[from:])
	q.addRows(dst, a, rows, from, func(p int) float32 { return -terms[p].Value })
}

// multiply adds to dst the tails of a's rows from first on, weighted by x.
func (q *reflections) multiply(dst []float32, a cpu.Matrix, first, from int, x []float32) {
	const share = 16 * kernel.Align // the columns for one thread
	terms := q.terms[first:]
	for i := range terms {
		terms[i] = kernel.Term{Offset: (first + i) * a.RowStride, Value: x[first+i]}
	}
	parallel.For(ceil.Div(len(dst), share), func(i int) {
		cpu.Kernels().AddTerms(dst[i*share:min(len(dst), (i+1)*share)], terms, a.Data[from+i*share:])
	})
}

// undo takes each row of z from the basis of the tridiagonal matrix to that of the first.
func (q *reflections) undo(z cpu.Matrix) {
	n := q.v.Rows
	room, weights := padded(panel, n), cpu.NewMatrix(z.Rows, panel)
	for top := (n - 1) / panel * panel; top >= 0; top -= panel {
		// The panel's reflections, last first, multiply to I - vᵀy.
		size := min(panel, n-top)
		v, y := q.v.View(top, top+size, 0, n), room.View(0, size, 0, n)
		for p := range size {
			copy(y.Row(p), v.Row(p))
			q.addProjected(tail(y, p, top), y, v, p, top, tail(v, p, top))
		}
		part, along := z.View(0, z.Rows, top, n), weights.View(0, z.Rows, 0, size)
		cpu.MatMul(along, part, v.View(0, size, top, n).T())
		cpu.MatMulAdd(part, -1, along, y.View(0, size, top, n))
	}
}
