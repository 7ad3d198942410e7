package bindings

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
)

var (
	inputArgument = param{"input", either("levels, frames, a batch or a tensor", mapped(aTensor, pixels),
		mapped(object[*envs.Batch](""), func(_ *Runtime, b *envs.Batch) (any, error) { return levelsOf(b), nil }),
		oneOrMore[*envs.Level](either("a level or a frame", aLevel,
			mapped(object[frame](""), func(_ *Runtime, f frame) (any, error) { return f.level, nil })))),
		nil, "one or a list; a tensor has the axes batch, channel, y and x, and values from 0 to 1"}

	runOptions = []param{
		{"cache", anyNumberOf[string](aString), nil, "sites to keep, as the next layer got them"},
		{"hooks", someHooks, nil, "for each site or pattern, an edit, a function(x, site) that gets the whole batch and may return a new x, or a list of them"},
		{"from", mapOf[*tensor.Tensor]("a table of site = tensor", aTensor), nil, "resumes from these activations; the input may then be nil"},
	}
	outputsOption = param{"outputs", aFlag, true, "false stops at the last site cached, and gives no logits or value"}
)

// pixels refuses an input on another scale, such as bytes. A perturbed frame may stray a little.
func pixels(_ *Runtime, t *tensor.Tensor) (any, error) {
	if low, high := t.Total(tensor.Min), t.Total(tensor.Max); !(low >= -1 && high <= 2) {
		return nil, fmt.Errorf("its values run from %.4g to %.4g, but pixels run from 0 to 1; rescale it, or give it under from", low, high)
	}
	return t, nil
}

func (c *call) policy() *nn.Model { return c.self.(*nn.Model) }

// input converts the input argument. Levels report to update, if it is not nil, as they are drawn.
func (c *call) input(update func(done, total int)) nn.Input {
	switch v := get[any](c, "input").(type) {
	case *tensor.Tensor:
		return nn.Images(v)
	case []*envs.Level:
		in, err := agents.Input(c.policy(), v)
		if c.check(err); update == nil {
			return in
		}
		var drawn atomic.Int64
		return agents.Frames(len(v), func(i int) *envs.Level {
			if done := drawn.Add(1); done%64 == 0 {
				update(int(done), len(v))
			}
			return v[i]
		})
	}
	if len(get[[]named[*tensor.Tensor]](c, "from")) == 0 {
		c.fail("input is missing: it must be %s", inputArgument.kind.name)
	}
	return nn.Input{}
}

func (c *call) runOptions() nn.RunOptions {
	o := nn.RunOptions{Cache: c.texts("cache"), Hooks: get[[]nn.Hook](c, "hooks")}
	if c.given("from") {
		o.From = map[string]*tensor.Tensor{}
		for _, site := range get[[]named[*tensor.Tensor]](c, "from") {
			o.From[site.name] = site.value
		}
	}
	return o
}

func outputs(result *nn.Result) record {
	if result.Logits == nil {
		return nil
	}
	return record{{"logits", result.Logits}, {"value", result.Value}}
}

func policyClass() class {
	return class{
		name: "policy", goType: reflect.TypeFor[*nn.Model](),
		doc: "A network that plays mazes. Map sites have the axes batch, channel, y and x, with y counting rows from the top; flat sites have batch and feature.",
		text: func(self any) string {
			m := self.(*nn.Model)
			text := fmt.Sprintf("policy of %d weights and %d sites, for %s sprites", m.NumParams(), len(m.Sites()), cmp.Or(m.Theme, "any"))
			if m.Hooked() {
				text += ", with hooks"
			}
			return text
		},
		fields: []field{
			fieldOf("parameters", "how many weights it has", func(m *nn.Model) any { return m.NumParams() }),
			fieldOf("theme", `the sprites that it was trained on: "loupe", "procgen", or "any" if untrained`, func(m *nn.Model) any { return cmp.Or(m.Theme, "any") }),
		},
		methods: append(policyRuns(), policyUpkeep()...),
	}
}

