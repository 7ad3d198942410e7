package cpu

import (
	"cmp"
	"math"
	"slices"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// turns holds, for each row of a job, the cosines of its angles, their sines, and those negated. Layers share them.
type turns struct {
	like *graph.Node
	Matrix
}

func (s *sequence) turnsOf(n *graph.Node, positions []float32) Matrix {
	for _, t := range s.turns {
		if t.Rows == s.rows(n) && t.like.Factor == n.Factor && slices.Equal(t.like.Frequencies, n.Frequencies) && slices.Equal(t.like.Long, n.Long) {
			return t.Matrix
		}
	}
	half, gain := len(n.Frequencies), cmp.Or(n.Factor, 1)
	t := MatrixOf(s.store.take(1+s.rows(n)*3*half), s.rows(n), 3*half)
	eachRow(t, func(row int) {
		token := row
		if t.Rows != s.Rows(n) {
			token = s.Picked[row]
		}
		text, _ := slices.BinarySearch(s.Starts, token+1)
		for i, f := range s.Frequencies(n, text-1) {
			sin, cos := math.Sincos(float64(f * positions[row]))
			t.Row(row)[i], t.Row(row)[half+i], t.Row(row)[2*half+i] = gain*float32(cos), gain*float32(sin), -gain*float32(sin)
		}
	})
	s.turns = append(s.turns, turns{n, t})
	return t
}

// rotate turns each token by its row of turns, or with a way of -1, back.
func (s *sequence) rotate(n *graph.Node, dst, src, turns Matrix, way float32) {
	half, heads := len(n.Frequencies), max(1, n.Shape.W)
	cos, sin, minus := 0, half, 2*half
	if way < 0 {
		sin, minus = minus, sin
	}
	// term sets the features from one on to those from another times some turns, or adds that to them.
	term := func(op kernel.Op, to, from, by int) {
		if half%kernel.Align != 0 {
			for row := range dst.Rows {
				sum := headsOf(n, dst, row).View(0, heads, to, to+half)
				mapRows(s.set, op, [4]Matrix{sum, headsOf(n, src, row).View(0, heads, from, from+half), repeated(turns.Row(row)[by:]), sum})
			}
			return
		}
		sum := kernel.Operand{Data: dst.Data[to:], Step: [4]int{0, dst.RowStride, n.Shape.C}}
		s.set.Run(op, &kernel.Call{N: [3]int{1, dst.Rows, heads}, Width: half, X: [4]kernel.Operand{
			sum, {Data: src.Data[from:], Step: [4]int{0, src.RowStride, n.Shape.C}}, {Data: turns.Data[by:], Step: [4]int{0, turns.RowStride}}, sum}})
	}
	term(kernel.Mul, 0, half, minus)
	term(kernel.MulAdd, 0, 0, cos)
	term(kernel.Mul, half, 0, sin)
	term(kernel.MulAdd, half, half, cos)
	if 2*half < n.Shape.C {
		dst, src = vectors(n, dst), vectors(n, src)
		dst.View(0, dst.Rows, 2*half, dst.Cols).CopyFrom(src.View(0, dst.Rows, 2*half, dst.Cols))
	}
}
