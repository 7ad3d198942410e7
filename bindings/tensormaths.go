package bindings

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/internal/suggest"
	"loupe/nn/symbolic"
	"loupe/nn/tensor"
)

// A Lua tensor holds a *tensor.Tensor, or inside a metric a *symbolic.Expr. Its
// methods treat both as expressions. Nothing else takes the second kind, so a
// gradient is never dropped unasked.

var errSymbolic = errors.New("this tensor is symbolic, and its gradient would be lost here; use the tensor methods, or :detach() to take its values")

func exprOf(self any) *symbolic.Expr {
	if e, ok := self.(*symbolic.Expr); ok {
		return e
	}
	return symbolic.Constant(self.(*tensor.Tensor))
}

func valueOf(self any) *tensor.Tensor { return exprOf(self).Value() }

var anExpr = either("a tensor or a number", object[*symbolic.Expr](""),
	mapped(anOperand, func(_ *Runtime, t *tensor.Tensor) (any, error) { return symbolic.Constant(t), nil }))

func (r *Runtime) symbol(e *symbolic.Expr) lua.LValue {
	return &lua.LUserData{Value: e, Metatable: r.metatables[reflect.TypeFor[*tensor.Tensor]()], Env: r.state.Env}
}

// exprResult is tensorResult, but for a symbolic tensor, which never becomes a number.
func (c *call) exprResult(e *symbolic.Expr, err error) any {
	if c.check(err); e.Varies() {
		return c.symbol(e)
	}
	return c.tensorResult(e.Value(), nil)
}

func (c *call) rearranged(move func(t *tensor.Tensor) (*tensor.Tensor, error)) any {
	return c.exprResult(exprOf(c.self).Rearrange(move))
}

func (c *call) operand(i int) *symbolic.Expr {
	arg, err := param{"each operand", anExpr, required, ""}.read(c.Runtime, c.L.Get(i))
	c.check(err)
	return arg.value.(*symbolic.Expr)
}

const aSmallTensor = "local t = nn.tensor({ { 1, -2, 3 }, { 4, 5, -6 } }, { \"batch\", \"channel\" })\n"

func tensorClass() class {
	arithmetic := func(op symbolic.Binary) func(*call) any {
		return func(c *call) any { return c.exprResult(op.Of(c.operand(1), c.operand(2))) }
	}
	return class{
		name: "tensor", goType: reflect.TypeFor[*tensor.Tensor](),
		doc: `An array of float32 values with named axes, indexed from 0. No operation changes one.
The operators + - * / ^ take tensors and numbers. They match axes by name, and repeat an operand along any axis that it lacks.
A result with no axes is a Lua number. Tensors with the same axes and values are equal under ==.
Inside a metric, the outputs and cached sites are symbolic, and so is all that is computed from them, even with no axes.`,
		indexHint: "; index it by axis name, as in t:at{ batch = 0 }, or use t:totable()",
		text: func(self any) string {
			if exprOf(self).Varies() {
				return valueOf(self).String() + ", symbolic"
			}
			return valueOf(self).String()
		},
		operators: map[string]func(*call) any{
			"__add": arithmetic(symbolic.Add), "__sub": arithmetic(symbolic.Sub),
			"__mul": arithmetic(symbolic.Mul), "__div": arithmetic(symbolic.Div), "__pow": arithmetic(symbolic.Pow),
			"__unm": func(c *call) any { return c.exprResult(symbolic.Neg.Of(c.operand(1))) },
			"__eq": func(c *call) any {
				a := c.operand(1).Value()
				b, err := c.operand(2).Value().Permute(a.Axes()...)
				return err == nil && slices.Equal(a.Shape(), b.Shape()) && slices.Equal(a.Floats(), b.Floats())
			},
			"__len": func(c *call) any {
				c.fail(`say which axis, as in t:size("batch")`)
				return nil
			},
		},
		fields: []field{
			{"axes", "the names of the axes, as a list", func(self any) any { return valueOf(self).Axes() }},
			{"shape", "their sizes, as a list", func(self any) any { return valueOf(self).Shape() }},
		},
		methods: slices.Concat(tensorReadings(), tensorViews(), tensorMaths()),
	}
}

