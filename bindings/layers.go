package bindings

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"loupe/nn"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// layer names the Lua class of a tensor that is a placeholder.
type layer struct{}

var (
	smallPolicy = definition(`local x = image:conv("conv", 8):maxpool("pool"):relu("relu"):flatten("flat")`)

	siteArgument   = param{"name", aString, nil, `its site is this and "_out"; without a name it has none`}
	moduleArgument = param{"name", aString, required, `its site is this and "_out", and its weights start with this, as in a state_dict`}
	biasOption     = param{"bias", aFlag, true, "whether it has one"}
	sharesOption   = param{"shares", aString, nil, "the name of an earlier layer, whose weights it uses"}
	featureOption  = param{"axis", aString, nil, "of the features; by default feature, or a vector's own"}
)

func shows(site string) string { return smallPolicy + `report.show(policy:shape("` + site + `"))` }

func layerClass(stateExample string) class {
	return class{
		name: "layer", goType: reflect.TypeFor[layer](),
		doc:  "A value of a network that nn.define is building, for one example. It has the methods and operators of a tensor, and these besides.",
		text: func(self any) string { return "layer " + self.(*tensor.Tensor).Describe() },
		fields: []field{
			fieldOf("shape", "a table of axis = size", func(t *tensor.Tensor) any {
				var shape dictionary
				for _, axis := range t.Axes() {
					shape.set(axis, t.Size(axis))
				}
				return shape
			}),
			fieldOf("axes", "the names of the axes, as a list", func(t *tensor.Tensor) any { return t.Axes() }),
		},
		operators: tensorOperators(), inherited: tensorMethods(),
		methods: slices.Concat(plainLayers(), weightedLayers(), normLayers(), sequenceLayers(), []function{{
			name:    "layer:site",
			args:    []param{{"name", aString, required, "exactly as runs will call it"}},
			doc:     "Makes any value a site, which runs can cache, edit and differentiate. Go on from the layer that this returns.",
			returns: "a layer",
			example: networkOf("feature = 3", `(x * 2):site("doubled"):tanh()`) + "report.show(net:sites())",
			run:     func(c *call) any { return c.building().Site(c.text("name"), c.tensor()) },
		}, {
			name:    "layer:carry",
			args:    []param{{"next", anyTensor, required, "of the same shape"}},
			doc:     "Says what a state from nn.state is in the next run.",
			example: stateExample,
			run: func(c *call) any {
				c.building().Carry(c.tensor(), c.tensorArgument("next"))
				return nil
			},
		}}),
	}
}

// sited gives t the site of a siteArgument.
func (c *call) sited(t *tensor.Tensor) any {
	if !c.given("name") {
		return t
	}
	return c.building().Site(c.text("name")+"_out", t)
}

func (c *call) module() nn.Module {
	m := nn.Module{Design: c.building(), Name: c.text("name"), Shares: c.text("shares")}
	if slices.Contains(names(c.fn.options), "bias") {
		m.NoBias = !c.flag("bias")
	}
	return m
}

// features reads a featureOption.
func (c *call) features() string {
	x := c.tensor()
	if c.given("axis") || len(x.Axes()) == 1 {
		return c.axis()
	} else if x.Size("feature") == 0 {
		c.fail("it needs a vector or the axis feature, but has %s: flatten it first, or give axis", x.Describe())
	}
	return "feature"
}

// kernel reads the option of that name.
func (c *call) kernel() []int { return get[[]int](c, "kernel") }

