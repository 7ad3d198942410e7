package main

import (
	"github.com/mmcloughlin/avo/operand"

	"loupe/nn/cpu/kernel"
)

// paired makes a product read each lane as two 16-bit integers. The operand that
// a product adds to its sums multiplies them instead, once they are floats.
type paired struct{ *x86 }

func (p paired) scaleAdd(sums, rows []vec, a addr, scratch vec) {
	p.broadcast(scratch, a)
	for i, sum := range sums {
		if p.width == 16 {
			p.VPDPWSSD(p.v(scratch), p.v(rows[i]), p.v(sum))
		} else {
			p.VPMADDWD(p.v(scratch), p.v(rows[i]), p.v(scratch^1)) // a product's other scratch register
			p.VPADDD(p.v(scratch^1), p.v(sum), p.v(sum))
		}
	}
}

func (p paired) do(op vop, d, a, b vec) {
	if op == opAdd {
		p.VCVTDQ2PS(p.v(a), p.v(a))
		op = opMul
	}
	p.x86.do(op, d, a, b)
}

func pairProduct(f *function, x *x86, tile kernel.Tile) {
	f.machine = paired{x}
	product(f, tile.Rows, tile.Cols, kernel.Float32)
}

// pair fills Width lanes of X[0] from twice as many floats of X[1].
func pair(f *function, x *x86) {
	const factor, low, high vec = 0, 1, 2
	dst, src := f.register(), f.register()
	f.loadInt(dst, field(&layout.X[0].Data))
	f.loadInt(src, field(&layout.X[1].Data))
	f.broadcast(factor, field(&layout.Scalars[0]))
	top := f.newLabel()
	f.loadInt(tmpReg, field(&layout.Width))
	f.label(top)
	for lane := 0; lane < kernel.Align; lane += f.lanes() {
		for i, v := range []vec{low, high} {
			f.load(v, at(src, 4*(lane+i*kernel.Align)))
			f.do(opMul, v, v, factor)
			x.VCVTPS2DQ(x.v(v), x.v(v))
			x.VPSLLD(operand.U8(16), x.v(v), x.v(v))
		}
		x.VPSRLD(operand.U8(16), x.v(low), x.v(low))
		x.VPADDD(x.v(low), x.v(high), x.v(low))
		f.store(at(dst, 4*lane), low)
	}
	f.address(dst, at(dst, 4*kernel.Align))
	f.address(src, at(src, 8*kernel.Align))
	f.countDown(tmpReg, kernel.Align, top)
}
