package bindings

import (
	"math"
	"reflect"
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn"
	"loupe/nn/tensor"
)

// bundle is one tensor, a list of them or a table of them, which results can be shaped after.
type bundle struct {
	tensors []*tensor.Tensor
	names   []string
	shaped  func(tensors []*tensor.Tensor) any
}

var anyBundle = either("a tensor, or a table of them",
	mapped(anyOperand, func(_ *Runtime, t *tensor.Tensor) (any, error) {
		return bundle{[]*tensor.Tensor{t}, []string{""}, func(tensors []*tensor.Tensor) any { return tensorOrNumber(tensors[0]) }}, nil
	}),
	mapped(listOf[*tensor.Tensor]("", anyOperand), func(_ *Runtime, list []*tensor.Tensor) (any, error) {
		b := bundle{tensors: list, shaped: func(tensors []*tensor.Tensor) any { return each(tensors, tensorOrNumber) }}
		for i := range list {
			b.names = append(b.names, strconv.Itoa(i+1))
		}
		return b, nil
	}),
	mapped(mapOf[*tensor.Tensor]("", anyOperand), func(_ *Runtime, table []named[*tensor.Tensor]) (any, error) {
		var b bundle
		for _, entry := range table {
			b.names, b.tensors = append(b.names, entry.name), append(b.tensors, entry.value)
		}
		b.shaped = func(tensors []*tensor.Tensor) any {
			var shaped dictionary
			for i, t := range tensors {
				shaped.set(b.names[i], tensorOrNumber(t))
			}
			return shaped
		}
		return b, nil
	}))

// optimiser is made at its first step, when it learns the shapes.
type optimiser struct {
	nn.OptimiserOptions
	descent *nn.Descent
	names   []string
}

const aSmallDescent = `local x, adam = nn.zeros{ feature = 2 }, nn.adam{ rate = 0.1 }
local function loss(v) return ((v - nn.tensor{ 1, 2 }) ^ 2):sum() end
for _ = 1, 200 do
  x = adam:step(x, (nn.grad(loss, x)))
end
print(x)`

func gradFunctions() []function {
	return []function{
		{
			name: "nn.grad",
			args: []param{
				{"f", aFunction, required, "gets x as symbolic tensors, and gives a tensor, which is summed"},
				{"x", anyBundle, required, "where the gradient is taken"},
			},
			doc:     "Differentiates a function of tensors. It may use any tensor maths, runs of a model with symbolic inputs or hooks, and nn.grad itself.",
			returns: "the gradient, shaped as x is; and the function's value",
			example: "print(nn.grad(function(x) return (x:relu() ^ 2):mean() end, nn.tensor{ -1, 2 }))",
			run:     differentiate,
		},
		{
			name: "nn.adam",
			options: []param{
				{"rate", aPositive, 0.001, "about how far a step moves each value"},
				{"decay", between(0, math.MaxFloat32), 0.0, "AdamW's weight decay"},
				{"clip", between(0, math.MaxFloat32), 0.0, "unless 0, the largest norm of all the gradients together"},
			},
			doc:     "Makes an optimiser for tensors of your own, with PyTorch's other defaults.",
			returns: "an optimiser",
			example: aSmallDescent,
			run: func(c *call) any {
				return &optimiser{OptimiserOptions: nn.OptimiserOptions{Adam: c.number("rate"), Decay: c.number("decay"), Clip: c.number("clip")}}
			},
		},
	}
}

func differentiate(c *call) any {
	x := get[bundle](c, "x")
	value, grads, err := tensor.Grad(func(variables []*tensor.Tensor) (*tensor.Tensor, error) {
		return c.formula("the function's result", get[*lua.LFunction](c, "f"), x.shaped(variables))
	}, x.tensors...)
	c.check(err)
	if !slices.ContainsFunc(grads, func(grad *tensor.Tensor) bool { return grad != nil }) {
		c.fail("the function's result does not depend on its argument, other than through steps that have no gradient, such as detach, argmax or gt")
	}
	for i, grad := range grads {
		if grad == nil {
			grads[i] = tensor.Do(tensor.Broadcast{}, tensor.Scalar(0), x.tensors[i].Detach())
		}
	}
	return several{x.shaped(grads), tensorOrNumber(value)}
}

func optimiserClass() class {
	return class{name: "optimiser", goType: reflect.TypeFor[*optimiser](),
		doc:  "Adam, with the running means of one set of tensors' gradients. nn.adam makes one.",
		text: func(any) string { return "optimiser" },
		methods: []function{{
			name:    "optimiser:step",
			args:    []param{{"x", anyBundle, required, "of the same shapes at every step"}, {"gradient", anyBundle, required, "as nn.grad gives it"}},
			options: []param{{"scale", between(0, math.MaxFloat32), 1.0, "multiplies the rate, for a schedule"}},
			doc:     "Takes one step against a gradient.",
			returns: "the new x",
			example: aSmallDescent,
			run:     descend,
		}}}
}

func descend(c *call) any {
	o, x, grad := c.self.(*optimiser), get[bundle](c, "x"), get[bundle](c, "gradient")
	for _, t := range slices.Concat(x.tensors, grad.tensors) {
		c.check(valuesOnly(t))
	}
	if o.descent == nil {
		o.descent, o.names = tensor.Must(nn.NewDescent(x.tensors, o.OptimiserOptions)), x.names
	}
	ordered := func(b bundle, names []string) []*tensor.Tensor {
		if !slices.Equal(slices.Sorted(slices.Values(b.names)), slices.Sorted(slices.Values(names))) {
			c.fail("the optimiser is for the tensors %q, but got %q", names, b.names)
		}
		return each(names, func(name string) *tensor.Tensor { return b.tensors[slices.Index(b.names, name)] })
	}
	stepped := tensor.Must(o.descent.Step(ordered(x, o.names), ordered(grad, o.names), c.number("scale")))
	return x.shaped(ordered(bundle{tensors: stepped, names: o.names}, x.names))
}
