package tensor

import "loupe/nn/cpu/kernel"

// Comparisons give 1 where they hold and 0 elsewhere, and have no gradient.
const (
	Greater  Function = "gt"
	AtLeast  Function = "ge"
	Less     Function = "lt"
	AtMost   Function = "le"
	Equal    Function = "eq"
	NotEqual Function = "ne"
)

const (
	// Where gives its second input where its first is not 0, and its third elsewhere.
	Where Function = "where"
	// Maximum is the greater of two inputs, which share the gradient of a tie.
	Maximum Function = "maximum"
	// Minimum is the lesser.
	Minimum Function = "minimum"
)

// comparison defines a function by what it gives where x > y, x = y, x < y, and either is NaN.
func comparison(f Function, words string, above, equal, below, unordered float32) {
	Define(f, Definition{Doc: "Gives 1 where a value is " + words + " the other, and 0 elsewhere.", Inputs: 2,
		Lanes: Kernel(kernel.Compare, above, equal, below, unordered),
		Value: func(x, y, _ float64) float64 {
			switch {
			case x > y:
				return float64(above)
			case x == y:
				return float64(equal)
			case x < y:
				return float64(below)
			}
			return float64(unordered)
		}})
}

func extreme(f Function, doc string, op kernel.Op, beats Function, value func(x, y, _ float64) float64) {
	slope := func(i int) Slope {
		return func(grad, _ *Tensor, in []*Tensor) *Tensor {
			return Mul.Of(grad, Where.Of(Equal.Of(in[0], in[1]), Scalar(0.5), beats.Of(in[i], in[1-i])))
		}
	}
	Define(f, Definition{Doc: doc, Inputs: 2, Value: value, Lanes: Kernel(op), Slopes: []Slope{slope(0), slope(1)}})
}

func init() {
	comparison(Greater, "greater than", 1, 0, 0, 0)
	comparison(AtLeast, "at least", 1, 1, 0, 0)
	comparison(Less, "less than", 0, 0, 1, 0)
	comparison(AtMost, "at most", 0, 1, 1, 0)
	comparison(Equal, "equal to", 0, 1, 0, 0)
	comparison(NotEqual, "not equal to", 1, 0, 1, 1)
	extreme(Maximum, "Takes the greater of each value and the other.", kernel.Greater, Greater, func(x, y, _ float64) float64 { return max(x, y) })
	extreme(Minimum, "Takes the lesser of each value and the other.", kernel.Lesser, Less, func(x, y, _ float64) float64 { return min(x, y) })
	Define(Where, Definition{Inputs: 3, Lanes: Kernel(kernel.Choose),
		Value: func(mask, yes, no float64) float64 {
			if mask != 0 {
				return yes
			}
			return no
		},
		Slopes: []Slope{
			nil,
			func(grad, _ *Tensor, in []*Tensor) *Tensor { return Where.Of(in[0], grad, Scalar(0)) },
			func(grad, _ *Tensor, in []*Tensor) *Tensor { return Where.Of(in[0], Scalar(0), grad) },
		}})
	masked := On(Where, "a 3, b 19", "b 19, c 2", "a 1, b 19")
	masked.In[0].Below = 2
	table.cases[string(Where)] = []Case{masked}
}
