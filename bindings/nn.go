package bindings

import (
	"maps"
	"slices"

	"loupe/agents"
	"loupe/nn"
	"loupe/nn/tensor"
)

var aModel = either("a policy, or its name or path", object[*nn.Model](""),
	mapped(aString, func(r *Runtime, name string) (any, error) { return r.loadModel(name) }))

func (r *Runtime) loadModel(name string) (*nn.Model, error) {
	path, _, err := r.locate(name)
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
				args:    []param{{"name", aString, required, `"cheese", "gem", "top-right", "no-gem", "heist", or a PyTorch or safetensors file`}},
				options: settingOptions,
				doc:     "Loads a policy. No code in the file is run.",
				returns: "a policy",
				example: `print(nn.load("cheese"))`,
				run: func(c *call) any {
					m, err := c.loadModel(c.text("name"))
					c.check(err)
					c.overrideSetting(m)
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

// bySite lists tensors in the order that their sites run.
func bySite(m *nn.Model, tensors map[string]*tensor.Tensor) dictionary {
	sites := each(m.Sites(), func(s nn.Site) string { return s.Name })
	return each(slices.SortedFunc(maps.Keys(tensors), func(a, b string) int { return slices.Index(sites, a) - slices.Index(sites, b) }),
		func(site string) named[any] { return named[any]{site, tensors[site]} })
}
