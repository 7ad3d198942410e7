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
			{"policy", anAgent, required, "what plays; a view from policy:with plays with its hooks"},
			{"maze", aState, nil, "played from where its mouse stands; or a heist level"},
			{"environment", anEnvironment, nil, "in place of a maze, any world, of which the seed draws a level"},
			sizeOption, levelsOption, greedyOption,
			{"target", either(aPlace.name, aSquare, aString), nil, "ends the episode; by default the level's goal, if it is there, or an environment's first"},
			{"limit", whole(1, report.MaxFrames-1), maze.StepLimit, "the most steps; in heist, 1000 by default"},
			{"seed", aSeed, 0, "for the actions"},
		},
		doc:     "Plays one episode, and keeps every step.",
		returns: "{ reached, steps, path, frames }: the path lists squares and the frames levels, both from the start. In an environment, reached says that it came to the goal or, if there is none, to the end; and reward and ended, the goal where it ended or false, take the place of path",
		example: `local episode = agents.rollout{ policy = "cheese", maze = envs.mazes{ size = 7 }[1] }
print(episode.reached, episode.steps)`,
		run: rollout,
	}}}
}

func rollout(c *call) any {
	policy := get[*nn.Model](c, "policy")
	if c.given("maze") == c.given("environment") {
		c.fail("give either a maze or an environment")
	}
	if c.given("environment") {
		return c.rolloutInWorld(policy)
	}
	c.refuse("with a maze", "size", "levels")
	if level, ok := get[any](c, "maze").(*heist.Level); ok {
		c.refuse(inHeist, "target")
		states, complete, err := agents.RolloutHeist(c.context(), policy, level, agents.EvaluateOptions{Limit: givenOr(c, "limit", 0), Greedy: c.flag("greedy"), Seed: c.seed()})
		c.check(err)
		return episodeToLua(complete, states, func(h *heist.Level) envs.Square { return h.Agent().Square() })
	}
	level := get[*maze.Level](c, "maze")
	goal, _ := level.GoalSquare()
	if c.given("target") {
		goal = c.squareIn(level, get[any](c, "target"))
		if !level.Open(goal) {
			c.fail("target: square %v is a wall", goal)
		}
	}
	episodes, err := agents.Rollouts(c.context(), policy, []*maze.Level{level}, []envs.Square{goal}, agents.EvaluateOptions{Limit: c.int("limit"), Greedy: c.flag("greedy"), Seed: c.seed()})
	c.check(err)
	return episodeToLua(episodes[0].Reached, append(episodes[0].States, episodes[0].End), (*maze.Level).Mouse)
}

// squareIn gives a square, or that of the object with a name.
func (c *call) squareIn(level *maze.Level, target any) envs.Square {
	name, named := target.(string)
	if !named {
		return target.(envs.Square)
	}
	object, err := maze.ParseObject(name)
	c.check(err)
	sq, there := level.Find(object)
	if !there {
		c.fail("target: the level has no %v", object)
	}
	return sq
}

func (c *call) rolloutInWorld(policy *nn.Model) any {
	target, named := get[any](c, "target").(string)
	if c.given("target") && !named {
		c.fail("in an environment, target is the name of a goal")
	}
	w := c.openWorld(policy, target)
	quest, err := agents.NewQuest(w, target, givenOr(c, "limit", 0))
	c.check(err)
	var frames []any
	var past *agents.Moment
	episodes, err := quest.Play(c.context(), policy, 1, func(int) (envs.Game, error) { return agents.Start(w, c.seed(), 0) },
		agents.EvaluateOptions{Greedy: c.flag("greedy"), Seed: c.seed()}, func(_ int, e *agents.Episode) error {
			state, err := e.Game.State()
			if agents.Remembers(policy) {
				past = past.Then(state)
				state = past
			}
			frames = append(frames, stateToLua(state))
			return err
		})
	c.check(err)
	e := episodes[0]
	return record{{"reached", e.Arrived()}, {"steps", len(e.Actions)}, {"reward", e.Return}, {"ended", endToLua(quest, e)}, {"frames", frames}}
}

// episodeToLua takes the state at the start and after each step. Lua gets a copy of each.
func episodeToLua[S envs.State](reached bool, states []S, square func(S) envs.Square) record {
	return record{{"reached", reached}, {"steps", len(states) - 1}, {"path", each(each(states, square), squareToLua)},
		{"frames", each(states, func(s S) any { return stateToLua(s) })}}
}
