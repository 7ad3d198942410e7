package bindings

import (
	"cmp"
	"math"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/nn/train"
)

func init() { registerForModels(fitMethod) }

func fitMethod(k modelKind) []function {
	example := networkOf("feature = 2", `x:linear("hidden", 8):tanh():linear("out", 1)`) + `local x = nn.noise(nn.zeros{ batch = 64, feature = 2 })
local history = net:fit({ x = x }, { targets = { y = x:abs():sum("feature") }, epochs = 20, rate = 0.03,
  loss = function(out, targets) return (out.y - targets.y) ^ 2 end })
print(history[1].loss, history[#history].loss)`
	if k.text {
		example = k.example(`local history = %[1]s:fit(%[2]s, { at = -1, epochs = 2, batch = 2,
  loss = function(out) return -out.logits:log_softmax():at{ token = 5 } end })
print(history[#history].loss)`)
	}
	options := []param{
		{"loss", aFunction, required, "function(out, targets, cache) of symbolic tensors, for one batch; the mean of its result is minimised"},
		{"targets", mapOf[*tensor.Tensor]("a table of name = tensor", aTensor), nil, "each with the axis batch, which the loss gets its own examples of"},
		{"epochs", aPositive, 1.0, "passes through the examples, each in a new order"},
		{"batch", aCount, 32, "examples in a step"},
		{"rate", aPositive, 0.001, "AdamW's peak rate, which rises for a twentieth of the steps and then falls to 0"},
		{"decay", between(0, math.MaxFloat32), 0.0, "its weight decay"},
		{"clip", between(0, math.MaxFloat32), 0.0, "unless 0, the largest norm of all the gradients together"},
		{"seed", aSeed, 0, "for the order"},
	}
	for _, option := range k.runOptions {
		if option.name != "from" && option.name != "state" {
			options = append(options, option)
		}
	}
	return []function{{
		name: k.name + ":fit", args: []param{k.input}, options: options, example: example, run: fit,
		doc:     "Trains all the weights, in place, on a loss of your own.",
		returns: "a list of { samples, loss }, where the loss is the mean since the last",
	}}
}

func fit(c *call) any {
	update, finish := c.progress("training")
	defer finish()
	c.arguments = append(c.arguments, argument{name: "from"}, argument{name: "state"})
	examples, targets := c.input(nil), get[[]named[*tensor.Tensor]](c, "targets")
	for _, target := range targets {
		if target.value.Size("batch") != examples.Len() {
			c.fail("the target %s has the shape %s, and there are %d examples", target.name, target.value.Describe(), examples.Len())
		}
	}
	run := c.runOptions()
	if len(run.At) > 1 {
		c.fail("at must be one position for all the texts, as they are shuffled")
	}
	loss := func(batch []int, r *nn.Result) (*tensor.Tensor, error) {
		var own dictionary
		for _, target := range targets {
			own.set(target.name, tensor.Must(target.value.Take("batch", batch)))
		}
		return c.formula("the loss", get[*lua.LFunction](c, "loss"), outputs(r), record(own), record(bySite(c.model(), r.Cache)))
	}
	history, err := train.Fit{Model: c.model(), Examples: examples, Objective: train.Minimising(run, loss),
		Samples: int(min(math.Ceil(c.number("epochs")*float64(examples.Len())), train.MaxTotal+1)), Batch: min(c.int("batch"), cmp.Or(examples.Len(), 1)), Seed: c.seed(),
		Optimiser: nn.OptimiserOptions{Adam: c.number("rate"), Decay: c.number("decay"), Clip: c.number("clip")}, Progress: byShare(update)}.Run(c.context())
	return c.result(each(history, func(point train.Checkpoint) record { return record{{"samples", point.Samples}, {"loss", point.Loss}} }), err)
}
