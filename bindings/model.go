package bindings

import (
	"fmt"
	"maps"
	"slices"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
)

// modelKind is what differs between the methods that policies and language models share.
type modelKind struct {
	name       string // of the class, and of the local that given defines
	text       bool
	input      param
	runOptions []param

	// For examples: code that defines a model and an input, the input's name, a
	// site, and an axis of that site that edits may select by.
	given, inputs, site, part string
}

var modelKinds = []*modelKind{&policyKind, &textKind}

// registerForModels adds methods to policies and to language models.
func registerForModels(methods func(k modelKind) []function) {
	register(func() module {
		return module{name: "nn", classes: each(modelKinds, func(k *modelKind) class { return class{name: k.name, methods: methods(*k)} })}
	})
}

var (
	runOptions = []param{
		{"cache", anyNumberOf[string](aString), nil, "sites to keep, as the next layer got them"},
		{"hooks", someHooks, nil, "for each site or pattern, an edit, a function(x, site) that gets the whole batch and may return a new x, or a list of them"},
		{"from", mapOf[*tensor.Tensor]("a table of site = tensor", anyTensor), nil, "resumes from these activations; the input may then be nil"},
	}
	stateOption     = param{"state", anyNamedTensors, nil, "for a network that carries state, that of an earlier run's outputs; by default zeros"}
	anyNamedTensors = mapped(mapOf[*tensor.Tensor]("a table of name = tensor", anyOperand), func(_ *Runtime, all []named[*tensor.Tensor]) (any, error) {
		return byName(all), nil
	})
	outputsOption = param{"outputs", aFlag, true, "false stops at the last site cached, and gives no outputs"}
)

// network gives the network of a policy or a language model.
func network(model any) *nn.Model {
	if lm, ok := model.(*language.Model); ok {
		return lm.Model
	}
	return model.(*nn.Model)
}

// textModel is a model that reads texts, or nil for any other.
func textModel(model any) *language.Model {
	if lm, ok := model.(*language.Model); ok && lm.ReadsText() {
		return lm
	}
	return nil
}

// lm is the language model that a method was called on, or nil for a policy.
func (c *call) lm() *language.Model {
	lm, _ := c.self.(*language.Model)
	return lm
}

func (c *call) model() *nn.Model { return network(c.self) }

// viewOf presents a network as the kind of model that the method was called on.
func (c *call) viewOf(m *nn.Model) any {
	if c.lm() != nil {
		return c.lm().View(m)
	}
	return m
}

// anyInput is one example that suits the model, for checks that run nothing.
func (c *call) anyInput() nn.Input {
	if c.lm() != nil {
		if image := c.model().Transformer().Image; image.Side > 0 {
			return nn.Images(tensor.New([]string{"channel", "y", "x"}, []int{image.Channels, image.Side, image.Side}))
		}
		return nn.Tokens([][]int{make([]int, c.model().Transformer().Context)})
	}
	inputs := map[string]*tensor.Tensor{}
	for _, site := range c.model().Inputs() {
		inputs[site.Name] = tensor.Full(tensor.Shape{Axes: site.Axes, Sizes: site.Shape}, 0)
	}
	return nn.Named(inputs)
}

// input converts the input argument. Levels report to update, if it is not nil, as they are drawn.
func (c *call) input(update func(done, total int)) nn.Input {
	if !c.given("input") && len(get[[]named[*tensor.Tensor]](c, "from")) == 0 {
		c.fail("input is missing: it must be %s", c.fn.args[0].kind.name)
	}
	if c.lm() == nil {
		return c.frames(update)
	} else if images, ok := get[any](c, "input").(*tensor.Tensor); ok {
		return nn.Images(images)
	} else if _, ok := get[any](c, "input").([]envs.State); ok {
		return c.framesFor(c.model(), nil)
	} else if c.given("input") {
		return nn.Tokens(c.tokens("input"))
	}
	return nn.Input{}
}

func (c *call) runOptions() nn.RunOptions {
	o := nn.RunOptions{Cache: c.texts("cache"), Hooks: get[[]nn.Hook](c, "hooks")}
	if c.lm() != nil {
		o.At = get[[]int](c, "at")
	} else {
		o.State = get[map[string]*tensor.Tensor](c, "state")
	}
	if c.given("from") {
		o.From = map[string]*tensor.Tensor{}
		for _, site := range get[[]named[*tensor.Tensor]](c, "from") {
			o.From[site.name] = site.value
		}
	}
	return o
}

func outputs(result *nn.Result) record {
	all := sorted(result.Outputs)
	if len(result.State) > 0 {
		all.set("state", record(sorted(result.State)))
	}
	return record(all)
}

func sorted(tensors map[string]*tensor.Tensor) (all dictionary) {
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		all.set(name, tensors[name])
	}
	return all
}

// byShare adapts a progress function to work that is measured from 0 to 1.
func byShare(update func(done, total int)) func(float64) {
	const steps = 1_000_000
	return func(share float64) { update(int(share*steps), steps) }
}

// example is k.given and then code, in which %[1]s is the model, %[2]s the input, %[3]q the site and %[4]s its axis.
func (k modelKind) example(code string) string {
	return k.given + fmt.Sprintf(code+"%.0[4]s", k.name, k.inputs, k.site, k.part)
}

