package main

import "loupe/nn/cpu/kernel"

type (
	gpr int // a general register, of numGPRs
	vec int // a vector register
)

const (
	numGPRs     = 14
	stack   gpr = -1 // the base of the kernel's frame
)

// addr is base + index*scale + offset. A scale of 0 means no index.
type addr struct {
	base, index   gpr
	scale, offset int
}

func at(base gpr, offset int) addr { return addr{base: base, offset: offset} }

// vop is a vector instruction on registers: d = a op b unless noted.
type vop int

const (
	opAdd vop = iota
	opSub
	opMul
	opDiv
	opMax      // a NaN in b comes through
	opMin      // likewise
	opFMA      // d += a*b
	opFMS      // d -= a*b
	opSqrt     // d = sqrt(a)
	opMove     // d = a
	opZero     // d = 0
	opExponent // d = the low bits of a, shifted into the place of the exponent
	opBinade   // d = the bits of a above its fraction, as a float
	opAddWide  // on float64 values
	opFMAWide
	opMulWide
	opSqrtWide
	opScale // d = a 2^b, for a whole b; only with 16 lanes
	// These act on each quad of lanes.
	opZipLow      // d = a0 b0 a1 b1
	opZipHigh     // d = a2 b2 a3 b3
	opZipLowWide  // d = a0 a1 b0 b1
	opZipHighWide // d = a2 a3 b2 b3
)

// machine is an instruction set, as far as the kernels use it.
type machine interface {
	lanes() int
	// vectors is how many vector registers kernels may use.
	vectors() int
	// enter starts a kernel, with the address of its Call in r.
	enter(name string, r gpr)
	leave(frame int)
	source() ([]byte, error)

	loadInt(r gpr, a addr)
	storeInt(a addr, r gpr)
	// addInt is r += the integer at a.
	addInt(r gpr, a addr)
	address(r gpr, a addr)
	shiftLeft(r gpr, bits int)
	alignDown(r gpr, to int)
	label(name string)
	// countDown subtracts by from r, and jumps while it stays positive.
	countDown(r gpr, by int, label string)
	jumpIfZero(r gpr, label string)
	// jumpIfNoNaN looks at all lanes of v. It may overwrite scratch.
	jumpIfNoNaN(v, scratch vec, label string)
	// prefetch fetches to the second-level cache, and prefetchNear to the first.
	prefetch(a addr)
	prefetchNear(a addr)

	load(d vec, a addr)
	// loadBytes converts one byte for each lane.
	loadBytes(d vec, a addr)
	// loadHalves widens the first or the second term of each lane. mask holds upperHalf.
	loadHalves(d vec, a addr, format kernel.Format, second bool, mask vec)
	// loadQuad loads one quad of lanes. Loading the first may clear the others.
	loadQuad(d vec, a addr, quad int)
	broadcast(d vec, a addr)
	store(a addr, v vec)
	// storeFar stores past the cache, to an aligned address. A fence must follow.
	storeFar(a addr, v vec)
	fence()
	// across leaves in the first lane of v all its lanes combined by opAdd, opMax, opMin or opAddWide.
	across(op vop, v, scratch vec)
	// acrossQuads is across that stops at the first quad, and storeQuad stores that.
	acrossQuads(op vop, v, scratch vec)
	storeQuad(a addr, v vec)
	// storeFirst stores the first lane, which is a float64 if wide is set.
	storeFirst(a addr, v vec, wide bool)
	// loadDouble loads one float64, and clears the other lanes.
	loadDouble(d vec, a addr)
	// widen loads half a vector of floats, as float64 values.
	widen(d vec, a addr)
	// storeNarrow stores float64 values as half a vector of floats. It may overwrite v.
	storeNarrow(a addr, v vec)
	// constant may overwrite scratch.
	constant(d vec, value float32, scratch gpr)
	do(op vop, d, a, b vec)
	// choose is d = yes where a > b, or a == b if equal is set; elsewhere d stays.
	// It may overwrite scratch.
	choose(d, yes, a, b, scratch vec, equal bool)
	// scaleAdd is sums[i] += rows[i] * the float at a. It may overwrite scratch.
	scaleAdd(sums, rows []vec, a addr, scratch vec)
}
