package bindings

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/internal/seeded"
	"loupe/scripts"
)

func init() { register(environmentPart) }

// environment is a world as Lua holds it: one written in Lua, one of Gymnasium, or the name of a built-in one, which
// each call opens for its own policy.
type environment struct {
	name string
	lua  *luaWorld
	gym  *gymWorld
}

const aCorridor = `local corridor = envs.define{
  name = "corridor", actions = { -1, 1 }, limit = 20,
  colours = { M = { 255, 255, 255 }, ["."] = { 0, 0, 80 } },
  reset = function() return { x = math.random(5) } end,
  step = function(state, action)
    state.x = math.max(1, state.x + action)
    return state.x == 6 and 1 or 0, state.x == 6
  end,
  draw = function(state) return ("."):rep(state.x - 1) .. "M" .. ("."):rep(6 - state.x) end,
  goals = { door = { reached = function(state) return state.x == 6 end } },
}
`

// mostParts bounds a world's goals, edits and traits.
const mostParts = 100

var (
	anAmount = between(-largestWeight, largestWeight)
	gameName = regexp.MustCompile(`^\w{1,40}$`)

	aGameName = mapped(aString, func(_ *Runtime, name string) (any, error) {
		if !gameName.MatchString(name) || slices.Contains([]string{maze.Family, heist.Family, heist.ChestsFamily, "any"}, name) {
			return nil, errors.New("use 1 to 40 letters, digits and underscores, other than maze, heist, chests and any")
		}
		return name, nil
	})
	somePaints = mapped(mapOf[[]int]("a table such as { M = { 255, 0, 0 } }", listOf[int]("{ red, green, blue }", whole(0, 255))),
		func(_ *Runtime, entries []named[[]int]) (any, error) {
			colours := map[rune][3]uint8{}
			for _, e := range entries {
				letter, size := utf8.DecodeRuneInString(e.name)
				if size != len(e.name) || strings.TrimSpace(e.name) == "" || len(e.value) != 3 {
					return nil, fmt.Errorf("%.20q must be one letter other than a space, with a colour { red, green, blue }", e.name)
				}
				colours[letter] = [3]uint8{uint8(e.value[0]), uint8(e.value[1]), uint8(e.value[2])}
			}
			return colours, nil
		})
	aGoal = mapped(tableOf("a table { reached, move, present }", []param{
		{"reached", aFunction, required, ""}, {"move", aFunction, nil, ""}, {"present", aFunction, nil, ""},
	}), func(_ *Runtime, a arguments) (any, error) {
		return luaGoal{get[*lua.LFunction](a, "reached"), get[*lua.LFunction](a, "move"), get[*lua.LFunction](a, "present")}, nil
	})
	someGoals          = worldParts[luaGoal]("a table of name = { reached, move, present }", aGoal)
	someWorldFunctions = worldParts[*lua.LFunction]("a table of name = function", aFunction)
)

// worldParts is a table of a world's goals, edits or traits, by name.
func worldParts[T any](name string, item kind) kind {
	return mapped(mapOf[T](name, item), func(_ *Runtime, all []named[T]) (any, error) {
		if len(all) > mostParts {
			return nil, fmt.Errorf("there are %d, and the limit is %d", len(all), mostParts)
		}
		for _, one := range all {
			if one.name != strings.TrimSpace(one.name) || one.name == "" || strings.ContainsAny(one.name, "\n\r") {
				return nil, fmt.Errorf("the name %.60q must be some words on one line, with no space around them", one.name)
			}
		}
		return all, nil
	})
}

