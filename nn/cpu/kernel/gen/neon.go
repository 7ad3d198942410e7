package main

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"
)

// neon is arm64. Go's assembler lacks most floating-point vector instructions,
// so those are written as their encodings.
type neon struct {
	file, body bytes.Buffer
	name       string
}

// neonTemp is a register beyond those that kernels allocate.
const neonTemp = "R15"

func (n *neon) put(format string, args ...any) { fmt.Fprintf(&n.body, "\t"+format+"\n", args...) }

func (n *neon) lanes() int   { return 4 }
func (n *neon) vectors() int { return 32 }

func (n *neon) enter(name string, r gpr) {
	n.name = name
	n.body.Reset()
	n.put("MOVD c+0(FP), R%d", r)
}

func (n *neon) leave(frame int) {
	fmt.Fprintf(&n.file, "// func %s(c *Call)\nTEXT ·%[1]s(SB), $%d-8\n%s\tRET\n\n", n.name, (frame+15)/16*16, &n.body)
}

func (n *neon) source() ([]byte, error) {
	return append(bytes.TrimSpace(n.file.Bytes()), '\n'), nil
}

// base resolves the index of a, leaving a register and an offset.
func (n *neon) base(a addr) (string, int) {
	switch {
	case a.base == stack:
		return "RSP", a.offset + 8 // above the saved link register
	case a.scale == 0:
		return fmt.Sprintf("R%d", a.base), a.offset
	}
	n.put("ADD R%d<<%d, R%d, %s", a.index, bits.TrailingZeros(uint(a.scale)), a.base, neonTemp)
	return neonTemp, a.offset
}

func (n *neon) mem(a addr) string {
	base, offset := n.base(a)
	return fmt.Sprintf("%d(%s)", offset, base)
}

func (n *neon) loadInt(r gpr, a addr)     { n.put("MOVD %s, R%d", n.mem(a), r) }
func (n *neon) storeInt(a addr, r gpr)    { n.put("MOVD R%d, %s", r, n.mem(a)) }
func (n *neon) shiftLeft(r gpr, bits int) { n.put("LSL $%d, R%d", bits, r) }
func (n *neon) alignDown(r gpr, to int)   { n.put("AND $%d, R%d", -to, r) }
func (n *neon) label(name string)         { fmt.Fprintf(&n.body, "%s:\n", name) }
func (n *neon) prefetch(a addr)           { n.put("PRFM %s, PLDL2KEEP", n.mem(a)) }
func (n *neon) prefetchNear(a addr)       { n.put("PRFM %s, PLDL1KEEP", n.mem(a)) }

func (n *neon) addInt(r gpr, a addr) {
	n.put("MOVD %s, %s", n.mem(a), neonTemp)
	n.put("ADD %s, R%d", neonTemp, r)
}

func (n *neon) address(r gpr, a addr) {
	if a.scale != 0 && a.offset == 0 {
		n.put("ADD R%d<<%d, R%d, R%d", a.index, bits.TrailingZeros(uint(a.scale)), a.base, r)
		return
	}
	base, offset := n.base(a)
	n.put("ADD $%d, %s, R%d", offset, base, r)
}

func (n *neon) countDown(r gpr, by int, label string) {
	n.put("SUBS $%d, R%d", by, r)
	n.put("BGT %s", label)
}

func (n *neon) jumpIfZero(r gpr, label string) { n.put("CBZ R%d, %s", r, label) }

func (n *neon) jumpIfNoNaN(v, scratch vec, label string) {
	n.do(opMove, scratch, v, v)
	n.across(opMax, scratch, scratch) // which keeps a NaN here
	n.put("FCMPS F%d, F%[1]d", scratch)
	n.put("BVC %s", label)
}

func (n *neon) load(d vec, a addr)  { n.put("FMOVQ %s, F%d", n.mem(a), d) }
func (n *neon) store(a addr, v vec) { n.put("FMOVQ F%d, %s", v, n.mem(a)) }

func (n *neon) loadQuad(d vec, a addr, _ int) { n.load(d, a) }

// Arm cores notice a run of whole-line stores by themselves.
func (n *neon) storeFar(a addr, v vec) { n.store(a, v) }
func (n *neon) fence()                 {}

// A vector is one quad.
func (n *neon) acrossQuads(vop, vec, vec) {}
func (n *neon) storeQuad(a addr, v vec)   { n.store(a, v) }

func (n *neon) across(op vop, v, _ vec) {
	switch op {
	case opAddWide:
		n.word("faddp.2d", 0x6e60d400, v, v, v)
	case opMax:
		n.word("fmaxp", 0x6e20f400, v, v, v)
		n.word("fmaxp", 0x6e20f400, v, v, v)
	case opMin:
		n.word("fminp", 0x6ea0f400, v, v, v)
		n.word("fminp", 0x6ea0f400, v, v, v)
	default:
		n.word("faddp", 0x6e20d400, v, v, v)
		n.word("faddp", 0x6e20d400, v, v, v)
	}
}

