package tensor

import (
	"math"

	"loupe/nn/cpu/kernel"
)

// The functions of arithmetic. Each is within 4e-7 of the true value, relative.
const (
	Add     Function = "add"
	Sub     Function = "sub"
	Mul     Function = "mul"
	Div     Function = "div"
	Pow     Function = "pow"
	Neg     Function = "neg"
	Abs     Function = "abs"
	Sign    Function = "sign"
	Sqrt    Function = "sqrt"
	Exp     Function = "exp"
	Log     Function = "log"
	Tanh    Function = "tanh"
	Sigmoid Function = "sigmoid"
	ReLU    Function = "relu"

	constant Function = "detach"
)

func copied(dst, x, _, _ []float32) { copy(dst, x) }

// Adding minusZero changes nothing.
var minusZero = math.Float32frombits(1 << 31)

// affine is (x + shift) scale.
func affine(shift, scale float32) Lanes { return Kernel(kernel.Affine, shift, scale) }

// Unary adapts a function of package math as a Definition's Value.
func Unary(f func(float64) float64) func(x, _, _ float64) float64 {
	return func(x, _, _ float64) float64 { return f(x) }
}

// Times makes the Slopes of a function of x from its derivative, which also gets its value y.
func Times(derivative func(x, y *Tensor) *Tensor) []Slope {
	return []Slope{func(grad, out *Tensor, in []*Tensor) *Tensor { return Mul.Of(grad, derivative(in[0], out)) }}
}

func same(grad, _ *Tensor, _ []*Tensor) *Tensor    { return grad }
func negated(grad, _ *Tensor, _ []*Tensor) *Tensor { return Neg.Of(grad) }

func init() {
	Define(Add, Definition{Inputs: 2, Value: func(x, y, _ float64) float64 { return x + y }, Lanes: Kernel(kernel.Add), Slopes: []Slope{same, same}})
	Define(Sub, Definition{Inputs: 2, Value: func(x, y, _ float64) float64 { return x - y }, Lanes: Kernel(kernel.Sub), Slopes: []Slope{same, negated}})
	Define(Mul, Definition{Inputs: 2, Value: func(x, y, _ float64) float64 { return x * y }, Lanes: Kernel(kernel.Mul), Slopes: []Slope{
		func(grad, _ *Tensor, in []*Tensor) *Tensor { return Mul.Of(grad, in[1]) },
		func(grad, _ *Tensor, in []*Tensor) *Tensor { return Mul.Of(grad, in[0]) },
	}})
	Define(Div, Definition{Inputs: 2, Positive: true, Value: func(x, y, _ float64) float64 { return x / y }, Lanes: Kernel(kernel.Div), Slopes: []Slope{
		func(grad, _ *Tensor, in []*Tensor) *Tensor { return Div.Of(grad, in[1]) },
		func(grad, out *Tensor, in []*Tensor) *Tensor { return Neg.Of(Mul.Of(Div.Of(grad, in[1]), out)) },
	}})
	Define(Pow, Definition{Inputs: 2, Positive: true, Value: func(x, y, _ float64) float64 { return math.Pow(x, y) }, Slopes: []Slope{
		func(grad, _ *Tensor, in []*Tensor) *Tensor {
			lower := Where.Of(in[1], Sub.Of(in[1], Scalar(1)), Scalar(0)) // x^0 is flat, even at 0
			return Mul.Of(Mul.Of(grad, in[1]), Pow.Of(in[0], lower))
		},
		func(grad, out *Tensor, in []*Tensor) *Tensor {
			return Mul.Of(Mul.Of(grad, out), Log.Of(Where.Of(in[0], in[0], Scalar(1)))) // and so is 0^y
		},
	}})
	Define(Neg, Definition{Inputs: 1, Value: func(x, _, _ float64) float64 { return -x }, Lanes: affine(minusZero, -1), Slopes: []Slope{negated}})
	Define(constant, Definition{Inputs: 1, Value: func(x, _, _ float64) float64 { return x }, Lanes: copied})
}

func init() {
	Define(Abs, Definition{Doc: "Takes the absolute value of each value.", Inputs: 1, Value: Unary(math.Abs), Lanes: Kernel(kernel.Abs),
		Slopes: Times(func(x, _ *Tensor) *Tensor { return Sign.Of(x) })})
	Define(Sign, Definition{Doc: "Gives -1, 0 or 1, by the sign of each value.", Inputs: 1, Value: Unary(func(x float64) float64 {
		if x == 0 || math.IsNaN(x) {
			return x
		}
		return math.Copysign(1, x)
	})})
	Define(Sqrt, Definition{Doc: "Takes the square root of each value.", Inputs: 1, Positive: true, Value: Unary(math.Sqrt), Lanes: Kernel(kernel.Sqrt),
		Slopes: Times(func(_, y *Tensor) *Tensor { return Div.Of(Scalar(0.5), y) })})
	Define(Exp, Definition{Doc: "Takes the exponential of each value.", Inputs: 1, Value: Unary(math.Exp), Lanes: Kernel(kernel.WholeExp),
		Slopes: Times(func(_, y *Tensor) *Tensor { return y })})
	Define(Log, Definition{Doc: "Takes the natural logarithm of each value.", Inputs: 1, Positive: true, Value: Unary(math.Log), Lanes: Kernel(kernel.Log),
		Slopes: []Slope{func(grad, _ *Tensor, in []*Tensor) *Tensor { return Div.Of(grad, in[0]) }}})
	Define(Tanh, Definition{Doc: "Takes the hyperbolic tangent of each value.", Inputs: 1, Value: Unary(math.Tanh), Lanes: Kernel(kernel.WholeTanh),
		Slopes: Times(func(x, _ *Tensor) *Tensor { return Mul.Of(Scalar(4), logisticSlope(Add.Of(x, x))) })})
	Define(Sigmoid, Definition{Doc: "Takes the logistic function of each value.", Inputs: 1, Lanes: Kernel(kernel.Sigmoid),
		Value:  Unary(func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }),
		Slopes: Times(func(x, _ *Tensor) *Tensor { return logisticSlope(x) })})
	Define(ReLU, Definition{Doc: "Takes the positive part of each value.", Inputs: 1, Lanes: Kernel(kernel.ReLU),
		Value: Unary(func(x float64) float64 { return max(x, 0) }),
		Slopes: []Slope{func(grad, _ *Tensor, in []*Tensor) *Tensor {
			return Where.Of(Greater.Of(in[0], Scalar(0)), grad, Scalar(0))
		}}})
}

// logisticSlope is y (1 - y), in a form that does not cancel where y is near 1.
func logisticSlope(x *Tensor) *Tensor { return Mul.Of(Sigmoid.Of(x), Sigmoid.Of(Neg.Of(x))) }
