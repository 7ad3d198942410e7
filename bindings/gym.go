package bindings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/envs"
	"loupe/envs/gym"
	"loupe/nn"
	"loupe/report"
	"loupe/stats"
)

func init() { register(gymPart) }

const (
	// pythonVariable names the Python that runs Gymnasium, and gymPrefix marks the id of an environment where a world is named.
	pythonVariable, gymPrefix = "LOUPE_PYTHON", "gym:"
	// mostGyms is how many worlds keep their processes. An older one starts its own again when it is used.
	mostGyms = 4
)

// withPython starts the example of a function that needs Gymnasium.
const withPython = "-- needs: gymnasium\n"

var (
	aPythonValue = kind{"a number, a string, true, false or a table of them", func(_ *Runtime, v lua.LValue) (any, error) { return pythonValue(v, 0) }}
	someKeywords = mapped(mapOf[any]("a table of name = value", aPythonValue), func(_ *Runtime, entries []named[any]) (any, error) {
		keywords := map[string]any{}
		for _, e := range entries {
			keywords[e.name] = e.value
		}
		return keywords, nil
	})
	aWrapper = either("a name, or a table { name, options }",
		mapped(aString, func(_ *Runtime, name string) (any, error) { return gym.Wrapper{Name: name}, nil }),
		mapped(tableOf("", []param{{"name", aString, required, ""}, {"options", someKeywords, nil, ""}}), func(_ *Runtime, a arguments) (any, error) {
			return gym.Wrapper{Name: a.text("name"), Options: get[map[string]any](a, "options")}, nil
		}))
)

// pythonValue converts for JSON. A whole number becomes an int, and an empty table a list.
func pythonValue(v lua.LValue, depth int) (any, error) {
	const deepest = 16
	switch v := v.(type) {
	case lua.LBool:
		return bool(v), nil
	case lua.LString:
		return string(v), nil
	case lua.LNumber:
		if stats.Finite(float64(v)) {
			return float64(v), nil
		}
	case *lua.LTable:
		if depth == deepest {
			return nil, fmt.Errorf("tables are nested over %d deep", deepest)
		}
		list, keyed := []any{}, map[string]any{}
		for key, item := range pairs(v) {
			value, err := pythonValue(item, depth+1)
			if err != nil {
				return nil, err
			}
			list, keyed[key.String()] = append(list, value), value
		}
		if interp.IsList(v) {
			return list, nil
		}
		return keyed, nil
	}
	return nil, errKind
}

func gymPart() module {
	const given = withPython + `local world = envs.gym{ id = "CartPole-v1",
  edits = { ["lengthen the pole"] = function(env) env:set("length", env:get("length") * 1.5) end },
  traits = { tilted = function(env) return math.abs(env:get("state")[3]) > 0.1 end } }
`
	return module{name: "envs",
		functions: []function{{
			name: "envs.gym",
			options: []param{
				{"id", aString, nil, `for gymnasium.make, such as "CartPole-v1"`},
				{"options", someKeywords, nil, "for gymnasium.make, or the file's make"},
				{"wrappers", anyNumberOf[gym.Wrapper](aWrapper), nil, `innermost first: of gymnasium.wrappers, of the file, or with a module, as "minigrid.wrappers.ImgObsWrapper"`},
				{"stack", whole(1, 64), nil, "shows this many observations as one, as VecFrameStack does; by default as many as the policy says, or one"},
				{"file", aPath(reading), nil, "Python that runs first. It may register environments, and define make in place of an id, wrappers, goals, edits, traits and observe"},
				{"python", aString, nil, "the program; by default that in " + pythonVariable + ", or else python3"},
				{"goals", someGoals, nil, "as for envs.define, but each function gets an env. They come before any from Python"},
				{"edits", someWorldFunctions, nil, "likewise"},
				{"traits", someWorldFunctions, nil, "likewise"},
				{"limit", whole(1, gym.DefaultLimit), nil, "the most steps in an episode; by default the environment's own"},
				{"copies", whole(1, 4096), gym.DefaultCopies, "how many episodes are played at once"},
				{"workers", whole(1, 256), nil, "the most Python processes that share them; by default as many as there are threads, up to 4"},
				{"patience", between(0.01, 1e6), gym.DefaultPatience.Seconds(), "the seconds that Python may take to start, or over one request"},
			},
			doc: `Makes a world of a Gymnasium environment, which runs in your own Python. A script file needs --allow-python for it.
MiniGrid comes with goals, edits, traits and a planner, and classic control with edits and traits.`,
			returns: "an environment",
			example: withPython + `print(agents.returns{ environment = envs.gym{ id = "CartPole-v1" }, n = 10 }.reward)`,
			run:     defineGym,
		}},
		classes: []class{{
			name: "env", goType: reflect.TypeFor[*gym.Game](),
			doc:  "One episode of a Gymnasium environment, as the goals, edits and traits of envs.gym get it.",
			text: func(any) string { return "env" },
			methods: []function{{
				name:    "env:get",
				args:    []param{{"attribute", aString, required, `of the innermost environment, such as "state" or "grid.width"`}},
				doc:     "Reads an attribute.",
				returns: "its value, with arrays and tuples as lists",
				example: given + `print(agents.record{ policy = agents.network{ environment = world }, environment = world, n = 1, traits = "tilted" }.traits.tilted[1])`,
				run: func(c *call) any {
					value, err := c.self.(*gym.Game).Get(c.text("attribute"))
					return c.result(fromJSON(value), err)
				},
			}, {
				name:    "env:set",
				args:    []param{{"attribute", aString, required, "of the innermost environment"}, {"value", aPythonValue, required, "a list becomes an array or a tuple if the attribute is one"}},
				doc:     "Changes an attribute for this episode, and with it the observation.",
				example: given + "print(world.edits[1])",
				run: func(c *call) any {
					return c.result(nil, c.self.(*gym.Game).Set(c.text("attribute"), get[any](c, "value")))
				},
			}},
		}}}
}

