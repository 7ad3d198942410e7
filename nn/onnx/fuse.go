package onnx

import (
	"math"
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Exporters spell some layers out in several ops. This file puts them together again.

func madeBy[Op tensor.Op](t *tensor.Tensor) bool {
	op, _ := t.Origin()
	_, is := op.(Op)
	return is
}

// operands gives those of t, if a function made it.
func operands(t *tensor.Tensor, f tensor.Function) []*tensor.Tensor {
	if op, in := t.Origin(); madeBy[tensor.Function](t) && op == f {
		return in
	}
	return nil
}

func isNumber(t *tensor.Tensor, v float64) bool {
	return !t.IsPlaceholder() && len(t.Axes()) == 0 && math.Abs(float64(t.Floats()[0])-v) <= 1e-7*math.Abs(v)
}

// beside gives the operand that a function combined with a number to make t, or nil.
func beside(t *tensor.Tensor, f tensor.Function, v float64) *tensor.Tensor {
	switch in := operands(t, f); {
	case in == nil:
	case isNumber(in[1], v):
		return in[0]
	case isNumber(in[0], v) && f != tensor.Div:
		return in[1]
	}
	return nil
}

// fusedBias is x + bias as one dense layer, or nil if x is not one that lacks a bias.
func (c *call) fusedBias(x, bias *value) *value {
	op, in := x.t.Origin()
	linear, dense := op.(ops.Linear)
	if !dense || len(in) != 2 || bias.varies() || bias.rank() == 0 || bias.rank() > x.rank() {
		return nil
	}
	last := x.axes[x.rank()-1]
	if outputs := in[1].Shape()[0]; last == "" || last != linear.Into && (linear.Into != "" || last != linear.Axis) || bias.t.Len() != outputs || bias.sizes[bias.rank()-1] != outputs {
		return nil
	}
	return x.like(tensor.Do(linear, in[0], in[1], c.parameter(bias, "bias", nil, bias.t.Len())))
}

// fusedProduct multiplies two tensors. If their factors are x, a half and 1 + erf(x / √2), that is GELU.
func fusedProduct(pair []*tensor.Tensor) *tensor.Tensor {
	for i, t := range pair {
		inner := operands(t, tensor.Mul)
		factors := slices.DeleteFunc(append(slices.Clone(inner), pair[1-i]), func(f *tensor.Tensor) bool { return isNumber(f, 0.5) })
		if len(inner) == 2 && len(factors) == 2 {
			for k, x := range factors {
				if gateOf(factors[1-k]) == x {
					return ops.GELU.Of(x)
				}
			}
		}
	}
	return mul(pair...)
}

// gateOf gives the x of 1 + erf(x / √2), or nil.
func gateOf(t *tensor.Tensor) *tensor.Tensor {
	erf := beside(t, tensor.Add, 1)
	if erf == nil || operands(erf, ops.Erf) == nil {
		return nil
	}
	argument := operands(erf, ops.Erf)[0]
	if x := beside(argument, tensor.Div, math.Sqrt2); x != nil {
		return x
	}
	return beside(argument, tensor.Mul, 1/math.Sqrt2)
}

// fusedQuotient divides two tensors. x / √(mean(x²) + ε) is a norm, which is centred if x is some value less its mean.
func fusedQuotient(pair ...*tensor.Tensor) *tensor.Tensor {
	x, root := pair[0], operands(pair[1], tensor.Sqrt)
	if root == nil {
		return div(pair...)
	}
	sum := operands(root[0], tensor.Add)
	if sum == nil || sum[1].IsPlaceholder() || len(sum[1].Axes()) > 0 {
		return div(pair...)
	}
	squares, axes := meanOf(sum[0])
	if squares == nil || !slices.Equal(operands(squares, tensor.Mul), []*tensor.Tensor{x, x}) {
		return div(pair...)
	}
	op := ops.Normalise{Axes: axes, Epsilon: float64(sum[1].Floats()[0])}
	if difference := operands(x, tensor.Sub); difference != nil {
		if of, over := meanOf(difference[1]); of == difference[0] && slices.Equal(over, axes) {
			x, op.Centred = of, true
		}
	}
	return tensor.Do(op, x)
}

// meanOf gives what t is the mean of, and along which axes, or nil.
func meanOf(t *tensor.Tensor) (*tensor.Tensor, []string) {
	op, in := t.Origin()
	if mean, is := op.(tensor.Reduce); is && mean.How == tensor.Mean {
		return in[0], mean.Axes
	}
	return nil, nil
}
