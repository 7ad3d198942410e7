package main

import (
	"math"
	"unsafe"

	"loupe/nn/cpu/kernel"
)

// product keeps a rows x cols block of X[0] in registers while it sums over
// X[1] times X[2], and then adds X[3] if there is one.
func product(f *function, rows, cols int, format kernel.Format) {
	panelProduct(f, rows, cols, 1, format)
}

// panelProduct is product for one panel of X[2] or, in a format of 16 bits, for two that lie its Col apart.
func panelProduct(f *function, rows, cols, panels int, format kernel.Format) {
	wide := panels * cols / f.lanes()
	var next vec
	take := func(n int) (regs []vec) {
		for range n {
			regs, next = append(regs, next), next+1
		}
		return regs
	}
	sums := make([][]vec, rows)
	for r := range sums {
		sums[r] = take(wide)
	}
	right, scratch := take(wide), take(2)
	lane := func(base gpr, j int) addr { return at(base, 4*f.lanes()*j) }

	down := f.multiplesOf(&layout.X[1].Row, rows)
	a := make([]gpr, (rows+5)/6)
	for i := range a {
		a[i] = f.register()
	}
	b, aStep, bStep := f.register(), f.register(), f.register()
	f.loadBytesOf(aStep, &layout.X[1].Col)
	f.loadBytesOf(bStep, &layout.X[2].Row)
	segments, gaps := f.register(), [2]addr{f.bytesOf(&layout.Gaps[0]), f.bytesOf(&layout.Gaps[1])}
	outRow, addRow := f.bytesOf(&layout.X[0].Row), f.bytesOf(&layout.X[3].Row)
	move := func(r, by gpr) { f.address(r, addr{base: r, index: by, scale: 1}) }

	var apart gpr
	if panels > 1 {
		apart = f.register()
		f.loadBytesOf(apart, &layout.X[2].Col)
	}

	// A block one vector wide is limited by its loads, and has none to spare.
	var ahead, aheadStep gpr
	var newPanel func(cursor)
	if wide > 1 {
		ahead, aheadStep = f.register(), f.register()
		f.loadInt(aheadStep, field(&layout.AheadStep))
		newPanel = func(c cursor) {
			f.loadInt(ahead, c[2])
			f.addInt(ahead, field(&layout.Ahead))
		}
	}

	mask, scaleAdd, steps := scratch[1], f.scaleAdd, format.Terms()
	switch format {
	case kernel.BothBFloat16:
		scaleAdd, steps = f.machine.(*x86).scaleAddPairs, 1
	case kernel.BFloat16:
		f.constant(mask, math.Float32frombits(upperHalf), tmpReg)
		scratch[1] = scratch[0]
	}
	terms := func() {
		for i := 1; i < len(a); i++ {
			f.address(a[i], addr{base: a[i-1], index: down[1], scale: 2})
		}
		top := f.newLabel()
		f.loadInt(tmpReg, field(&layout.Width))
		f.label(top)
		for term := range steps {
			for j, v := range right {
				if steps == 1 {
					f.load(v, lane(b, j))
				} else {
					column := j * f.lanes()
					from := addr{base: b, index: apart, scale: column / cols, offset: format.Index(term, column%cols, cols) * 2 &^ 3}
					f.loadHalves(v, from, format, term == 1, mask)
				}
			}
			if wide > 1 && term == 0 {
				for panel := range panels {
					f.prefetch(addr{base: ahead, index: apart, scale: panel})
				}
				for line := 1; rows == 1 && line < cols/kernel.Align; line++ { // a lone row has one pass in which to fetch the whole panel
					f.prefetch(at(ahead, 4*kernel.Align*line))
				}
				move(ahead, aheadStep)
			}
			for r, row := range sums {
				scaleAdd(row, right, down.at(a[r/6], r%6), scratch[r%2])
			}
			for _, r := range a {
				move(r, aStep)
			}
		}
		move(b, bStep)
		f.countDown(tmpReg, 1, top)
	}
	eachSum := func(start, stride addr, do func(sum vec, place addr)) {
		f.loadInt(b, start)
		f.loadInt(tmpReg, stride)
		for _, row := range sums {
			for j, v := range row {
				do(v, lane(b, j))
			}
			move(b, tmpReg)
		}
	}

	upcoming := f.copyOf(field(&layout.Next[0]))
	f.loops(0b1111, newPanel, func(c cursor) {
		fetchLines(f, upcoming, b)
		for v := range vec(rows * wide) {
			f.do(opZero, v, v, v)
		}
		nextSegment, plain := f.newLabel(), f.newLabel()
		f.loadInt(a[0], c[1])
		f.loadInt(b, c[2])
		f.loadInt(segments, field(&layout.Segments))
		f.label(nextSegment)
		terms()
		f.addInt(a[0], gaps[0])
		f.addInt(b, gaps[1])
		f.countDown(segments, 1, nextSegment)
		f.loadInt(tmpReg, c[3])
		f.jumpIfZero(tmpReg, plain)
		eachSum(c[3], addRow, func(sum vec, place addr) {
			f.load(scratch[0], place)
			f.do(opAdd, sum, sum, scratch[0])
		})
		f.label(plain)
		eachSum(c[0], outRow, func(sum vec, place addr) { f.store(place, sum) })
	})
}

// fetchLines prefetches NextLines lines from the address in a slot, which it moves past them.
func fetchLines(f *function, slot addr, scratch gpr) {
	top, done := f.newLabel(), f.newLabel()
	f.loadInt(tmpReg, field(&layout.NextLines))
	f.jumpIfZero(tmpReg, done)
	f.loadInt(scratch, slot)
	f.label(top)
	f.prefetch(at(scratch, 0))
	f.address(scratch, at(scratch, 4*kernel.Align))
	f.countDown(tmpReg, 1, top)
	f.storeInt(slot, scratch)
	f.label(done)
}

// addTerms adds to cols floats of X[0] the rows of X[2] that the Terms in
// X[1] pick, each times its value.
func addTerms(f *function, cols int) {
	var term kernel.Term
	var sums, row []vec
	for j := range vec(cols / f.lanes()) {
		sums, row = append(sums, 1+2*j), append(row, 2+2*j)
	}
	terms, rows, offset := f.register(), f.register(), f.register()
	f.loops(0b111, nil, func(c cursor) {
		for _, v := range sums {
			f.do(opZero, v, v, v)
		}
		f.loadInt(terms, c[1])
		f.loadInt(rows, c[2])
		top := f.newLabel()
		f.loadInt(tmpReg, field(&layout.Width))
		f.label(top)
		f.loadInt(offset, at(terms, int(unsafe.Offsetof(term.Offset))))
		for j, v := range row {
			f.load(v, addr{base: rows, index: offset, scale: 4, offset: 4 * f.lanes() * j})
		}
		f.scaleAdd(sums, row, at(terms, int(unsafe.Offsetof(term.Value))), 0)
		f.address(terms, at(terms, int(unsafe.Sizeof(term))))
		f.countDown(tmpReg, 1, top)
		f.loadInt(rows, c[0])
		for j, v := range sums {
			f.load(row[j], at(rows, 4*f.lanes()*j))
			f.do(opAdd, v, v, row[j])
			f.store(at(rows, 4*f.lanes()*j), v)
		}
	})
}
