package bindings

import (
	"errors"
	"fmt"
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/nn"
	"loupe/nn/tensor"
)

// mostListed is the most values that become Lua numbers at once, about 1 GB.
const mostListed = 30_000_000

var errSymbolic = errors.New("this tensor is symbolic, and its gradient would be lost here; use the tensor methods, or :detach() to take its values")

// Only the kinds that start with "any" take a symbolic tensor, so a gradient is never dropped unasked.
var (
	anyTensor = object[*tensor.Tensor]("a tensor")
	aTensor   = mapped(anyTensor, func(_ *Runtime, t *tensor.Tensor) (any, error) { return t, valuesOnly(t) })
	aScalar   = mapped(anyNumber, func(_ *Runtime, v float64) (any, error) {
		x, err := narrow(v)
		return tensor.Scalar(x), err
	})
	anyOperand = either("a tensor or a number", anyTensor, aScalar)
	anOperand  = either("a tensor or a number", aTensor, aScalar)
	someAxes   = oneOrMore[string](kind{"an axis name", aString.convert})
	aShape     = mapped(mapOf[int]("a table of axis = size", aCount), func(_ *Runtime, sizes []named[int]) (any, error) {
		return shapeOf(sizes), nil
	})
)

func shapeOf(sizes []named[int]) (shape tensor.Shape) {
	shape.Axes, shape.Sizes = slices.Grow(shape.Axes, len(sizes)), slices.Grow(shape.Sizes, len(sizes))
	for _, size := range sizes {
		shape.Axes, shape.Sizes = append(shape.Axes, size.name), append(shape.Sizes, size.value)
	}
	return shape
}

func valuesOnly(t *tensor.Tensor) error {
	if t.IsPlaceholder() {
		return errors.New("a layer has no values until its network runs")
	} else if t.IsTracked() {
		return errSymbolic
	}
	return nil
}

// narrow refuses a finite number that float32 would make infinite.
func narrow(v float64) (float32, error) {
	if math.Abs(v) > math.MaxFloat32 && !math.IsInf(v, 0) {
		return 0, fmt.Errorf("%g is too large for a tensor, which holds float32", v)
	}
	return float32(v), nil
}

func (c *call) tensor() *tensor.Tensor { return c.self.(*tensor.Tensor) }

// values is the tensor that a method was called on, unless that is symbolic.
func (c *call) values() *tensor.Tensor {
	c.check(valuesOnly(c.tensor()))
	return c.tensor()
}

func (c *call) tensorArgument(name string) *tensor.Tensor { return get[*tensor.Tensor](c, name) }

// tensorOrNumber is t, as a number if it has no axes and is not symbolic.
func tensorOrNumber(t *tensor.Tensor) any {
	if len(t.Shape()) == 0 && valuesOnly(t) == nil {
		return t.Floats()[0]
	}
	return t
}

func (c *call) tensorResult(t *tensor.Tensor, err error) any {
	c.check(err)
	return tensorOrNumber(t)
}

// do applies an op to the tensor that a method was called on, and any others.
func (c *call) do(op tensor.Op, others ...*tensor.Tensor) any {
	return tensorOrNumber(tensor.Do(op, append([]*tensor.Tensor{c.tensor()}, others...)...))
}

// nested makes lists within lists of one shape, as many as row-major data fills.
func nested(data []float32, shape []int) (lists []lua.LValue) {
	const together = 1024 // the values of short lists that share memory, all of which any one of them keeps
	if len(shape) == 0 {
		return boxed(each(data, func(v float32) lua.LNumber { return lua.LNumber(v) }))
	}
	size := tensor.Shape{Sizes: shape}.Len()
	if len(data) <= max(size, together) {
		return interp.Lists(nested(data, shape[1:]), len(data)/size, func(int) int { return shape[0] })
	}
	lists = make([]lua.LValue, 0, len(data)/size)
	for some := range slices.Chunk(data, max(1, together/size)*size) {
		lists = append(lists, nested(some, shape)...)
	}
	return lists
}

func (r *Runtime) listed(t *tensor.Tensor) (lua.LValue, error) {
	if t.Len() > mostListed {
		return nil, fmt.Errorf("%s has %d values, and a table takes at most %d; index or reduce it first", t.Describe(), t.Len(), mostListed)
	}
	if !t.IsRagged() {
		return nested(t.Floats(), t.Shape())[0], nil
	}
	rows := r.state.CreateTable(t.Shape()[0], 0)
	for i := range t.Shape()[0] {
		row, err := t.Select(t.Axes()[0], i)
		if err != nil {
			return nil, err
		}
		values, err := r.listed(row)
		if err != nil {
			return nil, err
		}
		rows.RawSetInt(i+1, values)
	}
	return rows, nil
}

