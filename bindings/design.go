package bindings

import (
	"errors"
	"math"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/nn"
	"loupe/nn/tensor"
)

func init() { register(designPart) }

// definition wraps the body of an example's policy, which must leave a vector in x.
func definition(body string) string {
	return "local policy = nn.define(function(image)\n  " + body + "\n  return x:linear(\"actor\", 15), x:linear(\"critic\", 1)\nend)\n"
}

// networkOf is an example's network, whose input x has a shape and whose output is y.
func networkOf(shape, y string) string {
	return "local net = nn.define(function(inputs)\n  local x = inputs.x\n  return { y = " + y + " }\nend, { inputs = { x = { " + shape + " } } })\n"
}

// A shape may be empty, for one number in each example.
var someInputs = mapOf[tensor.Shape]("a table of name = { axis = size }", aShape)

func designPart() module {
	const accumulator = `local net = nn.define(function(inputs)
  local total = nn.state("total", { feature = 2 })
  local sum = total + inputs.x * nn.weight("gain", { feature = 2 }, { start = 1 })
  total:carry(sum)
  return { sum = sum }
end, { inputs = { x = { feature = 2 } } })
local first = net:run{ x = nn.tensor{ 1, 2 } }
print(net:run({ x = nn.tensor{ 1, 2 } }, { state = first.state }).sum)`
	shape := param{"shape", aShape, required, "of one example"}
	return module{name: "nn",
		functions: []function{
			{
				name: "nn.define",
				args: []param{{"forward", aFunction, required, "gets a table of name = layer, and returns another, the outputs. " +
					"Without inputs it gets the image, a layer of 3 channels by 64 by 64, and may return the layers that give the 15 logits and the value"}},
				options: append([]param{
					{"inputs", someInputs, nil, "the shape of each, in one example"},
					{"weights", aString, nil, "a PyTorch or safetensors file with a tensor for each weight, and no others; or the Hugging Face name of a model.safetensors"},
					{"check", anyNamedTensors, nil, "the inputs, and what PyTorch gave for them at any outputs or sites; a difference is an error"},
					{"tolerance", aPositive, 1e-4, "of the check, as a share of a tensor's largest value"},
					{"seed", aSeed, 0, "for the weights, if there is no file"},
					precisionOption("of its products, after the check"),
				}, settingOptions...),
				doc:     "Makes a network of your own architecture. The function runs once, on layers that stand for one example. What policy:save writes holds the architecture, so nn.load and every script can read it.",
				returns: "a policy",
				example: smallPolicy + "report.show(policy:sites())",
				run:     define,
			},
			{
				name:    "nn.weight",
				args:    []param{{"name", aString, required, "as in the state_dict; the same name gives the same weight"}, {"shape", aShape, required, "in the state_dict's order"}},
				options: []param{{"start", between(-math.MaxFloat32, math.MaxFloat32), nil, "its untrained value; by default random if it has two axes or more, or else 0"}},
				doc:     "Adds a weight to the network that nn.define is building.",
				returns: "a layer",
				example: accumulator,
				run: func(c *call) any {
					var start *float32
					if c.given("start") {
						start = new(float32(c.number("start")))
					}
					return c.building().Weight(c.text("name"), get[tensor.Shape](c, "shape"), start)
				},
			},
			{
				name:    "nn.state",
				args:    []param{{"name", aString, required, "which is also its site"}, shape},
				doc:     "Adds a value that one run hands to the next, to the network that nn.define is building. It starts as zeros.",
				returns: "a layer, whose carry must be called",
				example: accumulator,
				run:     func(c *call) any { return c.building().State(c.text("name"), get[tensor.Shape](c, "shape")) },
			},
		},
		classes: []class{layerClass(accumulator), {name: "policy", methods: []function{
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

func (c *call) building() *nn.Design {
	if c.design == nil {
		c.check(errors.New("it works only inside the function that nn.define calls"))
	}
	return c.design
}

func define(c *call) any {
	design, argument := nn.NewDesign(), any(nil)
	argument = design.Layer(nn.Image)
	if c.given("inputs") {
		var inputs dictionary
		design = nn.NewNetwork()
		for _, input := range get[[]named[tensor.Shape]](c, "inputs") {
			inputs.set(input.name, design.Input(input.name, input.value))
		}
		argument = record(inputs)
	}
	outer := c.design
	defer func() { c.design = outer }()
	c.design = design
	returned, err := interp.Call(c.context(), c.state, get[*lua.LFunction](c, "forward"), c.toLua(argument))
	c.check(err)
	m := c.modelOf(design, returned)
	if c.given("weights") {
		m = tensor.Must(m.Filled(c.weightsFile(c.text("weights"))))
	}
	if c.given("check") {
		inputs, want := map[string]*tensor.Tensor{}, get[map[string]*tensor.Tensor](c, "check")
		for _, input := range m.Inputs() {
			inputs[input.Name] = want[input.Name]
			if want[input.Name] == nil {
				c.fail("the check lacks the input %s", input)
			}
			delete(want, input.Name)
		}
		c.check(m.Check(c.context(), nn.Named(inputs), want, c.number("tolerance")))
	}
	c.overrideSetting(m)
	m.SetPrecision(c.precision())
	return m
}

// modelOf finishes a design with what its function returned.
func (c *call) modelOf(design *nn.Design, returned []lua.LValue) *nn.Model {
	if len(returned) == 1 {
		if outputs, err := anyNamedTensors.convert(c.Runtime, returned[0]); err == nil {
			return tensor.Must(design.Model(outputs.(map[string]*tensor.Tensor), c.seed()))
		}
	}
	var heads []*tensor.Tensor
	for _, v := range returned {
		if t, ok := unwrap[*tensor.Tensor](v); ok && t.IsPlaceholder() {
			heads = append(heads, t)
		}
	}
	if len(heads) != 2 || len(returned) != 2 {
		c.fail(`the function must return two of this network's layers, as in: return x:linear("actor", 15), x:linear("critic", 1); or a table of name = layer`)
	}
	m := tensor.Must(design.Model(map[string]*tensor.Tensor{"logits": heads[0], "value": heads[1]}, c.seed()))
	if value := heads[1].Shape(); !c.given("inputs") && (heads[0].Len() != 15 || len(heads[0].Axes()) != 1 || len(value) != 1 || value[0] != 1) {
		c.fail("the logits must be a vector of 15 and the value a vector of 1, but they are %s and %s; return a table for other outputs", heads[0].Describe(), heads[1].Describe())
	}
	return m
}
