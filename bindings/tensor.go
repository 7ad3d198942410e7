package bindings

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/internal/suggest"
	"loupe/nn/tensor"
)

// mostListed is the most values that become Lua numbers at once, about 1 GB.
const mostListed = 30_000_000

var (
	aTensor   = object[*tensor.Tensor]("a tensor")
	someAxes  = oneOrMore[string](kind{"an axis name", aString.convert})
	anOperand = either("a tensor or a number", aTensor,
		mapped(anyNumber, func(_ *Runtime, v float64) (any, error) {
			x, err := narrow(v)
			return tensor.Scalar(x), err
		}))
)

// narrow refuses a finite number that float32 would make infinite.
func narrow(v float64) (float32, error) {
	if math.Abs(v) > math.MaxFloat32 && !math.IsInf(v, 0) {
		return 0, fmt.Errorf("%g is too large for a tensor, which holds float32", v)
	}
	return float32(v), nil
}

func (c *call) tensor() *tensor.Tensor { return c.self.(*tensor.Tensor) }

// tensorResult returns t, as a number if it has no axes.
func (c *call) tensorResult(t *tensor.Tensor, err error) any {
	if c.check(err); len(t.Shape()) == 0 {
		return t.Floats()[0]
	}
	return t
}

// nested makes lists within lists from row-major data.
func (r *Runtime) nested(data []float32, shape []int) lua.LValue {
	if len(shape) == 0 {
		return lua.LNumber(data[0])
	}
	table := r.state.CreateTable(shape[0], 0)
	for i := range shape[0] {
		size := len(data) / shape[0]
		table.RawSetInt(i+1, r.nested(data[i*size:(i+1)*size], shape[1:]))
	}
	return table
}

func (r *Runtime) listed(t *tensor.Tensor) (lua.LValue, error) {
	if t.Len() > mostListed {
		return nil, fmt.Errorf("%s has %d values, and a table takes at most %d; index or reduce it first", t.Describe(), t.Len(), mostListed)
	}
	return r.nested(t.Floats(), t.Shape()), nil
}

// flatten is the inverse of nested.
func (r *Runtime) flatten(data []float32, v lua.LValue, shape []int) ([]float32, error) {
	if len(shape) == 0 {
		if n, ok := v.(lua.LNumber); ok {
			x, err := narrow(float64(n))
			return append(data, x), err
		}
		return nil, fmt.Errorf("the values must be numbers, not %s", r.brief(v))
	}
	list, ok := v.(*lua.LTable)
	if !ok || list.Len() != shape[0] {
		return nil, fmt.Errorf("the lists are ragged: found %s beside a list of %d", r.brief(v), shape[0])
	}
	if key, _ := list.Next(lua.LNumber(shape[0])); key != lua.LNil {
		return nil, fmt.Errorf("the values must be lists, but one has the key %s", r.brief(key))
	}
	var err error
	for i := 1; i <= shape[0] && err == nil; i++ {
		data, err = r.flatten(data, list.RawGetInt(i), shape[1:])
	}
	return data, err
}

func (r *Runtime) tensorFrom(values *lua.LTable, axes []string) (*tensor.Tensor, error) {
	var shape []int
	for list, ok := values, true; ok && len(shape) <= tensor.MaxAxes; list, ok = list.RawGetInt(1).(*lua.LTable) {
		shape = append(shape, list.Len())
	}
	if axes == nil {
		axes = map[int][]string{1: {"feature"}, 2: {"batch", "feature"}, 3: {"channel", "y", "x"}, 4: {"batch", "channel", "y", "x"}}[len(shape)]
	}
	if slices.Contains(shape, 0) {
		return nil, errors.New("the values must be lists of numbers, and none may be empty")
	} else if len(axes) != len(shape) {
		return nil, fmt.Errorf("the lists are nested %d deep, but %d axes are named", len(shape), len(axes))
	}
	size, err := tensor.Check(axes, shape)
	if err != nil {
		return nil, err
	}
	data, err := r.flatten(make([]float32, 0, size), values, shape)
	if err != nil {
		return nil, err
	}
	return tensor.From(data, axes, shape)
}

