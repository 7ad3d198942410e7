package bindings

import (
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

const tensorOrNumberDoc = "a tensor, or a number if no axis is left"

func tensorIndexing() []function {
	return []function{
		{
			name: "tensor:at",
			args: []param{{"indices", mapOf[any]("a table of axis = index", either("a whole number, or a list of them",
				aCoordinate, listOf[int]("", aCoordinate))), required, "one index drops its axis; a list keeps it"}},
			doc:     "Picks by index, counting from 0. A negative index counts from the end, which for a position is each text's own.",
			returns: tensorOrNumberDoc,
			example: aSmallTensor + "print(t:at{ batch = 0, channel = 2 })\nprint(t:at{ channel = { 0, -1 } })",
			run:     pickIndices,
		},
		{
			name: "tensor:pick",
			args: []param{
				{"axis", aString, required, "the axis to drop"},
				{"indices", listOf[int]("a list of whole numbers", aCoordinate), required, "one for each example of the batch"},
			},
			doc:     "Picks a different index for each example, such as the logit of its own answer.",
			returns: "a tensor",
			example: aSmallTensor + `print(t:pick("channel", { 2, 0 }))`,
			run:     func(c *call) any { return c.do(tensor.Pick{Axis: c.text("axis"), Indices: get[[]int](c, "indices")}) },
		},
		{
			name: "tensor:slice",
			args: []param{
				{"axis", aString, required, "which axis"},
				{"from", aCoordinate, required, "the first index kept; a negative one counts from the end"},
				{"to", aCoordinate, nil, "the first index left out; by default the end"},
				{"step", aCount, 1, "keeps one index in so many"},
			},
			doc:     "Keeps a range of an axis.",
			returns: "a tensor",
			example: aSmallTensor + `print(t:slice("channel", 0, 2), t:slice("channel", -2))`,
			run: func(c *call) any {
				to := ops.End
				if c.given("to") {
					to = c.int("to")
				}
				return ops.Slice(c.tensor(), c.text("axis"), c.int("from"), to, c.int("step"))
			},
		},
		{
			name:    "tensor:flip",
			args:    []param{{"axis", aString, required, "which axis"}},
			doc:     "Reverses an axis.",
			returns: "a tensor",
			example: aSmallTensor + `print(t:flip("channel"))`,
			run:     func(c *call) any { return c.do(ops.Flip{Axis: c.text("axis")}) },
		},
		{
			name: "tensor:gather",
			args: []param{
				{"axis", aString, required, "the axis to read along"},
				{"indices", anyOperand, required, "whole numbers; axes that both tensors have match, and the indices' own take the place of the axis"},
			},
			doc:     "Reads at the indices that another tensor holds, such as argmax or topk gives, or looks up rows of a table.",
			returns: tensorOrNumberDoc,
			example: aSmallTensor + `print(t:gather("channel", t:abs():argmax("channel")))`,
			run:     func(c *call) any { return c.do(tensor.Gather{Axis: c.text("axis")}, c.tensorArgument("indices")) },
		},
		{
			name: "tensor:scatter",
			args: []param{
				{"axis", aString, required, "the axis to write along"},
				{"indices", anyOperand, required, "as for tensor:gather"},
				{"values", anyOperand, required, "shaped as that would give them; those with one index are summed"},
			},
			options: []param{{"add", aFlag, false, "adds to what is there"}},
			doc:     "Gives a copy with other values at the indices that a tensor holds.",
			returns: "a tensor",
			example: aSmallTensor + `print(t:scatter("channel", t:argmax("channel"), 0))`,
			run: func(c *call) any {
				return ops.Put(c.tensor(), c.text("axis"), c.tensorArgument("indices"), c.tensorArgument("values"), c.flag("add"))
			},
		},
		{
			name:    "tensor:filter",
			args:    []param{{"mask", anyTensor, required, "of one axis, which this tensor has too"}},
			doc:     "Keeps the indices of an axis where a mask is not 0.",
			returns: "a tensor",
			example: aSmallTensor + `print(t:filter(t:sum("batch"):gt(0)))`,
			run:     func(c *call) any { return ops.Filter(c.tensor(), c.tensorArgument("mask")) },
		},
		{
			name:    "tensor:one_hot",
			args:    []param{{"axis", aString, required, "the new axis"}, {"size", whole(1, 1<<24), required, "its size"}},
			doc:     "Turns indices into vectors that have a single 1.",
			returns: "a tensor",
			example: `print(nn.tensor({ 2, 0 }, "batch"):one_hot("class", 3))`,
			run:     func(c *call) any { return ops.OneHot(c.tensor(), c.text("axis"), c.int("size")) },
		},
	}
}

func pickIndices(c *call) any {
	t, picks := c.tensor(), get[[]named[any]](c, "indices")
	if i := slices.IndexFunc(picks, func(p named[any]) bool { return p.name == "batch" }); i > 0 {
		picks[0], picks[i] = picks[i], picks[0] // positions then need only suit the texts chosen
	}
	for _, pick := range picks {
		if index, one := pick.value.(int); one {
			t = tensor.Do(tensor.Select{Axis: pick.name, Index: index}, t)
		} else {
			t = tensor.Do(tensor.Take{Axis: pick.name, Indices: pick.value.([]int)}, t)
		}
	}
	return tensorOrNumber(t)
}

func tensorShaping() []function {
	someSizes := mapOf[int]("a table of axis = size", either("a whole number from 1, or -1", aCount, whole(-1, -1)))
	sizes := param{"sizes", someSizes, required, "the new axes, of which the last varies fastest; one may be -1, for whatever is left"}
	return []function{
		{
			name:    "tensor:permute",
			args:    []param{{"axes", someAxes, required, "every axis, in the new order"}},
			doc:     "Reorders the axes.",
			returns: "a tensor",
			example: aSmallTensor + `print(t:permute{ "channel", "batch" })`,
			run:     func(c *call) any { return c.do(tensor.Permute{Axes: c.texts("axes")}) },
		},
		{
			name:    "tensor:rename",
			args:    []param{{"axis", aString, required, "the old name"}, {"name", aString, required, "the new one"}},
			doc:     "Renames an axis.",
			returns: "a tensor",
			example: aSmallTensor + `print(t:rename("channel", "feature"))`,
			run:     func(c *call) any { return c.do(tensor.Rename{From: c.text("axis"), To: c.text("name")}) },
		},
		{
			name:    "tensor:split",
			args:    []param{{"axis", aString, required, "which axis"}, sizes},
			doc:     "Splits an axis into several, such as features into heads.",
			returns: "a tensor",
			example: `print(nn.range("feature", 6):split("feature", { head = 2, feature = -1 }))`,
			run: func(c *call) any {
				return tensorOrNumber(ops.Split(c.tensor(), c.text("axis"), shapeOf(get[[]named[int]](c, "sizes"))))
			},
		},
		{
			name:    "tensor:merge",
			args:    []param{{"axes", someAxes, required, "of which the last varies fastest"}, {"name", aString, required, "of the new axis"}},
			doc:     "Merges axes into one. Merging batch and position leaves out the padding of shorter texts.",
			returns: "a tensor",
			example: aSmallTensor + `print(t:merge({ "channel", "batch" }, "feature"))`,
			run:     func(c *call) any { return ops.Merge(c.tensor(), c.text("name"), c.texts("axes")...) },
		},
		{
			name:    "tensor:reshape",
			args:    []param{sizes},
			doc:     "Gives the values, in the order that they print, other axes.",
			returns: "a tensor",
			example: aSmallTensor + `print(t:reshape{ y = 3, x = -1 })`,
			run: func(c *call) any {
				flat := ops.Merge(c.tensor(), "all", c.tensor().Axes()...)
				return tensorOrNumber(ops.Split(flat, "all", shapeOf(get[[]named[int]](c, "sizes"))))
			},
		},
		{
			name:    "tensor:expand",
			args:    []param{{"sizes", aShape, required, "axes that it lacks, which come first, or has with size 1"}},
			doc:     "Repeats the tensor along more axes, without copying it.",
			returns: "a tensor",
			example: `print(nn.tensor{ 1, 2 }:expand{ batch = 2 })`,
			run:     func(c *call) any { return ops.Expand(c.tensor(), get[tensor.Shape](c, "sizes")) },
		},
		{
			name: "tensor:pad",
			args: []param{
				{"axis", aString, required, "which axis"},
				{"before", anIndex, required, "how many zeros go at its start"},
				{"after", anIndex, required, "and at its end"},
			},
			doc:     "Lengthens an axis with zeros.",
			returns: "a tensor",
			example: aSmallTensor + `print(t:pad("channel", 1, 0))`,
			run: func(c *call) any {
				return c.do(ops.Pad{Axis: c.text("axis"), Before: c.int("before"), After: c.int("after")})
			},
		},
	}
}
