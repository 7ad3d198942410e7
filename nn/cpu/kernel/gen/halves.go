package main

import (
	"github.com/mmcloughlin/avo/operand"

	"loupe/nn/cpu/kernel"
)

// upperHalf is a mask of the bits that a bfloat16 has.
const upperHalf = 0xffff0000

func (x *x86) loadHalves(d vec, a addr, format kernel.Format, second bool, mask vec) {
	switch {
	case format == kernel.Float16:
		x.VCVTPH2PS(mem(a), x.v(d))
	case second:
		x.VANDPS(mem(a), x.v(mask), x.v(d))
	default:
		x.load(d, a)
		x.VPSLLD(operand.U8(16), x.v(d), x.v(d))
	}
}

func (n *neon) loadHalves(d vec, a addr, format kernel.Format, second bool, mask vec) {
	switch {
	case format == kernel.Float16:
		n.loadDouble(d, a)
		n.word("fcvtl.4s", 0x0e217800, d, d, 0)
	case second:
		n.load(d, a)
		n.put("VAND V%d.B16, V%d.B16, V%[2]d.B16", mask, d)
	default:
		n.load(d, a)
		n.put("VSHL $16, V%d.S4, V%[1]d.S4", d)
	}
}
