// Package vec is arithmetic on the rows of matrices, on the CPU kernels.
package vec

import (
	"math"
	"slices"

	"loupe/internal/ceil"
	"loupe/nn"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/nn/tensor"
)

// NewRows makes a matrix whose rows are padded with zeros for the kernels.
func NewRows(rows, cols int) nn.Matrix { return RowsOf(tensor.Alloc(rows*Padded(cols)), rows, cols) }

// RowsOf is NewRows over data, which holds the padding too.
func RowsOf(data []float32, rows, cols int) nn.Matrix {
	return nn.MatrixOf(data, rows, Padded(cols)).View(0, rows, 0, cols)
}

// Whole is a row with its padding.
func Whole(m nn.Matrix, i int) []float32 { return m.Data[i*m.RowStride:][:m.RowStride] }

// Span is the rows from one up to another, sharing memory.
func Span(m nn.Matrix, from, to int) nn.Matrix { return m.View(from, to, 0, m.Cols) }

// PickRows copies some rows, with padding.
func PickRows(m nn.Matrix, rows []int) nn.Matrix {
	picked := NewRows(len(rows), m.Cols)
	for i, r := range rows {
		copy(picked.Row(i), m.Row(r))
	}
	return picked
}

// Blend is dst = a x + b y.
func Blend(dst []float32, a float32, x []float32, b float32, y []float32) {
	cpu.Kernels().Map(kernel.Blend, [4][]float32{dst, x, y}, a, b)
}

// Scale multiplies in place.
func Scale(x []float32, by float32) { Blend(x, by, x, 0, x) }

// Dot takes padded rows.
func Dot(x, y []float32) float32 {
	var term [1]kernel.Term
	cpu.Kernels().Dots(term[:], x, y)
	return term[0].Value
}

// Unit scales a padded row to length 1, unless it is 0.
func Unit(row []float32) {
	if square := Dot(row, row); square > 0 {
		Scale(row, float32(1/math.Sqrt(float64(square))))
	}
}

// InnerProduct is Dot for rows of any length.
func InnerProduct(x, y []float32) float64 { return float64(cpu.Kernels().Sum(x, y)) }

// Flat is all of a matrix whose rows have no padding.
func Flat(m nn.Matrix) []float32 { return m.Data[:m.Rows*m.Cols] }

// Padded is the length of a row with its padding.
func Padded(n int) int { return ceil.To(n, kernel.Align) }

// MatrixOf has a row for each index of a tensor's outer axes.
func MatrixOf(t *nn.Tensor, outer int) nn.Matrix {
	rows := 1
	for _, size := range t.Shape()[:outer] {
		rows *= size
	}
	return nn.MatrixOf(t.Floats(), rows, t.Len()/rows)
}

// Abs is the magnitude.
func Abs(x float32) float32 { return max(x, -x) }

// AnyNonZero reports whether a value is not 0.
func AnyNonZero(x []float32) bool {
	return slices.ContainsFunc(x, func(v float32) bool { return v != 0 })
}