func tensorFunctions() []function {
	return []function{
		{
			name: "nn.tensor",
			args: []param{
				{"values", aTable, required, "numbers in nested lists"},
				{"axes", someAxes, nil, "by default, with the depth: feature; batch, feature; channel, y, x; batch, channel, y, x"},
			},
			doc:     "Makes a tensor from lists.",
			returns: "a tensor",
			example: `print(nn.tensor({ { 1, 2 }, { 3, 4 } }, { "y", "x" }))`,
			run:     func(c *call) any { return c.result(c.tensorFrom(get[*lua.LTable](c, "values"), c.texts("axes"))) },
		},
		{
			name:    "nn.zeros",
			args:    []param{{"shape", mapOf[int]("a table of axis = size", aCount), required, "the axes, in the order written"}},
			doc:     "Makes a tensor of zeros.",
			returns: "a tensor",
			example: "print(nn.zeros{ batch = 1, feature = 3 } + 1)",
			run: func(c *call) any {
				sizes := get[[]named[int]](c, "shape")
				axes, shape := each(sizes, func(s named[int]) string { return s.name }), each(sizes, func(s named[int]) int { return s.value })
				_, err := tensor.Check(axes, shape)
				c.check(err)
				return c.tensorResult(tensor.New(axes, shape), nil)
			},
		},
		{
			name: "nn.stack",
			args: []param{
				{"tensors", listOf[*tensor.Tensor]("a list of tensors", aTensor), required, "all of one shape"},
				{"axis", aString, "batch", "the new axis"},
			},
			doc:     "Joins tensors along a new first axis.",
			returns: "a tensor",
			example: "print(nn.stack{ nn.tensor{ 1, 2 }, nn.tensor{ 3, 4 } })",
			run:     func(c *call) any { return c.result(tensor.Stack(c.text("axis"), get[[]*tensor.Tensor](c, "tensors"))) },
		},
	}
}

const aSmallTensor = "local t = nn.tensor({ { 1, -2, 3 }, { 4, 5, -6 } }, { \"batch\", \"channel\" })\n"

func tensorClass() class {
	arithmetic := func(op func(a, b *tensor.Tensor) (*tensor.Tensor, error)) func(*call) any {
		return func(c *call) any {
			var operands [2]*tensor.Tensor
			for i := range operands {
				arg, err := param{"each operand", anOperand, required, ""}.read(c.Runtime, c.L.Get(i+1))
				c.check(err)
				operands[i] = arg.value.(*tensor.Tensor)
			}
			return c.result(op(operands[0], operands[1]))
		}
	}
	return class{
		name: "tensor", goType: reflect.TypeFor[*tensor.Tensor](),
		doc: `An array of float32 values with named axes, indexed from 0. No operation changes one.
The operators + - * / ^ take tensors and numbers. They match axes by name, and repeat an operand along any axis that it lacks.
A result with no axes is a Lua number. Tensors with the same axes and values are equal under ==.`,
		indexHint: "; index it by axis name, as in t:at{ batch = 0 }, or use t:totable()",
		text:      func(self any) string { return self.(*tensor.Tensor).String() },
		operators: map[string]func(*call) any{
			"__add": arithmetic((*tensor.Tensor).Add), "__sub": arithmetic((*tensor.Tensor).Sub),
			"__mul": arithmetic((*tensor.Tensor).Mul), "__div": arithmetic((*tensor.Tensor).Div),
			"__pow": arithmetic(func(a, b *tensor.Tensor) (*tensor.Tensor, error) {
				return tensor.Zip(a, b, func(x, y float32) float32 { return float32(math.Pow(float64(x), float64(y))) })
			}),
			"__unm": func(c *call) any {
				t, _ := unwrap[*tensor.Tensor](c.L.Get(1))
				return t.Map(func(v float32) float32 { return -v })
			},
			"__eq": func(c *call) any {
				a, _ := unwrap[*tensor.Tensor](c.L.Get(1))
				b, _ := unwrap[*tensor.Tensor](c.L.Get(2))
				b, err := b.Permute(a.Axes()...)
				return err == nil && slices.Equal(a.Shape(), b.Shape()) && slices.Equal(a.Floats(), b.Floats())
			},
			"__len": func(c *call) any {
				c.fail(`say which axis, as in t:size("batch")`)
				return nil
			},
		},
		fields: []field{
			fieldOf("axes", "the names of the axes, as a list", func(t *tensor.Tensor) any { return t.Axes() }),
			fieldOf("shape", "their sizes, as a list", func(t *tensor.Tensor) any { return t.Shape() }),
		},
		methods: append(tensorViews(), tensorMaths()...),
	}
}

