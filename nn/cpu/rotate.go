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
	for row := range t.Rows {
		token := row
		if t.Rows != s.Rows(n) {
			token = s.Picked[row]
		}
		text, _ := slices.BinarySearch(s.Starts, token+1)
		for i, f := range s.Frequencies(n, text-1) {
			sin, cos := math.Sincos(float64(f * positions[row]))
			t.Row(row)[i], t.Row(row)[half+i], t.Row(row)[2*half+i] = gain*float32(cos), gain*float32(sin), -gain*float32(sin)
		}
	}
	s.turns = append(s.turns, turns{n, t})
	return t
}

// rotate turns each token by its position, or with a way of -1, back.
func (s *sequence) rotate(n *graph.Node, dst, src Matrix, positions []float32, way float32) {
	half, all := len(n.Frequencies), s.turnsOf(n, positions)
	eachRow(dst, func(row int) {
		cos, sin, minus := all.Row(row), all.Row(row)[half:], all.Row(row)[2*half:]
		if way < 0 {
			sin, minus = minus, sin
		}
		to, from := headsOf(n, dst, row), headsOf(n, src, row)
		first, second := to.View(0, to.Rows, 0, half), to.View(0, to.Rows, half, 2*half)
		x, y := from.View(0, to.Rows, 0, half), from.View(0, to.Rows, half, 2*half)
		mapRows(s.set, kernel.Mul, [4]Matrix{first, y, repeated(minus)})
		mapRows(s.set, kernel.MulAdd, [4]Matrix{first, x, repeated(cos), first})
		mapRows(s.set, kernel.Mul, [4]Matrix{second, x, repeated(sin)})
		mapRows(s.set, kernel.MulAdd, [4]Matrix{second, y, repeated(cos), second})
		if 2*half < to.Cols {
			to.View(0, to.Rows, 2*half, to.Cols).CopyFrom(from.View(0, to.Rows, 2*half, to.Cols))
		}
	})
}

// mapRows runs a lane kernel over rows on one thread: in one call, if they are whole lines.
func mapRows(set kernel.Set, op kernel.Op, x [4]Matrix) {
	if x[0].Cols%kernel.Align != 0 {
		for row := range x[0].Rows {
			set.Map(op, [4][]float32{x[0].Row(row), x[1].Row(row), x[2].Row(row), x[3].Row(row)})
		}
		return
	}
	c := kernel.Call{N: [3]int{1, 1, x[0].Rows}, Width: x[0].Cols}
	for i, m := range x {
		c.X[i] = kernel.Operand{Data: m.Data, Step: [4]int{2: m.RowStride}}
	}
	set.Run(op, &c)
}
