package main

import (
	"math"

	"loupe/nn/cpu/kernel"
)

// softmax passes over a row three times: for its greatest value, for the exponentials and their sum, and to divide by that.
func softmax(f *function) {
	x, spare, slot := pointers(f, kernel.Softmax), f.register(), f.reserve(16)
	b := formula{newBlock(f, 8), spare}
	top, topReg := b.pin()
	_, sumReg := b.pin()
	odds := b.exp(b.sub(b.load(at(x[1], 0)), top))
	b.store(at(x[0], 0), odds)
	b.result(false, func(_ vec, in []vec) { f.do(opAdd, sumReg, sumReg, in[0]) }, odds)

	everywhere := func(op vop, v, scratch vec) {
		f.across(op, v, scratch)
		f.storeFirst(slot, v, false)
		f.broadcast(v, slot)
	}
	f.loops(kernel.Softmax.Operands(), nil, func(c cursor) {
		f.constant(topReg, -math.MaxFloat32, spare)
		alongRow(f, kernel.Softmax, x, c, func() {
			f.load(sumReg, at(x[1], 0))
			f.do(opMax, topReg, topReg, sumReg)
		})
		everywhere(opMax, topReg, sumReg)
		f.do(opZero, sumReg, sumReg, sumReg)
		alongRow(f, kernel.Softmax, x, c, b.emit)
		scratch := topReg
		everywhere(opAdd, sumReg, scratch)
		f.constant(scratch, 1, spare)
		f.do(opMax, sumReg, scratch, sumReg)
		f.do(opDiv, sumReg, scratch, sumReg)
		alongRow(f, kernel.Softmax, x, c, func() {
			f.load(scratch, at(x[0], 0))
			f.do(opMul, scratch, scratch, sumReg)
			f.store(at(x[0], 0), scratch)
		})
	})
}

// totalOdds sums exponentials as it makes them, on the units that they leave idle. It widens them by way of memory.
func totalOdds(f *function) {
	x, odds := pointers(f, kernel.TotalOdds), newBlock(f, 1).spillBase
	b := formula{newBlock(f, 8), f.register()}
	_, low := b.pin()
	_, high := b.pin()
	b.store(at(odds, 0), b.exp(b.add(b.load(at(x[1], 0)), b.scalar(0))))
	for half, sum := range []vec{low, high} {
		b.result(false, func(d vec, _ []vec) {
			f.widen(d, at(odds, 2*f.lanes()*half))
			f.do(opAddWide, sum, sum, d)
		})
	}
	b.then(func() { f.prefetch(at(x[2], 0)) })
	f.loops(kernel.TotalOdds.Operands(), nil, func(c cursor) {
		f.loadInt(x[0], c[0])
		f.loadDouble(low, at(x[0], 0))
		f.do(opZero, high, high, high)
		alongRow(f, kernel.TotalOdds, [4]gpr{1: x[1], 2: x[2]}, c, b.emit)
		f.do(opAddWide, low, low, high)
		f.across(opAddWide, low, high)
		f.storeFirst(at(x[0], 0), low, true)
	})
}

// transpose fills each quad of four vectors from four rows, and turns the quads in place.
func transpose(f *function) {
	x := pointers(f, kernel.Transpose)
	to, from := f.multiplesOf(&layout.X[0].Row, 4), f.multiplesOf(&layout.X[1].Row, 4)
	f.loops(kernel.Transpose.Operands(), nil, func(c cursor) {
		alongRow(f, kernel.Transpose, x, c, func() {
			for quad := range f.lanes() / 4 {
				for row := range 4 {
					f.loadQuad(vec(row), from.at(x[1], row), quad)
				}
				f.address(x[1], from.at(x[1], 4))
			}
			for _, round := range [][2]vec{{4, 0}, {0, 4}} {
				for i := range vec(2) {
					f.do(opZipLow, round[0]+2*i, round[1]+i, round[1]+i+2)
					f.do(opZipHigh, round[0]+2*i+1, round[1]+i, round[1]+i+2)
				}
			}
			for row := range 4 {
				f.store(to.at(x[0], row), vec(row))
			}
		})
	})
}

func fetchBoth(f *function) {
	x := pointers(f, kernel.Fetch)
	f.loops(kernel.Fetch.Operands(), nil, func(c cursor) {
		alongRow(f, kernel.Fetch, x, c, func() {
			f.prefetch(at(x[1], 0))
			f.prefetch(at(x[2], 0))
		})
	})
}
