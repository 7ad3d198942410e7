package bindings

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"loupe/agents"
	"loupe/agents/ppo"
	"loupe/bindings/interp"
	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
)

func init() { register(environmentPart) }

// environment is a ppo.Environment whose rules are Lua functions.
type environment struct {
	*Runtime
	name              string
	rules             ppo.Rules
	actions           [envs.Actions]lua.LValue
	colours           map[rune][3]uint8
	reset, step, draw *lua.LFunction
	latest            lua.LValue `digest:"-"` // of the states that reset has returned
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
}
`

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
)

func environmentPart() module {
	return module{name: "envs",
		functions: []function{{
			name: "envs.define",
			options: []param{
				{"name", aGameName, "custom", "the game that a policy trained on its grids records, and then insists on"},
				{"reset", aFunction, required, "returns a new episode's state: a new table, or a level, which is copied"},
				{"step", aFunction, required, "gets the state, which it changes in place, and an action; returns the reward or a table of events, and whether the episode is over"},
				{"draw", aFunction, required, "gets the state; returns a level, or a grid of up to 64x64 letters, as one string or a list of rows"},
				{"colours", somePaints, nil, "{ red, green, blue } for each letter of the grids"},
				{"actions", oneOrMore[lua.LValue](aValue), nil, `up to 15 values, to which the policy's actions are dealt in turn; by default a maze's "left", "right", "up", "down" and "stay"`},
				{"rewards", mapOf[float64]("a table such as { coin = 1, fall = -5 }", anAmount), nil, "the events that step may return, and what each pays"},
				{"limit", whole(1, agents.MaxLimit), maze.StepLimit, "the most steps in an episode"},
			},
			doc: `Makes an environment of your own, for agents.ppo and agents.returns. Many episodes run at once, so keep all that changes in the state.
Inside its functions math.random has a stream for each episode, which the run's seed decides.`,
			returns: "an environment",
			example: aCorridor + "print(agents.returns{ environment = corridor, n = 10 }.reward)",
			run:     defineEnvironment,
		}},
		classes: []class{{
			name: "environment", goType: reflect.TypeFor[*environment](),
			doc:  "Rules written in Lua, from envs.define.",
			text: func(self any) string { return "environment " + self.(*environment).name },
			methods: []function{{
				name:    "environment:frame",
				args:    []param{{"state", aValue, required, "as reset makes them"}},
				doc:     "Draws a state, to look at or to run a policy on.",
				returns: "a frame",
				example: aCorridor + "report.show(corridor:frame{ x = 2 })",
				run: func(c *call) any {
					state, err := c.self.(*environment).picture(get[lua.LValue](c, "state"), rand.New(rand.NewPCG(0, 0)))
					return c.result(frame{state}, err)
				},
			}},
		}}}
}

func defineEnvironment(c *call) any {
	e := &environment{Runtime: c.Runtime, name: c.text("name"), colours: get[map[rune][3]uint8](c, "colours"),
		reset: get[*lua.LFunction](c, "reset"), step: get[*lua.LFunction](c, "step"), draw: get[*lua.LFunction](c, "draw")}
	actions := get[[]lua.LValue](c, "actions")
	if len(actions) > envs.Actions {
		c.fail("there are %d actions, and a policy has only %d", len(actions), envs.Actions)
	}
	for action := range e.actions {
		if e.actions[action] = lua.LString(envs.MoveOf(action).String()); actions != nil {
			e.actions[action] = actions[action%len(actions)]
		}
	}
	e.rules = ppo.Rules{Name: e.name, Rewards: map[string]float64{}, Limit: c.int("limit")}
	rewards := get[[]named[float64]](c, "rewards")
	if !c.given("rewards") {
		rewards = []named[float64]{{ppo.Reward, 1}}
	}
	for _, r := range rewards {
		e.rules.Events, e.rules.Rewards[r.name] = append(e.rules.Events, r.name), r.value
	}
	return e
}

