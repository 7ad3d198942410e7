package onnx

import (
	"math"
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Short names for the formulas below.
var (
	add, sub, mul, div = tensor.Add.Of, tensor.Sub.Of, tensor.Mul.Of, tensor.Div.Of
	where              = tensor.Where.Of
	zero, one          = tensor.Scalar(0), tensor.Scalar(1)
)

// unary adds an op that is a formula in one value.
func unary(name string, formula func(c *call, x *tensor.Tensor) *tensor.Tensor) {
	define(name, func(c *call) *value { return c.input(0).like(formula(c, c.input(0).t)) })
}

func (c *call) setting(name string, otherwise float32) *tensor.Tensor {
	return number(c.float(name, otherwise))
}

func positive(x *tensor.Tensor) *tensor.Tensor { return tensor.Greater.Of(x, zero) }

func init() {
	for name, f := range map[string]tensor.Function{"Abs": tensor.Abs, "Neg": tensor.Neg, "Sign": tensor.Sign, "Sqrt": tensor.Sqrt, "Exp": tensor.Exp,
		"Log": tensor.Log, "Tanh": tensor.Tanh, "Sigmoid": tensor.Sigmoid, "Relu": tensor.ReLU, "Sin": ops.Sin, "Cos": ops.Cos, "Acos": ops.Acos,
		"Erf": ops.Erf, "Log1p": ops.Log1p, "Floor": ops.Floor, "Ceil": ops.Ceil, "Round": ops.Round, "Softplus": ops.Softplus} {
		unary(name, func(_ *call, x *tensor.Tensor) *tensor.Tensor { return f.Of(x) })
	}
	unary("Reciprocal", func(_ *call, x *tensor.Tensor) *tensor.Tensor { return div(one, x) })
	unary("Expm1", func(_ *call, x *tensor.Tensor) *tensor.Tensor { // ELU is that below 0
		return where(positive(x), mul(tensor.Exp.Of(x), tensor.Neg.Of(ops.ELU.Of(tensor.Neg.Of(x)))), ops.ELU.Of(x))
	})
	unary("Tan", func(_ *call, x *tensor.Tensor) *tensor.Tensor { return div(ops.Sin.Of(x), ops.Cos.Of(x)) })
	unary("Not", func(_ *call, x *tensor.Tensor) *tensor.Tensor { return tensor.Equal.Of(x, zero) })
	define("IsNaN", func(c *call) *value { return combined(boolType, tensor.NotEqual.Of, c.input(0), c.input(0)) })
	define("IsInf", func(c *call) *value {
		x, found := c.input(0), zero
		for sign, name := range []string{"detect_positive", "detect_negative"} {
			found = add(found, mul(tensor.Equal.Of(x.t, number(math.Inf(-sign))), number(float32(c.int(name, 1)))))
		}
		return valueOf(boolType, found, x.axes)
	})
	define("Identity", func(c *call) *value { return c.any(0) })
	operators["Dropout"] = func(c *call) []*value {
		c.since(7) // before which it trained by default
		c.ignore("ratio", "seed")
		if firstOr(c.numbers(2, ""), 0) != 0 && firstOr(c.numbers(1, ""), 0.5) != 0 {
			tensor.Failf("%w: dropout in training; call model.eval() before exporting it", errSetting)
		}
		return []*value{c.input(0), filled(boolType, 1, c.input(0).sizes...)}
	}
	define("Cast", func(c *call) *value { return c.cast(elementType(c.int("to", 0)).check()) })
	define("CastLike", func(c *call) *value { return c.cast(c.any(1).kind) })
	define("Clip", clip)
}

func init() {
	unary("Softsign", func(_ *call, x *tensor.Tensor) *tensor.Tensor { return div(x, add(one, tensor.Abs.Of(x))) })
	unary("Mish", func(_ *call, x *tensor.Tensor) *tensor.Tensor { return mul(x, tensor.Tanh.Of(ops.Softplus.Of(x))) })
	unary("Swish", func(c *call, x *tensor.Tensor) *tensor.Tensor {
		return mul(x, tensor.Sigmoid.Of(scaled(x, c.float("alpha", 1))))
	})
	unary("Gelu", func(c *call, x *tensor.Tensor) *tensor.Tensor {
		if c.choice("approximate", "none", "tanh") == "tanh" {
			return ops.GELUTanh.Of(x)
		}
		return ops.GELU.Of(x)
	})
	unary("LeakyRelu", func(c *call, x *tensor.Tensor) *tensor.Tensor {
		return ops.LeakyReLU(x, float64(c.float("alpha", 0.01)))
	})
	unary("ThresholdedRelu", func(c *call, x *tensor.Tensor) *tensor.Tensor {
		return where(tensor.Greater.Of(x, c.setting("alpha", 1)), x, zero)
	})
	unary("Elu", func(c *call, x *tensor.Tensor) *tensor.Tensor { return elu(x, c.float("alpha", 1)) })
	unary("Selu", func(c *call, x *tensor.Tensor) *tensor.Tensor {
		return scaled(elu(x, c.float("alpha", 1.6732632)), c.float("gamma", 1.050701))
	})
	unary("Celu", func(c *call, x *tensor.Tensor) *tensor.Tensor {
		alpha := c.float("alpha", 1)
		return scaled(ops.ELU.Of(scaled(x, 1/alpha)), alpha)
	})
	unary("HardSigmoid", func(c *call, x *tensor.Tensor) *tensor.Tensor {
		return ops.Clamp(add(scaled(x, c.float("alpha", 0.2)), c.setting("beta", 0.5)), zero, one)
	})
	unary("HardSwish", func(_ *call, x *tensor.Tensor) *tensor.Tensor {
		return mul(x, ops.Clamp(add(scaled(x, 1.0/6), number(0.5)), zero, one))
	})
	define("PRelu", func(c *call) *value {
		c.since(7)
		ts, axes := aligned(c.input(0), c.input(1))
		return valueOf(c.input(0).kind, where(positive(ts[0]), ts[0], mul(ts[0], c.train(ts[1], c.input(1), "weight", new(float32(0.25))))), axes)
	})
}

func scaled(x *tensor.Tensor, factor float32) *tensor.Tensor {
	if factor == 1 {
		return x
	}
	return mul(x, number(factor))
}

func elu(x *tensor.Tensor, alpha float32) *tensor.Tensor {
	if alpha == 1 {
		return ops.ELU.Of(x)
	}
	return where(positive(x), x, scaled(ops.ELU.Of(x), alpha))
}

func truncated(x *tensor.Tensor) *tensor.Tensor {
	return where(positive(x), ops.Floor.Of(x), ops.Ceil.Of(x))
}

// wrapped keeps a byte's arithmetic within its range.
func wrapped(v *value) *value {
	if v.kind != uint8Type {
		return v
	}
	return v.like(sub(v.t, scaled(ops.Floor.Of(scaled(v.t, 1.0/256)), 256)))
}

func (c *call) cast(to elementType) *value {
	c.ignore("saturate", "round_mode") // these are for floats of 8 bits
	from := c.any(0)
	v := *from
	v.kind = to
	switch {
	case from.t == nil || to == from.kind || to.isFloat():
		return &v
	case to == boolType:
		return v.like(tensor.NotEqual.Of(v.t, zero))
	case from.kind.isFloat():
		return wrapped(v.like(truncated(v.t)))
	}
	return wrapped(&v)
}

// clip has the upper bound win, if the two cross.
func clip(c *call) *value {
	x := c.input(0)
	for i, beyond := range []tensor.Function{tensor.Less, tensor.Greater} {
		var bound *value
		if given := c.attribute([]string{"min", "max"}[i]).floats; c.has(1 + i) {
			bound = c.input(1 + i)
		} else if len(given) > 0 {
			bound = filled(x.kind, given[0])
		} else {
			continue
		}
		x = combined(x.kind, func(in ...*tensor.Tensor) *tensor.Tensor { return where(beyond.Of(in...), in[1], in[0]) }, x, bound)
	}
	return x
}

func init() {
	for name, f := range map[string]tensor.Function{"Equal": tensor.Equal, "Less": tensor.Less, "LessOrEqual": tensor.AtMost, "Greater": tensor.Greater,
		"GreaterOrEqual": tensor.AtLeast, "And": tensor.Mul, "Or": tensor.Maximum, "Xor": tensor.NotEqual} {
		define(name, func(c *call) *value { return combined(boolType, f.Of, c.input(0), c.input(1)) })
	}
	for name, f := range map[string]tensor.Function{"Max": tensor.Maximum, "Min": tensor.Minimum, "Sum": tensor.Add} {
		define(name, func(c *call) *value { return c.fold(f) })
	}
	define("Mean", func(c *call) *value {
		sum := c.fold(tensor.Add)
		return sum.like(div(sum.t, number(float32(len(c.in)))))
	})
	define("Where", func(c *call) *value { return combined(c.input(1).kind, where, c.input(0), c.input(1), c.input(2)) })
	define("Sub", func(c *call) *value { return wrapped(combined(c.input(0).kind, sub, c.input(0), c.input(1))) })
	define("Add", func(c *call) *value { return c.sum(c.input(0), c.input(1)) })
	define("Mul", func(c *call) *value {
		operands := []*value{c.input(0), c.input(1)}
		ts, axes := aligned(operands...)
		return wrapped(valueOf(operands[0].kind, fusedProduct(c.withWeights(ts, operands, 1)), axes))
	})
	define("Div", func(c *call) *value { return whole(combined(c.input(0).kind, fusedQuotient, c.input(0), c.input(1))) })
	define("Pow", func(c *call) *value { return whole(combined(c.input(0).kind, power, c.input(0), c.input(1))) })
	define("Mod", func(c *call) *value {
		return combined(c.input(0).kind, func(in ...*tensor.Tensor) *tensor.Tensor {
			x, y := in[0], in[1]
			times := truncated(div(x, y))
			rest := where(times, sub(x, mul(times, y)), x) // which has the sign of x
			if c.flag("fmod", false) {
				return rest
			}
			return where(tensor.Less.Of(mul(tensor.Sign.Of(rest), y), zero), add(rest, y), rest)
		}, c.input(0), c.input(1))
	})
}

// whole rounds a value towards 0 if its type has no fractions.
func whole(v *value) *value {
	if v.kind.isFloat() {
		return v
	}
	return v.like(truncated(v.t))
}

func power(in ...*tensor.Tensor) *tensor.Tensor {
	if isNumber(in[1], 3) {
		return mul(mul(in[0], in[0]), in[0])
	}
	return tensor.Pow.Of(in...)
}

func (c *call) fold(f tensor.Function) *value {
	c.spend(len(c.in))
	total := c.input(0)
	for _, v := range c.all()[1:] {
		total = combined(total.kind, f.Of, total, v)
	}
	return total
}

func (c *call) sum(operands ...*value) *value {
	if !operands[0].varies() || madeBy[ops.Conv](operands[1].t) && !madeBy[ops.Conv](operands[0].t) { // the kernels add to a layer that comes first
		slices.Reverse(operands)
	}
	if biased := c.fusedBias(operands[0], operands[1]); biased != nil {
		return biased
	}
	ts, axes := aligned(operands...)
	return wrapped(valueOf(operands[0].kind, add(c.withWeights(ts, operands, 0)...), axes))
}
