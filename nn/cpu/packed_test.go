package cpu

import (
	"math/rand/v2"
	"slices"
	"testing"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// Every format gives the bits of float32 on the rounded weights, but for products of two halves, which add in pairs.
func TestPackedMatricesMultiplyAsPlainOnesDo(t *testing.T) {
	defer chosen.Store(chosen.Load())
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(n int, format kernel.Format) (values []float32) {
		for range n {
			values = append(values, format.Widen(format.Narrow(float32(random.NormFloat64()))))
		}
		return values
	}
	for _, set := range kernel.Sets {
		for format := kernel.Float32; format <= kernel.BothBFloat16 && SetKernels(set) == nil; format++ {
			for i, shape := range [][]int{{70, 422}, {403, 34}, {6, 5}, {402, 390}, {1100, 70}} {
				plain := &graph.Param{Shape: shape, Data: draw(shape[0]*shape[1], format)}
				p, e := &graph.Param{Shape: shape}, New(new(graph.Graph))
				err := Pack(p, Packing{format, i%2 == 1, i < 2}, func(dst []float32, first int) error { copy(dst, plain.Data[first:]); return nil })
				row := make([]float32, shape[1])
				if p.Row(row, 3); err != nil || !slices.Equal(p.Floats(), plain.Data) || !slices.Equal(row, plain.Data[3*len(row):][:len(row)]) {
					t.Fatalf("%s, format %d, %v: the values differ, or %v", set, format, shape, err)
				}
				for _, rows := range []int{1, 2, 3, 4, 5, 6, 7} {
					way := rows % 2
					a, got, want := MatrixOf(draw(rows*shape[way], format), rows, shape[way]), NewMatrix(rows, shape[1-way]), NewMatrix(rows, shape[1-way])
					bias := draw(got.Cols, format)
					e.dense(got, a, p, way == 1, bias)
					e.dense(want, a, plain, way == 1, bias)
					if !slices.EqualFunc(got.Data, want.Data, func(a, b float32) bool { return a == b || format == kernel.BothBFloat16 && max(a-b, b-a) < 1e-4 }) {
						t.Fatalf("%s, format %d, %v: the products of %d rows differ", set, format, shape, rows)
					}
				}
			}
		}
	}
}
