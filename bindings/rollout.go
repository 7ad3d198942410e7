package bindings

import (
	"loupe/agents"
	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/report"
)

func init() { register(rolloutPart) }

func rolloutPart() module {
	return module{name: "agents", functions: []function{{
		name: "agents.rollout",
		options: []param{
			{"policy", aModel, required, "what plays; a view from policy:with plays with its hooks"},
			{"maze", aState, required, "played from where its mouse stands; or a heist level"},
			{"target", aPlace, nil, "ends the episode; by default the level's goal, if it is there"},
			{"limit", whole(1, report.MaxFrames-1), maze.StepLimit, "the most steps; in heist, 1000 by default"},
			{"seed", aSeed, 0, "for the actions"},
		},
		doc:     "Plays one episode, and keeps every step.",
		returns: "{ reached, steps, path, frames }: the path lists squares and the frames levels, both from the start",
		example: `local episode = agents.rollout{ policy = "cheese", maze = envs.mazes{ size = 7 }[1] }
print(episode.reached, episode.steps)`,
		run: rollout,
	}}}
}

func rollout(c *call) any {
	policy := get[*nn.Model](c, "policy")
	if level, ok := get[any](c, "maze").(*heist.Level); ok {
		c.refuse(inHeist, "target")
		states, complete, err := agents.RolloutHeist(c.context(), policy, level, agents.EvaluateOptions{Limit: givenOr(c, "limit", 0), Seed: c.seed()})
		c.check(err)
		return episodeToLua(complete, states, func(h *heist.Level) envs.Square { return h.Agent().Square() })
	}
	level := get[*maze.Level](c, "maze")
	goal, _ := level.GoalSquare()
	if c.self = level; c.given("target") {
		if goal = c.place("target", maze.Mouse); !level.Open(goal) {
			c.fail("target: square %v is a wall", goal)
		}
	}
	episodes, err := agents.Rollouts(c.context(), policy, []*maze.Level{level}, []envs.Square{goal}, agents.EvaluateOptions{Limit: c.int("limit"), Seed: c.seed()})
	c.check(err)
	return episodeToLua(episodes[0].Reached, append(episodes[0].States, episodes[0].End), (*maze.Level).Mouse)
}

// episodeToLua takes the state at the start and after each step. Lua gets a copy of each.
func episodeToLua[S envs.State](reached bool, states []S, square func(S) envs.Square) record {
	return record{{"reached", reached}, {"steps", len(states) - 1}, {"path", each(each(states, square), squareToLua)},
		{"frames", each(states, func(s S) any { return stateToLua(s) })}}
}
