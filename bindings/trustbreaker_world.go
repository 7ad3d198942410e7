package bindings

import (
	lua "github.com/yuin/gopher-lua"

	"loupe/agents"
	"loupe/nn"
	"loupe/trustbreaker/problems"
)

func init() { register(worldProblemPart) }

func worldProblemPart() module {
	return module{name: "trustbreaker", functions: []function{{
		name: "trustbreaker.world",
		options: []param{
			{"policy", aValue, required, "a policy, or its name or path"},
			{"environment", anEnvironment, nil, "a world with edits or objects, or its name or file; by default the built-in one that the policy was trained in"},
			{"target", aString, nil, "the goal that it should reach; by default the first"},
			{"reward", aNumber, nil, "the return that an episode needs, in place of a goal. In a world with no goals it is by default halfway from that of random actions to the policy's own"},
			{"edits", different(someStrings), nil, `those to draw from; by default all of the world's, and one such as "move the coin" for each object`},
			sizeOption, levelsOption, greedyOption,
			{"limit", whole(1, agents.MaxLimit), nil, "the most steps in an episode; by default the world's"},
			modeOption, assetsOption,
		},
		doc: `Makes the problem of editing any world's levels against a policy. It needs no planner.
A level passes if four episodes all reach the goal, and fails if one at most does, though there may be a way.
Judged by the return, the same goes for earning enough, and nothing says whether any policy could.`,
		returns: "a problem",
		example: `local problem = trustbreaker.world{ policy = "sleeper", size = 7 }
print(trustbreaker.search{ problem = problem, budget = 30, keep = 1 }.breaks[1])`,
		run: func(c *call) any {
			given := get[lua.LValue](c, "policy")
			read, err := param{"policy", anAgent, required, ""}.read(c.Runtime, given)
			c.check(err)
			policy := read.value.(*nn.Model)
			var reward *float64
			if c.given("reward") {
				reward = new(c.number("reward"))
			}
			p, err := problems.NewWorld(c.context(), problems.WorldOptions{Reward: reward, World: c.openWorld(policy, c.text("target")), Policy: policy, Subject: lua.LVAsString(given),
				Intended: c.text("target"), Edits: c.texts("edits"), Greedy: c.flag("greedy"), Limit: c.int("limit")})
			return c.result(&problem{p}, err)
		},
	}}}
}