func defineGym(c *call) any {
	if !c.given("id") && !c.given("file") {
		c.fail(`give an id, as in envs.gym{ id = "CartPole-v1" }, or a file that defines make`)
	}
	e, err := c.openGym(gym.Options{ID: c.text("id"), Options: get[map[string]any](c, "options"), File: c.text("file"), Python: c.text("python"),
		Wrappers: get[[]gym.Wrapper](c, "wrappers"), Limit: c.int("limit"), Copies: c.int("copies"), Workers: c.int("workers"),
		Patience: time.Duration(c.number("patience") * float64(time.Second))})
	c.check(err)
	e.gym.stack = c.int("stack")
	adapter := &e.gym.adapter
	adapter.goals, adapter.edits, adapter.traits = get[[]named[luaGoal]](c, "goals"), get[[]named[*lua.LFunction]](c, "edits"), get[[]named[*lua.LFunction]](c, "traits")
	return e
}

// loadGym opens a world that is named as gym:ID or by a Python file. It gives nil for any other name.
func (r *Runtime) loadGym(name string) (*environment, error) {
	if id, ok := strings.CutPrefix(name, gymPrefix); ok {
		return r.openGym(gym.Options{ID: id})
	}
	if !strings.HasSuffix(name, ".py") {
		return nil, nil
	}
	path, err := r.resolve(name, reading)
	if err != nil {
		return nil, err
	}
	return r.openGym(gym.Options{File: path})
}

func (r *Runtime) openGym(o gym.Options) (*environment, error) {
	if box := r.host.Sandbox; box != nil && !box.Python {
		return nil, errors.New("the sandbox does not let this script start Python, which it could not confine; add --allow-python, or --trust")
	}
	r.noteUnknown("a Gymnasium environment")
	if o.Python == "" {
		o.Python = r.getenv(pythonVariable)
	}
	o.Python, o.Workers = r.expand(o.Python), cmp.Or(o.Workers, min(nn.Threads(), 4))
	o.Context = func() context.Context { return interp.Context(r.state) }
	o.Log = func(text string) { fmt.Fprint(r.recorded(r.host.Err), report.EscapeLines(text)) }
	w, err := gym.Open(o)
	if err != nil {
		return nil, err
	}
	r.gyms = append(r.gyms, w)
	for _, old := range r.gyms[:max(len(r.gyms)-mostGyms, 0)] {
		old.Close()
	}
	return &environment{name: w.Name, gym: &gymWorld{World: w, adapter: luaWorld{Runtime: r, name: w.Name}}}, nil
}

// gymWorld is a gym.World with what Lua adds to it.
type gymWorld struct {
	*gym.World
	// stack is 0 unless the user gave one.
	stack int
	// adapter has only goals, edits and traits.
	adapter luaWorld
	// levels, if set, gives the seeds.
	levels *levelSource
}

// shownTo gives the world with the stack that a policy needs. The policy may be nil.
func (w gymWorld) shownTo(policy *nn.Model) *gymWorld {
	if w.stack == 0 && policy != nil && policy.Agent() != nil {
		w.stack = policy.Agent().Stack
	}
	w.World = w.Stacked(max(w.stack, 1))
	return &w
}

func (w *gymWorld) Start(level uint64, rng *rand.Rand) (envs.Game, error) {
	if w.levels == nil {
		return w.World.Start(level, rng)
	}
	value, err := w.levels.get(level)
	if err != nil {
		return nil, err
	}
	aReset := whole(0, math.MaxInt32)
	seed, err := aReset.convert(w.adapter.Runtime, value)
	if err != nil {
		return nil, aReset.explain(w.adapter.Runtime, "a level of "+w.Name+" is a seed, and", value, err)
	}
	return w.World.Start(uint64(seed.(int)), rng)
}

func (w *gymWorld) Rules() envs.Rules {
	r, own := w.World.Rules(), w.adapter.Rules()
	r.Goals = preferring(own.Goals, r.Goals, func(g envs.Goal) string { return g.Name })
	r.Edits = preferring(own.Edits, r.Edits, func(e envs.Edit) string { return e.Name })
	r.Traits = preferring(own.Traits, r.Traits, func(t envs.Trait) string { return t.Name })
	return r
}

// preferring lists some parts of a world, and then those of the rest that have other names.
func preferring[T any](first, rest []T, name func(T) string) []T {
	names := each(first, name)
	return append(first, slices.DeleteFunc(rest, func(part T) bool { return slices.Contains(names, name(part)) })...)
}
