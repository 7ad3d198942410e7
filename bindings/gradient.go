package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
)

func init() { registerForModels(gradientMethods) }

const metricDoc = "function(out, cache) of symbolic tensors, giving one value for each example or one for all; the option cache lists the sites that it reads"

// metricOf makes an nn.Metric of a Lua function(out, cache, ...), which also gets any more arguments.
func (c *call) metricOf(m *nn.Model, fn *lua.LFunction, more ...any) nn.Metric {
	return nn.MetricOf(func(r *nn.Result) (*tensor.Tensor, error) {
		return c.formula("the metric's result", fn, append([]any{outputs(r), record(bySite(m, r.Cache))}, more...)...)
	})
}

// formula calls a Lua function for a tensor, which may be symbolic.
func (c *call) formula(what string, fn *lua.LFunction, args ...any) (*tensor.Tensor, error) {
	c.differentiating++
	defer func() { c.differentiating-- }()
	result, err := c.callback(fn, args...)
	if err != nil {
		return nil, err
	}
	converted, err := anyOperand.convert(c.Runtime, result)
	if err != nil {
		return nil, anyOperand.explain(c.Runtime, what, result, err)
	}
	return converted.(*tensor.Tensor), nil
}

func gradientMethods(k modelKind) []function {
	of := param{"of", either(`a function, "value", an action, or a tensor`, aFunction, oneOf("value"), whole(0, envs.Actions-1), aTensor), required,
		"a metric, as for policy:attribute; the value; one action's logit; or the sum of the logits weighted by a tensor with the axis action and perhaps batch"}
	metric, baseline := "function(out) return out.logits:log_softmax():at{ action = 5 } end", "levels"
	if k.text {
		of = param{"of", aFunction, required, "a metric, as for lm:attribute"}
		metric, baseline = "function(out) return out.logits:at{ position = -1 }:log_softmax():at{ token = 5 } end", "texts"
	}
	return []function{
		{
			name:    k.name + ":gradient",
			args:    []param{k.input},
			options: append([]param{{"sites", someStrings, required, "the activations to differentiate with respect to"}, of}, k.runOptions...),
			doc:     "Differentiates a metric, summed over the batch. It passes through every hook, and a function gets symbolic tensors.",
			returns: "a table of site = tensor, then the outputs and the cache, as " + k.name + ":run gives them",
			example: k.example("local gradients = %[1]s:gradient(%[2]s, { sites = %[3]q, of = " + metric + " })\nprint(gradients[%[3]q]:abs():mean())"),
			run:     gradient,
		},
		{
			name: k.name + ":attribute",
			args: []param{k.input},
			options: slices.Concat([]param{
				{"metric", aFunction, required, metricDoc},
				{"sites", someStrings, required, "the activations to move to the baseline"},
				{"baseline", k.input.kind, nil, baseline + " paired with the input, whose activations are patched in"},
				{"to", mapOf[*tensor.Tensor]("a table of site = tensor", anEditValue), nil, "in place of baseline, the values to patch in, as for nn.patch; with neither, 0"},
				{"method", oneOf("linear", "integrated", "exact"), "integrated", "attribution patching, integrated gradients, or a run for each part"},
				{"steps", whole(1, 1e6), nn.DefaultSteps, "of integrated gradients, at each site"},
				{"by", anyNumberOf[string](aString), nil, "the axes that tell parts apart; by default all, and {} takes each site whole"},
			}, k.runOptions),
			doc: `Finds how far a metric moves when each part of some sites is set to a baseline.

The integrated method takes steps backward passes for each site, and with enough of them a site's effects sum to the exact effect of patching it whole. The linear method takes one pass for all sites, and misses an effect where the metric is flat.`,
			returns: "a table of site = effects, with the axis batch if the metric has it and the axes in by; and the metric's own value",
			example: k.example("local effects = %[1]s:attribute(%[2]s, { sites = %[3]q, by = %[4]q,\n  metric = " + metric + " })\nprint(effects[%[3]q]:mean(\"batch\"))"),
			run:     attribute,
		},
	}
}

func gradient(c *call) any {
	update, finish := c.progress("differentiating")
	defer finish()
	in, o := c.input(update), nn.GradientOptions{RunOptions: c.runOptions(), Sites: c.texts("sites")}
	switch of := get[any](c, "of").(type) {
	case *lua.LFunction:
		o.Metric = c.metricOf(c.model(), of).Gradient
	case string:
		c.check(c.model().CheckPolicy())
		o.Loss = func(_ int, _, grad nn.Row) { grad.Value[0] = 1 }
	case int:
		c.check(c.model().CheckPolicy())
		o.Loss = func(_ int, _, grad nn.Row) { grad.Logits[of] = 1 }
	case *tensor.Tensor:
		c.check(c.model().CheckPolicy())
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
	result, gradients, err := c.model().Gradient(c.context(), in, o)
	c.check(err)
	return several{bySite(c.model(), gradients), outputs(result), bySite(c.model(), result.Cache)}
}

// inputFrom converts another argument as input converts the one of that name.
func (c *call) inputFrom(name string) nn.Input {
	other := *c
	other.arguments = append(arguments{{"input", c.find(name).value, true}}, c.arguments...)
	return other.input(nil)
}

func attribute(c *call) any {
	update, finish := c.progress("attributing")
	defer finish()
	o := nn.AttributionOptions{RunOptions: c.runOptions(), Metric: c.metricOf(c.model(), get[*lua.LFunction](c, "metric")),
		Sites: c.texts("sites"), To: byName(get[[]named[*tensor.Tensor]](c, "to")), Method: nn.Method(c.text("method")), Steps: c.int("steps"),
		By: c.texts("by"), Progress: byShare(update)}
	if c.given("steps") && o.Method != nn.Integrated {
		c.fail(`steps has no effect on the %s method, only on "integrated"`, o.Method)
	}
	if c.given("baseline") {
		o.Baseline = c.inputFrom("baseline")
	}
	found, err := c.model().Attribute(c.context(), c.input(nil), o)
	c.check(err)
	sites, _ := c.model().Match(o.Sites...) // Attribute has checked them
	return several{dictionary(each(sites, func(site string) named[any] {
		return named[any]{site, c.tensorResult(found.Effects[site].Effect, nil)}
	})), c.tensorResult(found.Metric, nil)}
}
