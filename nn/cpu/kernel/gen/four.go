package main

import "loupe/nn/cpu/kernel"

// fourLines reduces four lines side by side, so that they share the steps that combine a vector's lanes.
// As in extreme, the greatest and the least go with sums of squares, which find a NaN.
func fourLines(f *function, op kernel.Op) {
	const totals, squares, value, scratch vec = 0, 4, 8, 9 // the first two have a register for each line
	x, down := pointers(f, op), f.multiplesOf(&layout.X[1].Row, 4)
	beat, sums := opMax, op <= kernel.FourSquares
	if op == kernel.FourLeast {
		beat = opMin
	}
	take := func(line vec, from addr) {
		if !sums {
			f.load(value, from)
			f.do(beat, totals+line, totals+line, value)
			f.do(opFMA, squares+line, value, value)
			return
		}
		for range 2 {
			f.widen(value, from)
			if op == kernel.FourSquares {
				f.do(opFMAWide, totals+line, value, value)
			} else {
				f.do(opAddWide, totals+line, totals+line, value)
			}
			from.offset += 2 * f.lanes()
		}
	}
	// zip leaves in a its own lanes and those of b by turns, and in each the sum or the better of two.
	zip := func(by, low, high vop, a, b vec) {
		f.do(low, scratch, a, b)
		f.do(high, a, a, b)
		f.do(by, a, a, scratch)
	}
	// gather leaves the results of four registers in the first quad of the first.
	gather := func(by vop, first vec) {
		zip(by, opZipLow, opZipHigh, first, first+2)
		zip(by, opZipLow, opZipHigh, first+1, first+3)
		zip(by, opZipLow, opZipHigh, first, first+1)
		f.acrossQuads(by, first, scratch)
	}
	f.loops(op.Operands(), nil, func(c cursor) {
		f.loadInt(x[0], c[0])
		for line := range vec(4) {
			if sums {
				f.do(opZero, totals+line, totals+line, totals+line)
			} else {
				f.broadcast(totals+line, at(x[0], 4*int(line)))
				f.do(opMul, squares+line, totals+line, totals+line)
			}
		}
		alongRow(f, op, [4]gpr{1: x[1]}, c, func() {
			for line := range 4 {
				from := down.at(x[1], line)
				take(vec(line), from)
				from.offset = 4096
				f.prefetchNear(from)
			}
		})
		if !sums {
			gather(beat, totals)
			gather(opAdd, squares)
			f.choose(squares, totals, squares, squares, scratch, true)
			f.storeQuad(at(x[0], 0), squares)
			return
		}
		for pair := range 2 {
			first, results := totals+vec(2*pair), at(x[0], 16*pair)
			zip(opAddWide, opZipLowWide, opZipHighWide, first, first+1)
			f.acrossQuads(opAddWide, first, scratch)
			f.loadQuad(value, results, 0)
			f.do(opAddWide, first, first, value)
			f.storeQuad(results, first)
		}
	})
}

// roundTotals rounds float64 totals, once they are scaled or their roots are taken.
func roundTotals(f *function, op kernel.Op) {
	const total, scale vec = 0, 1
	x := pointers(f, op)
	f.loops(op.Operands(), nil, func(c cursor) {
		alongRow(f, op, x, c, func() {
			for half := range 2 {
				f.load(total, at(x[1], 4*f.lanes()*half))
				if op == kernel.RoundRoot {
					f.do(opSqrtWide, total, total, total)
				} else {
					f.load(scale, at(x[2], 0))
					f.do(opMulWide, total, total, scale)
				}
				f.storeNarrow(at(x[0], 2*f.lanes()*half), total)
			}
		})
	})
}
