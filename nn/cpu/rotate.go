package cpu

import (
	"cmp"
	"math"
	"slices"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// turns holds, for each row of a job, the cosines of its angles twice, and their sines: negated, plain and negated
// again. So those for both halves of a head lie side by side, to turn it either way. Layers share them.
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
	t := MatrixOf(s.store.take(1+s.rows(n)*5*half), s.rows(n), 5*half)
	eachRow(t, func(row int) {
		token := row
		if t.Rows != s.Rows(n) {
			token = s.Picked[row]
		}
		text, _ := slices.BinarySearch(s.Starts, token+1)
		for i, f := range s.Frequencies(n, text-1) {
			sin, cos := math.Sincos(float64(f * positions[row]))
			for k, v := range [...]float64{cos, cos, -sin, sin, -sin} {
				t.Row(row)[k*half+i] = gain * float32(v)
			}
		}
	})
	s.turns = append(s.turns, turns{n, t})
	return t
}

// rotate turns each token by its row of turns, or with a way of -1, back.
func (s *sequence) rotate(n *graph.Node, dst, src, turns Matrix, way float32) {
	half, heads := len(n.Frequencies), max(1, n.Shape.W)
	sines := 2 * half
	if way < 0 {
		sines += half
	}
	// term sets some features of dst, from one on, to those of x from another times some turns, or adds that to them.
	term := func(op kernel.Op, width, to int, x Matrix, from, by int) {
		if width%kernel.Align != 0 {
			for row := range dst.Rows {
				sum := headsOf(n, dst, row).View(0, heads, to, to+width)
				mapRows(s.set, op, [4]Matrix{sum, headsOf(n, x, row).View(0, heads, from, from+width), repeated(turns.Row(row)[by:]), sum})
			}
			return
		}
		sum := kernel.Operand{Data: dst.Data[to:], Step: [4]int{0, dst.RowStride, n.Shape.C}}
		s.set.Run(op, &kernel.Call{N: [3]int{1, dst.Rows, heads}, Width: width, X: [4]kernel.Operand{
			sum, {Data: x.Data[from:], Step: [4]int{0, x.RowStride, n.Shape.C}}, {Data: turns.Data[by:], Step: [4]int{0, turns.RowStride}}, sum}})
	}
	if half%kernel.Align == 0 {
		term(kernel.Mul, half, 0, src, half, sines)
		term(kernel.Mul, half, half, src, 0, sines+half)
	} else {
		exchangeHalves(vectors(n, dst), vectors(n, src), half)
		term(kernel.Mul, 2*half, 0, dst, 0, sines)
	}
	term(kernel.MulAdd, 2*half, 0, src, 0, 0)
	if 2*half < n.Shape.C {
		dst, src = vectors(n, dst), vectors(n, src)
		dst.View(0, dst.Rows, 2*half, dst.Cols).CopyFrom(src.View(0, dst.Rows, 2*half, dst.Cols))
	}
}

// exchangeHalves copies the first two runs of so many columns, each to the place of the other.
func exchangeHalves(dst, src Matrix, half int) {
	for row := range dst.Rows {
		to, from := dst.Row(row), src.Row(row)
		copy(to[:half], from[half:])
		copy(to[half:], from[:half])
	}
}
