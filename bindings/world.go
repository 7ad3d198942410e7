package bindings

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/gym"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/internal/seeded"
	"loupe/nn"
)

// levelSource is a user's choice of levels: a list, or a function that draws one.
type levelSource struct {
	*Runtime
	list []lua.LValue
	draw *lua.LFunction
}

func (s *levelSource) get(number uint64) (lua.LValue, error) {
	if s.draw == nil {
		return s.list[number%uint64(len(s.list))], nil
	}
	rng := seeded.Rand(number, 0)
	level, _, err := s.callWithChance(rng, s.draw, lua.LNumber(rng.Int32()))
	return level, err
}

// state is for a built-in world, whose levels are states.
func (s *levelSource) state(number uint64) (envs.State, error) {
	value, err := s.get(number)
	if err != nil {
		return nil, err
	}
	state, err := aState.convert(s.Runtime, value)
	if err != nil {
		return nil, aState.explain(s.Runtime, "each of the levels", value, err)
	}
	return state.(envs.State), nil
}

var (
	anEnvironment = either("an environment, or the name of a world or its file", object[*environment](""),
		mapped(aString, func(r *Runtime, name string) (any, error) { return r.loadEnvironment(name, nil) }))
	someSizes = mapped(oneOrMore[float64](aPositive), func(_ *Runtime, sizes []float64) (any, error) {
		if len(sizes) > 2 || sizes[0] > sizes[len(sizes)-1] {
			return nil, errors.New("give one size, or the least and then the most")
		}
		return envs.Sizes{sizes[0], sizes[len(sizes)-1]}, nil
	})
	listedOrDrawn = either("a list of levels, or a function that gives one",
		mapped(aFunction, func(r *Runtime, draw *lua.LFunction) (any, error) { return &levelSource{Runtime: r, draw: draw}, nil }),
		mapped(listOf[lua.LValue]("", aValue), func(r *Runtime, list []lua.LValue) (any, error) {
			if len(list) == 0 {
				return nil, errors.New("the list is empty, and needs at least one level")
			}
			return &levelSource{Runtime: r, list: list}, nil
		}))
	aLevelSource = either("a list of levels, a function that gives one, or a Lua file that returns either", listedOrDrawn,
		mapped(aString, func(r *Runtime, file string) (any, error) {
			result, _, err := r.runSource(file, "", false, "set of levels", nil, nil)
			if err != nil {
				return nil, err
			}
			source, err := listedOrDrawn.convert(r, result)
			if err != nil {
				return nil, listedOrDrawn.explain(r, "what "+file+" returns", result, err)
			}
			return source, nil
		}))

	sizeOption   = param{"size", someSizes, nil, "keeps to the world's levels of this size, or from the least to the most"}
	levelsOption = param{"levels", aLevelSource, nil,
		"the levels to use in place of the world's own: a list, a function that gets a seed and returns one, or a file that returns either. In a world written in Lua they are states, and in Gymnasium's seeds"}
)

// openWorld opens the environment option, or else the built-in world of the policy's game. It reads those of
// the options size, levels, mode, assets and candidates that the call has. The policy may be nil.
func (c *call) openWorld(policy *nn.Model, intended string) envs.World {
	e, given := optional[*environment](c.arguments, "environment")
	if !given {
		e = c.ownWorld(policy)
	}
	sizes, _ := optional[envs.Sizes](c.arguments, "size")
	var levels *levelSource
	if value, _ := optional[any](c.arguments, "levels"); value != nil {
		levels, _ = value.(*levelSource)
	}
	for _, option := range []string{"mode", "assets"} {
		if text, _ := optional[string](c.arguments, option); text != "" && (e.lua != nil || e.gym != nil) {
			c.fail("%s has no effect in a world of your own: leave it out", option)
		}
	}
	if e.gym != nil {
		w := e.gym.shownTo(policy)
		w.levels = levels
		return c.checkedWorld(envs.Sized(w, sizes))
	}
	if e.lua != nil {
		w := *e.lua
		w.levels = levels
		return c.checkedWorld(envs.Sized(&w, sizes))
	}
	s := envs.Settings{Intended: intended, Sizes: sizes}
	s.Candidates, _ = optional[[]string](c.arguments, "candidates")
	s.Mode, s.Assets = c.looksFor(policy)
	if levels != nil {
		s.Levels = levels.state
	}
	return c.checkedWorld(envs.Open(e.name, s))
}

func (c *call) checkedWorld(w envs.World, err error) envs.World {
	c.check(err)
	return w
}

// looksFor gives the mode and the folder of sprites for a policy's levels, from those options if the call has them.
func (c *call) looksFor(policy *nn.Model) (mode, assets string) {
	mode, _ = optional[string](c.arguments, "mode")
	assets, _ = optional[string](c.arguments, "assets")
	asked := *c
	asked.arguments = arguments{{"mode", mode, true}, {"assets", assets, true}}
	if policy == nil {
		return cmp.Or(mode, "hard"), asked.theme().Folder()
	}
	return asked.modeFor(policy), asked.themeFor(policy).Folder()
}

// ownWorld is the built-in world that a policy was trained in, or else the maze.
func (c *call) ownWorld(policy *nn.Model) *environment {
	name := maze.Family
	if policy != nil {
		c.checkPlaysBuiltIn(policy)
		name = cmp.Or(policy.Game, name)
	}
	if !slices.Contains(envs.Names(), name) {
		c.fail("the policy was trained in the world %q, so say which that is: give world=FILE.lua on the command line, or environment in Lua. The bundled ones are %s",
			name, strings.Join(worldNames(), ", "))
	}
	return &environment{name: name}
}

// checkPlaysBuiltIn refuses a policy that must be told its world.
func (c *call) checkPlaysBuiltIn(policy *nn.Model) {
	if policy.Game == gym.Family || policy.Game == "" && (!policy.ReadsFrames() || policy.Agent() != nil) {
		c.fail("the policy reads %v, so say which world it plays in: give world=gym:ID or world=FILE on the command line, or environment in Lua", policy.Inputs())
	}
}

// gameIn gives the game of a world that stands at one of its states. A nil world is the maze.
func (c *call) gameIn(w envs.World, value lua.LValue) envs.Game {
	var like envs.Game = new(maze.Game)
	if w != nil {
		var err error
		like, err = agents.Start(w, 0, 0)
		c.check(err)
	}
	var game envs.Game
	switch like := like.(type) {
	case *luaGame:
		if _, level := unwrap[envs.State](value); level || value.Type() == lua.LTTable {
			game = &luaGame{luaWorld: like.luaWorld, value: value}
		}
	case *gym.Game:
		if f, ok := unwrap[frame](value); ok {
			if state, ok := envs.Present(f.level).(*gym.State); ok && state.IsOf(like) {
				game = state.Resume()
			}
		}
	case *maze.Game:
		if level, ok := unwrap[*maze.Level](value); ok {
			game = &maze.Game{Level: level.Clone()}
		}
	case *heist.Game:
		if level, ok := unwrap[*heist.Level](value); ok {
			game = &heist.Game{Level: level.Clone()}
		}
	}
	if game == nil {
		c.fail("%s is not a state of the world that it was fitted in", c.brief(value))
	}
	return game
}