func tensorReadings() []function {
	return []function{
		{
			name:    "tensor:totable",
			doc:     "Copies the values into nested lists, which count from 1. Each text's list is as long as that text.",
			returns: "a list",
			example: aSmallTensor + "print(t:totable()[2][1])",
			run:     func(c *call) any { return c.result(c.listed(c.tensor())) },
		},
		{
			name:    "tensor:size",
			args:    []param{{"axis", aString, nil, "by default all of them"}},
			doc:     "Counts the values along an axis.",
			returns: "a number",
			example: aSmallTensor + "print(t:size(\"channel\"), t:size())",
			run: func(c *call) any {
				t, axis := valueOf(c.self), c.text("axis")
				if !c.given("axis") {
					return t.Len()
				} else if !slices.Contains(t.Axes(), axis) {
					c.fail("%s has no axis %q%s", t.Describe(), axis, suggest.Hint(axis, t.Axes()))
				}
				return t.Size(axis)
			},
		},
		{
			name:    "tensor:detach",
			doc:     "Gives a symbolic tensor's values as an ordinary tensor, through which no gradient passes.",
			returns: "a tensor, or a number if it has no axes",
			example: aSmallTensor + "print(t:detach() == t)",
			run:     func(c *call) any { return c.tensorResult(valueOf(c.self), nil) },
		},
	}
}

func tensorViews() []function {
	return []function{
		{
			name: "tensor:at",
			args: []param{{"indices", mapOf[any]("a table of axis = index", either("a whole number, or a list of them",
				aCoordinate, listOf[int]("", aCoordinate))), required, "one index drops its axis; a list keeps it"}},
			doc:     "Picks by index, counting from 0. A negative position counts from each text's end.",
			returns: "a tensor, or a number if no axis is left",
			example: aSmallTensor + "print(t:at{ batch = 0, channel = 2 })\nprint(t:at{ channel = { 0, 2 } })",
			run: func(c *call) any {
				picks := get[[]named[any]](c, "indices")
				if i := slices.IndexFunc(picks, func(p named[any]) bool { return p.name == "batch" }); i > 0 {
					picks[0], picks[i] = picks[i], picks[0] // positions then need only suit the texts chosen
				}
				return c.rearranged(func(t *tensor.Tensor) (_ *tensor.Tensor, err error) {
					for i := 0; i < len(picks) && err == nil; i++ {
						if index, one := picks[i].value.(int); one {
							t, err = t.Select(picks[i].name, index)
						} else {
							t, err = t.Take(picks[i].name, picks[i].value.([]int))
						}
					}
					return t, err
				})
			},
		},
		{
			name: "tensor:pick",
			args: []param{
				{"axis", aString, required, "the axis to drop"},
				{"indices", listOf[int]("a list of whole numbers", aCoordinate), required, "one for each example of the batch"},
			},
			doc:     "Picks a different index for each example, such as the logit of its own answer.",
			returns: "a tensor",
			example: aSmallTensor + "print(t:pick(\"channel\", { 2, 0 }))",
			run:     func(c *call) any { return c.exprResult(exprOf(c.self).Pick(c.text("axis"), get[[]int](c, "indices"))) },
		},
		{
			name: "tensor:slice",
			args: []param{
				{"axis", aString, required, "which axis"},
				{"from", anIndex, required, "the first index kept"},
				{"to", anIndex, required, "the first index left out"},
			},
			doc:     "Keeps a range of an axis.",
			returns: "a tensor",
			example: aSmallTensor + "print(t:slice(\"channel\", 0, 2))",
			run: func(c *call) any {
				return c.rearranged(func(t *tensor.Tensor) (*tensor.Tensor, error) {
					return t.Slice(c.text("axis"), c.int("from"), c.int("to"))
				})
			},
		},
		{
			name:    "tensor:permute",
			args:    []param{{"axes", someAxes, required, "every axis, in the new order"}},
			doc:     "Reorders the axes.",
			returns: "a tensor",
			example: aSmallTensor + "print(t:permute{ \"channel\", \"batch\" })",
			run: func(c *call) any {
				return c.rearranged(func(t *tensor.Tensor) (*tensor.Tensor, error) { return t.Permute(c.texts("axes")...) })
			},
		},
		{
			name:    "tensor:rename",
			args:    []param{{"axis", aString, required, "the old name"}, {"name", aString, required, "the new one"}},
			doc:     "Renames an axis.",
			returns: "a tensor",
			example: aSmallTensor + "print(t:rename(\"channel\", \"feature\"))",
			run: func(c *call) any {
				return c.rearranged(func(t *tensor.Tensor) (*tensor.Tensor, error) { return t.Rename(c.text("axis"), c.text("name")) })
			},
		},
	}
}

