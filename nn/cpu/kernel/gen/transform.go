package main

import (
	"math"
	"slices"

	"loupe/nn/cpu/kernel"
)

func transform(f *function, op kernel.Op) {
	t := kernel.Transforms[op]
	b, x := newBlock(f, maxSpills), pointers(f, op)
	bias := noValue
	transformTile(b, t, x, func(place func(operand int) addr, v value) {
		if t.Bias && bias == noValue {
			bias = b.load(at(x[3], 0))
		}
		if t.Bias {
			v = b.do(opAdd, v, bias)
		}
		if t.Mask {
			v = b.mask(v, b.load(place(3)))
		}
		if t.Add {
			v = b.do(opAdd, v, b.load(place(2)))
		}
		b.store(place(0), v)
	}, [4]bool{0: true, 2: t.Add, 3: t.Mask})
	f.loops(op.Operands(), nil, func(c cursor) { acrossTile(b, x, c, [4]int{4, 4, 4, 4}) })
}

// transformTile multiplies each row of the source tile by the matrix, and then each column of
// that result. put gets each value, with its place in any of the operands that are tiles like X[0].
func transformTile(b *block, t kernel.Transform, x [4]gpr, put func(place func(operand int) addr, v value), tiles [4]bool) {
	f, from, to := b.f, len(t.Matrix[0]), len(t.Matrix)
	across, down := f.multiplesOf(&layout.X[1].Col, from), f.multiplesOf(&layout.X[0].Row, to)
	nextRow, nextCol := f.bytesOf(&layout.X[1].Row), f.bytesOf(&layout.X[0].Col)

	columns := make([][]value, to)
	for range from {
		row := make([]value, from)
		for k := range row {
			row[k] = b.load(across.at(x[1], k))
			if t.ReLU {
				row[k] = b.relu(row[k])
			}
		}
		b.then(func() { f.addInt(x[1], nextRow) })
		for j, v := range apply(b, t.Matrix, row) {
			columns[j] = append(columns[j], v)
		}
	}
	for _, column := range columns {
		for i, v := range apply(b, t.Matrix, column) {
			put(func(operand int) addr { return down.at(x[operand], i) }, v)
		}
		for o, moves := range tiles {
			if moves {
				b.then(func() { f.addInt(x[o], nextCol) })
			}
		}
	}
}

// acrossTile emits b for all the lanes of a tile, each of which takes so many bytes of each operand.
func acrossTile(b *block, x [4]gpr, c cursor, sizes [4]int) {
	f := b.f
	nextLanes := func(o int) { f.address(tmpReg, at(tmpReg, sizes[o]*f.lanes())) }
	f.repeat(&layout.Width, f.lanes(), c, nextLanes, func(c cursor) {
		for o, r := range x {
			if r != 0 {
				f.loadInt(r, c[o])
			}
		}
		b.emit()
	})
}

// apply is the matrix m times in. Points 1 and 2, and 3 and 4, are opposites,
// so their rows (or columns) are the sum and difference of shared halves.
func apply(b *block, m [][]float64, in []value) []value {
	out := make([]value, len(m))
	if len(m) == 6 {
		out[0], out[5] = combine(b, m[0], in), combine(b, m[5], in)
		for _, p := range []int{1, 3} {
			even, odd, factor := make([]float64, len(in)), make([]float64, len(in)), 0.0
			for k := range in {
				even[k], odd[k] = (m[p][k]+m[p+1][k])/2, (m[p][k]-m[p+1][k])/2
				if math.Abs(odd[k]) > 1e-12 {
					factor = odd[k]
				}
			}
			for k := range odd {
				odd[k] /= factor
			}
			halves := []value{combine(b, even, in), combine(b, odd, in)}
			out[p], out[p+1] = combine(b, []float64{1, factor}, halves), combine(b, []float64{1, -factor}, halves)
		}
		return out
	}
	folded := slices.Clone(in)
	for _, p := range []int{1, 3} {
		folded[p], folded[p+1] = b.do(opAdd, in[p], in[p+1]), b.do(opSub, in[p], in[p+1])
	}
	for i, row := range m {
		weights := slices.Clone(row)
		for _, p := range []int{1, 3} {
			weights[p], weights[p+1] = (row[p]+row[p+1])/2, (row[p]-row[p+1])/2
		}
		out[i] = combine(b, weights, folded)
	}
	return out
}

// combine is the weighted sum of in, starting from a term of weight 1 if any.
func combine(b *block, weights []float64, in []value) value {
	sum, start := noValue, slices.Index(weights, 1)
	if start >= 0 {
		sum = in[start]
	}
	for k, w := range weights {
		switch {
		case k == start || math.Abs(w) < 1e-12:
		case sum == noValue:
			sum = b.do(opMul, in[k], b.constant(float32(w)))
		case w == 1:
			sum = b.do(opAdd, sum, in[k])
		case w > 0:
			sum = b.fused(opFMA, sum, in[k], b.constant(float32(w)))
		default:
			sum = b.fused(opFMS, sum, in[k], b.constant(float32(-w)))
		}
	}
	return sum
}
