package probes

import (
	"loupe/nn"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/nn/tensor"
)

// thinProducts multiplies a large padded matrix by a few lines' worth of vectors. It reads
// the matrix once and in place, where nn.MatMul would spend longer on copying it than on
// the arithmetic. Each result is overwritten by the next.
type thinProducts struct{ room []float32 }

// A block of thinRows stays in cache between the two halves of gram. A band of thinBand
// is long enough to outweigh adding up the bands' results.
const thinRows, thinBand = 32, 768

// spread returns zᵀx. If fill is set, it is called for each block of z's rows before that is read.
func (t *thinProducts) spread(x, z nn.Matrix, fill func(from, to int)) nn.Matrix {
	split, width := bandsOf(x, thinBand), stride(x.Cols)
	size := z.Cols * width
	if len(t.room) < split.count*size {
		t.room = tensor.AllocDirty(split.count * size)
	}
	split.each(func(band, from, to int) {
		for top := from; top < to; top += thinRows {
			bottom := min(top+thinRows, to)
			if fill != nil {
				fill(top, bottom)
			}
			p := kernel.Product{M: z.Cols, N: lines(x.Cols), K: bottom - top,
				A: kernel.Operand{Data: z.Data[top*z.RowStride:], Row: 1, Col: z.RowStride},
				B: kernel.Operand{Data: x.Data[top*x.RowStride:], Row: x.RowStride},
				C: kernel.Operand{Data: t.room[band*size:], Row: width}}
			if top > from {
				p.Add = p.C
			}
			cpu.Kernels().Multiply(&p)
		}
	})
	out := nn.Matrix{Data: t.room, Rows: z.Cols, Cols: x.Cols, RowStride: width, ColStride: 1}
	nn.Parallel(out.Rows, func(i int) {
		for band := 1; band < split.count; band++ {
			axpy(1, t.room[band*size+i*width:][:x.Cols], out.Row(i))
		}
	})
	return out
}

// gram returns v xᵀx.
func (t *thinProducts) gram(x, v nn.Matrix) nn.Matrix {
	return t.through(x, v, nn.NewMatrix(x.Rows, v.Rows), func(int, int) {})
}

// through sets z to x vᵀ, lets change alter each block of its rows, and returns zᵀx.
func (t *thinProducts) through(x, v, z nn.Matrix, change func(from, to int)) nn.Matrix {
	columns := nn.NewMatrix(v.Cols, v.Rows)
	columns.CopyFrom(v.T())
	return t.spread(x, z, func(from, to int) {
		cpu.Kernels().Multiply(&kernel.Product{M: to - from, N: z.Cols, K: x.Cols,
			A: kernel.Operand{Data: x.Data[from*x.RowStride:], Row: x.RowStride, Col: 1},
			B: kernel.Operand{Data: columns.Data, Row: z.Cols},
			C: kernel.Operand{Data: z.Data[from*z.Cols:], Row: z.Cols}})
		change(from, to)
	})
}