func tensorMaths() []function {
	reduction := func(name, what string, how tensor.Reduction) function {
		return function{
			name:    "tensor:" + name,
			args:    []param{{"axes", someAxes, nil, "by default all of them"}},
			doc:     "Takes the " + what + " along axes, and drops them.",
			returns: "a tensor, or a number if no axis is left",
			example: aSmallTensor + fmt.Sprintf("print(t:%s(), t:%[1]s(\"batch\"))", name),
			run: func(c *call) any {
				e := exprOf(c.self)
				if c.given("axes") {
					return c.exprResult(e.Reduce(how, c.texts("axes")...))
				} else if !e.Varies() {
					return e.Value().Total(how)
				}
				return c.exprResult(e.Reduce(how, e.Value().Axes()...))
			},
		}
	}
	elementwise := func(name, what string, f func(*symbolic.Expr) (*symbolic.Expr, error)) function {
		return function{
			name:    "tensor:" + name,
			doc:     "Takes the " + what + " of each value.",
			returns: "a tensor",
			example: fmt.Sprintf("print(nn.tensor{ 1, 4 }:%s())", name),
			run:     func(c *call) any { return c.exprResult(f(exprOf(c.self))) },
		}
	}
	along := func(name, doc string, f func(*symbolic.Expr, string) (*symbolic.Expr, error)) function {
		return function{
			name:    "tensor:" + name,
			args:    []param{{"axis", aString, nil, "by default the last"}},
			doc:     doc,
			returns: "a tensor, or a number if no axis is left",
			example: aSmallTensor + fmt.Sprintf("print(t:%s(\"channel\"))", name),
			run: func(c *call) any {
				axis := c.text("axis")
				if axes := valueOf(c.self).Axes(); !c.given("axis") && len(axes) > 0 {
					axis = axes[len(axes)-1]
				}
				return c.exprResult(f(exprOf(c.self), axis))
			},
		}
	}
	return []function{
		reduction("sum", "sum", tensor.Sum), reduction("mean", "mean", tensor.Mean), reduction("norm", "Euclidean norm", tensor.Norm),
		reduction("max", "maximum", tensor.Max), reduction("min", "minimum", tensor.Min),
		along("argmax", "Gives the index of the first maximum along an axis, counting from 0.", func(e *symbolic.Expr, axis string) (*symbolic.Expr, error) {
			indices, err := e.Value().Argmax(axis)
			return symbolic.Constant(indices), err
		}),
		along("softmax", "Turns logits into probabilities along an axis.", (*symbolic.Expr).Softmax),
		along("log_softmax", "Turns logits into log probabilities along an axis, without underflow.", (*symbolic.Expr).LogSoftmax),
		elementwise("abs", "absolute value", symbolic.Abs.Of), elementwise("sqrt", "square root", symbolic.Sqrt.Of),
		elementwise("exp", "exponential", symbolic.Exp.Of), elementwise("log", "natural logarithm", symbolic.Log.Of),
		elementwise("relu", "positive part", (*symbolic.Expr).ReLU), elementwise("tanh", "hyperbolic tangent", symbolic.Tanh.Of),
		elementwise("sigmoid", "logistic function", symbolic.Sigmoid.Of),
	}
}