func tensorViews() []function {
	return []function{
		{
			name:    "tensor:totable",
			doc:     "Copies the values into nested lists, which count from 1.",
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
				t, axis := c.tensor(), c.text("axis")
				if !c.given("axis") {
					return t.Len()
				} else if !slices.Contains(t.Axes(), axis) {
					c.fail("%s has no axis %q%s", t.Describe(), axis, suggest.Hint(axis, t.Axes()))
				}
				return t.Size(axis)
			},
		},
		{
			name: "tensor:at",
			args: []param{{"indices", mapOf[any]("a table of axis = index", either("a whole number from 0, or a list of them",
				anIndex, listOf[int]("", anIndex))), required, "one index drops its axis; a list keeps it"}},
			doc:     "Picks by index, counting from 0.",
			returns: "a tensor, or a number if no axis is left",
			example: aSmallTensor + "print(t:at{ batch = 0, channel = 2 })\nprint(t:at{ channel = { 0, 2 } })",
			run: func(c *call) any {
				t := c.tensor()
				for _, pick := range get[[]named[any]](c, "indices") {
					var err error
					if index, one := pick.value.(int); one {
						t, err = t.Select(pick.name, index)
					} else {
						t, err = t.Take(pick.name, pick.value.([]int))
					}
					c.check(err)
				}
				return c.tensorResult(t, nil)
			},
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
			run:     func(c *call) any { return c.result(c.tensor().Slice(c.text("axis"), c.int("from"), c.int("to"))) },
		},
		{
			name:    "tensor:permute",
			args:    []param{{"axes", someAxes, required, "every axis, in the new order"}},
			doc:     "Reorders the axes.",
			returns: "a tensor",
			example: aSmallTensor + "print(t:permute{ \"channel\", \"batch\" })",
			run:     func(c *call) any { return c.result(c.tensor().Permute(c.texts("axes")...)) },
		},
		{
			name:    "tensor:rename",
			args:    []param{{"axis", aString, required, "the old name"}, {"name", aString, required, "the new one"}},
			doc:     "Renames an axis.",
			returns: "a tensor",
			example: aSmallTensor + "print(t:rename(\"channel\", \"feature\"))",
			run:     func(c *call) any { return c.result(c.tensor().Rename(c.text("axis"), c.text("name"))) },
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
				if !c.given("axes") {
					return c.tensor().Total(how)
				}
				return c.tensorResult(c.tensor().Reduce(how, c.texts("axes")...))
			},
		}
	}
	elementwise := func(name, what string, f func(float64) float64) function {
		return function{
			name:    "tensor:" + name,
			doc:     "Takes the " + what + " of each value.",
			returns: "a tensor",
			example: fmt.Sprintf("print(nn.tensor{ 1, 4 }:%s())", name),
			run:     func(c *call) any { return c.tensor().Map(func(v float32) float32 { return float32(f(float64(v))) }) },
		}
	}
	along := func(name, doc string, f func(*tensor.Tensor, string) (*tensor.Tensor, error)) function {
		return function{
			name:    "tensor:" + name,
			args:    []param{{"axis", aString, nil, "by default the last"}},
			doc:     doc,
			returns: "a tensor, or a number if no axis is left",
			example: aSmallTensor + fmt.Sprintf("print(t:%s(\"channel\"))", name),
			run: func(c *call) any {
				axis := c.text("axis")
				if axes := c.tensor().Axes(); !c.given("axis") && len(axes) > 0 {
					axis = axes[len(axes)-1]
				}
				return c.tensorResult(f(c.tensor(), axis))
			},
		}
	}
	return []function{
		reduction("sum", "sum", tensor.Sum), reduction("mean", "mean", tensor.Mean), reduction("norm", "Euclidean norm", tensor.Norm),
		reduction("max", "maximum", tensor.Max), reduction("min", "minimum", tensor.Min),
		along("argmax", "Gives the index of the first maximum along an axis, counting from 0.", (*tensor.Tensor).Argmax),
		along("softmax", "Turns logits into probabilities along an axis.", (*tensor.Tensor).Softmax),
		elementwise("abs", "absolute value", math.Abs), elementwise("sqrt", "square root", math.Sqrt),
		elementwise("exp", "exponential", math.Exp), elementwise("log", "natural logarithm", math.Log),
	}
}
