package bindings

import (
	"fmt"
	"math"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// functionMethod offers an elementwise function of the op table.
func functionMethod(f tensor.Function) function {
	method := function{name: "tensor:" + string(f), doc: f.Definition().Doc, returns: "a tensor",
		example: fmt.Sprintf("print(nn.tensor{ 0.25, 1 }:%s())", f),
		run:     func(c *call) any { return c.do(f) }}
	if f.Definition().Inputs == 2 {
		method.args = []param{{"other", anyOperand, required, "matched by axis name"}}
		method.example = fmt.Sprintf("print(nn.tensor{ 1, 2, 3 }:%s(2))", f)
		method.run = func(c *call) any { return c.do(f, c.tensorArgument("other")) }
	}
	return method
}

func tensorElementwise() (methods []function) {
	for _, f := range tensor.Functions() {
		if f.Definition().Doc != "" {
			methods = append(methods, functionMethod(f))
		}
	}
	return append(methods, function{
		name:    "tensor:leaky_relu",
		args:    []param{{"slope", aNumber, 0.01, "for the values that are not positive"}},
		doc:     "Scales down the negative values.",
		returns: "a tensor",
		example: "print(nn.tensor{ -1, 1 }:leaky_relu(0.2))",
		run:     func(c *call) any { return tensorOrNumber(ops.LeakyReLU(c.tensor(), c.number("slope"))) },
	}, function{
		name:    "tensor:clamp",
		args:    []param{{"min", anyOperand, nil, "the lowest value let through"}, {"max", anyOperand, nil, "the highest"}},
		doc:     "Keeps values within bounds.",
		returns: "a tensor",
		example: aSmallTensor + "print(t:clamp(0, 4))",
		run: func(c *call) any {
			bound := func(name string, sign int) *tensor.Tensor {
				if c.given(name) {
					return c.tensorArgument(name)
				}
				return tensor.Scalar(float32(math.Inf(sign)))
			}
			return tensorOrNumber(ops.Clamp(c.tensor(), bound("min", -1), bound("max", 1)))
		},
	}, function{
		name:    "tensor:isnan",
		doc:     "Gives 1 where a value is NaN, and 0 elsewhere.",
		returns: "a tensor",
		example: "print(nn.tensor{ -1, 1 }:sqrt():isnan())",
		run:     func(c *call) any { return c.do(tensor.NotEqual, c.tensor()) },
	})
}

var (
	axesArgument = param{"axes", someAxes, nil, "by default all of them"}
	axisArgument = param{"axis", aString, nil, "by default the last"}
)

// axes reads an axesArgument.
func (c *call) axes() []string {
	if c.given("axes") {
		return c.texts("axes")
	}
	return c.tensor().Axes()
}

// axis reads an axisArgument.
func (c *call) axis() string {
	if axes := c.tensor().Axes(); !c.given("axis") && len(axes) > 0 {
		return axes[len(axes)-1]
	}
	return c.text("axis")
}

func reducing(name, what string, options []param, run func(*call) any) function {
	return function{name: "tensor:" + name, args: []param{axesArgument}, options: options, run: run, returns: tensorOrNumberDoc,
		doc:     "Takes the " + what + " along axes, and drops them.",
		example: aSmallTensor + fmt.Sprintf(`print(t:%s(), t:%[1]s("batch"))`, name)}
}

func tensorReductions() []function {
	reduction := func(name, what string, how tensor.Reduction) function {
		return reducing(name, what, nil, func(c *call) any {
			if !c.given("axes") && valuesOnly(c.tensor()) == nil {
				return c.tensor().Total(how) // in float64
			}
			return c.do(tensor.Reduce{How: how, Axes: c.axes()})
		})
	}
	spread := func(name, what string, f func(*tensor.Tensor, []string, int) *tensor.Tensor) function {
		correction := param{"correction", anIndex, 1, "taken from the number of values: 1 as in PyTorch, or 0 as in NumPy"}
		return reducing(name, what, []param{correction}, func(c *call) any { return tensorOrNumber(f(c.tensor(), c.axes(), c.int("correction"))) })
	}
	share := between(0, 1)
	return []function{
		reduction("sum", "sum", tensor.Sum), reduction("mean", "mean", tensor.Mean), reduction("norm", "Euclidean norm", tensor.Norm),
		reduction("max", "maximum", tensor.Max), reduction("min", "minimum", tensor.Min),
		spread("var", "variance", ops.Variance), spread("std", "standard deviation", ops.Deviation),
		reducing("logsumexp", "logarithm of the sum of exponentials", nil, func(c *call) any { return tensorOrNumber(ops.LogSumExp(c.tensor(), c.axes()...)) }),
		reducing("median", "median", nil, func(c *call) any { return tensorOrNumber(ops.Quantile(c.tensor(), c.axes(), tensor.Scalar(0.5))) }),
		{
			name: "tensor:quantile",
			args: []param{{"shares", either("a number from 0 to 1, or a list of them", share, listOf[float64]("", share)), required,
				"a list adds the axis quantile"}, axesArgument},
			doc:     "Takes quantiles along axes, and drops them. It interpolates between values, as NumPy does.",
			returns: tensorOrNumberDoc,
			example: aSmallTensor + `print(t:quantile(0.9), t:quantile({ 0.25, 0.75 }, "channel"))`,
			run: func(c *call) any {
				list, several := get[any](c, "shares").([]float64)
				if !several {
					return tensorOrNumber(ops.Quantile(c.tensor(), c.axes(), tensor.Scalar(float32(c.number("shares")))))
				}
				shares := tensor.Must(tensor.From(each(list, func(v float64) float32 { return float32(v) }), []string{"quantile"}, []int{len(list)}))
				return ops.Quantile(c.tensor(), c.axes(), shares)
			},
		},
	}
}

func tensorOrdering() []function {
	along := func(name, doc string, run func(*call) any) function {
		return function{name: "tensor:" + name, args: []param{axisArgument}, doc: doc, returns: tensorOrNumberDoc, run: run,
			example: aSmallTensor + fmt.Sprintf(`print(t:%s("channel"))`, name)}
	}
	sorted := func(c *call, op ops.Argsort) any {
		values, indices := op.Sort(c.tensor())
		return several{values, indices}
	}
	return []function{
		along("argmax", "Gives the index of the first maximum along an axis, counting from 0.", func(c *call) any {
			return tensorOrNumber(tensor.Do(tensor.Argmax{Axis: c.axis()}, c.tensor().Detach()))
		}),
		along("argmin", "Gives the index of the first minimum along an axis, counting from 0.", func(c *call) any {
			return tensorOrNumber(tensor.Do(tensor.Argmax{Axis: c.axis()}, tensor.Neg.Of(c.tensor().Detach())))
		}),
		along("softmax", "Turns logits into probabilities along an axis.", func(c *call) any { return c.do(tensor.SoftmaxAlong{Axis: c.axis()}) }),
		along("log_softmax", "Turns logits into log probabilities along an axis, without underflow.", func(c *call) any {
			return c.do(tensor.SoftmaxAlong{Axis: c.axis(), Log: true})
		}),
		along("cumsum", "Gives the running sums along an axis.", func(c *call) any { return c.do(ops.Cumsum{Axis: c.axis()}) }),
		{
			name:    "tensor:sort",
			args:    []param{axisArgument},
			options: []param{{"descending", aFlag, false, "puts the greatest first"}},
			doc:     "Sorts along an axis. Equal values keep their order, and NaN counts as the greatest.",
			returns: "the values, and the indices that they had",
			example: aSmallTensor + `print(t:sort("channel", { descending = true }))`,
			run:     func(c *call) any { return sorted(c, ops.Argsort{Axis: c.axis(), Descending: c.flag("descending")}) },
		},
		{
			name:    "tensor:topk",
			args:    []param{{"k", aCount, required, "how many"}, axisArgument},
			options: []param{{"largest", aFlag, true, "false takes the least"}},
			doc:     "Keeps the greatest values along an axis, in order.",
			returns: "the values, and the indices that they had",
			example: aSmallTensor + `print(t:topk(2, "channel"))`,
			run: func(c *call) any {
				return sorted(c, ops.Argsort{Axis: c.axis(), Descending: c.flag("largest"), First: c.int("k")})
			},
		},
	}
}