func modelMethods(k modelKind) []function {
	returns, unit := "the outputs by name, such as { logits, value }, whose first axis is batch, with any next state under state", "frame"
	if k.text {
		returns, unit = "{ logits }, a tensor of batch, position and token", "text"
	}
	return append([]function{
		{
			name:    k.name + ":run",
			args:    []param{k.input},
			options: append(slices.Clip(k.runOptions), outputsOption),
			doc:     "Runs the network. Hooks last for this call only. At one site, edits come first, then functions, then the cache. Inside nn.grad, gradients pass through the run.",
			returns: returns + ", and a table of site = tensor",
			example: k.example("local out, cache = %[1]s:run(%[2]s, { cache = %[3]q })\nprint(out.logits:softmax(), cache[%[3]q]:mean())"),
			run: func(c *call) any {
				o := c.runOptions()
				o.NoOutputs, o.Track = !c.flag("outputs"), c.differentiating > 0
				update, finish := c.progress("running")
				defer finish()
				result, err := c.model().Run(c.context(), c.input(update), o)
				c.check(err)
				return several{outputs(result), bySite(c.model(), result.Cache)}
			},
		},
		{
			name:    k.name + ":sweep",
			args:    []param{k.input, {"variants", listOf[[]nn.Hook]("a list of tables of site = hook", someHooks), required, "the hooks of each run"}},
			options: append(slices.Clip(k.runOptions), outputsOption),
			doc:     "Runs the network once for each set of hooks. What comes before the first hook is computed only once.",
			returns: "a list of outputs and a list of caches, as " + k.name + ":run gives them",
			example: k.example(`local variants = {}
for %[4]s = 0, 3 do
  table.insert(variants, { [%[3]q] = nn.zero{ %[4]s = %[4]s } })
end
print(%[1]s:sweep(%[2]s, variants)[1].logits)`),
			run: func(c *call) any {
				o := c.runOptions()
				o.NoOutputs = !c.flag("outputs")
				update, finish := c.progress("sweeping")
				defer finish()
				results, err := c.model().Sweep(c.context(), c.input(nil), o, get[[][]nn.Hook](c, "variants"), byShare(update))
				return c.result(several{each(results, outputs), each(results, func(r *nn.Result) dictionary { return bySite(c.model(), r.Cache) })}, err)
			},
		},
		{
			name: k.name + ":with",
			args: []param{{"hooks", someHooks, required, "as for " + k.name + ":run"}},
			doc: fmt.Sprintf(`Gives a view of the model that applies hooks wherever it is used: in runs, probes and evaluation. It shares the weights, views nest, and the model itself is unchanged.

A view's hooks act on each %s alone. A function gets one %[1]s at a time, with no batch axis, and an edit's value has a batch of 1 or none.`, unit),
			returns: "a model of the same kind",
			example: k.example(`local ablated = %[1]s:with{ [%[3]q] = nn.zero{ %[4]s = 7 } }
print((ablated:run(%[2]s).logits - %[1]s:run(%[2]s).logits):norm())`),
			run: func(c *call) any { return c.viewOf(network(view(c))) },
		},
	}, modelUpkeep(k)...)
}

func modelUpkeep(k modelKind) []function {
	return []function{
		{
			name:    k.name + ":sites",
			args:    []param{{"patterns", someStrings, []string{"*"}, "which sites"}},
			doc:     "Lists sites in the order that they run.",
			returns: "a list of names",
			example: k.example(`report.show(%[1]s:sites("*1*"))`),
			run:     func(c *call) any { return c.result(c.model().Match(c.texts("patterns")...)) },
		},
		{
			name:    k.name + ":shape",
			args:    []param{{"site", aString, required, "a name, or a pattern that matches one site"}},
			doc:     "Gives a site's shape, without the axes whose size depends on the input.",
			returns: "a table of axis = size",
			example: k.example("print(%[1]s:shape(%[3]q).%[4]s)"),
			run: func(c *call) any {
				site := c.oneSite(c.model(), c.text("site"))
				var shape dictionary
				for i, axis := range site.Axes {
					if c.lm() == nil || !slices.Contains(tensor.TextAxes, axis) {
						shape.set(axis, site.Shape[i])
					}
				}
				return shape
			},
		},
		{
			name:    k.name + ":clone",
			doc:     "Copies the model, with weights of its own.",
			returns: "a model of the same kind",
			example: k.example("print(%[1]s:clone())"),
			run:     func(c *call) any { return c.viewOf(c.model().Clone()) },
		},
	}
}

// oneSite finds the only site that a pattern matches.
func (c *call) oneSite(m *nn.Model, pattern string) nn.Site {
	matches, err := m.Match(pattern)
	c.check(err)
	if len(matches) > 1 {
		c.fail("%q matches %d sites, from %s to %s", pattern, len(matches), matches[0], matches[len(matches)-1])
	}
	sites := m.Reaching(pattern).Sites()
	return sites[slices.IndexFunc(sites, func(s nn.Site) bool { return s.Name == matches[0] })]
}