func plainLayers() []function {
	pool := func(c *call) any {
		strides, paddings := c.kernel(), []int{0}
		if c.fn.key() == "maxpool" && !c.given("kernel") {
			strides, paddings = []int{2}, []int{1}
		}
		return c.sited(tensor.Do(ops.Pool{Window: c.window(c.kernel(), strides, paddings), Mean: c.fn.key() == "avgpool"}, c.tensor()))
	}
	window := func(size int) []param {
		return []param{{"kernel", perAxis(1), []int{size}, "the window's size"}, {"stride", perAxis(1), nil, "by default the kernel"}, paddingOption, dilationOption, alongOption}
	}
	return []function{
		{
			name: "layer:maxpool", args: []param{siteArgument}, options: window(3), returns: "a layer", example: shows("pool_out"), run: pool,
			doc: "Takes the largest under each place of a window. Without a kernel it halves a map, by 3x3 windows with stride 2 and padding 1.",
		},
		{
			name: "layer:avgpool", args: []param{siteArgument}, options: window(2), returns: "a layer", run: pool,
			doc:     `Takes the mean under each place of a window. For that of a whole map, use x:mean{ "y", "x" }.`,
			example: networkOf("channel = 1, y = 4, x = 4", `x:avgpool("pool")`) + "print(net)",
		},
		{
			name: "layer:relu", args: []param{siteArgument}, doc: "Adds max(x, 0).", returns: "a layer", example: shows("relu_out"),
			run: func(c *call) any { return c.sited(tensor.ReLU.Of(c.tensor())) },
		},
		{
			name: "layer:add", args: []param{siteArgument, {"other", anyTensor, required, "of the same shape"}}, doc: "Sums two layers.", returns: "a layer",
			example: definition(`local x = image:conv("conv", 3):add("sum", image):flatten("flat")`) + "print(policy)",
			run: func(c *call) any {
				x, y := c.tensor(), c.tensorArgument("other")
				if !tensor.ShapeOf(x).Equal(tensor.ShapeOf(y)) {
					c.fail("it needs equal shapes, but got %s and %s; + repeats an operand", x.Describe(), y.Describe())
				}
				return c.sited(tensor.Add.Of(x, y))
			},
		},
		{
			name: "layer:flatten", args: []param{siteArgument}, returns: "a layer", example: shows("flat_out"),
			doc: "Merges all axes into a vector of features. A map's are in PyTorch's order: channel, row, column.",
			run: func(c *call) any { return c.sited(ops.Merge(c.tensor(), "feature", c.tensor().Axes()...)) },
		},
	}
}

func weightedLayers() []function {
	return []function{
		{
			name: "layer:conv",
			args: []param{moduleArgument, {"size", whole(1, nn.MaxChannels), required, "its channels"}},
			options: []param{{"kernel", perAxis(1), []int{3}, "its size"}, strideOption,
				{"padding", perAxis(0), nil, "zeros at both ends; by default 1, or none if a kernel is given"},
				dilationOption, groupsOption, biasOption, sharesOption, alongOption, channelOption},
			doc:     "Adds a convolution, along any number of axes.",
			returns: "a layer",
			example: networkOf("channel = 4, y = 84, x = 84", `x:conv("conv", 32, { kernel = 8, stride = 4 })`) + "print(net)",
			run: func(c *call) any {
				padding := 1
				if c.given("kernel") {
					padding = 0
				}
				op := ops.Conv{Axis: c.channels(), Window: c.window(c.kernel(), []int{1}, []int{padding}), Groups: c.int("groups")}
				return c.module().Conv(c.tensor(), c.int("size"), op)
			},
		},
		{
			name:    "layer:linear",
			args:    []param{moduleArgument, {"size", whole(1, nn.MaxFeatures), required, "its features"}},
			options: []param{biasOption, sharesOption, featureOption},
			doc:     "Adds a dense layer.",
			returns: "a layer",
			example: shows("actor_out"),
			run:     func(c *call) any { return c.module().Linear(c.tensor(), c.features(), c.int("size")) },
		},
		{
			name:    "layer:embedding",
			args:    []param{moduleArgument, {"count", whole(1, 1<<24), required, "of its entries"}, {"size", whole(1, nn.MaxFeatures), required, "their features"}},
			options: []param{sharesOption},
			doc:     "Looks up a vector for each value, which is an index from 0.",
			returns: "a layer, with the further axis feature",
			example: networkOf("position = 5", `x:embedding("embed", 100, 8)`) + "print(net)",
			run:     func(c *call) any { return c.module().Embedding(c.tensor(), c.int("count"), c.int("size")) },
		},
	}
}

