package main

import (
	"math"

	"loupe/nn/cpu/kernel"
)

// formula writes arithmetic with more constants than registers: those that do
// not fit are made afresh in each pass.
type formula struct {
	*block
	spare gpr
}

func (b formula) number(c float32) value {
	if _, pinned := b.constants[c]; pinned || len(b.pinned) < b.f.vectors()-9 {
		return b.constant(c)
	}
	return b.result(false, func(d vec, _ []vec) { b.f.constant(d, c, b.spare) })
}

func (b formula) add(x, y value) value { return b.do(opAdd, x, y) }
func (b formula) sub(x, y value) value { return b.do(opSub, x, y) }
func (b formula) mul(x, y value) value { return b.do(opMul, x, y) }
func (b formula) neg(x value) value    { return b.sub(b.number(0), x) }

// polynomial takes its coefficients from the highest power down.
func (b formula) polynomial(x value, coefficients ...float32) value {
	sum := b.number(coefficients[0])
	for _, c := range coefficients[1:] {
		sum = b.fused(opFMA, b.number(c), sum, x)
	}
	return sum
}

const (
	// Adding round leaves a sum's nearest whole number, biased as an exponent, in its low bits.
	round = 3<<22 + 127
	// These sum to log 2, and a small whole number times the first is exact.
	ln2High, ln2Low = 0.693359375, -2.12194440e-4
)

// splitExp gives a whole number n, n + round, and e^x / 2^n, for x held within bounds.
// Its polynomial is fitted for the least greatest error, which is 4e-9.
func (b formula) splitExp(x value, low, high float32) (n, biased, rest value) {
	x = b.do(opMax, b.number(low), b.do(opMin, b.number(high), x))
	biased = b.fused(opFMA, b.number(round), x, b.number(math.Log2E))
	n = b.sub(biased, b.number(round))
	r := b.fused(opFMS, b.fused(opFMS, x, n, b.number(ln2High)), n, b.number(ln2Low))
	return n, biased, b.polynomial(r, 0.0013814599, 0.008368717, 0.04166839, 0.16666521, 0.49999994, 1, 1)
}

// exp is within 2e-7 of e^x, relative. It is 0 below -87, and stops growing at 88.
func (b formula) exp(x value) value {
	_, biased, rest := b.splitExp(x, -88, 88)
	return b.mul(b.do(opExponent, biased, biased), rest)
}

func (b formula) inverseOfOnePlus(x value) value {
	return b.do(opDiv, b.number(1), b.add(b.number(1), x))
}

// normal gives Φ(x), and exp(-x²/2). It has the form of Abramowitz and Stegun's 7.1.26, refitted by
// least squares with two more terms: their error of 7e-8 adds up, over ViT's neurons, to 1e-4 of a gradient.
func (b formula) normal(x value) (below, bell value) {
	bell = b.exp(b.mul(b.mul(x, x), b.number(-0.5)))
	t := b.inverseOfOnePlus(b.mul(b.number(0.32), b.do(opMax, b.neg(x), x)))
	tail := b.mul(b.mul(bell, t), b.polynomial(t, 0.0458010733, -0.241204038, 0.409550041, -0.167978272, 0.219669923, 0.104302391, 0.129858866))
	return b.choose(tail, b.sub(b.number(1), tail), x, b.number(0), false), bell
}

func curve(f *function, op kernel.Op) {
	b, x := formula{newBlock(f, 8), f.register()}, pointers(f, op)
	get := func(o int) value { return b.load(at(x[o], 0)) }
	s0, s1, in := b.scalar(0), b.scalar(1), get(1)
	var out value
	switch op {
	case kernel.Mul:
		out = b.mul(in, get(2))
	case kernel.MulAdd:
		out = b.fused(opFMA, get(3), in, get(2))
	case kernel.Max:
		out = b.do(opMax, get(2), in)
	case kernel.Affine:
		out = b.mul(b.add(in, s0), s1)
	case kernel.AffineRows:
		first := func(o int) value { return b.result(false, func(d vec, _ []vec) { f.broadcast(d, at(x[o], 0)) }) }
		out = b.mul(b.add(in, first(2)), first(3))
	case kernel.Exp:
		out = b.exp(b.add(in, s0))
	case kernel.Odds:
		out = b.mul(b.wholeExp(b.sub(in, get(2))), get(3))
	case kernel.LogOdds:
		out = b.sub(b.sub(in, get(2)), get(3))
	case kernel.Tanh:
		out = b.fused(opFMS, s0, b.add(s0, s0), b.inverseOfOnePlus(b.exp(b.mul(in, s1))))
	case kernel.Swish, kernel.SwishBack:
		square := b.mul(s1, b.mul(in, in))
		gate := b.inverseOfOnePlus(b.exp(b.mul(b.neg(in), b.add(s0, square))))
		out = b.mul(in, gate)
		if op == kernel.SwishBack {
			inner := b.mul(b.sub(b.number(1), gate), b.fused(opFMA, s0, square, b.number(3)))
			out = b.mul(get(2), b.fused(opFMA, gate, out, inner))
		}
	case kernel.GELU:
		below, _ := b.normal(in)
		out = b.mul(in, below)
	case kernel.GELUBack:
		below, bell := b.normal(in)
		out = b.mul(get(2), b.fused(opFMA, below, b.mul(in, bell), b.number(1/math.Sqrt2/math.SqrtPi)))
	}
	b.store(at(x[0], 0), out)
	acrossLanes(f, op, x, b.block)
}
