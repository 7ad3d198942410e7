package bindings

import (
	"cmp"
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// perAxis is one number for every axis of a window, or a list with one for each.
func perAxis(least int) kind { return oneOrMore[int](whole(float64(least), 1<<20)) }

var (
	strideOption   = param{"stride", perAxis(1), nil, "by default 1"}
	paddingOption  = param{"padding", perAxis(0), nil, "zeros at both ends; by default none"}
	dilationOption = param{"dilation", perAxis(1), nil, "the distance between taps; by default 1"}
	alongOption    = param{"along", someAxes, []string{"y", "x"}, "the axes that the window slides along"}
	channelOption  = param{"axis", aString, nil, "of the channels; by default channel, or else feature, or else the last"}
	groupsOption   = param{"groups", aCount, 1, "each group of outputs reads only its own group of channels"}
	epsilonOption  = param{"epsilon", between(0, 1), 1e-5, "added to the variance"}
	causalOption   = param{"causal", aFlag, false, "hides the keys after each query"}
	maskOption     = param{"mask", anyTensor, nil, "hides a key where it is 0; it has any of the pattern's axes, such as query and key"}
	positionOption = param{"along", aString, "position", "the axis of the sequence"}
)

// channels reads a channelOption.
func (c *call) channels() string {
	for _, axis := range []string{"channel", "feature"} {
		if !c.given("axis") && c.tensor().Size(axis) > 0 {
			return axis
		}
	}
	return c.axis()
}

// window reads the options of a window of some sizes. Stride and padding have defaults if they are not given.
func (c *call) window(sizes, strides, paddings []int) tensor.Window {
	axes := c.texts("along")
	spread := func(name string, values []int) []int {
		if c.given(name) {
			values = get[[]int](c, name)
		}
		if len(values) == 1 {
			return slices.Repeat(values, len(axes))
		} else if len(values) != len(axes) {
			c.fail("%s has %d numbers, for a window along %q", name, len(values), axes)
		}
		return values
	}
	if len(sizes) == 1 {
		sizes = slices.Repeat(sizes, len(axes))
	} else if len(sizes) != len(axes) {
		c.fail("the kernel has %d axes, for a window along %q", len(sizes), axes)
	}
	strides, paddings = spread("stride", strides), spread("padding", paddings)
	window, dilations := make(tensor.Window, len(axes)), spread("dilation", []int{1})
	for i, axis := range axes {
		window[i] = tensor.Span{Axis: axis, Size: sizes[i], Stride: strides[i], Dilation: dilations[i], Before: paddings[i], After: paddings[i]}
	}
	return window
}

const aSmallMap = "local map = nn.range(\"i\", 16):reshape{ channel = 1, y = 4, x = 4 }\n"

func tensorFilters() []function {
	return []function{
		{
			name: "tensor:convolve",
			args: []param{{"weight", anyTensor, required, "in PyTorch's order, whatever its axes are named: outputs, a group's inputs, then the kernel"}},
			options: []param{{"bias", anyTensor, nil, "one for each output"},
				strideOption, paddingOption, dilationOption, groupsOption, alongOption, channelOption},
			doc:     "Slides a kernel over the tensor, as PyTorch's convolutions do.",
			returns: "a tensor",
			example: aSmallMap + "print(map:convolve(nn.ones{ out = 1, channel = 1, y = 2, x = 2 }, { stride = 2 }))",
			run: func(c *call) any {
				sizes := c.tensorArgument("weight").Shape()
				op := ops.Conv{Axis: c.channels(), Window: c.window(sizes[min(2, len(sizes)):], []int{1}, []int{0}), Groups: c.int("groups")}
				return c.do(op, c.tensorsGiven("weight", "bias")...)
			},
		},
		{
			name:    "tensor:pool",
			args:    []param{{"by", oneOf("max", "mean"), required, "a mean counts padding as zeros"}, {"kernel", perAxis(1), required, "the window's size"}},
			options: []param{{"stride", perAxis(1), nil, "by default the kernel"}, paddingOption, dilationOption, alongOption},
			doc:     "Takes the maximum or the mean under each place of a window.",
			returns: "a tensor",
			example: aSmallMap + `print(map:pool("max", 2))`,
			run: func(c *call) any {
				sizes := get[[]int](c, "kernel")
				return c.do(ops.Pool{Window: c.window(sizes, sizes, []int{0}), Mean: c.text("by") == "mean"})
			},
		},
		{
			name:    "tensor:normalise",
			args:    []param{{"axes", someAxes, required, "feature for a layer norm; batch, y and x for a batch norm"}},
			options: []param{{"centre", aFlag, true, "takes off the mean first; false gives an RMS norm"}, epsilonOption},
			doc:     "Scales values to a mean square of 1 along axes.",
			returns: "a tensor",
			example: aSmallTensor + `print(t:normalise("channel"))`,
			run: func(c *call) any {
				return c.do(ops.Normalise{Axes: c.texts("axes"), Centred: c.flag("centre"), Epsilon: c.number("epsilon")})
			},
		},
		{
			name: "tensor:attend",
			args: []param{{"keys", anyTensor, required, "along the same axis as the queries, of any length"}, {"values", anyTensor, required, "as many as the keys"}},
			options: []param{causalOption, maskOption, {"scale", aPositive, nil, "of the scores; by default one over the root of the features"},
				positionOption, {"axis", aString, nil, "of the features; by default feature. Any others, such as head, match"}},
			doc:     "Takes this tensor as the queries of attention. A query that sees no key gets zeros.",
			returns: "the mixed values; and the pattern, with the axes query and key",
			example: "local x = nn.noise(nn.zeros{ position = 3, feature = 4 })\nprint(x:attend(x, x, { causal = true }))",
			run: func(c *call) any {
				op := ops.Pattern{Axis: c.text("along"), Feature: cmp.Or(c.text("axis"), "feature"), Causal: c.flag("causal"), Scale: c.number("scale")}
				pattern := tensor.Do(op, append([]*tensor.Tensor{c.tensor()}, c.tensorsGiven("keys", "mask")...)...)
				return several{ops.Attend(pattern, c.tensorArgument("values"), op.Axis), pattern}
			},
		},
	}
}
