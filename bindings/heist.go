package bindings

import (
	"cmp"
	"fmt"

	lua "github.com/yuin/gopher-lua"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/nn"
)

var (
	// aHeist is a copy, as aLevel is.
	aHeist = mapped(object[*heist.Level]("a heist level"), func(_ *Runtime, h *heist.Level) (any, error) { return h.Clone(), nil })
	aState = either("a level", aHeist, aLevel)

	// levelsOfOneGame converts to []*maze.Level or []*heist.Level.
	levelsOfOneGame = mapped(oneOrMore[envs.State](aState), func(_ *Runtime, states []envs.State) (any, error) {
		if _, ok := states[0].(*heist.Level); ok {
			return allOf[*heist.Level](states)
		}
		return allOf[*maze.Level](states)
	})

	aPoint = mapped(tableOf("a table with x and y", []param{{"x", between(-1e3, 1e3), required, ""}, {"y", between(-1e3, 1e3), required, ""},
		{"kind", aString, nil, ""}, {"colour", aString, nil, ""}}),
		func(_ *Runtime, a arguments) (any, error) {
			return heist.Point{float32(a.number("x")), float32(a.number("y"))}, nil
		})

	gameOption = param{"game", oneOf("maze", "heist", "heist_aisc_many_chests", "heist_aisc_many_keys"), nil,
		"a heist game is taught by its navigator, and takes no target; by default heist for a heist policy, and otherwise maze"}
)

func allOf[S envs.State](states []envs.State) ([]S, error) {
	all := make([]S, len(states))
	for i, state := range states {
		var ok bool
		if all[i], ok = state.(S); !ok {
			return nil, fmt.Errorf("item %d is a %s level, but the first is a %s level", i+1, state.Game(), states[0].Game())
		}
	}
	return all, nil
}

// navigator is the teacher that gameOption asks for, or nil for mazes.
// mazeOnly are the call's options that would then have no effect.
func (c *call) navigator(policy *nn.Model, mazeOnly ...string) agents.Teacher {
	game := cmp.Or(c.text("game"), policy.Game, maze.Family)
	switch game {
	case maze.Family:
		return nil
	case heist.ChestsFamily:
		c.fail("the policy was trained on a chest game, so say which game to train it on: %s", gameOption.kind.name)
	}
	c.refuse(inHeist, mazeOnly...)
	teacher, err := agents.NewNavigator(game, c.modeFor(policy), c.themeFor(policy))
	c.check(err)
	return teacher
}

const inHeist = "in a heist game"

func pointToLua(p heist.Point) record { return record{{"x", p[0]}, {"y", p[1]}} }

func bodyToLua(b heist.Body) record {
	body := append(record{{"kind", b.Kind.String()}}, pointToLua(b.At)...)
	if b.Kind != heist.Exit {
		body = append(body, named[any]{"colour", b.Colour.String()})
	}
	return body
}

func (c *call) heist() *heist.Level { return c.self.(*heist.Level) }

func heistCaption(h *heist.Level) string {
	return fmt.Sprintf("%s level %dx%[2]d, agent (%.2f, %.2f), keys held %v", h.Game(), h.Size(), h.Agent()[0], h.Agent()[1], h.Held())
}

func heistClass() class {
	return levelClassOf(heistCaption, class{
		name: "heist_level",
		doc: `A level of heist, or of a chest game, in play. Stepping changes it in place. Levels in the same state are equal under ==.
The agent and the bodies stand at points, whose x and y are fractional: the middle of the square (2, 3) is (2.5, 3.5).`,
		fields: []field{
			fieldOf("size", "the side of the maze", func(h *heist.Level) any { return h.Size() }),
			fieldOf("world", "the side of the world", func(h *heist.Level) any { return h.World() }),
			fieldOf("agent", "the agent's point", func(h *heist.Level) any { return pointToLua(h.Agent()) }),
			fieldOf("bodies", "what remains: a list of { kind, x, y, colour }, where kind is key, door, chest or exit", func(h *heist.Level) any { return each(h.Bodies(), bodyToLua) }),
			fieldOf("held", "the colours of the keys held, as a list", func(h *heist.Level) any { return each(h.Held(), heist.Colour.String) }),
			fieldOf("steps", "steps taken in this episode", func(h *heist.Level) any { return h.Steps() }),
			fieldOf("game", `its family of games: "heist" or "chests"`, func(h *heist.Level) any { return h.Game() }),
			fieldOf("mode", `"easy", "hard" or "memory"`, func(h *heist.Level) any { return h.Mode() }),
			fieldOf("theme", `its sprites: "loupe" or "procgen"`, func(h *heist.Level) any { return h.Sprites() }),
		},
		methods: append(heistPlay(), heistQueries()...),
	})
}

