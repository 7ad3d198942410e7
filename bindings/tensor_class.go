package bindings

import (
	"reflect"
	"slices"

	"loupe/nn/tensor"
)

const aSmallTensor = "local t = nn.tensor({ { 1, -2, 3 }, { 4, 5, -6 } }, { \"batch\", \"channel\" })\n"

func (c *call) operand(i int) *tensor.Tensor {
	arg, err := param{"each operand", anyOperand, required, ""}.read(c.Runtime, c.L.Get(i))
	c.check(err)
	return arg.value.(*tensor.Tensor)
}

func tensorOperators() map[string]func(*call) any {
	arithmetic := func(f tensor.Function) func(*call) any {
		return func(c *call) any { return tensorOrNumber(f.Of(c.operand(1), c.operand(2))) }
	}
	return map[string]func(*call) any{
		"__add": arithmetic(tensor.Add), "__sub": arithmetic(tensor.Sub),
		"__mul": arithmetic(tensor.Mul), "__div": arithmetic(tensor.Div), "__pow": arithmetic(tensor.Pow),
		"__unm": func(c *call) any { return tensorOrNumber(tensor.Neg.Of(c.operand(1))) },
		"__eq": func(c *call) any {
			a, b := c.operand(1).Detach(), c.operand(2).Detach()
			return tensor.ShapeOf(a).Equal(tensor.ShapeOf(b)) && slices.Equal(a.Floats(), tensor.Must(b.Permute(a.Axes()...)).Floats())
		},
		"__len": func(c *call) any {
			c.fail(`say which axis, as in t:size("batch")`)
			return nil
		},
	}
}

func tensorClass() class {
	return class{
		name: "tensor", goType: reflect.TypeFor[*tensor.Tensor](),
		doc: `An array with named axes, indexed from 0. No operation changes one.
The operators + - * / ^ take tensors and numbers, and work in float32. They match axes by name, and repeat an operand along any axis that it lacks or has with size 1.
A result with no axes is a Lua number. Tensors with the same axes and values are equal under ==.
Inside a metric or nn.grad, the tensors that get a gradient are symbolic, and so is all that is computed from them, even with no axes.`,
		indexHint: "; index it by axis name, as in t:at{ batch = 0 }, or use t:totable()",
		text: func(self any) string {
			t := self.(*tensor.Tensor)
			if t.IsTracked() {
				return t.String() + ", symbolic"
			}
			return t.String()
		},
		operators: tensorOperators(),
		fields: []field{
			fieldOf("axes", "the names of the axes, as a list", func(t *tensor.Tensor) any { return t.Axes() }),
			fieldOf("shape", "their sizes, as a list", func(t *tensor.Tensor) any { return t.Shape() }),
			fieldOf("type", "how its values are stored, such as float32", func(t *tensor.Tensor) any { return string(t.Type()) }),
		},
		methods: tensorMethods(),
	}
}

func tensorMethods() []function {
	return slices.Concat(tensorReadings(), tensorIndexing(), tensorShaping(), tensorElementwise(), tensorReductions(), tensorOrdering(),
		tensorFactorisations(), tensorFilters())
}

func tensorReadings() []function {
	return []function{
		{
			name:    "tensor:totable",
			doc:     "Copies the values into nested lists, which count from 1. Each text's list is as long as that text.",
			returns: "a list",
			example: aSmallTensor + "print(t:totable()[2][1])",
			run:     func(c *call) any { return c.result(c.listed(c.values())) },
		},
		{
			name:    "tensor:size",
			args:    []param{{"axis", aString, nil, "by default all of them"}},
			doc:     "Counts the values along an axis.",
			returns: "a number",
			example: aSmallTensor + "print(t:size(\"channel\"), t:size())",
			run: func(c *call) any {
				if !c.given("axis") {
					return c.tensor().Len()
				}
				return tensor.ShapeOf(c.tensor()).Only(c.text("axis")).Len()
			},
		},
		{
			name:    "tensor:detach",
			doc:     "Gives a symbolic tensor's values as an ordinary tensor, through which no gradient passes.",
			returns: "a tensor, or a number if it has no axes",
			example: aSmallTensor + "print(t:detach() == t)",
			run:     func(c *call) any { return tensorOrNumber(c.tensor().Detach()) },
		},
		{
			name:    "tensor:to",
			args:    []param{{"type", oneOf(each(tensor.Types, func(t tensor.Type) string { return string(t) })...), required, "floats are rounded, and whole numbers cut towards 0"}},
			doc:     "Stores the values as another type. Arithmetic on them is still in float32.",
			returns: "a tensor",
			example: `print(nn.tensor{ 1.001, 300.7 }:to("bfloat16"))`,
			run:     func(c *call) any { return c.do(tensor.Cast{To: tensor.Type(c.text("type"))}) },
		},
	}
}
