package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/reg"

	"loupe/nn/cpu/kernel"
)

// encoding is an instruction of AVX-512 BF16, which Go's assembler lacks.
type encoding struct {
	name           string
	prefix, opcode int
}

var (
	dotPairs = encoding{"VDPBF16PS", 2, 0x52}
	roundOne = encoding{"VCVTNEPS2BF16", 2, 0x72} // its first input must be register 0, which stands for none
	roundTwo = encoding{"VCVTNE2PS2BF16", 3, 0x72}
)

// not is a bit of a register's number, inverted.
func not(register, bit int) int { return ^register >> bit & 1 }

// encode writes an EVEX prefix for the map 0F38 and 512 bits, the opcode, and the bytes that name the second input.
// extension has that input's upper bits.
func (x *x86) encode(e encoding, result, first vec, second string, extension, broadcast int, operand ...int) {
	p0 := not(int(result), 3)<<7 | extension<<5 | not(int(result), 4)<<4 | 2
	p1, p2 := ^int(first)&15<<3|4|e.prefix, 0x40|broadcast<<4|not(int(first), 4)<<3
	text := fmt.Sprintf("LONG $%#08x; WORD $%#04x", p2<<24|p1<<16|p0<<8|0x62, (operand[0]|int(result)&7<<3)<<8|e.opcode)
	for _, b := range operand[1:] {
		text += fmt.Sprintf("; BYTE $%#02x", b)
	}
	x.Instruction(&ir.Instruction{Opcode: fmt.Sprintf("%s // %s %s, Z%d, Z%d", text, e.name, second, first, result)})
}

func (x *x86) onRegisters(e encoding, result, first, second vec) {
	x.encode(e, result, first, fmt.Sprint("Z", second), not(int(second), 4)<<1|not(int(second), 3), 0, 0xc0|int(second)&7)
}

// onBroadcast takes the second input from memory.
func (x *x86) onBroadcast(e encoding, result, first vec, a addr) {
	number := func(r gpr) int { return int(x86GPRs[r].(reg.Physical).PhysicalIndex()) }
	const noIndex, withIndexByte, shortOffset, longOffset = 4, 4, 0x40, 0x80
	base, index, shift := number(a.base), noIndex, map[int]int{2: 1, 4: 2, 8: 3}[a.scale]
	if a.scale != 0 {
		index = number(a.index)
	}
	place := shift<<6 | index&7<<3 | base&7
	operand := []int{shortOffset | withIndexByte, place, a.offset / 4} // a short offset counts floats
	if a.offset/4 > math.MaxInt8 {
		operand = []int{longOffset | withIndexByte, place, a.offset & 0xff, a.offset >> 8, 0, 0}
	}
	x.encode(e, result, first, mem(a).Asm(), not(index, 3)<<1|not(base, 3), 1, operand...)
}

// scaleAddPairs is scaleAdd for pairs of bfloat16 values.
func (x *x86) scaleAddPairs(sums, rows []vec, a addr, scratch vec) {
	if len(sums) == 1 {
		x.onBroadcast(dotPairs, sums[0], rows[0], a)
		return
	}
	x.broadcast(scratch, a)
	for i, sum := range sums {
		x.onRegisters(dotPairs, sum, rows[i], scratch)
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
	x.onRegisters(roundTwo, 2, 1, 0)
	f.store(at(to, 0), 2)
	f.address(from, at(from, 128))
	f.address(to, at(to, 64))
	f.countDown(tmpReg, 32, top)
}

// rounder is a block that rounds to bfloat16.
type rounder struct {
	*block
	x     *x86
	order value
}

// newRounder finds the order of shiftIn in X[3].
func newRounder(b *block, x *x86) rounder {
	order, r := b.pin()
	x.loadInt(tmpReg, field(&layout.X[3].Data))
	x.load(r, at(tmpReg, 0))
	return rounder{b, x, order}
}

// round fills the lower half of a vector.
func (b rounder) round(v value) value {
	return b.result(false, func(d vec, in []vec) { b.x.onRegisters(roundOne, d, 0, in[0]) }, v)
}

func (b rounder) storeLower(a addr, v value) {
	b.storeBy(func(a addr, r vec) { b.x.VMOVUPS(reg.Vector.Lookup(reg.Index(r), reg.S256), mem(a)) }, a, v)
}

// shiftIn makes the second value of each pair its first, and puts a rounded one after it.
func (b rounder) shiftIn(pairs, rounded value) value {
	return b.result(true, func(d vec, in []vec) { b.x.VPERMT2W(b.x.v(in[1]), b.x.v(in[2]), b.x.v(d)) }, pairs, rounded, b.order)
}

func zip(f *function, x *x86) {
	const like = kernel.Add // in its operands
	b, p := newRounder(newBlock(f, 0), x), pointers(f, like)
	first, second := b.round(b.load(at(p[1], 0))), b.round(b.load(at(p[2], 0)))
	b.store(at(p[0], 0), b.shiftIn(b.shiftIn(first, first), second))
	acrossLanes(f, like, p, b.block)
}

// roundedTransform shifts every tile into its pair, so that the first and the second need the same code.
func roundedTransform(f *function, x *x86, how kernel.Rounding) {
	b, p, looped := newRounder(newBlock(f, maxSpills), x), [4]gpr{1: f.register()}, 0b0010
	if how.Lanes {
		p[0], looped = f.register(), 0b0011
	}
	if how.Tiles {
		p[2] = f.register()
	}
	transformTile(b.block, kernel.Transforms[how.Op], p, func(place func(operand int) addr, v value) {
		v = b.round(v)
		if how.Lanes {
			b.storeLower(place(0), v)
		}
		if how.Tiles {
			b.store(place(2), b.shiftIn(b.load(place(2)), v))
		}
	}, [4]bool{0: how.Lanes, 2: how.Tiles})

	// The pair moves on after every second tile.
	pair, after, later := f.copyOf(field(&layout.X[2].Data)), f.copyOf(field(&layout.X[2].Step[0])), f.bytesOf(&layout.Width)
	f.loops(looped, nil, func(c cursor) {
		if !how.Tiles {
			acrossTile(b.block, p, c, [4]int{2, 4})
			return
		}
		withPair := cursor{1: c[1], 2: pair}
		if how.Lanes {
			withPair[0] = c[0]
		}
		acrossTile(b.block, p, withPair, [4]int{2, 4, 4})
		f.loadInt(tmpReg, after)
		f.loadInt(p[1], later)
		f.storeInt(after, p[1])
		f.storeInt(later, tmpReg)
		f.addInt(tmpReg, pair)
		f.storeInt(pair, tmpReg)
	})
}
