package main

import (
	"bytes"
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// x86 is AVX-512 with 16 lanes, or AVX2 with 8.
type x86 struct {
	*build.Context
	width int
}

func newX86(lanes int) *x86 { return &x86{build.NewContext(), lanes} }

var x86GPRs = [numGPRs]reg.Register{
	reg.RAX, reg.RCX, reg.RDX, reg.RBX, reg.RSI, reg.RDI, reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R14, reg.R15,
}

func (x *x86) lanes() int   { return x.width }
func (x *x86) vectors() int { return 2 * x.width }

func (x *x86) v(r vec) reg.Register {
	if x.width == 16 {
		return reg.Vector.Lookup(reg.Index(r), reg.S512)
	}
	return reg.Vector.Lookup(reg.Index(r), reg.S256)
}

func low(r vec) reg.Register { return reg.Vector.Lookup(reg.Index(r), reg.S128) }

func mem(a addr) operand.Mem {
	if a.base == stack {
		return operand.NewStackAddr(a.offset)
	}
	m := operand.Mem{Base: x86GPRs[a.base], Disp: a.offset}
	if a.scale != 0 {
		m.Index, m.Scale = x86GPRs[a.index], uint8(a.scale)
	}
	return m
}

func (x *x86) enter(name string, r gpr) {
	x.Function(name)
	x.SignatureExpr("func(c *byte)")
	x.Load(x.Param("c"), x86GPRs[r])
}

func (x *x86) leave(frame int) {
	x.AllocLocal(frame)
	x.VZEROUPPER()
	x.RET()
}

func (x *x86) source() ([]byte, error) {
	file, err := x.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	_, text, _ = bytes.Cut(text, []byte("\n\n")) // avo's own header
	return bytes.ReplaceAll(text, []byte("c *byte"), []byte("c *Call")), err
}

func (x *x86) loadInt(r gpr, a addr)     { x.MOVQ(mem(a), x86GPRs[r]) }
func (x *x86) storeInt(a addr, r gpr)    { x.MOVQ(x86GPRs[r], mem(a)) }
func (x *x86) addInt(r gpr, a addr)      { x.ADDQ(mem(a), x86GPRs[r]) }
func (x *x86) shiftLeft(r gpr, bits int) { x.SHLQ(operand.U8(bits), x86GPRs[r]) }
func (x *x86) alignDown(r gpr, to int)   { x.ANDQ(operand.I8(-to), x86GPRs[r]) }
func (x *x86) label(name string)         { x.Label(name) }
func (x *x86) prefetch(a addr)           { x.PREFETCHT1(mem(a)) }
func (x *x86) prefetchNear(a addr)       { x.PREFETCHT0(mem(a)) }

func (x *x86) address(r gpr, a addr) {
	if a.base == r && a.scale == 1 && a.offset == 0 {
		x.ADDQ(x86GPRs[a.index], x86GPRs[r])
	} else {
		x.LEAQ(mem(a), x86GPRs[r])
	}
}

func (x *x86) countDown(r gpr, by int, label string) {
	x.SUBQ(operand.U8(by), x86GPRs[r])
	x.JG(operand.LabelRef(label))
}

func (x *x86) jumpIfZero(r gpr, label string) {
	x.TESTQ(x86GPRs[r], x86GPRs[r])
	x.JZ(operand.LabelRef(label))
}

func (x *x86) jumpIfNoNaN(v, scratch vec, label string) {
	const unordered = operand.U8(3)
	if x.width == 16 {
		x.VCMPPS(unordered, x.v(v), x.v(v), reg.K1)
		x.KORTESTW(reg.K1, reg.K1)
	} else {
		x.VCMPPS(unordered, x.v(v), x.v(v), x.v(scratch))
		x.VTESTPS(x.v(scratch), x.v(scratch))
	}
	x.JZ(operand.LabelRef(label))
}

func (x *x86) load(d vec, a addr)      { x.VMOVUPS(mem(a), x.v(d)) }
func (x *x86) broadcast(d vec, a addr) { x.VBROADCASTSS(mem(a), x.v(d)) }
func (x *x86) store(a addr, v vec)     { x.VMOVUPS(x.v(v), mem(a)) }

func (x *x86) loadQuad(d vec, a addr, quad int) {
	switch {
	case quad == 0:
		x.VMOVUPS(mem(a), low(d))
	case x.width == 16:
		x.VINSERTF32X4(operand.U8(quad), mem(a), x.v(d), x.v(d))
	default:
		x.VINSERTF128(operand.U8(quad), mem(a), x.v(d), x.v(d))
	}
}

func (x *x86) storeFar(a addr, v vec) { x.VMOVNTPS(x.v(v), mem(a)) }
func (x *x86) fence()                 { x.SFENCE() }

func (x *x86) storeQuad(a addr, v vec) { x.VMOVUPS(low(v), mem(a)) }

func (x *x86) acrossQuads(op vop, v, scratch vec) {
	half := func(r vec) reg.Register { return reg.Vector.Lookup(reg.Index(r), reg.S256) }
	combine := x.binary(op)
	if x.width == 16 {
		x.VEXTRACTF64X4(operand.U8(1), x.v(v), half(scratch))
		combine(half(scratch), half(v), half(v))
	}
	x.VEXTRACTF128(operand.U8(1), half(v), low(scratch))
	combine(low(scratch), low(v), low(v))
}

func (x *x86) across(op vop, v, scratch vec) {
	combine := x.binary(op)
	x.acrossQuads(op, v, scratch)
	x.VMOVHLPS(low(v), low(v), low(scratch))
	combine(low(scratch), low(v), low(v))
	if op != opAddWide {
		x.VMOVSHDUP(low(v), low(scratch))
		combine(low(scratch), low(v), low(v))
	}
}

func (x *x86) storeFirst(a addr, v vec, wide bool) {
	if wide {
		x.VMOVSD(low(v), mem(a))
	} else {
		x.VMOVSS(low(v), mem(a))
	}
}

func (x *x86) loadDouble(d vec, a addr) { x.VMOVSD(mem(a), low(d)) }
func (x *x86) widen(d vec, a addr)      { x.VCVTPS2PD(mem(a), x.v(d)) }

func (x *x86) storeNarrow(a addr, v vec) {
	half := low(v)
	if x.width == 16 {
		half = reg.Vector.Lookup(reg.Index(v), reg.S256)
		x.VCVTPD2PS(x.v(v), half)
	} else {
		x.VCVTPD2PSY(x.v(v), half)
	}
	x.VMOVUPS(half, mem(a))
}

func (x *x86) loadBytes(d vec, a addr) {
	x.VPMOVZXBD(mem(a), x.v(d))
	x.VCVTDQ2PS(x.v(d), x.v(d))
}

func (x *x86) constant(d vec, value float32, scratch gpr) {
	x.MOVQ(operand.U64(math.Float32bits(value)), x86GPRs[scratch])
	x.VMOVQ(x86GPRs[scratch], low(d))
	x.VBROADCASTSS(low(d), x.v(d))
}

func (x *x86) do(op vop, d, a, b vec) {
	switch op {
	case opSqrt:
		x.VSQRTPS(x.v(a), x.v(d))
	case opSqrtWide:
		x.VSQRTPD(x.v(a), x.v(d))
	case opExponent:
		x.VPSLLD(operand.U8(23), x.v(a), x.v(d))
	case opBinade:
		x.VPSRLD(operand.U8(23), x.v(a), x.v(d))
		x.VCVTDQ2PS(x.v(d), x.v(d))
	case opMove:
		x.VMOVAPS(x.v(a), x.v(d))
	case opZero:
		x.VXORPS(low(d), low(d), low(d))
	default:
		x.binary(op)(x.v(b), x.v(a), x.v(d))
	}
}

func (x *x86) binary(op vop) func(...operand.Op) {
	return [...]func(...operand.Op){
		opAdd: x.VADDPS, opSub: x.VSUBPS, opMul: x.VMULPS, opDiv: x.VDIVPS,
		opMax: x.VMAXPS, opMin: x.VMINPS, opFMA: x.VFMADD231PS, opFMS: x.VFNMADD231PS, opAddWide: x.VADDPD, opFMAWide: x.VFMADD231PD,
		opScale: x.VSCALEFPS, opZipLow: x.VUNPCKLPS, opZipHigh: x.VUNPCKHPS,
		opMulWide: x.VMULPD, opZipLowWide: x.VUNPCKLPD, opZipHighWide: x.VUNPCKHPD,
	}[op]
}

func (x *x86) choose(d, yes, a, b, scratch vec, equal bool) {
	predicate := operand.U8(0x1e) // greater, ordered and quiet
	if equal {
		predicate = 0
	}
	if x.width == 16 {
		x.VCMPPS(predicate, x.v(b), x.v(a), reg.K1)
		x.VMOVAPS(x.v(yes), reg.K1, x.v(d))
	} else {
		x.VCMPPS(predicate, x.v(b), x.v(a), x.v(scratch))
		x.VBLENDVPS(x.v(scratch), x.v(yes), x.v(d), x.v(d))
	}
}

func (x *x86) scaleAdd(sums, rows []vec, a addr, scratch vec) {
	if x.width == 16 && len(sums) == 1 {
		x.VFMADD231PS_BCST(mem(a), x.v(rows[0]), x.v(sums[0]))
		return
	}
	x.broadcast(scratch, a)
	for i, sum := range sums {
		x.do(opFMA, sum, rows[i], scratch)
	}
}