// flatten is the inverse of nested.
func (r *Runtime) flatten(data []float32, v lua.LValue, shape []int) ([]float32, error) {
	if len(shape) == 0 {
		if n, ok := v.(lua.LNumber); ok {
			x, err := narrow(float64(n))
			return append(data, x), err
		}
		switch v {
		case lua.LTrue:
			return append(data, 1), nil
		case lua.LFalse:
			return append(data, 0), nil
		}
		return nil, fmt.Errorf("the values must be numbers, not %s", r.brief(v))
	}
	list, ok := v.(*lua.LTable)
	if !ok || list.Len() != shape[0] {
		return nil, fmt.Errorf("the lists are ragged: found %s beside a list of %d", r.brief(v), shape[0])
	}
	if key, _, _ := interp.Next(list, lua.LNumber(shape[0])); key != lua.LNil {
		return nil, fmt.Errorf("the values must be lists, but one has the key %s", r.brief(key))
	}
	var err error
	for i := 1; i <= shape[0] && err == nil; i++ {
		data, err = r.flatten(data, list.RawGetInt(i), shape[1:])
	}
	return data, err
}

// listedAxes are the names for lists that come with none, by their depth.
var listedAxes = map[int][]string{1: {"feature"}, 2: {"batch", "feature"}, 3: {"channel", "y", "x"}, 4: {"batch", "channel", "y", "x"}}

func (r *Runtime) tensorFrom(values *lua.LTable, axes []string) (*tensor.Tensor, error) {
	var shape []int
	for list, ok := values, true; ok && len(shape) <= tensor.MaxAxes; list, ok = list.RawGetInt(1).(*lua.LTable) {
		shape = append(shape, list.Len())
	}
	if axes == nil {
		axes = listedAxes[len(shape)]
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
				{"values", aTable, required, "numbers in nested lists; true is 1 and false 0"},
				{"axes", someAxes, nil, "by default, with the depth: feature; batch, feature; channel, y, x; batch, channel, y, x"},
			},
			doc:     "Makes a tensor from lists.",
			returns: "a tensor",
			example: `print(nn.tensor({ { 1, 2 }, { 3, 4 } }, { "y", "x" }))`,
			run:     func(c *call) any { return c.result(c.tensorFrom(get[*lua.LTable](c, "values"), c.texts("axes"))) },
		},
		filled("nn.zeros", "zeros", 0), filled("nn.ones", "ones", 1),
		{
			name:    "nn.range",
			args:    []param{{"axis", aString, required, "its name"}, {"size", whole(1, 1<<24), required, "how many"}},
			doc:     "Makes a tensor that counts from 0.",
			returns: "a tensor",
			example: `print(nn.range("query", 3):ge(nn.range("key", 3)))`,
			run:     func(c *call) any { return tensor.Range(c.text("axis"), c.int("size")) },
		},
		{
			name:    "nn.noise",
			args:    []param{{"like", anyTensor, required, "gives the shape"}},
			options: []param{{"seed", aSeed, 0, "equal seeds give equal values"}},
			doc:     "Makes a tensor of standard normal values, such as a random vector for a control.",
			returns: "a tensor",
			example: "print(nn.noise(nn.zeros{ channel = 4 }, { seed = 1 }))",
			run:     func(c *call) any { return nn.Noise(get[*tensor.Tensor](c, "like"), c.seed()) },
		},
		joining("nn.stack", func(axis string) tensor.Op { return tensor.StackAlong{Axis: axis} }, "all of one shape", "the new axis", "Joins tensors along a new first axis.",
			"print(nn.stack{ nn.tensor{ 1, 2 }, nn.tensor{ 3, 4 } })"),
		joining("nn.concat", func(axis string) tensor.Op { return tensor.ConcatAlong{Axis: axis} }, "alike in their other axes", "one that they all have", "Joins tensors end to end along an axis.",
			"print(nn.concat{ nn.tensor{ { 1, 2 } }, nn.tensor{ { 3, 4 }, { 5, 6 } } })"),
	}
}

func filled(name, what string, value float32) function {
	return function{
		name:    name,
		args:    []param{{"shape", aShape, required, "the axes, in the order written"}},
		doc:     "Makes a tensor of " + what + ".",
		returns: "a tensor",
		example: "print(" + name + "{ batch = 1, feature = 3 } + 1)",
		run:     func(c *call) any { return tensorOrNumber(tensor.Full(get[tensor.Shape](c, "shape"), value)) },
	}
}

func joining(name string, join func(axis string) tensor.Op, tensors, axis, doc, example string) function {
	return function{
		name:    name,
		args:    []param{{"tensors", listOf[*tensor.Tensor]("a list of tensors", anyOperand), required, tensors}, {"axis", aString, "batch", axis}},
		doc:     doc,
		returns: "a tensor",
		example: example,
		run:     func(c *call) any { return tensor.Do(join(c.text("axis")), get[[]*tensor.Tensor](c, "tensors")...) },
	}
}
