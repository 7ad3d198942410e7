package main

import (
	"fmt"
	"regexp"
	"strconv"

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

// Go's assembler lacks AVX-512 BF16. Two instructions that no kernel uses stand in for it, until encodeBFloat16.

// dotPairs is scaleAdd for pairs of bfloat16 values.
func (x *x86) dotPairs(sums, rows []vec, a addr, scratch vec) {
	x.broadcast(scratch, a)
	for i, sum := range sums {
		x.VPMADD52LUQ(x.v(scratch), x.v(rows[i]), x.v(sum))
	}
}

// roundToBFloat16 writes Width floats of X[1] to X[0].
func roundToBFloat16(f *function, x *x86) {
	to, from, top := f.register(), f.register(), f.newLabel()
	f.loadInt(to, field(&layout.X[0].Data))
	f.loadInt(from, field(&layout.X[1].Data))
	f.loadInt(tmpReg, field(&layout.Width))
	f.label(top)
	f.load(0, at(from, 0))
	f.load(1, at(from, 64))
	x.VPMADD52HUQ(x.v(0), x.v(1), x.v(2))
	f.store(at(to, 0), 2)
	f.address(from, at(from, 128))
	f.address(to, at(to, 64))
	f.countDown(tmpReg, 32, top)
}

var standIn = regexp.MustCompile(`(VPMADD52LUQ|VPMADD52HUQ) +Z(\d+), Z(\d+), Z(\d+)`)

// encodeBFloat16 puts the bytes of the real instructions in place of their stand-ins.
func encodeBFloat16(assembly []byte) []byte {
	return standIn.ReplaceAllFunc(assembly, func(line []byte) []byte {
		parts := standIn.FindStringSubmatch(string(line))
		name, prefix, opcode := "VDPBF16PS", 2, 0x52
		if parts[1] == "VPMADD52HUQ" {
			name, prefix, opcode = "VCVTNE2PS2BF16", 3, 0x72
		}
		number := func(i int) int {
			n, _ := strconv.Atoi(parts[i]) // it is digits
			return n
		}
		second, first, result := number(2), number(3), number(4)
		not := func(register, bit int) int { return ^register >> bit & 1 }
		// An EVEX prefix for the map 0F38 and 512 bits, in which registers' upper bits are inverted.
		p0 := not(result, 3)<<7 | not(second, 4)<<6 | not(second, 3)<<5 | not(result, 4)<<4 | 2
		p1, p2 := ^first&15<<3|4|prefix, 0x40|not(first, 4)<<3
		return fmt.Appendf(nil, "LONG $%#08x; WORD $%#04x // %s Z%d, Z%d, Z%d",
			p2<<24|p1<<16|p0<<8|0x62, (0xc0|result&7<<3|second&7)<<8|opcode, name, second, first, result)
	})
}
