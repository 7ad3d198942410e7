package bindings

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/envs"
	"loupe/nn"
	"loupe/sae"
	"loupe/sae/circuit"
)

var (
	// someExamples converts to passages or to []envs.State.
	someExamples = kind{"texts or levels", func(r *Runtime, v lua.LValue) (any, error) {
		first := v
		if list, ok := v.(*lua.LTable); ok {
			first = list.RawGetInt(1)
		}
		if first.Type() == lua.LTUserData {
			return oneOrMore[envs.State](aLevelOrFrame).convert(r, v)
		}
		return someTexts.convert(r, v)
	}}
	someAnswers = oneOrMore[any](either("a token's text or id, or an action", aString, anIndex))

	examplesArgument = param{"input", someExamples, required, "the examples"}
	// metricOptions say what nodes are judged by.
	metricOptions = []param{
		{"answers", someAnswers, nil, "a next token or an action, for all examples or for each; by default the model's likeliest. The metric is its log-probability"},
		{"wrong", someAnswers, nil, "makes the metric the answer's logit less this one's"},
		{"metric", aFunction, nil, "in place of those, function(out, cache, examples) of symbolic tensors, giving a value for each example of the run. " +
			"A run takes only some examples, perhaps repeated, and examples lists their places in input"},
		{"cache", anyNumberOf[string](aString), nil, "the sites that the function reads"},
		{"outputs", aFlag, true, "false says that it reads only those, so runs stop there"},
		{"last", aFlag, false, "gives it only each text's last position, which is faster"},
	}
	effectOptions = slices.Concat(metricOptions, []param{
		{"pairs", someExamples, nil, "another example for each, as long, whose nodes' values are patched in; by default those are 0"},
		{"method", oneOf("integrated", "linear", "exact"), "integrated", "integrated gradients, attribution patching, or a run for each node"},
		{"steps", whole(1, 1e6), nn.DefaultSteps, "of integrated gradients, at each site"},
		{"apart", aFlag, false, "keeps positions apart, for examples made from one template"},
	})
)

// examplesFor converts an argument of the kind someExamples.
func (c *call) examplesFor(s *autoencoderSet, name string) []sae.Example {
	given := get[any](c, name)
	states, plays := given.([]envs.State)
	switch {
	case given == nil:
		return nil
	case plays != (s.lm() == nil):
		c.fail("%s: a policy needs levels, and a language model needs texts", name)
	case plays:
		return each(states, func(state envs.State) sae.Example { return sae.Example{State: state} })
	}
	p := given.(passages)
	if p.ids == nil {
		var err error
		p.ids, err = s.lm().Encode(p.texts, s.bos())
		c.check(err)
	}
	return each(p.ids, func(ids []int) sae.Example { return sae.Example{Tokens: ids} })
}

// answersFor converts an argument of the kind someAnswers, for n examples.
func (c *call) answersFor(s *autoencoderSet, name string, n int) []int {
	answers := each(get[[]any](c, name), func(given any) int {
		text, spelt := given.(string)
		if !spelt {
			return given.(int)
		} else if s.lm() == nil {
			c.fail("%s: a policy's answer is the number of an action, and not %q", name, text)
		}
		ids, err := s.lm().Encode([]string{text}, false)
		c.check(err)
		if len(ids[0]) != 1 {
			c.fail("%s: %q is %d tokens, and an answer must be one", name, text, len(ids[0]))
		}
		return ids[0][0]
	})
	if len(answers) == 1 {
		return slices.Repeat(answers, n)
	} else if len(answers) != n {
		c.fail("there are %d examples, but %s lists %d", n, name, len(answers))
	}
	return answers
}

// metricFor converts metricOptions.
func (c *call) metricFor(s *autoencoderSet, examples []sae.Example) circuit.Metric {
	switch {
	case c.given("metric") && (c.given("answers") || c.given("wrong")):
		c.fail("give a metric or answers, not both")
	case c.given("metric"):
		return circuit.Metric{Cache: c.texts("cache"), Outputs: c.flag("outputs"), Last: c.flag("last"),
			Score: func(ids []int, r *nn.Result, differentiate bool) (*nn.Tensor, map[string]*nn.Tensor, error) {
				return c.metricOf(s.Model, get[*lua.LFunction](c, "metric"), each(ids, func(id int) int { return id + 1 }))(r, differentiate)
			}}
	case slices.ContainsFunc([]string{"cache", "outputs", "last"}, c.given):
		c.fail("cache, outputs and last describe a metric that is a function")
	case !c.given("answers") && c.given("wrong"):
		c.fail("wrong needs answers")
	case !c.given("answers"):
		answers, err := circuit.Answers(c.context(), s.Model, examples)
		c.check(err)
		return circuit.Likelihood(answers)
	case !c.given("wrong"):
		return circuit.Likelihood(c.answersFor(s, "answers", len(examples)))
	}
	metric, err := circuit.Contrast(s.Model, c.answersFor(s, "answers", len(examples)), c.answersFor(s, "wrong", len(examples)))
	c.check(err)
	return metric
}

// effectOptionsFor converts effectOptions.
func (c *call) effectOptionsFor(s *autoencoderSet, examples []sae.Example, update func(done, total int)) circuit.EffectOptions {
	o := circuit.EffectOptions{Metric: c.metricFor(s, examples), Pairs: c.examplesFor(s, "pairs"), Method: nn.Method(c.text("method")),
		Steps: c.int("steps"), Apart: c.flag("apart"), Progress: byShare(update)}
	if c.given("steps") && o.Method != nn.Integrated {
		c.fail("steps has no effect on the %s method", o.Method)
	}
	return o
}

func effectMethods() []function {
	return []function{{
		name: "set:effects",
		args: []param{examplesArgument},
		options: slices.Concat(effectOptions, []param{
			{"top", aCount, 1000, "the most nodes in a list"},
			{"threshold", aMagnitude, 0.0, "lists only effects of a greater magnitude"},
			{"each", aFlag, false, "also lists each example's own effects"},
		}),
		doc:     "Finds how far a metric moves when each feature or error node takes its value on a paired example, or 0.",
		returns: "a list of { site, feature, position, effect } with the mean effects, the largest in magnitude first; a list of each example's metric; and with each, a list of such lists",
		example: aSmallSet + "local nodes = set:effects(mazes, { top = 3 })\nreport.show(nodes)",
		run: func(c *call) any {
			update, finish := c.progress("attributing")
			defer finish()
			s := c.set()
			examples := c.examplesFor(s, "input")
			o := c.effectOptionsFor(s, examples, update)
			largest := func(nodes []circuit.Scored) []record {
				return each(circuit.Largest(nodes, c.int("top"), float32(c.number("threshold"))), scoredToLua)
			}
			var own [][]record
			if c.flag("each") {
				o.Each = func(_ int, nodes []circuit.Scored) { own = append(own, largest(nodes)) }
			}
			found, err := circuit.Attribute(c.context(), s.Set, examples, o)
			c.check(err)
			if own == nil {
				return several{largest(found.Nodes), found.Metric}
			}
			return several{largest(found.Nodes), found.Metric, own}
		},
	}}
}
