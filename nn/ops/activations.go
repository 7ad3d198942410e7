package ops

import (
	"math"

	"loupe/nn/cpu/kernel"
	"loupe/nn/tensor"
)

// Activation functions, beside tensor.ReLU, tensor.Tanh and tensor.Sigmoid.
const (
	SiLU     tensor.Function = "silu"
	GELU     tensor.Function = "gelu"
	GELUTanh tensor.Function = "gelu_tanh"
	Softplus tensor.Function = "softplus"
	ELU      tensor.Function = "elu"
)

// swish defines x sigmoid(x (a + b x²)).
func swish(f tensor.Function, doc string, a, b float64) {
	tensor.Define(f, tensor.Definition{Doc: doc, Inputs: 1, Lanes: tensor.Kernel(kernel.Swish, float32(a), float32(b)),
		Value: tensor.Unary(func(x float64) float64 { return x / (1 + math.Exp(-x*(a+b*x*x))) }),
		Slopes: tensor.Times(func(x, y *Tensor) *Tensor {
			cubic := tensor.Mul.Of(tensor.Mul.Of(x, x), number(b))
			gate := tensor.Sigmoid.Of(tensor.Mul.Of(x, tensor.Add.Of(number(a), cubic)))
			inner := tensor.Add.Of(number(a), tensor.Mul.Of(cubic, number(3)))
			return tensor.Add.Of(gate, tensor.Mul.Of(tensor.Mul.Of(y, tensor.Sub.Of(number(1), gate)), inner))
		})})
}

// density is that of the standard normal.
func density(x *Tensor) *Tensor {
	return tensor.Mul.Of(tensor.Exp.Of(tensor.Mul.Of(tensor.Mul.Of(x, x), number(-0.5))), number(1/math.Sqrt2/math.SqrtPi))
}

func init() {
	swish(SiLU, "Takes x times its logistic function.", 1, 0)
	swish(GELUTanh, "Takes GPT-2's approximation of GELU.", 2*math.Sqrt2/math.SqrtPi, 0.044715*2*math.Sqrt2/math.SqrtPi)
	tensor.Define(GELU, tensor.Definition{Doc: "Takes x times the chance that a standard normal value is below it.", Inputs: 1, Lanes: tensor.Kernel(kernel.GELU),
		Value: tensor.Unary(func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }),
		Slopes: tensor.Times(func(x, _ *Tensor) *Tensor {
			below := tensor.Mul.Of(tensor.Add.Of(Erf.Of(tensor.Mul.Of(x, number(1/math.Sqrt2))), number(1)), number(0.5))
			return tensor.Add.Of(below, tensor.Mul.Of(x, density(x)))
		})})
	tensor.Define(Softplus, tensor.Definition{Doc: "Takes log(1 + exp(x)), without overflow.", Inputs: 1,
		Value:  tensor.Unary(func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }),
		Slopes: tensor.Times(func(x, _ *Tensor) *Tensor { return tensor.Sigmoid.Of(x) })})
	tensor.Define(ELU, tensor.Definition{Doc: "Takes x where it is positive, and exp(x) - 1 elsewhere.", Inputs: 1,
		Value:  tensor.Unary(func(x float64) float64 { return max(x, 0) + math.Expm1(min(x, 0)) }),
		Slopes: tensor.Times(func(x, _ *Tensor) *Tensor { return tensor.Exp.Of(tensor.Minimum.Of(x, number(0))) })})
}

// LeakyReLU multiplies the values that are not positive by slope.
func LeakyReLU(x *Tensor, slope float64) *Tensor {
	return tensor.Where.Of(tensor.Greater.Of(x, number(0)), x, tensor.Mul.Of(x, number(slope)))
}