func normLayers() []function {
	norm := func(name, doc, arguments string, options []param, run func(c *call, m nn.Module, x *tensor.Tensor) any, args ...param) function {
		return function{name: "layer:" + name, args: append([]param{moduleArgument}, args...), options: append(options, epsilonOption, sharesOption),
			doc: doc, returns: "a layer", run: func(c *call) any { return run(c, c.module(), c.tensor()) },
			example: networkOf("channel = 4, y = 2, x = 2", "x:"+name+`("norm"`+arguments+")") + "print(net)"}
	}
	over := param{"axes", someAxes, []string{"feature"}, "those to normalise along"}
	along := func(centred bool) func(*call, nn.Module, *tensor.Tensor) any {
		return func(c *call, m nn.Module, x *tensor.Tensor) any {
			m.NoBias = m.NoBias || !centred
			return m.Norm(x, ops.Normalise{Axes: c.texts("axes"), Centred: centred, Epsilon: c.number("epsilon")}, c.texts("axes")...)
		}
	}
	return []function{
		norm("layer_norm", "Adds a layer norm.", `, { axes = "channel" }`, []param{over, biasOption}, along(true)),
		norm("rms_norm", "Adds an RMS norm, which has no bias.", `, { axes = "channel" }`, []param{over}, along(false)),
		norm("group_norm", "Adds a group norm, over each group of channels and all other axes.", ", 2", []param{channelOption},
			func(c *call, m nn.Module, x *tensor.Tensor) any {
				axis := c.channels()
				return m.Norm(x, ops.GroupNorm{Axis: axis, Groups: c.int("groups"), Over: tensor.ShapeOf(x).Others(axis), Epsilon: c.number("epsilon")}, axis)
			}, param{"groups", aCount, required, "how many"}),
		norm("batch_norm", "Adds a batch norm as PyTorch has it after eval(). Training changes its weight and bias, and not its running statistics.", "", []param{channelOption},
			func(c *call, m nn.Module, x *tensor.Tensor) any {
				return m.BatchNorm(x, ops.BatchNorm{Axis: c.channels(), Epsilon: c.number("epsilon")})
			}),
	}
}

func sequenceLayers() []function {
	recurrent := func(name, states string, add func(nn.Module, *tensor.Tensor, nn.Recurrence) *tensor.Tensor) function {
		return function{
			name: "layer:" + name,
			args: []param{moduleArgument, {"size", whole(1, nn.MaxFeatures), required, "the features of its state"}},
			options: []param{{"along", aString, nil, "an axis to run along; without one, each run takes a step"},
				{"suffix", aString, "_l0", `ends its weights' names: "_l1" for a second layer, or "" for a Cell`}, biasOption, sharesOption, featureOption},
			doc:     "Adds PyTorch's " + strings.ToUpper(name) + ". Its state is " + states + `, after its name and a dot. Along an axis, the state that step 3 starts from is the site with ".3" added.`,
			returns: "a layer: the hidden state after each step",
			example: networkOf("position = 3, feature = 2", "x:"+name+`("core", 4, { along = "position" })`) + "report.show(net:sites())",
			run: func(c *call) any {
				return add(c.module(), c.tensor(), nn.Recurrence{Axis: c.features(), Size: c.int("size"), Along: c.text("along"), Suffix: c.text("suffix")})
			},
		}
	}
	return []function{
		{
			name:    "layer:attention",
			args:    []param{moduleArgument, {"heads", aCount, required, "how many"}},
			options: []param{causalOption, maskOption, biasOption, sharesOption, positionOption, featureOption},
			doc:     "Adds PyTorch's MultiheadAttention of a layer with itself. It has the further sites q, k, v, pattern and z, after its name and a dot. For any other attention, see tensor:attend.",
			returns: "a layer",
			example: networkOf("position = 3, feature = 4", `x:attention("attn", 2, { causal = true })`) + "report.show(net:sites())",
			run: func(c *call) any {
				op := ops.Pattern{Axis: c.text("along"), Feature: cmp.Or(c.text("axis"), "feature"), Causal: c.flag("causal")}
				return c.module().Attention(c.tensor(), c.int("heads"), op, c.tensorArgument("mask"))
			},
		},
		recurrent("lstm", "hidden and cell", nn.Module.LSTM), recurrent("gru", "hidden", nn.Module.GRU),
	}
}
