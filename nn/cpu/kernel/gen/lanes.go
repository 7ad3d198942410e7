package main

import "loupe/nn/cpu/kernel"

// pointers gives each operand of op a register.
func pointers(f *function, op kernel.Op) (x [4]gpr) {
	for o := range x {
		if op.Operands()>>o&1 != 0 {
			x[o] = f.register()
		}
	}
	return x
}

// acrossLanes emits b inside the loops of the Call and one more over its
// width, with the operands' addresses in x.
func acrossLanes(f *function, op kernel.Op, x [4]gpr, b *block) {
	f.loops(op.Operands(), nil, func(c cursor) { alongRow(f, op, x, c, b.emit) })
}

// alongRow emits the loop over a Call's width.
func alongRow(f *function, op kernel.Op, x [4]gpr, c cursor, body func()) {
	for o, r := range x {
		if r != 0 {
			f.loadInt(r, c[o])
		}
	}
	top := f.newLabel()
	f.loadInt(tmpReg, field(&layout.Width))
	f.label(top)
	body()
	for o, r := range x {
		if size := laneBytes(op, o); r != 0 && size != 0 {
			f.address(r, at(r, size*f.lanes()))
		}
	}
	f.countDown(tmpReg, f.lanes(), top)
}

// laneBytes is how far that loop moves an operand for each lane.
func laneBytes(op kernel.Op, operand int) int {
	switch {
	case op == kernel.AffineRows && operand > 1, op == kernel.Transpose && operand == 1, op == kernel.RoundScaled && operand == 2:
		return 0
	case op == kernel.Unit && operand == 1:
		return 1
	case (op == kernel.Total || op == kernel.Squares) && operand == 0, (op == kernel.RoundScaled || op == kernel.RoundRoot) && operand == 1:
		return 8
	}
	return 4
}

func lanes(f *function, op kernel.Op) {
	b, x := newBlock(f, 0), pointers(f, op)
	get := func(o int) value { return b.load(at(x[o], 0)) }
	var out value
	store := f.store
	switch op {
	case kernel.Copy:
		out = get(1)
		b.then(func() { f.prefetchNear(at(x[1], 4096)) })
	case kernel.Evict:
		out, store = get(1), f.storeFar
		defer f.fence()
	case kernel.ReLU:
		out = b.relu(get(1))
	case kernel.Add:
		out = b.do(opAdd, get(1), get(2))
	case kernel.Mask:
		out = b.mask(get(1), get(3))
	case kernel.MaskAdd:
		out = b.do(opAdd, b.mask(get(1), get(3)), get(2))
	case kernel.Blend:
		out = b.fused(opFMA, b.do(opMul, b.scalar(0), get(1)), b.scalar(1), get(2))
	case kernel.Unit:
		bytes := b.result(false, func(d vec, _ []vec) { f.loadBytes(d, at(x[1], 0)) })
		out = b.do(opDiv, bytes, b.constant(255))
	case kernel.Adam:
		grad, mean, square := get(1), get(2), get(3)
		mean = b.fused(opFMA, mean, b.scalar(0), b.do(opSub, grad, mean))
		square = b.fused(opFMA, square, b.scalar(1), b.do(opSub, b.do(opMul, grad, grad), square))
		b.store(at(x[2], 0), mean)
		b.store(at(x[3], 0), square)
		step := b.do(opDiv, mean, b.do(opAdd, b.do(opSqrt, square, square), b.scalar(4)))
		out = b.fused(opFMS, b.do(opMul, b.scalar(2), get(0)), b.scalar(3), step)
	}
	b.storeBy(store, at(x[0], 0), out)
	acrossLanes(f, op, x, b)
}

func pool(f *function, op kernel.Op) {
	b, x := newBlock(f, 0), pointers(f, op)
	var rows, cols [3]gpr
	for i, stride := range []*int{&layout.X[1].Row, &layout.LastRow, &layout.X[1].Col, &layout.LastCol} {
		r := f.register()
		f.loadBytesOf(r, stride)
		if i < 2 {
			rows[1+i] = r
		} else {
			cols[i-1] = r
		}
	}
	line := f.register()
	// cell must be called for k = 0 to 8 in order.
	cell := func(k int) addr {
		if k%3 == 0 {
			b.then(func() { f.address(line, addr{base: x[1], index: rows[k/3], scale: min(k, 1)}) })
		}
		return addr{base: line, index: cols[k%3], scale: min(k%3, 1)}
	}

	if op == kernel.PoolBack {
		grad, which := b.load(at(x[0], 0)), b.load(at(x[2], 0))
		for k := range 9 {
			a := cell(k)
			b.store(a, b.do(opAdd, b.load(a), b.choose(b.constant(0), grad, which, b.constant(float32(k)), true)))
		}
	} else {
		best, which := b.load(cell(0)), b.constant(0)
		sum := best // is NaN if any value is, which a maximum may drop
		for k := 1; k < 9; k++ {
			v := b.load(cell(k))
			sum = b.do(opAdd, sum, v)
			if op == kernel.PoolWhich {
				which = b.choose(which, b.constant(float32(k)), v, best, false)
			}
			best = b.do(opMax, v, best)
		}
		b.store(at(x[0], 0), b.choose(sum, best, sum, sum, true))
		if op == kernel.PoolWhich {
			b.store(at(x[2], 0), which)
		}
	}
	acrossLanes(f, op, x, b)
}