func policyRuns() []function {
	return []function{
		{
			name:    "policy:run",
			args:    []param{inputArgument},
			options: append(slices.Clip(runOptions), outputsOption),
			doc:     "Runs the network. Hooks last for this call only. At one site, edits come first, then functions, then the cache.",
			returns: "{ logits, value }, tensors whose first axis is batch, and a table of site = tensor",
			example: aSmallRun + `local out, cache = policy:run(mazes, { cache = "*.resadd_out" })
print(out.logits:softmax(), cache["embedder.block3.res2.resadd_out"]:mean())`,
			run: func(c *call) any {
				o := c.runOptions()
				o.NoOutputs = !c.flag("outputs")
				update, finish := c.progress("running")
				defer finish()
				result, err := c.policy().Run(c.context(), c.input(update), o)
				c.check(err)
				return several{outputs(result), bySite(c.policy(), result.Cache)}
			},
		},
		{
			name:    "policy:sweep",
			args:    []param{inputArgument, {"variants", listOf[[]nn.Hook]("a list of tables of site = hook", someHooks), required, "the hooks of each run"}},
			options: append(slices.Clip(runOptions), outputsOption),
			doc:     "Runs the network once for each set of hooks. What comes before the first hook is computed only once.",
			returns: "a list of outputs and a list of caches, as policy:run gives them",
			example: aSmallRun + `local variants = {}
for channel = 0, 31 do
  table.insert(variants, { ["*block2.res1.resadd_out"] = nn.zero{ channel = channel } })
end
print(policy:sweep(mazes, variants)[1].value)`,
			run: func(c *call) any {
				o := c.runOptions()
				o.NoOutputs = !c.flag("outputs")
				update, finish := c.progress("sweeping")
				defer finish()
				results, err := c.policy().Sweep(c.context(), c.input(nil), o, get[[][]nn.Hook](c, "variants"), byShare(update))
				return c.result(several{each(results, outputs), each(results, func(r *nn.Result) dictionary { return bySite(c.policy(), r.Cache) })}, err)
			},
		},
		{
			name: "policy:with",
			args: []param{{"hooks", someHooks, required, "as for policy:run"}},
			doc: `Gives a view of the policy that applies hooks wherever it is used: in runs, probes and evaluation. It shares the weights, views nest, and the policy itself is unchanged.

A view's hooks act on each frame alone. A function gets one frame at a time, with no batch axis, and an edit's value has a batch of 1 or none.`,
			returns: "a policy",
			example: aSmallRun + `local ablated = policy:with{ ["*block2.res1.resadd_out"] = nn.zero{ channel = 7 } }
print((ablated:run(mazes).value - policy:run(mazes).value):norm())`,
			run: view,
		},
	}
}

// byShare adapts a progress function to work that is measured from 0 to 1.
func byShare(update func(done, total int)) func(float64) {
	const steps = 1_000_000
	return func(share float64) { update(int(share*steps), steps) }
}

func policyUpkeep() []function {
	const given = "local policy = nn.impala{ seed = 1 }\n"
	return []function{
		{
			name:    "policy:sites",
			args:    []param{{"patterns", someStrings, []string{"*"}, "which sites"}},
			doc:     "Lists sites in the order that they run.",
			returns: "a list of names",
			example: given + `report.show(policy:sites("*block2*"))`,
			run:     func(c *call) any { return c.result(c.policy().Match(c.texts("patterns")...)) },
		},
		{
			name:    "policy:shape",
			args:    []param{{"site", aString, required, "a name, or a pattern that matches one site"}},
			doc:     "Gives a site's shape, without the batch.",
			returns: "a table of axis = size",
			example: given + `print(policy:shape("embedder.block2.res1.resadd_out").channel)`,
			run: func(c *call) any {
				matches, err := c.policy().Match(c.text("site"))
				if c.check(err); len(matches) > 1 {
					c.fail("%q matches %d sites, from %s to %s", c.text("site"), len(matches), matches[0], matches[len(matches)-1])
				}
				sites := c.policy().Sites()
				site := sites[slices.IndexFunc(sites, func(s nn.Site) bool { return s.Name == matches[0] })]
				var shape dictionary
				for i, axis := range site.Axes {
					shape.set(axis, site.Shape[i])
				}
				return shape
			},
		},
		{
			name:    "policy:clone",
			doc:     "Copies the policy, with weights of its own.",
			returns: "a policy",
			example: given + "print(policy:clone())",
			run:     func(c *call) any { return c.policy().Clone() },
		},
		{
			name:    "policy:save",
			args:    []param{{"path", aPath(writing), required, "the file to write"}},
			options: []param{{"float16", aFlag, false, "halves the file, and rounds the weights"}},
			doc:     "Saves the weights as safetensors, with PyTorch's names and shapes. Hooks are not saved.",
			example: given + `policy:save(report.path("mine.safetensors"))`,
			run:     func(c *call) any { return c.result(nil, c.policy().Save(c.text("path"), c.flag("float16"))) },
		},
	}
}
