package ops

import (
	"math"

	"loupe/nn/tensor"
)

// Functions of package math.
const (
	Sin   tensor.Function = "sin"
	Cos   tensor.Function = "cos"
	Acos  tensor.Function = "acos"
	Erf   tensor.Function = "erf"
	Log1p tensor.Function = "log1p"
	Floor tensor.Function = "floor"
	Ceil  tensor.Function = "ceil"
	Round tensor.Function = "round"
)

func init() {
	define := func(f tensor.Function, doc string, value func(float64) float64, derivative func(x, y *Tensor) *Tensor) {
		d := tensor.Definition{Doc: doc, Inputs: 1, Value: tensor.Unary(value)}
		if derivative != nil {
			d.Slopes = tensor.Times(derivative)
		}
		tensor.Define(f, d)
	}
	define(Sin, "Takes the sine of each value, in radians.", math.Sin, func(x, _ *Tensor) *Tensor { return Cos.Of(x) })
	define(Cos, "Takes the cosine of each value, in radians.", math.Cos, func(x, _ *Tensor) *Tensor { return tensor.Neg.Of(Sin.Of(x)) })
	define(Acos, "Gives the angle, in radians, that has each value as its cosine.", math.Acos,
		func(_, y *Tensor) *Tensor { return tensor.Div.Of(number(-1), Sin.Of(y)) })
	define(Erf, "Takes the error function of each value.", math.Erf,
		func(x, _ *Tensor) *Tensor {
			return tensor.Mul.Of(density(tensor.Mul.Of(x, number(math.Sqrt2))), number(2*math.Sqrt2))
		})
	define(Log1p, "Takes log(1 + x), accurately where x is small.", math.Log1p,
		func(x, _ *Tensor) *Tensor { return tensor.Div.Of(number(1), tensor.Add.Of(x, number(1))) })
	define(Floor, "Rounds each value down.", math.Floor, nil)
	define(Ceil, "Rounds each value up.", math.Ceil, nil)
	define(Round, "Rounds each value to the nearest whole number, and halves to the even one.", math.RoundToEven, nil)
}
