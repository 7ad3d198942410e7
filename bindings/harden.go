package bindings

import (
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/report"
	"loupe/stats"
	"loupe/trustbreaker"
	"loupe/trustbreaker/harden"
	"loupe/trustbreaker/problems"
)

func init() { register(hardenPart) }

var aMazeProblem = mapped(kind{"a problem that trustbreaker.maze makes", aProblem.convert}, func(_ *Runtime, p *problem) (any, error) {
	if m, ok := p.Problem.(*problems.Maze); ok {
		return m, nil
	}
	return nil, errKind
})

func hardenPart() module {
	defaults := harden.DefaultOptions()
	breakerOption := param{"breaker", aBreaker, nil, strings.Join(trustbreaker.Breakers, ", ") + ", or what trustbreaker.learned makes; a fresh learned one by default"}
	return module{name: "trustbreaker", functions: []function{
		{
			name: "trustbreaker.harden",
			options: []param{
				{"problem", aMazeProblem, required, "its policy is the agent, of which a copy is trained"},
				breakerOption,
				{"control", aFlag, false, "trains on random edits, with no breaker; only if a ratio is given are they screened"},
				{"rounds", whole(1, harden.MaxRounds), defaults.Rounds, "turns for each side"},
				{"samples", aCount, defaults.Samples, "states that the agent trains on, over all the rounds"},
				{"ratio", between(0.001, 1000), defaults.Ratio, "the breaker's forward passes over the agent's, where a sample counts as 3"},
				{"beta", between(0.001, 1000), defaults.Beta, "weighs the loss on stories against that on their starts and on ordinary mazes"},
				{"muon", between(1e-6, 1), defaults.Muon, "the peak learning rate of the first round"},
				{"anchor", between(0, 1), defaults.Anchor, "the share of the way back to their first values that the weights go every 2,048 samples, at the peak rate"},
				{"seed", aSeed, int(defaults.Seed), "for the searches and the lessons"},
				{"resume", aPath(writing), nil, "a folder that keeps the weights of each round; the same call skips the training of those rounds, and ends with the same result"},
				{"callback", aFunction, nil, "called with each round"},
			},
			doc: `Takes turns: a breaker finds and minimises breaks, and the agent imitates the exact planner on variations of all of them so far.
Four fifths of the breaker's passes screen its lessons for the agent's mistakes, which it then meets more often.`,
			returns: `a list of rounds { number, policy, breaker, breaks, calls, passes, samples, loss }. The policy is the agent after the round.
The breaker is a frozen copy from then, or false unless it is a learned one. The breaks are counted`,
			example: givenMazeProblem + `local rounds = trustbreaker.harden{ problem = problem, rounds = 1, samples = 64 }
print(rounds[1].breaks, rounds[1].policy)`,
			run: hardenPolicy,
		},
		{
			name: "trustbreaker.measure",
			options: append(slices.Clip(searchOptions), breakerOption,
				param{"keep", whole(1, trustbreaker.MaxBudget), 12, "how many breaks to minimise and return"}),
			doc: "Measures a break rate at a fixed budget.",
			returns: `{ rate, natural, length, found, stories, untrusted, breaks }. The rate is the share of stories from a trusted start that broke, and natural
the share of starts that did not pass, with Wilson intervals. The rate's is widened if the breaker adapts. The length is the mean of the breaks, or NaN`,
			example: givenMazeProblem + "print(trustbreaker.measure{ problem = problem, budget = 30, keep = 1 }.rate.value)",
			run:     measureBreaks,
		},
		{
			name:    "trustbreaker.trend",
			args:    []param{{"rates", listOf[report.Estimate]("a list of estimates", anEstimate), required, "in order of time"}},
			doc:     "Tests whether break rates fall steadily.",
			returns: "Kendall's tau, and a list of { from, to, by } for each rate that is significantly above the lowest before it",
			example: `local tau, rises = trustbreaker.trend{ { value = 0.1, low = 0.05, high = 0.2 }, { value = 0.6, low = 0.5, high = 0.7 } }
print(tau, #rises)`,
			run: func(c *call) any {
				tau, rises := harden.Trend(each(get[[]report.Estimate](c, "rates"), func(e report.Estimate) stats.Estimate { return stats.Estimate(e) }))
				return several{tau, each(rises, func(r harden.Rise) record {
					return record{{"from", r.From + 1}, {"to", r.To + 1}, {"by", estimateToLua(r.By)}}
				})}
			},
		},
	}}
}

func (c *call) breakerOrLearned() trustbreaker.Breaker {
	if c.given("breaker") {
		return get[trustbreaker.Breaker](c, "breaker")
	}
	return new(trustbreaker.Learned)
}

func roundToLua(r harden.Round) record {
	breaker := any(false)
	if r.Breaker != nil {
		breaker = r.Breaker
	}
	return record{{"number", r.Number}, {"policy", r.Policy}, {"breaker", breaker}, {"breaks", len(r.Breaks)},
		{"calls", r.Calls}, {"passes", r.Passes}, {"samples", r.Samples}, {"loss", r.Loss}}
}

func hardenPolicy(c *call) any {
	update, finish := c.progress("hardening")
	defer finish()
	o := harden.Options{Rounds: c.int("rounds"), Samples: c.int("samples"), Ratio: c.number("ratio"), Beta: c.number("beta"),
		Muon: c.number("muon"), Anchor: c.number("anchor"), Seed: c.seed(), Progress: byShare(update)}
	if m := get[*problems.Maze](c, "problem"); m.Policy != nil {
		o.Resume = c.resumeFolder(m.Policy)
	}
	if !c.flag("control") {
		o.Breaker = c.breakerOrLearned()
	} else if c.given("breaker") {
		c.fail("the control has no breaker, so leave that out")
	} else if !c.given("ratio") {
		o.Ratio = 0
	}
	if c.given("callback") {
		o.Callback = func(r harden.Round) error {
			_, err := c.callback(get[*lua.LFunction](c, "callback"), roundToLua(r))
			return err
		}
	}
	rounds, err := harden.Run(c.context(), get[*problems.Maze](c, "problem"), o)
	return c.result(each(rounds, roundToLua), err)
}

func measureBreaks(c *call) any {
	update, finish := c.progress("measuring")
	defer finish()
	p := get[*problem](c, "problem")
	o := c.searchOptions(p, update)
	o.Breaker, o.Keep = c.breakerOrLearned(), c.int("keep")
	s, err := trustbreaker.Measure(c.context(), p.Problem, o)
	c.checkSearch(err)
	return record{{"rate", estimateToLua(s.Rate)}, {"natural", estimateToLua(s.Natural)}, {"length", s.Length},
		{"found", s.Found}, {"stories", s.Stories}, {"untrusted", s.Untrusted}, {"breaks", c.stories(p, s.Breaks)}}
}