// callWithChance gives a function's first two results, with math.random drawing from rng.
func (r *Runtime) callWithChance(rng *rand.Rand, fn *lua.LFunction, args ...lua.LValue) (first, second lua.LValue, err error) {
	defer interp.WithChance(r.state, rng)()
	results, err := interp.Call(interp.Context(r.state), r.state, fn, args...)
	results = append(results, lua.LNil, lua.LNil)
	return results[0], results[1], err
}

func (e *environment) Rules() ppo.Rules { return e.rules }

func (e *environment) Start(level uint64, rng *rand.Rand) (ppo.Game, error) {
	state, _, err := e.callWithChance(rand.New(rand.NewPCG(level, 0)), e.reset)
	if err != nil {
		return nil, err
	}
	if level, ok := unwrap[envs.State](state); ok {
		state = e.toLua(stateToLua(level))
	} else if state.Type() != lua.LTTable {
		return nil, fmt.Errorf("reset must return a table or a level, which step can change in place, not %s", e.brief(state))
	} else if state == e.latest {
		return nil, errors.New("reset returned the same table twice, but many episodes run at once: make a new one each time")
	}
	e.latest = state
	g := &luaGame{environment: e, value: state, rng: rng}
	g.seen, err = e.picture(state, rng)
	return g, err
}

var aPicture = either("a level or a grid of letters", aState, aString,
	mapped(listOf[string]("", aString), func(_ *Runtime, rows []string) (any, error) { return strings.Join(rows, "\n"), nil }))

func (e *environment) picture(state lua.LValue, rng *rand.Rand) (envs.State, error) {
	drawn, _, err := e.callWithChance(rng, e.draw, state)
	if err != nil {
		return nil, err
	}
	picture, err := aPicture.convert(e.Runtime, drawn)
	if grid, ok := picture.(string); ok {
		picture, err = ppo.NewBoard(e.name, grid, e.colours)
	}
	if err != nil {
		return nil, aPicture.explain(e.Runtime, "what draw returns", drawn, err)
	}
	return picture.(envs.State), nil
}

// luaGame is one episode of an environment.
type luaGame struct {
	*environment
	value lua.LValue
	rng   *rand.Rand
	seen  envs.State
}

func (g *luaGame) State() envs.State { return g.seen }

// anOccurrence is a float64.
var anOccurrence = either("a number, true or false", anAmount, mapped(aFlag, func(_ *Runtime, happened bool) (any, error) {
	if happened {
		return 1.0, nil
	}
	return 0.0, nil
}))

var someEvents = either("a reward or a table of events", mapOf[float64]("", anOccurrence),
	mapped(anAmount, func(_ *Runtime, reward float64) (any, error) { return []named[float64]{{ppo.Reward, reward}}, nil }))

// Step leaves the state after an episode's end undrawn, since no policy sees it.
func (g *luaGame) Step(action int, events []float32) (bool, error) {
	outcome, ended, err := g.callWithChance(g.rng, g.step, g.value, g.actions[action])
	if err != nil {
		return false, err
	}
	amounts, err := someEvents.convert(g.Runtime, outcome)
	if err != nil {
		return false, someEvents.explain(g.Runtime, "what step returns first", outcome, err)
	}
	for _, amount := range amounts.([]named[float64]) {
		i := slices.Index(g.rules.Events, amount.name)
		if i < 0 {
			return false, fmt.Errorf("step returned the event %.50q, but the environment's rewards list %s", amount.name, cmp.Or(strings.Join(g.rules.Events, ", "), "none"))
		}
		events[i] = float32(amount.value)
	}
	if ended != lua.LNil && ended.Type() != lua.LTBool {
		return false, fmt.Errorf("what step returns second must be whether the episode is over, not %s", g.brief(ended))
	}
	if ended == lua.LTrue {
		return true, nil
	}
	g.seen, err = g.picture(g.value, g.rng)
	return false, err
}
