package main

import (
	"math"

	"loupe/nn/cpu/kernel"
)

// wholeExp scales in one instruction if there is one, or else by two powers of two, so that it underflows and overflows where e^x does.
func (b formula) wholeExp(x value) value {
	n, _, rest := b.splitExp(x, -105, 89)
	if b.f.lanes() == 16 {
		return b.do(opScale, rest, n)
	}
	first := b.fused(opFMA, b.number(round), n, b.number(0.5))
	second := b.add(b.sub(n, b.sub(first, b.number(round))), b.number(round))
	return b.mul(b.mul(rest, b.do(opExponent, first, first)), b.do(opExponent, second, second))
}

// log writes x as m 2^n with m near 1, and sums the series of log m = 2 atanh((m-1)/(m+1)).
func (b formula) log(x value) value {
	// One of these brings any x, subnormal or huge, to where 2^-n is a float.
	scaled := b.mul(x, b.choose(b.number(1<<40), b.number(1./(1<<40)), x, b.number(1), false))
	centred := b.mul(scaled, b.number(math.Sqrt2))
	n := b.sub(b.do(opBinade, centred, centred), b.number(127))
	biased := b.sub(b.number(round), n)
	m := b.mul(scaled, b.do(opExponent, biased, biased))
	n = b.add(n, b.choose(b.number(-40), b.number(40), x, b.number(1), false))
	s := b.do(opDiv, b.sub(m, b.number(1)), b.add(m, b.number(1)))
	y := b.mul(s, b.polynomial(b.mul(s, s), 2./9, 2./7, 2./5, 2./3, 2))
	y = b.fused(opFMA, b.fused(opFMA, y, n, b.number(ln2Low)), n, b.number(ln2High))

	infinity := float32(math.Inf(1))
	y = b.choose(y, x, x, b.number(infinity), true)
	y = b.choose(y, b.number(-infinity), x, b.number(0), true)
	return b.choose(y, b.sub(b.number(infinity), b.number(infinity)), b.number(0), x, false)
}

// wholeTanh takes Taylor's series near 0, where the other form cancels.
func (b formula) wholeTanh(x value) value {
	far := b.fused(opFMS, b.number(1), b.number(2), b.inverseOfOnePlus(b.exp(b.add(x, x))))
	square := b.mul(x, x)
	near := b.mul(x, b.polynomial(square, -929569./638512875, 21844./6081075, -1382./155925, 62./2835, -17./315, 2./15, -1./3, 1))
	return b.choose(near, far, square, b.number(0.25), false)
}

// whole describes the kernels that hold for every float.
func whole(f *function, op kernel.Op) {
	b, x := formula{newBlock(f, 8), f.register()}, pointers(f, op)
	var out, other value
	in := b.load(at(x[1], 0))
	if x[2] != 0 {
		other = b.load(at(x[2], 0))
	}
	switch op {
	case kernel.Sub:
		out = b.sub(in, other)
	case kernel.Div:
		out = b.do(opDiv, in, other)
	case kernel.Abs:
		out = b.do(opMax, in, b.neg(in)) // the negation of either zero is +0
	case kernel.Sqrt:
		out = b.do(opSqrt, in, in)
	case kernel.WholeExp:
		out = b.wholeExp(in)
	case kernel.Log:
		out = b.log(in)
	case kernel.WholeTanh:
		out = b.wholeTanh(in)
	case kernel.Sigmoid:
		out = b.inverseOfOnePlus(b.wholeExp(b.neg(in)))
	case kernel.Greater:
		out = b.choose(other, b.do(opMax, other, in), other, other, true)
	case kernel.Lesser:
		out = b.choose(other, b.choose(in, other, in, other, false), other, other, true)
	case kernel.Compare:
		out = b.choose(b.scalar(3), b.scalar(0), in, other, false)
		out = b.choose(b.choose(out, b.scalar(1), in, other, true), b.scalar(2), other, in, false)
	case kernel.Choose:
		out = b.choose(other, b.load(at(x[3], 0)), in, b.number(0), true)
	}
	b.store(at(x[0], 0), out)
	acrossLanes(f, op, x, b.block)
}
