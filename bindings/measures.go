package bindings

import (
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/stats"
)

func init() {
	registerForModels(activationsMethod)
	register(func() module { return module{name: "agents", functions: moveFunctions()} })
	register(func() module { return module{name: "report", functions: []function{estimateFunction()}} })
	register(func() module {
		return module{name: "nn", classes: []class{{name: "policy", methods: []function{trunkMethod()}}}}
	})
}

func moveFunctions() []function {
	return []function{
		{
			name:    "agents.moves",
			args:    []param{{"logits", anyTensor, required, "a policy's, with the axis action; they may be symbolic"}},
			doc:     "Sums the probabilities of the actions that make each move: 0 left, 1 right, 2 up, 3 down and 4 stay.",
			returns: "a tensor with the axis move in place of action",
			example: aSmallRun + "print(agents.moves(policy:run(mazes).logits))",
			run:     func(c *call) any { return c.tensorResult(agents.MoveChances(c.tensorArgument("logits"))) },
		},
		{
			name:    "agents.move",
			args:    []param{{"action", whole(0, envs.Actions-1), required, "such as level:best gives"}},
			doc:     "Says which move an action makes, as agents.moves numbers them.",
			returns: "a number from 0 to 4",
			example: "print(agents.move(envs.mazes{}[1]:best()))",
			run:     func(c *call) any { return int(envs.MoveOf(c.int("action"))) },
		},
	}
}

func estimateFunction() function {
	return function{
		name: "report.estimate",
		args: []param{{"values", someNumbers, required, "independent of each other, such as one for each maze"}},
		options: []param{
			{"of", oneOf("mean", "median", "share"), "mean", "a share is the mean of values from 0 to 1, whose interval allows for outcomes that the sample lacks"},
			{"seed", aSeed, 0, "for the resamples"},
		},
		doc:     "Gives a statistic its 95% bootstrap interval.",
		returns: "an estimate",
		example: `report.show(report.estimate({ 1, 2, 4, 8, 16 }, { of = "median" }))`,
		run: func(c *call) any {
			values := get[[]float64](c, "values")
			if len(values) == 0 || slices.ContainsFunc(values, func(v float64) bool { return !stats.Finite(v) }) {
				c.fail("values must be one or more finite numbers")
			}
			if c.text("of") == "share" && (slices.Min(values) < 0 || slices.Max(values) > 1) {
				c.fail("a share needs values from 0 to 1, not from %g to %g", slices.Min(values), slices.Max(values))
			}
			statistic := map[string]func([]float64, uint64) stats.Estimate{"mean": stats.Mean, "median": stats.Median, "share": stats.Share}
			return estimateToLua(statistic[c.text("of")](values, c.seed()))
		},
	}
}

func trunkMethod() function {
	return function{
		name:    "policy:trunk",
		options: []param{{"side", aCount, nil, "keeps only the maps of at most this side"}},
		doc:     "Lists one site for each layer that every path from the input to the logits passes, whatever the architecture.",
		returns: "a list of names, in the order that they run",
		example: "report.show(nn.impala{}:trunk{ side = 16 })",
		run: func(c *call) any {
			sites := slices.DeleteFunc(c.model().Trunk(), func(s nn.Site) bool {
				return c.given("side") && (len(s.Shape) != 3 || s.Shape[1] > c.int("side"))
			})
			return each(sites, func(s nn.Site) string { return s.Name })
		},
	}
}

func activationsMethod(k modelKind) []function {
	return []function{{
		name:    k.name + ":activations",
		args:    []param{k.input, {"site", aString, required, "a name, or a pattern that matches one site"}},
		options: slices.Clone(k.runOptions),
		doc:     "Runs the network as far as one site, and gives its activations.",
		returns: "a tensor",
		example: k.example("print(%[1]s:activations(%[2]s, %[3]q):mean())"),
		run: func(c *call) any {
			update, finish := c.progress("running")
			defer finish()
			o, site := c.runOptions(), c.oneSite(c.model(), c.text("site")).Name
			if c.given("cache") {
				c.fail("it gives one site, so cache has no use; %s:run gives several", k.name)
			}
			o.Cache, o.NoOutputs = []string{site}, true
			result, err := c.model().Run(c.context(), c.input(update), o)
			c.check(err)
			return bySite(c.model(), result.Cache)[0].value
		},
	}}
}