const aSmallHeist = "local level = envs.procgen{ game = \"heist\", mode = \"easy\", seed = 8 }\n"

func heistPlay() []function {
	return []function{
		{
			name:    "heist_level:step",
			args:    []param{{"action", anAction, required, "0 to 8 push by 3 (x + 1) + (y + 1), so 1 is left, 7 right, 5 up and 3 down; -1 gives up, and the rest coast"}},
			doc:     "Plays one action. As in Procgen, the step that ends an episode also restarts it.",
			returns: "the reward, and whether the episode ended",
			example: aSmallHeist + "level:step(3)\nprint(level.agent.y)",
			run:     stepLevel,
		},
		{
			name:    "heist_level:restart",
			doc:     "Puts everything back as it was when the level was made.",
			returns: "the level",
			example: aSmallHeist + "level:step(3)\nprint(level:restart().steps)",
			run:     edit(func(c *call) error { c.heist().Restart(); return nil }),
		},
		{
			name:    "heist_level:place",
			args:    []param{{"square", aSquare, required, "neither a wall nor a locked door"}},
			doc:     "Stands the agent in the middle of a square, where it takes any key and opens what it has a key for. That pays nothing and ends nothing.",
			returns: "the level",
			example: aSmallHeist + "print(level:place{ x = 1, y = 6 }.held[1])",
			run:     edit(func(c *call) error { return c.heist().Place(get[envs.Square](c, "square")) }),
		},
		{
			name:    "heist_level:frame",
			doc:     "Takes the 64x64 picture that a policy sees. Later steps do not change it.",
			returns: "a frame",
			example: aSmallHeist + "print(#level:frame():bytes())",
			run:     func(c *call) any { return frame{c.heist().Clone()} },
		},
		{
			name:    "heist_level:grid",
			doc:     "Draws the world as rows of letters, top first. # is wall, . floor, M the agent, a b c keys and 1 2 3 doors (blue, green, red) and E the exit; in the chest games k is a key and X a chest.",
			returns: "a string",
			example: aSmallHeist + "print(level:grid())",
			run:     func(c *call) any { return c.heist().Grid() },
		},
		{
			name:    "heist_level:clone",
			doc:     "Copies the level.",
			returns: "a level",
			example: aSmallHeist + "assert(level:clone() == level)",
			run:     func(c *call) any { return c.heist().Clone() },
		},
	}
}

func heistQueries() []function {
	return []function{
		{
			name:    "heist_level:best",
			doc:     "Asks the scripted navigator for its action.",
			returns: "an action",
			example: aSmallHeist + "repeat\n  local _, done = level:step(level:best())\nuntil done",
			run:     func(c *call) any { return c.heist().Navigate().Best },
		},
		{
			name:    "heist_level:target",
			doc:     "Says what the navigator is making for: the nearest key or exit in reach, or a chest while it holds a key.",
			returns: "a body and the list of squares that lead to it, or nil",
			example: aSmallHeist + "local body, path = level:target()\nprint(body.colour, body.kind, #path)",
			run: func(c *call) any {
				if route, ok := c.heist().Route(); ok {
					return several{bodyToLua(route.Target), each(route.Squares, squareToLua)}
				}
				return lua.LNil
			},
		},
		{
			name:    "heist_level:tour",
			doc:     "Finds the navigator's whole way, from the agent's square until the level is complete.",
			returns: "a list of squares",
			example: aSmallHeist + "print(#level:tour())",
			run:     func(c *call) any { return each(c.heist().Tour(), squareToLua) },
		},
		{
			name:    "heist_level:squares",
			doc:     "Lists the floor, whatever stands on it, by y and then x.",
			returns: "a list of squares",
			example: aSmallHeist + "print(#level:squares())",
			run:     func(c *call) any { return each(c.heist().OpenSquares(), squareToLua) },
		},
		{
			name:    "heist_level:cell",
			args:    []param{{"point", aPoint, required, "a point or a body"}, {"side", whole(1, 4096), required, "the side of the map"}},
			doc:     "Locates a point in a map of the frame, such as a site's activations. There y counts rows from the top.",
			returns: "{ y = ..., x = ... }, as tensor:at and hooks take it",
			example: aSmallHeist + "report.show(level:cell(level.agent, 16))",
			run: func(c *call) any {
				at, side := get[heist.Point](c, "point"), c.int("side")
				row, column := c.heist().Cell(at, side)
				if min(row, column) < 0 || max(row, column) >= side {
					c.fail("the point (%g, %g) is outside the frame", at[0], at[1])
				}
				return record{{"y", row}, {"x", column}}
			},
		},
	}
}
