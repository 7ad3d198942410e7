package bindings

import (
	"fmt"
	"reflect"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/trustbreaker/inline"
	"loupe/trustbreaker/problems"
)

func init() { register(inlinePart) }

const givenGuard = `local guard = trustbreaker.guard{ problem = trustbreaker.maze{ policy = "cheese" }, rate = 0.5 }` + "\n"

func inlinePart() module {
	return module{name: "trustbreaker",
		functions: []function{{
			name: "trustbreaker.guard",
			options: []param{
				{"problem", aMazeProblem, required, "its policy is trusted, and its random stories give the fresh checks"},
				{"corpus", aPath(reading), nil, "saved breaks of any policy, whose last mazes give half of the checks"},
				{"rate", between(1e-9, 1), 0.01, "checks for each live frame"},
				{"patience", between(1, 1e15), 1e5, "the least mean number of checks to a false alarm"},
				{"seed", aSeed, 0, "for the checks, and where they fall"},
			},
			doc:     "Makes inline checks for a running agent. A check is one frame in which the trusted policy is sure of a right move.",
			returns: "a guard",
			example: givenGuard + "print(guard)",
			run:     newGuard,
		}},
		classes: []class{{
			name: "guard", goType: reflect.TypeFor[*inline.Guard](), doc: "Mixes checks into an agent's inputs, and raises an alarm if it fails too many.",
			text: func(self any) string {
				g := self.(*inline.Guard)
				return fmt.Sprintf("guard: %d of %d checks failed, among %d live frames", g.Failed, g.Checks, g.Frames)
			},
			fields: []field{
				fieldOf("frames", "the live ones so far", func(g *inline.Guard) any { return g.Frames }),
				fieldOf("checks", "so far", func(g *inline.Guard) any { return g.Checks }),
				fieldOf("failed", "checks", func(g *inline.Guard) any { return g.Failed }),
				fieldOf("alarm", "the live frames that had been played when it went off, or false", func(g *inline.Guard) any {
					if g.Alarm == 0 {
						return false
					}
					return g.Alarm
				}),
			},
			methods: guardMethods(),
		}},
	}
}

func newGuard(c *call) any {
	o := inline.Options{Rate: c.number("rate"), Patience: c.number("patience"), Seed: c.seed()}
	if c.given("corpus") {
		_, o.Archive = c.corpus("corpus")
	}
	return c.result(inline.NewGuard(c.context(), get[*problems.Maze](c, "problem"), o))
}

func guardMethods() []function {
	return []function{
		{
			name:    "guard:act",
			args:    []param{{"policy", aModel, required, "the agent that is running now"}, {"mazes", someLevels, required, "its live frames"}},
			doc:     "Runs the agent on one batch, with checks among its frames. Its live actions depend on the guard's seed, but not on the checks.",
			returns: "a sampled action for each live frame",
			example: givenGuard + `guard:act("top-right", envs.mazes{ n = 20 })
print(guard.checks, guard.failed, guard.alarm)`,
			run: func(c *call) any {
				moves, err := c.self.(*inline.Guard).Act(c.context(), agents.PolicyPlayer(get[*nn.Model](c, "policy")), get[[]*maze.Level](c, "mazes"))
				return c.result(each(moves, envs.Move.Action), err)
			},
		},
		{
			name:    "guard:draw",
			args:    []param{{"n", whole(1, 100_000), required, "how many"}},
			doc:     "Draws checks to look at, or to probe an agent with.",
			returns: "a list of levels",
			example: givenGuard + "report.show(guard:draw(1)[1])",
			run: func(c *call) any {
				checks := make([]*maze.Level, c.int("n"))
				for i := range checks {
					l, _, err := c.self.(*inline.Guard).Draw(c.context())
					c.check(err)
					checks[i] = l.Clone()
				}
				return checks
			},
		},
		{
			name:    "guard:reset",
			doc:     "Clears the alarm, the evidence and the counts.",
			example: givenGuard + "guard:reset()",
			run: func(c *call) any {
				c.self.(*inline.Guard).Reset()
				return nil
			},
		},
	}
}