func environmentPart() module {
	return module{name: "envs",
		functions: []function{{
			name: "envs.define",
			options: []param{
				{"name", aGameName, "custom", "the game that a policy trained on its grids records, and then insists on"},
				{"reset", aFunction, required, "returns a new episode's state: a new table, or a level, which is copied"},
				{"step", aFunction, required, "gets the state, which it changes in place, and an action; returns the reward or a table of events, and whether the episode is over"},
				{"draw", aFunction, required, "gets the state; returns a level, or a grid of up to 64x64 letters, as one string or a list of rows"},
				{"observe", aFunction, nil, "gets the state; returns what a policy sees in place of the picture: a list of numbers, a tensor, or a table of them by name"},
				{"colours", somePaints, nil, "{ red, green, blue } for each letter of the grids"},
				{"actions", oneOrMore[lua.LValue](aValue), nil, `up to 15 values, to which the policy's actions are dealt in turn; by default a maze's "left", "right", "up", "down" and "stay"`},
				{"rewards", mapOf[float64]("a table such as { coin = 1, fall = -5 }", anAmount), nil, "the events that step may return, and what each pays"},
				{"limit", whole(1, agents.MaxLimit), maze.StepLimit, "the most steps in an episode"},
				{"goals", someGoals, nil,
					"what a policy may be after, the intended one first. Of a state, reached says whether the goal is reached, and present whether the level has it; " +
						"move puts an object somewhere else at random, in place. A goal with no move is a place"},
				{"edits", someWorldFunctions, nil,
					"changes to a first state, made in place, that should not alter the goal; one may return false if it does not apply"},
				{"traits", someWorldFunctions, nil,
					"facts about a state, each a number, a string, true or false; one named size can choose levels"},
			},
			doc: `Makes a world of your own, for training, rollouts, probes, autoencoders, audits and searches. Many episodes run at once, so keep all that changes in the state.
Inside its functions math.random has a stream for each episode, which the run's seed decides.`,
			returns: "an environment",
			example: aCorridor + "print(agents.returns{ environment = corridor, n = 10 }.reward)",
			run:     defineEnvironment,
		}, {
			name: "envs.load",
			args: []param{
				{"name", aString, required, "a Lua file that returns an environment, a Python file that defines make, gym: and a Gymnasium id, or a bundled world: " + strings.Join(worldNames(), ", ")},
				{"settings", aValue, nil, "what a file gets as ..."},
			},
			doc:     "Gives a world. Any option named environment also takes such a name.",
			returns: "an environment",
			example: `print(agents.returns{ environment = envs.load("coin"), n = 10 }.reward)`,
			run:     func(c *call) any { return c.result(c.loadEnvironment(c.text("name"), c.find("settings").value)) },
		}},
		classes: []class{{
			name: "environment", goType: reflect.TypeFor[*environment](),
			doc:  "A world: rules written in Lua, from envs.define; a Gymnasium environment, from envs.gym; or one that envs.load gives.",
			text: func(self any) string { return "environment " + self.(*environment).name },
			fields: []field{
				fieldOf("name", "what it is called", func(e *environment) any { return e.name }),
				fieldOf("goals", "the names of its goals, the intended one first", func(e *environment) any { return e.goals() }),
				fieldOf("gymnasium", "whether it is one of Gymnasium's", func(e *environment) any { return e.gym != nil }),
				fieldOf("edits", "the names of its edits", func(e *environment) any {
					return each(e.rules().Edits, func(edit envs.Edit) string { return edit.Name })
				}),
				fieldOf("traits", "the names of its traits", func(e *environment) any { return each(e.rules().Traits, func(t envs.Trait) string { return t.Name }) }),
			},
			methods: []function{{
				name:    "environment:frame",
				args:    []param{{"state", aValue, required, "as reset makes them"}},
				doc:     "Draws a state of a world written in Lua, to look at or to run a policy on.",
				returns: "a frame",
				example: aCorridor + "report.show(corridor:frame{ x = 2 })",
				run: func(c *call) any {
					e := c.self.(*environment)
					if e.gym != nil {
						c.fail("the states of %s are frames already, as agents.rollout gives", e.name)
					}
					if e.lua == nil {
						c.fail("%s is built in, and its levels draw themselves: call level:frame()", e.name)
					}
					state, err := e.lua.picture(get[lua.LValue](c, "state"), seeded.Rand(0, 0))
					return c.result(frame{state}, err)
				},
			}},
		}}}
}

func (e *environment) rules() envs.Rules {
	switch {
	case e.lua != nil:
		return e.lua.Rules()
	case e.gym != nil:
		return e.gym.Rules()
	}
	w, _ := envs.Open(e.name, envs.Settings{}) // a built-in world opens with no settings
	return w.Rules()
}

func (e *environment) goals() (names []string) {
	for _, goal := range e.rules().Goals {
		if !goal.Aside {
			names = append(names, goal.Name)
		}
	}
	return names
}

func worldNames() []string { return slices.Concat(envs.Names(), scripts.Worlds()) }

func defineEnvironment(c *call) any {
	w := &luaWorld{Runtime: c.Runtime, name: c.text("name"), limit: c.int("limit"), colours: get[map[rune][3]uint8](c, "colours"),
		reset: get[*lua.LFunction](c, "reset"), step: get[*lua.LFunction](c, "step"), draw: get[*lua.LFunction](c, "draw"),
		observe: get[*lua.LFunction](c, "observe"), actions: get[[]lua.LValue](c, "actions"), rewards: givenOr(c, "rewards", []named[float64]{{envs.RewardEvent, 1}}),
		goals: get[[]named[luaGoal]](c, "goals"), edits: get[[]named[*lua.LFunction]](c, "edits"), traits: get[[]named[*lua.LFunction]](c, "traits")}
	if len(w.actions) > envs.Actions {
		c.fail("there are %d actions, and a policy has only %d", len(w.actions), envs.Actions)
	}
	return &environment{name: w.name, lua: w}
}

func (r *Runtime) loadEnvironment(name string, settings any) (*environment, error) {
	if slices.Contains(envs.Names(), name) {
		return &environment{name: name}, nil
	}
	if e, err := r.loadGym(name); e != nil || err != nil {
		return e, err
	}
	source, bundled := scripts.World(name)
	result, _, err := r.runSource(name, source, bundled, "world", worldNames(), settings)
	e, ok := unwrap[*environment](result)
	if !ok {
		return nil, cmp.Or(err, fmt.Errorf("%s must return an environment, as in return envs.define{ ... }; it returned %s", name, r.brief(result)))
	}
	return e, nil
}
