package main

import "loupe/nn/cpu/kernel"

// abreast is how many vectors of a long line are taken at once, each into registers of its own, so that none waits for the last.
const abreast = kernel.LineRun / kernel.Align

// total describes the kernels that reduce. Sums are multiplied by ones, as processors have more units that do both than that only add.
func total(f *function, op kernel.Op) {
	const scratch, ones vec = 2 * abreast, 2*abreast + 1
	addWide := func(sum vec, x addr) {
		f.widen(scratch, x)
		if op == kernel.Squares || op == kernel.LineSquares || op == kernel.ColumnSquares {
			f.do(opFMAWide, sum, scratch, scratch)
		} else {
			f.do(opFMAWide, sum, scratch, ones)
		}
	}
	if op == kernel.LineGreatest || op == kernel.LineLeast || op >= kernel.ColumnGreatest {
		extreme(f, op)
		return
	}
	f.loadInt(tmpReg, field(&layout.X[3].Data))
	f.widen(ones, at(tmpReg, 0))
	if op < kernel.LineTotal {
		b, x := newBlock(f, 0), pointers(f, op)
		b.then(func() {
			for half := range 2 {
				sums := at(x[0], 4*f.lanes()*half)
				f.load(0, sums)
				addWide(0, at(x[1], 2*f.lanes()*half))
				f.store(sums, 0)
			}
		})
		acrossLanes(f, op, x, b)
		return
	}
	line{
		start: func(result addr) {
			if op >= kernel.ColumnTotal {
				f.load(0, result)
				f.load(1, at(result.base, 4*f.lanes()))
				return
			}
			f.loadDouble(0, result)
			f.do(opZero, 1, 1, 1)
		},
		branch: func(pair vec) {
			f.do(opZero, pair, pair, pair)
			f.do(opZero, pair+1, pair+1, pair+1)
		},
		each: func(pair vec, x addr) {
			addWide(pair, x)
			addWide(pair+1, at(x.base, x.offset+2*f.lanes()))
		},
		join: func(pair vec) {
			f.do(opAddWide, 0, 0, pair)
			f.do(opAddWide, 1, 1, pair+1)
		},
		finish: func(result addr) {
			if op >= kernel.ColumnTotal {
				f.store(result, 0)
				f.store(at(result.base, 4*f.lanes()), 1)
				return
			}
			f.do(opAddWide, 0, 0, 1)
			f.across(opAddWide, 0, 1)
			f.storeFirst(result, 0, true)
		},
	}.emit(f, op)
}

// extreme finds the greatest or the least. Those instructions may drop a NaN, so it also sums the squares, which are NaN only if a value is.
func extreme(f *function, op kernel.Op) {
	const top, squares, scratch vec = 0, 1, 2 * abreast
	beat := opMax
	if op == kernel.LineLeast || op == kernel.ColumnLeast {
		beat = opMin
	}
	line{
		start: func(result addr) {
			if op >= kernel.ColumnTotal {
				f.load(top, result)
			} else {
				f.broadcast(top, result)
			}
			f.do(opMul, squares, top, top)
		},
		branch: func(pair vec) {
			f.do(opMove, pair, top, top)
			f.do(opZero, pair+1, pair+1, pair+1)
		},
		each: func(pair vec, x addr) {
			f.load(scratch, x)
			f.do(beat, pair, pair, scratch)
			f.do(opFMA, pair+1, scratch, scratch)
		},
		join: func(pair vec) {
			f.do(beat, top, top, pair)
			f.do(opAdd, squares, squares, pair+1)
		},
		finish: func(result addr) {
			if op >= kernel.ColumnTotal {
				f.choose(squares, top, squares, squares, scratch, true)
				f.store(result, squares)
				return
			}
			done := f.newLabel()
			f.across(beat, top, scratch)
			f.jumpIfNoNaN(squares, scratch, done)
			f.across(opAdd, squares, scratch)
			f.do(opMove, top, squares, squares)
			f.label(done)
			f.storeFirst(result, top, false)
		},
	}.emit(f, op)
}

// line is a pass over the vectors of X[1], along a row or down a column, for one result in X[0]. It keeps
// that in registers 0 and 1. For the Unrolled part it branches into further pairs of registers, and then joins them.
type line struct {
	start, finish func(result addr)
	branch, join  func(pair vec)
	each          func(pair vec, x addr)
}

func (l line) emit(f *function, op kernel.Op) {
	if op >= kernel.ColumnTotal {
		l.emitColumns(f, op)
		return
	}
	x, next := pointers(f, op), [2]gpr{f.register(), f.register()}
	for i, r := range next {
		f.loadInt(r, field(&layout.Next[i]))
	}
	f.loops(op.Operands(), nil, func(c cursor) {
		l.reduce(f, x, c, f.lanes(), func(vectors int) {
			for i := range vectors {
				l.each(vec(2*i), at(x[1], 4*f.lanes()*i))
			}
			for i := 0; i < len(next) && vectors > 1 && op <= kernel.LineSquares; i++ {
				fetch(f, next[i], 4*f.lanes()*vectors)
			}
			if vectors == 1 { // short lines take too long to finish for the processor to read far ahead by itself
				f.prefetchNear(at(x[1], 4096))
			}
			f.address(x[1], at(x[1], 4*f.lanes()*vectors))
		})
	})
}

// fetch prefetches some bytes at r, and moves past them, unless r is 0.
func fetch(f *function, r gpr, bytes int) {
	skip := f.newLabel()
	f.jumpIfZero(r, skip)
	for offset := 0; offset < bytes; offset += 4 * kernel.Align {
		f.prefetch(at(r, offset))
	}
	f.address(r, at(r, bytes))
	f.label(skip)
}

func (l line) emitColumns(f *function, op kernel.Op) {
	x, row, ahead := pointers(f, op), f.register(), f.register()
	f.loadInt(ahead, field(&layout.Ahead))
	f.loadBytesOf(row, &layout.X[1].Row)
	nextLanes := func(operand int) {
		if size := 4 * f.lanes(); operand == 0 && op <= kernel.ColumnSquares {
			f.address(tmpReg, at(tmpReg, 2*size))
		} else {
			f.address(tmpReg, at(tmpReg, size))
		}
	}
	f.loops(op.Operands(), nil, func(c cursor) {
		f.repeat(&layout.Width, f.lanes(), c, nextLanes, func(c cursor) {
			l.reduce(f, x, c, 1, func(vectors int) {
				for i := range vectors {
					l.each(vec(2*i), at(x[1], 0))
					f.prefetchNear(addr{base: x[1], index: ahead, scale: 1})
					f.address(x[1], addr{base: x[1], index: row, scale: 1})
				}
			})
		})
	})
}

// reduce emits one result. take emits so many vectors, each of which counts for unit.
func (l line) reduce(f *function, x [4]gpr, c cursor, unit int, take func(vectors int)) {
	f.loadInt(x[0], c[0])
	f.loadInt(x[1], c[1])
	l.start(at(x[0], 0))
	for i, count := range []*int{&layout.Unrolled, &layout.Rest} {
		top, end, vectors := f.newLabel(), f.newLabel(), []int{abreast, 1}[i]
		f.loadInt(tmpReg, field(count))
		f.jumpIfZero(tmpReg, end)
		for k := 1; k < vectors; k++ {
			l.branch(vec(2 * k))
		}
		f.label(top)
		take(vectors)
		f.countDown(tmpReg, unit*vectors, top)
		for k := 1; k < vectors; k++ {
			l.join(vec(2 * k))
		}
		f.label(end)
	}
	l.finish(at(x[0], 0))
}
