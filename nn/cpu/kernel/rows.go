package kernel

import (
	"math"
	"slices"
)

func twinSoftmax(dst, x []float32) {
	top, sum := max(slices.Max(x), -math.MaxFloat32), 0.0
	for i, v := range x {
		dst[i] = float32(math.Exp(float64(v - top)))
		sum += float64(dst[i])
	}
	for i := range x {
		dst[i] *= float32(1 / max(sum, 1))
	}
}

func twinTranspose(c *Call, dst, src []float32) {
	for row := range 4 {
		for i := range c.Width {
			dst[row*c.X[0].Row+i] = src[i*c.X[1].Row+row]
		}
	}
}

// Transpose sets dst[j*to+i] to src[i*from+j], for i below rows and j below cols.
func (s Set) Transpose(dst []float32, to int, src []float32, from, rows, cols int) {
	if rows < Align || cols < 4 {
		transposeFew(dst, to, src, from, rows, cols)
		return
	}
	// A ragged edge is covered by blocks that overlap the last whole ones.
	for _, down := range [...][2]int{{0, rows / Align}, {rows - Align, min(1, rows%Align)}} {
		for _, across := range [...][2]int{{0, cols / 4}, {cols - 4, min(1, cols%4)}} {
			if i, j := down[0], across[0]; down[1]*across[1] > 0 {
				s.Run(Transpose, &Call{N: [3]int{1, down[1], across[1]}, Width: Align, X: [4]Operand{
					{Data: dst[j*to+i:], Row: to, Step: [4]int{0, Align, 4 * to}}, {Data: src[i*from+j:], Row: from, Step: [4]int{0, Align * from, 4}}}})
			}
		}
	}
}

func transposeFew(dst []float32, to int, src []float32, from, rows, cols int) {
	i := 0
	for ; i+4 <= rows; i += 4 {
		a, b, c, d := src[i*from:][:cols], src[(i+1)*from:][:cols], src[(i+2)*from:][:cols], src[(i+3)*from:][:cols]
		for j := range a {
			quad := (*[4]float32)(dst[j*to+i:])
			quad[0], quad[1], quad[2], quad[3] = a[j], b[j], c[j], d[j]
		}
	}
	for ; i < rows; i++ {
		for j, v := range src[i*from:][:cols] {
			dst[j*to+i] = v
		}
	}
}
