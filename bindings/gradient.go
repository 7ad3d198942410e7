package bindings

import (
	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
)

func init() { register(gradientPart) }

func gradientPart() module {
	return module{name: "nn", classes: []class{{name: "policy", methods: []function{
		{
			name: "policy:gradient",
			args: []param{inputArgument},
			options: append([]param{
				{"sites", someStrings, required, "the activations to differentiate with respect to"},
				{"of", either(`"value", an action, or a tensor`, oneOf("value"), whole(0, envs.Actions-1), aTensor), required,
					"the value, one action's logit, or the sum of the logits weighted by a tensor with the axis action and perhaps batch"},
			}, runOptions...),
			doc:     "Differentiates one output for each example. Its hooks must be edits, not functions.",
			returns: "a table of site = tensor, then the outputs and the cache, as policy:run gives them",
			example: aSmallRun + `local gradients = policy:gradient(mazes, { of = "value", sites = "*.conv_in0" })
print(gradients["embedder.block1.conv_in0"]:abs():mean())`,
			run: gradient,
		},
	}}}}
}

func gradient(c *call) any {
	update, finish := c.progress("differentiating")
	defer finish()
	in, o := c.input(update), nn.GradientOptions{RunOptions: c.runOptions(), Sites: c.texts("sites")}
	switch of := get[any](c, "of").(type) {
	case string:
		o.Loss = func(_ int, _, grad nn.Row) { grad.Value[0] = 1 }
	case int:
		o.Loss = func(_ int, _, grad nn.Row) { grad.Logits[of] = 1 }
	case *tensor.Tensor:
		n, rows := in.Len(), max(1, of.Size("batch"))
		for _, t := range o.From {
			n = max(n, t.Size("batch"))
		}
		if of.Size("action") != envs.Actions || of.Len() != rows*envs.Actions || (rows != 1 && rows != n) {
			c.fail("of must have the shape [action %d] or [batch %d, action %[1]d], not %[3]s", envs.Actions, n, of.Describe())
		}
		weights, strides := of.Strided("batch", "action")
		o.Loss = func(example int, _, grad nn.Row) {
			for action := range grad.Logits {
				grad.Logits[action] = weights[example*strides[0]+action*strides[1]]
			}
		}
	}
	result, gradients, err := c.policy().Gradient(c.context(), in, o)
	c.check(err)
	return several{bySite(c.policy(), gradients), outputs(result), bySite(c.policy(), result.Cache)}
}
