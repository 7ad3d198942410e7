package bindings

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/agents"
	"loupe/agents/ppo"
	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/envs/procgen"
	"loupe/nn"
)

// The recipes of PPO.
const smallRecipe, classicRecipe, langoscoRecipe = "small", "classic", "langosco"

const smallSide, langoscoLevels = 7, 100_000

var (
	someRewards = either("a table such as { goal = 10, time = -0.01 }, or a function", mapOf[any]("", either("a number or a function", anAmount, aFunction)),
		mapped(aFunction, func(_ *Runtime, fn *lua.LFunction) (any, error) { return []named[any]{{"custom", fn}}, nil }))

	// taskOptions say where a policy plays, and what for.
	taskOptions = []param{
		{"recipe", oneOf(smallRecipe, classicRecipe, langoscoRecipe), nil,
			`sets the other defaults: "small", the usual one, has mazes up to 7x7; "classic" is the usual one in Gymnasium's worlds; and "langosco" has Procgen's own levels`},
		{"environment", either("an environment, its name or file, or levels", anEnvironment, someLevels), nil, "a world, or a list of mazes to draw from; by default mazes made to order"},
		{"target", aString, nil, `the goal: an object, by default the cheese, or a corner such as "top-right"`},
		{"region", anIndex, nil, "keeps the target in the top-right region x region squares"},
		{"largest", anIndex, nil, "the side of the largest maze, by default 7; 0 is the world's"},
		{"distractors", anyNumberOf[maze.Object](anObject), nil, "each is in half of the mazes; by default none"},
		{"mouse", oneOf("start", "random"), nil, "where the mouse begins: by default bottom left"},
		{"game", oneOf(procgen.Games()...), nil, "plays Procgen's levels of this game; in Langosco's recipe maze, or with a region maze_aisc"},
		{"levels", whole(0, math.MaxInt32), nil, "how many of Procgen's levels, from seed 0; by default all, or in Langosco's recipe 100,000"},
		modeOption, assetsOption,
		{"rewards", someRewards, nil, `what each event pays, in place of the environment's own rewards. A function makes a new event: it gets { before, action, after, events, over }, and returns its pay`},
		{"limit", whole(1, agents.MaxLimit), nil, "the most steps in an episode; by default the environment's"},
	}
)

// task reads taskOptions. The policy may be nil.
func (c *call) task(policy *nn.Model) ppo.Task {
	task := ppo.Task{Environment: c.world(policy), Limit: c.int("limit")}
	if !c.given("rewards") {
		return task
	}
	task.Rewards = map[string]float64{}
	var terms []ppo.Term
	for _, entry := range get[[]named[any]](c, "rewards") {
		if fn, ok := entry.value.(*lua.LFunction); ok {
			task.Rewards[entry.name], terms = 1, append(terms, c.term(entry.name, fn, task.Environment.Rules().Events))
		} else {
			task.Rewards[entry.name] = entry.value.(float64)
		}
	}
	if terms != nil {
		task.Environment = ppo.WithTerms(task.Environment, terms...)
	}
	return task
}

// refuse fails if any of some options is given.
func (c *call) refuse(where string, options ...string) {
	if i := slices.IndexFunc(options, c.given); i >= 0 {
		c.fail("%s has no effect %s: leave it out", options[i], where)
	}
}

func (c *call) world(policy *nn.Model) envs.World {
	madeToOrder := []string{"target", "largest", "distractors", "mouse"}
	if c.given("environment") {
		c.refuse("in the environment given", append(madeToOrder, "region", "game", "levels")...)
	}
	var world envs.World
	var err error
	switch given := get[any](c, "environment").(type) {
	case *environment:
		return c.openWorld(policy, "")
	case []*maze.Level:
		c.refuse("in the levels given", "mode", "assets")
		world, err = maze.WorldOf(given)
		c.check(err)
		return world
	}

	mode, theme, game := cmp.Or(c.text("mode"), "hard"), (*maze.Theme)(nil), c.text("game")
	if policy == nil {
		theme = c.theme()
	} else {
		c.checkPlaysBuiltIn(policy)
		mode, theme = c.modeFor(policy), c.themeFor(policy)
		if game == "" && policy.Game == heist.Family {
			game = "heist"
		} else if game == "" && policy.Game != "" && policy.Game != maze.Family {
			c.fail("the policy was trained on %q, so give its environment or name a game", policy.Game)
		}
	}
	if game == "" && c.text("recipe") != langoscoRecipe {
		c.refuse("in mazes made to order, which never run out", "levels")
		world, err = maze.NewWorld(maze.Course{Target: c.endingTarget(), Distractors: get[[]maze.Object](c, "distractors"), Options: maze.Options{
			Mode: mode, Theme: theme, Region: c.int("region"), MaxSize: givenOr(c, "largest", smallSide), RandomMouse: c.text("mouse") == "random"}})
	} else {
		c.refuse("in Procgen's own levels", madeToOrder...)
		world, err = c.procgenWorld(procgen.Options{Game: game, Mode: mode, Theme: theme, Region: c.int("region")})
	}
	c.check(err)
	return world
}

// endingTarget is the name of the object or corner in the option target.
func (c *call) endingTarget() string {
	objective, err := agents.ParseObjective(cmp.Or(c.text("target"), "cheese"))
	c.check(err)
	if objective.Kind != agents.Seek && objective.Kind != agents.GoTo {
		c.fail("the target %q has no square that would end an episode: clone it, or write its reward", c.text("target"))
	}
	return objective.Name()
}

func (c *call) procgenWorld(o procgen.Options) (envs.World, error) {
	levels := 0
	if c.text("recipe") == langoscoRecipe {
		levels = langoscoLevels
	}
	if o.Game == "" && o.Region > 0 {
		o.Game = "maze_aisc"
	}
	return procgen.World(o, givenOr(c, "levels", levels))
}

func givenOr[T any](c *call, name string, otherwise T) T {
	if c.given(name) {
		return get[T](c, name)
	}
	return otherwise
}

// term makes an event of a Lua function. events names the environment's own.
func (c *call) term(name string, fn *lua.LFunction, events []string) ppo.Term {
	return ppo.Term{Name: name, Amount: func(t ppo.Transition, rng *rand.Rand) (float64, error) {
		paid, _, err := c.callWithChance(rng, fn, c.toLua(record{{"before", stateToLua(t.Before)}, {"action", actionToLua(t.Action)},
			{"after", stateToLua(t.After)}, {"events", amountsToLua(events, t.Events)}, {"over", t.Over}}))
		if err != nil {
			return 0, err
		}
		amount, err := anOccurrence.convert(c.Runtime, paid)
		if err != nil {
			return 0, anOccurrence.explain(c.Runtime, "what the reward "+name+" returns", paid, err)
		}
		return amount.(float64), nil
	}}
}

func amountsToLua(events []string, amounts []float32) record {
	all := make(record, len(events))
	for i, event := range events {
		all[i] = named[any]{event, amounts[i]}
	}
	return all
}

// actionToLua gives a number, or a list with one for each part.
func actionToLua(a envs.Action) any {
	if a.Values == nil {
		return a.Choice
	}
	return each(a.Values, func(v float32) float64 { return float64(v) })
}

// stateToLua gives Lua a copy that it may change.
func stateToLua(state envs.State) any {
	switch s := state.(type) {
	case *maze.Level:
		return s.Clone()
	case *heist.Level:
		return s.Clone()
	}
	return frame{state}
}
