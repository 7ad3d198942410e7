package main

import (
	"maps"
	"slices"

	"loupe/nn/cpu/kernel"
)

// narrowProduct is product with every stride known, and a segment of X[2] in registers.
func narrowProduct(f *function, x *x86, n kernel.Narrow) {
	const rows, line = kernel.NarrowRows, 4 * kernel.Align
	right, scratch := func(k int) vec { return vec(rows + k) }, vec(x.vectors()-1)
	out, a, b, bias, blocks, apart, spare := f.register(), f.register(), f.register(), f.register(), f.register(), f.register(), f.register()
	f.loadBytesOf(apart, &layout.X[1].Step[3])
	loadSegment := func(segment int) {
		for k := range n.Width {
			f.load(right(k), at(b, line*(segment*n.Width+k)))
		}
	}
	scaleAdd, fused := x.scaleAdd, func(sum, row, by vec) { x.do(opFMA, sum, row, by) }
	if n.Format == kernel.BothBFloat16 {
		scaleAdd, fused = x.scaleAddPairs, func(sum, row, by vec) { x.onRegisters(dotPairs, sum, row, by) }
	}

	// Where the rows of X[1] overlap, as a convolution's windows do, a value is loaded once for all that read it.
	type term struct{ row, k int }
	readers := map[int][]term{}
	for row := range rows {
		for k := range n.Width {
			readers[row*n.Row+k*n.Col] = append(readers[row*n.Row+k*n.Col], term{row, k})
		}
	}
	offsets := slices.Sorted(maps.Keys(readers))
	if len(offsets) == rows*n.Width { // then the sums can take turns
		slices.SortStableFunc(offsets, func(p, q int) int { return readers[p][0].k - readers[q][0].k })
	}
	addSegment := func(segment int) {
		for _, offset := range offsets {
			from, terms := addr{base: a, index: apart, scale: segment, offset: 4 * offset}, readers[offset]
			if len(terms) == 1 {
				scaleAdd([]vec{vec(terms[0].row)}, []vec{right(terms[0].k)}, from, scratch)
				continue
			}
			f.broadcast(scratch, from)
			for _, t := range terms {
				fused(vec(t.row), right(t.k), scratch)
			}
		}
	}

	upcoming, start, steps := f.copyOf(field(&layout.Next[0])), cursor{}, cursor{}
	for o := range layout.X {
		start[o], steps[o] = field(&layout.X[o].Data), f.bytesOf(&layout.X[o].Step[0])
	}
	f.repeat(&layout.N[0], 1, start, func(o int) { f.addInt(tmpReg, steps[o]) }, func(c cursor) {
		for o, r := range []gpr{out, a, b, bias} {
			f.loadInt(r, c[o])
		}
		if n.Segments == 1 {
			loadSegment(0)
		}
		top := f.newLabel()
		f.loadInt(blocks, field(&layout.N[2]))
		f.label(top)
		fetchLines(f, upcoming, spare)
		for sum := range vec(rows) {
			f.do(opZero, sum, sum, sum)
		}
		for segment := range n.Segments {
			if n.Segments > 1 {
				loadSegment(segment)
			}
			addSegment(segment)
		}
		if n.Bias {
			f.load(scratch, at(bias, 0))
		}
		for sum := range vec(rows) {
			if n.Bias {
				f.do(opAdd, sum, sum, scratch)
			}
			f.store(at(out, line*int(sum)), sum)
		}
		f.address(out, at(out, line*rows))
		f.address(a, at(a, 4*n.Row*rows))
		f.countDown(blocks, 1, top)
	})
}
