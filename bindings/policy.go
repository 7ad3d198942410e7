package bindings

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/procgen"
	"loupe/nn"
	"loupe/nn/tensor"
)

var (
	aLevelOrFrame = either("a level or a frame", aState, mapped(object[frame](""), func(_ *Runtime, f frame) (any, error) { return f.level, nil }))

	inputArgument = param{"input", either("levels, frames, a batch, a tensor or a table of name = tensor", anyTensor,
		mapped(object[*procgen.Batch](""), func(_ *Runtime, b *procgen.Batch) (any, error) { return levelsOf(b), nil }),
		oneOrMore[envs.State](aLevelOrFrame),
		anyNamedTensors),
		nil, "one or a list; a policy's tensor has the axes batch, channel, y and x, and values from 0 to 1; a network of your own takes its inputs by name"}
)

var policyKind = modelKind{
	name: "policy", input: inputArgument, runOptions: append(slices.Clip(runOptions), stateOption),
	given: aSmallRun, inputs: "mazes", site: "embedder.block2.res1.resadd_out", part: "channel",
}

// pixels refuses an input on another scale, such as bytes. A perturbed frame may stray a little.
func (c *call) pixels(t *tensor.Tensor) {
	if low, high := t.Total(tensor.Min), t.Total(tensor.Max); !(low >= -1 && high <= 2) {
		c.fail("input: its values run from %.4g to %.4g, but pixels run from 0 to 1; rescale it, or give it under from", low, high)
	}
}

func (c *call) policy() *nn.Model { return c.self.(*nn.Model) }

// frames is input for a policy.
func (c *call) frames(update func(done, total int)) nn.Input { return c.framesFor(c.policy(), update) }

func (c *call) framesFor(policy *nn.Model, update func(done, total int)) nn.Input {
	switch v := get[any](c, "input").(type) {
	case *tensor.Tensor:
		if policy.CheckPolicy() == nil {
			c.pixels(v)
		}
		return nn.Images(v)
	case map[string]*tensor.Tensor:
		return nn.Named(v)
	case []envs.State:
		in, err := agents.Input(policy, v)
		c.check(err)
		if update == nil || !agents.AreFrames(policy, v) {
			return in
		}
		var drawn atomic.Int64
		return agents.Frames(len(v), func(i int) envs.State {
			if done := drawn.Add(1); done%64 == 0 {
				update(int(done), len(v))
			}
			return v[i]
		})
	}
	return nn.Input{}
}

func policyClass() class {
	return class{
		name: "policy", goType: reflect.TypeFor[*nn.Model](),
		doc: "A network that plays mazes, or any other that nn.define made. Map sites have the axes batch, channel, y and x, with y counting rows from the top; flat sites have batch and feature.",
		text: func(self any) string {
			m := self.(*nn.Model)
			text := fmt.Sprintf("policy of %d weights and %d sites, for %s sprites", m.NumParams(), len(m.Sites()), cmp.Or(m.Theme, "any"))
			if m.CheckPolicy() != nil {
				text = fmt.Sprintf("network of %d weights and %d sites, from %v to %v", m.NumParams(), len(m.Sites()), m.Inputs(), m.Outputs())
			}
			if m.Hooked() {
				text += ", with hooks"
			}
			return text
		},
		fields: []field{
			fieldOf("parameters", "how many weights it has", func(m *nn.Model) any { return m.NumParams() }),
			fieldOf("inputs", "the names of its inputs", func(m *nn.Model) any { return each(m.Inputs(), func(s nn.Site) string { return s.Name }) }),
			fieldOf("states", "the names of those that it carries from run to run", func(m *nn.Model) any { return each(m.States(), func(s nn.Site) string { return s.Name }) }),
			fieldOf("precision", "that of its products", func(m *nn.Model) any { return string(m.Precision()) }),
			fieldOf("theme", `the sprites that it was trained on: "loupe", "procgen", or "any" if untrained`, func(m *nn.Model) any { return cmp.Or(m.Theme, "any") }),
		},
		methods: append(modelMethods(policyKind), policyUpkeep()...),
	}
}

func policyUpkeep() []function {
	const given = "local policy = nn.impala{ seed = 1 }\n"
	return []function{
		{
			name:    "policy:save",
			args:    []param{{"path", aPath(writing), required, "the file to write"}},
			options: []param{{"float16", aFlag, false, "halves the file, and rounds the weights"}},
			doc:     "Saves the weights as safetensors, with PyTorch's names and shapes. A view with hooks is refused.",
			example: given + `policy:save(report.path("mine.safetensors"))`,
			run:     func(c *call) any { return c.result(nil, c.policy().Save(c.text("path"), c.flag("float16"))) },
		},
	}
}
