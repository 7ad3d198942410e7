package bindings

import (
	"maps"
	"reflect"
	"slices"

	"loupe/agents"
	"loupe/nn"
	"loupe/nn/tensor"
)

var aModel = either("a policy, or its name or path", object[*nn.Model](""),
	mapped(aString, func(r *Runtime, name string) (any, error) { return r.loadModel(name) }))

func (r *Runtime) loadModel(name string) (*nn.Model, error) {
	path, err := r.resolve(name, reading)
	if err != nil {
		return nil, err
	}
	return agents.Load(path)
}

func nnModule() module {
	return module{name: "nn", doc: `Networks, tensors and hooks.
A site is a named activation. Where sites are asked for, a pattern may stand for several: * is any text and ? any character.`,
		classes: []class{policyClass(), tensorClass(), editClass()},
		functions: slices.Concat([]function{
			{
				name:    "nn.load",
				args:    []param{{"name", aString, required, `"cheese", "gem", "top-right", or a PyTorch or safetensors file`}},
				options: []param{{"theme", oneOf("loupe", "procgen", "any"), nil, `the sprites that it accepts, in place of those that the file names; "any" allows a mismatch on purpose`}},
				doc:     "Loads a policy. No code in the file is run.",
				returns: "a policy",
				example: `print(nn.load("cheese"))`,
				run: func(c *call) any {
					m, err := c.loadModel(c.text("name"))
					if c.check(err); c.text("theme") == "any" {
						m.Theme = ""
					} else if c.given("theme") {
						m.Theme = c.text("theme")
					}
					return m
				},
			},
			{
				name: "nn.impala",
				options: []param{
					{"width", whole(1, nn.MaxWidth), 1, "its blocks have 16, 32 and 32 times width channels"},
					{"seed", aSeed, 0, "for the weights"},
				},
				doc:     "Makes an untrained IMPALA policy.",
				returns: "a policy",
				example: "print(nn.impala{ width = 2, seed = 1 }.parameters)",
				run:     func(c *call) any { return c.result(nn.Impala(c.int("width"), c.seed())) },
			},
		}, editFunctions(), tensorFunctions())}
}

const aSmallRun = "local policy, mazes = nn.load(\"cheese\"), envs.mazes{ n = 4 }\n"

var (
	anEdit = object[*nn.Edit]("an edit")

	// someHooks converts to []nn.Hook.
	someHooks = mapped(mapOf[[]nn.Hook]("a table of site = hook", oneOrMore[nn.Hook](either("an edit such as nn.zero{}, or a function",
		mapped(anEdit, func(_ *Runtime, e *nn.Edit) (any, error) { return nn.Hook{Edit: e}, nil }),
		mapped(aFunction, (*Runtime).functionHook)))),
		func(_ *Runtime, sites []named[[]nn.Hook]) (any, error) {
			var hooks []nn.Hook
			for _, site := range sites {
				for _, hook := range site.value {
					hook.Site = site.name
					hooks = append(hooks, hook)
				}
			}
			return hooks, nil
		})
)

func editFunctions() []function {
	where := each([]string{"channel", "y", "x", "feature"}, func(axis string) param {
		return param{axis, oneOrMore[int](anIndex), nil, "indices from 0; by default all"}
	})
	selection := func(c *call) nn.Where {
		chosen := nn.Where{}
		for _, axis := range names(where) {
			if c.given(axis) {
				chosen[axis] = get[[]int](c, axis)
			}
		}
		return chosen
	}
	hooked := func(edit string) string {
		return aSmallRun + `local out = policy:run(mazes, { hooks = { ["*block2.res1.resadd_out"] = ` + edit + " } })"
	}
	withValue := func(name, doc, example string, build func(*tensor.Tensor, nn.Where) *nn.Edit) function {
		return function{
			name: name,
			args: []param{{"value", anOperand, required,
				"a tensor has some of the site's axes, at the site's sizes, and repeats along the rest and along a batch of 1"}},
			options: where, doc: doc, returns: "an edit", example: hooked(name + example),
			run: func(c *call) any { return build(get[*tensor.Tensor](c, "value"), selection(c)) },
		}
	}
	return []function{
		{
			name: "nn.zero", options: where, doc: "Makes a hook that sets activations to 0.", returns: "an edit",
			example: hooked("nn.zero{ channel = { 5, 7 } }"),
			run:     func(c *call) any { return nn.Zero(selection(c)) },
		},
		withValue("nn.patch", "Makes a hook that sets activations to a number, or to those of a tensor. It clamps, resamples, or with a mean over the batch ablates to the mean.",
			"(5.5, { channel = 7, y = 3, x = 12 })", nn.Patch),
		withValue("nn.add", "Makes a hook that adds to activations.", "(-1, { channel = 7 })", nn.Add),
		withValue("nn.scale", "Makes a hook that multiplies activations.", "(0.5)", nn.Scale),
	}
}

func editClass() class {
	return class{name: "edit", goType: reflect.TypeFor[*nn.Edit](),
		doc:  "A hook given as data, which runs inside the engine. nn.zero, nn.patch, nn.add and nn.scale make them.",
		text: func(any) string { return "edit" }}
}

// bySite lists tensors in the order that their sites run.
func bySite(m *nn.Model, tensors map[string]*tensor.Tensor) dictionary {
	sites := each(m.Sites(), func(s nn.Site) string { return s.Name })
	return each(slices.SortedFunc(maps.Keys(tensors), func(a, b string) int { return slices.Index(sites, a) - slices.Index(sites, b) }),
		func(site string) named[any] { return named[any]{site, tensors[site]} })
}
