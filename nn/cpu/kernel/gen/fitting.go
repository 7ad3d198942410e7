package main

import "loupe/nn/cpu/kernel"

func clip(f *function) {
	const like = kernel.MulAdd // in the operands that it takes
	b, x := newBlock(f, 0), pointers(f, like)
	negated := func(v value) value { return b.do(opSub, b.constant(0), v) }
	d, floor := b.do(opSub, b.load(at(x[1], 0)), b.load(at(x[2], 0))), negated(b.load(at(x[3], 0)))
	opposite := b.do(opMax, negated(b.do(opMax, d, floor)), floor)
	b.store(at(x[0], 0), b.do(opSub, b.do(opSub, d, d), opposite))
	b.then(func() { f.prefetch(at(x[1], 1<<14)) }) // so that memory is read while the caller works on these rows
	acrossLanes(f, like, x, b)
}

// doubles makes a product read two lanes as one float64, and subtract its terms.
type doubles struct{ machine }

func (m doubles) scaleAdd(sums, rows []vec, a addr, scratch vec) {
	switch m := m.machine.(type) {
	case *x86:
		m.VBROADCASTSD(mem(a), m.v(scratch))
		for i, sum := range sums {
			m.VFNMADD231PD(m.v(scratch), m.v(rows[i]), m.v(sum))
		}
	case *neon:
		m.loadDouble(scratch, a)
		m.put("VDUP V%d.D[0], V%[1]d.D2", scratch)
		for i, sum := range sums {
			m.put("VFMLS V%d.D2, V%d.D2, V%d.D2", scratch, rows[i], sum)
		}
	}
}

func (m doubles) do(op vop, d, a, b vec) {
	if op == opAdd {
		op = opAddWide
	}
	m.machine.do(op, d, a, b)
}

func subtractDoubles(f *function, set kernel.Set) {
	f.machine = doubles{f.machine}
	product(f, kernel.DoubleRows, 2*set.DoublePanel(), kernel.Float32)
}
