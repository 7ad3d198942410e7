package bindings

import (
	"reflect"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/nn"
)

func init() { register(designPart) }

// layer is an output of a network that is being defined.
type layer struct {
	design *nn.Design
	name   string
}

var aLayer = object[layer]("a layer")

// definition wraps the body of an example's network, which must leave a vector in x.
func definition(body string) string {
	return "local policy = nn.define(function(image)\n  " + body + "\n  return x:linear(\"actor\", 15), x:linear(\"critic\", 1)\nend)\n"
}

func designPart() module {
	small := definition(`local x = image:conv("conv", 8):maxpool("pool"):relu("relu"):flatten("flat")`)
	shows := func(site string) string { return small + `report.show(policy:shape("` + site + `"))` }
	name := param{"name", aString, required, `its site is this and "_out"`}
	named := param{"name", aString, required, name.doc + `, and its weights this and ".weight" and ".bias"`}
	op := func(op, doc, example string, args ...param) function {
		return function{name: "layer:" + op, args: args, doc: doc, returns: "a layer", example: example, run: addLayer}
	}
	return module{name: "nn",
		functions: []function{{
			name: "nn.define",
			args: []param{{"forward", aFunction, required, "gets the image, a layer of 3 channels by 64 by 64, and returns the layers that give the 15 logits and the value"}},
			options: append([]param{
				{"weights", aPath(reading), nil, "a PyTorch or safetensors file with a tensor for each weight, and no others"},
				{"seed", aSeed, 0, "for the weights, if there is no file"},
			}, settingOptions...),
			doc:     "Makes a policy of your own architecture. The function runs once. What policy:save writes holds the architecture, so nn.load and every script can read it.",
			returns: "a policy",
			example: small + "report.show(policy:sites())",
			run:     define,
		}},
		classes: []class{{
			name: "layer", goType: reflect.TypeFor[layer](),
			doc:  "An output of a network that nn.define is building. Each method adds a layer that reads this one.",
			text: func(self any) string { return "layer " + self.(layer).design.Describe(self.(layer).name) },
			fields: []field{fieldOf("shape", "a table of axis = size", func(l layer) any {
				var shape dictionary
				site := l.design.Site(l.name)
				for i, axis := range site.Axes {
					shape.set(axis, site.Shape[i])
				}
				return shape
			})},
			methods: []function{
				op("conv", "Adds a 3x3 convolution with stride 1, zero padding 1 and a bias.", shows("conv_out"), named, param{"size", whole(1, nn.MaxChannels), required, "its channels"}),
				op("maxpool", "Halves a map by the largest of each 3x3 window, with stride 2 and padding 1.", shows("pool_out"), name),
				op("relu", "Adds max(x, 0).", shows("relu_out"), name),
				op("add", "Sums two layers.", definition(`local x = image:conv("conv", 3):add("sum", image):flatten("flat")`)+"print(policy)",
					name, param{"other", aLayer, required, "of the same shape"}),
				op("flatten", "Turns a map into a vector, in PyTorch's order: channel, row, column.", shows("flat_out"), name),
				op("linear", "Adds a dense layer with a bias, on a vector.", shows("actor_out"), named, param{"size", whole(1, nn.MaxFeatures), required, "its features"}),
			},
		}, {name: "policy", methods: []function{
			{
				name:    "policy:untrained",
				options: []param{{"seed", aSeed, 0, "for the weights"}},
				doc:     "Makes a network of the same architecture with fresh weights: the baseline of a probe.",
				returns: "a policy",
				example: `print(nn.load("cheese"):untrained{ seed = 1 })`,
				run:     func(c *call) any { return c.policy().Untrained(c.seed()) },
			},
		}}}}
}

func addLayer(c *call) any {
	self := c.self.(layer)
	l := nn.Layer{Op: c.fn.key(), Name: c.text("name"), In: []string{self.name}}
	switch last := c.arguments[len(c.arguments)-1].value.(type) {
	case int:
		l.Size = last
	case layer:
		if l.In = append(l.In, last.name); last.design != self.design {
			c.fail("%s and %s belong to different networks", self.name, last.name)
		}
	}
	return c.result(layer{self.design, l.Name}, self.design.Add(l))
}

func define(c *call) any {
	design := nn.NewDesign()
	returned, err := interp.Call(c.context(), c.state, get[*lua.LFunction](c, "forward"), c.toLua(layer{design, nn.Image}))
	c.check(err)
	var heads []string
	for _, v := range returned {
		if l, ok := unwrap[layer](v); ok && l.design == design {
			heads = append(heads, l.name)
		}
	}
	if len(heads) != 2 || len(returned) != 2 {
		c.fail(`the function must return two of this network's layers, as in: return x:linear("actor", 15), x:linear("critic", 1)`)
	}
	m, err := design.Policy(heads[0], heads[1], c.seed())
	if c.check(err); c.given("weights") {
		m, err = m.Filled(c.text("weights"))
		c.check(err)
	}
	c.overrideSetting(m)
	return m
}