func (n *neon) storeFirst(a addr, v vec, wide bool) {
	if wide {
		n.put("FMOVD F%d, %s", v, n.mem(a))
	} else {
		n.put("FMOVS F%d, %s", v, n.mem(a))
	}
}

func (n *neon) loadDouble(d vec, a addr) { n.put("FMOVD %s, F%d", n.mem(a), d) }

func (n *neon) widen(d vec, a addr) {
	n.loadDouble(d, a)
	n.word("fcvtl", 0x0e617800, d, d, 0)
}

func (n *neon) storeNarrow(a addr, v vec) {
	n.word("fcvtn", 0x0e616800, v, v, 0)
	n.storeFirst(a, v, true)
}

func (n *neon) broadcast(d vec, a addr) {
	n.put("FMOVS %s, F%d", n.mem(a), d)
	n.put("VDUP V%d.S[0], V%[1]d.S4", d)
}

func (n *neon) loadBytes(d vec, a addr) {
	n.put("FMOVS %s, F%d", n.mem(a), d)
	n.put("VUXTL V%d.B8, V%[1]d.H8", d)
	n.put("VUXTL V%d.H4, V%[1]d.S4", d)
	n.word("ucvtf", 0x6e21d800, d, d, 0)
}

func (n *neon) constant(d vec, value float32, scratch gpr) {
	n.put("MOVD $%#x, R%d", math.Float32bits(value), scratch)
	n.put("VDUP R%d, V%d.S4", scratch, d)
}

func (n *neon) word(name string, code uint32, d, a, b vec) {
	n.put("WORD $%#08x // %s v%d, v%d, v%d", code|uint32(b<<16|a<<5|d), name, d, a, b)
}

func (n *neon) do(op vop, d, a, b vec) {
	switch op {
	case opAdd:
		n.word("fadd", 0x4e20d400, d, a, b)
	case opSub:
		n.word("fsub", 0x4ea0d400, d, a, b)
	case opMul:
		n.word("fmul", 0x6e20dc00, d, a, b)
	case opDiv:
		n.word("fdiv", 0x6e20fc00, d, a, b)
	case opMax:
		n.word("fmax", 0x4e20f400, d, a, b)
	case opMin:
		n.word("fmin", 0x4ea0f400, d, a, b)
	case opAddWide:
		n.word("fadd.2d", 0x4e60d400, d, a, b)
	case opFMAWide:
		n.word("fmla.2d", 0x4e60cc00, d, a, b)
	case opMulWide:
		n.word("fmul.2d", 0x6e60dc00, d, a, b)
	case opSqrtWide:
		n.word("fsqrt.2d", 0x6ee1f800, d, a, 0)
	case opZipLowWide:
		n.put("VZIP1 V%d.D2, V%d.D2, V%d.D2", b, a, d)
	case opZipHighWide:
		n.put("VZIP2 V%d.D2, V%d.D2, V%d.D2", b, a, d)
	case opSqrt:
		n.word("fsqrt", 0x6ea1f800, d, a, 0)
	case opFMA:
		n.put("VFMLA V%d.S4, V%d.S4, V%d.S4", b, a, d)
	case opFMS:
		n.put("VFMLS V%d.S4, V%d.S4, V%d.S4", b, a, d)
	case opExponent:
		n.put("VSHL $23, V%d.S4, V%d.S4", a, d)
	case opBinade:
		n.put("VUSHR $23, V%d.S4, V%d.S4", a, d)
		n.word("ucvtf", 0x6e21d800, d, d, 0)
	case opZipLow:
		n.put("VZIP1 V%d.S4, V%d.S4, V%d.S4", b, a, d)
	case opZipHigh:
		n.put("VZIP2 V%d.S4, V%d.S4, V%d.S4", b, a, d)
	case opMove:
		n.put("VMOV V%d.B16, V%d.B16", a, d)
	case opZero:
		n.put("VMOVI $0, V%d.B16", d)
	}
}

func (n *neon) choose(d, yes, a, b, scratch vec, equal bool) {
	if equal {
		n.word("fcmeq", 0x4e20e400, scratch, a, b)
	} else {
		n.word("fcmgt", 0x6ea0e400, scratch, a, b)
	}
	n.put("VBIT V%d.B16, V%d.B16, V%d.B16", scratch, yes, d)
}

func (n *neon) scaleAdd(sums, rows []vec, a addr, scratch vec) {
	n.put("FMOVS %s, F%d", n.mem(a), scratch)
	for i, sum := range sums {
		n.word("fmla by lane 0", 0x4f801000, sum, rows[i], scratch)
	}
}
