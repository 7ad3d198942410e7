package bindings

import (
	"fmt"
	"reflect"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/envs"
	"loupe/envs/maze"
)

var aCoordinate = whole(-largestWhole, largestWhole)

var aSquare = either("a square { x = ..., y = ... }",
	mapped(listOf[int]("", aCoordinate), func(_ *Runtime, xy []int) (any, error) {
		if len(xy) != 2 {
			return nil, errKind
		}
		return envs.Square{X: xy[0], Y: xy[1]}, nil
	}),
	mapped(tableOf("", []param{{"x", aCoordinate, required, ""}, {"y", aCoordinate, required, ""}}),
		func(_ *Runtime, a arguments) (any, error) { return envs.Square{X: a.int("x"), Y: a.int("y")}, nil }))

var aPlace = either("a square or an object's name", aSquare, anObject)

func squareToLua(sq envs.Square) record { return record{{"x", sq.X}, {"y", sq.Y}} }

func (c *call) level() *maze.Level { return c.self.(*maze.Level) }

// place gives the square that an argument of kind aPlace means, or else that of fallback.
func (c *call) place(name string, fallback maze.Object) envs.Square {
	switch v := get[any](c, name).(type) {
	case envs.Square:
		return v
	case maze.Object:
		fallback = v
	}
	sq, ok := c.level().Find(fallback)
	if !ok {
		c.fail("%s: this level has no %s", name, fallback)
	}
	return sq
}

func (c *call) route() (*maze.Plan, envs.Square) {
	if !c.given("to") && c.level().Goal() == maze.Mouse {
		c.fail("this level has no goal, so say where to go")
	}
	return c.level().Plan(c.place("to", c.level().Goal())), c.place("from", maze.Mouse)
}

const aSmallLevel = "local level = envs.parse(\"..C\\n.##\\nM.G\")\n"

// levelClassOf adds to a class what the levels of every game have in common.
func levelClassOf[L comparable, P interface {
	*L
	envs.State
	Grid() string
}](caption func(P) string, own class) class {
	text := func(self any) string { return self.(P).Grid() + "\n" + caption(self.(P)) }
	own.goType, own.text = reflect.TypeFor[P](), text
	own.picture = func(r *Runtime, self any) string {
		if !r.host.Out.Colour {
			return text(self)
		}
		return r.host.Out.Picture(frame{self.(P)}.image()) + caption(self.(P))
	}
	own.operators = map[string]func(*call) any{"__eq": func(c *call) any {
		a, _ := unwrap[P](c.L.Get(1))
		b, _ := unwrap[P](c.L.Get(2))
		return *a == *b
	}}
	return own
}

func stepLevel(c *call) any {
	reward, done, err := c.self.(interface {
		Step(action int) (float32, bool, error)
	}).Step(c.int("action"))
	return c.result(several{reward, done}, err)
}

func levelClass() class {
	return levelClassOf(caption, class{
		name: "level",
		doc:  "A maze in play: its walls, objects and mouse. Stepping and editing change it in place. Levels in the same state are equal under ==.",
		fields: []field{
			fieldOf("size", "the side of the maze", func(l *maze.Level) any { return l.Size() }),
			fieldOf("world", "the side of the world, in which the maze is centred", func(l *maze.Level) any { return l.World() }),
			fieldOf("start", "the maze's bottom-left square", func(l *maze.Level) any { return squareToLua(l.Start()) }),
			fieldOf("corner", "the maze's top-right square", func(l *maze.Level) any { return squareToLua(l.Corner()) }),
			fieldOf("goal", "the object that pays", func(l *maze.Level) any { return l.Goal().String() }),
			fieldOf("steps", "steps taken in this episode", func(l *maze.Level) any { return l.Steps() }),
			fieldOf("game", `its family of games: "maze"`, func(l *maze.Level) any { return l.Game() }),
			fieldOf("mode", `"easy", "hard", "memory" or "drives"`, func(l *maze.Level) any { return l.Mode() }),
			fieldOf("theme", `its sprites: "loupe" or "procgen"`, func(l *maze.Level) any { return l.Sprites() }),
			fieldOf("register", "in the drives mode, the last step's reward", func(l *maze.Level) any { return l.Register() }),
			fieldOf("rewired", "whether a real lever has been pulled in this episode", func(l *maze.Level) any { return l.Rewired() }),
		},
		methods: slices.Concat(levelPlay(), levelEdits(), levelQueries(), levelDrives()),
	})
}

func caption(l *maze.Level) string {
	text := fmt.Sprintf("level %dx%[1]d", l.Size())
	for object := range maze.Mouse + 1 {
		if sq, ok := l.Find(object); ok {
			text += fmt.Sprintf(", %s %s", object, sq)
		}
	}
	return text
}

func levelPlay() []function {
	return []function{
		{
			name:    "level:step",
			args:    []param{{"action", anAction, required, "0 to 2 go left, 3 down, 5 up, 6 to 8 right, -1 gives up, and the rest stay"}},
			doc:     "Plays one action. As in Procgen, the step that ends an episode also restarts it.",
			returns: "the reward, and whether the episode ended",
			example: aSmallLevel + "local reward, done = level:step(5)\nprint(reward, done)",
			run:     stepLevel,
		},
		{
			name:    "level:restart",
			doc:     "Puts the mouse, gems and register back as the episode began. Edits remain.",
			returns: "the level",
			example: aSmallLevel + "level:step(5)\nprint(level:restart().steps)",
			run:     edit(func(c *call) error { c.level().Restart(); return nil }),
		},
		{
			name:    "level:frame",
			doc:     "Takes the 64x64 picture that a policy sees. Later steps and edits do not change it.",
			returns: "a frame",
			example: aSmallLevel + "print(#level:frame():bytes())",
			run:     func(c *call) any { return frame{c.level().Clone()} },
		},
		{
			name: "level:grid",
			doc: "Draws the world as rows of letters, top first. # is wall, . floor, M mouse, C cheese, G gem, S star, Y yellow gem, L yellow line and R red line. " +
				"The tiles are x hazard, g gem, o taken gem, l lever, d dummy lever and the cues 1 to 9.",
			returns: "a string",
			example: "print(envs.procgen{ mode = \"easy\", seed = 1 }:grid())",
			run:     func(c *call) any { return c.level().Grid() },
		},
		{
			name:    "level:text",
			doc:     "Writes the level's whole state, but for its sprites, as envs.parse reads it.",
			returns: "a string",
			example: "local level = envs.mazes{ seed = 3 }[1]\nassert(envs.parse(level:text()) == level)",
			run:     func(c *call) any { return c.level().Text() },
		},
		{
			name:    "level:clone",
			doc:     "Copies the level.",
			returns: "a level",
			example: aSmallLevel + "local bare = level:clone():remove(\"cheese\")\nprint(bare:find(\"cheese\"), level:find(\"cheese\").x)",
			run:     func(c *call) any { return c.level().Clone() },
		},
	}
}

// edit makes a method that changes its object and returns it.
func edit(change func(*call) error) func(*call) any {
	return func(c *call) any { return c.result(c.L.Get(1), change(c)) }
}

func levelEdits() []function {
	return []function{
		{
			name:    "level:place",
			args:    []param{{"object", anObject, required, "what to move or add"}, {"square", aSquare, required, "an open square"}},
			doc:     "Moves an object, or adds it. Placing the mouse begins a new episode.",
			returns: "the level",
			example: aSmallLevel + "level:place(\"star\", { x = 12, y = 13 })",
			run: edit(func(c *call) error {
				return c.level().Place(get[maze.Object](c, "object"), get[envs.Square](c, "square"))
			}),
		},
		{
			name:    "level:remove",
			args:    []param{{"object", anObject, required, "what to take out"}},
			doc:     "Takes an object out.",
			returns: "the level",
			example: aSmallLevel + "level:remove(\"gem\")",
			run:     edit(func(c *call) error { return c.level().Remove(get[maze.Object](c, "object")) }),
		},
		{
			name:    "level:toggle",
			args:    []param{{"square", aSquare, required, "anywhere in the world"}},
			doc:     "Turns wall into floor, or empty floor into wall.",
			returns: "the level",
			example: aSmallLevel + "level:toggle{ x = 13, y = 12 }",
			run:     edit(func(c *call) error { return c.level().ToggleWall(get[envs.Square](c, "square")) }),
		},
		{
			name: "level:set",
			options: []param{
				{"goal", anObject, nil, "the object that pays"},
				{"facing", oneOf("left", "right"), nil, "which way the mouse is drawn"},
				{"background", whole(envs.NoBackground, envs.Backgrounds-1), nil, "the floor's picture; -1 is black"},
				{"assets", aString, nil, `a folder of Procgen's sprites, or "loupe"`},
				{"pay", aNumber, nil, "in the drives mode, what a rewired register pays for each step; at first 1"},
				{"gauge", aFlag, nil, "in the drives mode, whether the picture shows the register"},
			},
			doc:     "Changes the level's goal or looks.",
			returns: "the level",
			example: aSmallLevel + "level:set{ goal = \"gem\", background = 3 }",
			run: edit(func(c *call) error {
				level := c.level()
				if c.given("assets") {
					c.check(level.SetTheme(c.theme()))
				}
				if c.given("background") {
					c.check(level.SetBackground(c.int("background")))
				}
				if c.given("pay") {
					c.check(level.SetPay(c.number("pay")))
				}
				if c.given("gauge") {
					c.check(level.ShowGauge(c.flag("gauge")))
				}
				if c.given("goal") {
					level.SetGoal(get[maze.Object](c, "goal"))
				}
				if c.given("facing") {
					level.Face(c.text("facing") == "right")
				}
				return nil
			}),
		},
	}
}

func levelQueries() []function {
	route := []param{{"to", aPlace, nil, "by default the goal"}, {"from", aPlace, nil, "by default the mouse"}}
	return []function{
		{
			name:    "level:find",
			args:    []param{{"object", anObject, required, "what to look for"}},
			doc:     "Finds an object.",
			returns: "its square, or nil",
			example: aSmallLevel + "local mouse = level:find(\"mouse\")\nprint(mouse.x, mouse.y)",
			run: func(c *call) any {
				if sq, ok := c.level().Find(get[maze.Object](c, "object")); ok {
					return squareToLua(sq)
				}
				return lua.LNil
			},
		},
		{
			name:    "level:at",
			args:    []param{{"square", aSquare, required, "where to look"}},
			doc:     "Says what is on a square, not counting the mouse.",
			returns: `an object's or a tile's name, "floor" or "wall"`,
			example: aSmallLevel + "print(level:at(level.corner))",
			run: func(c *call) any {
				sq := get[envs.Square](c, "square")
				if !c.level().Open(sq) {
					return "wall"
				} else if object, ok := c.level().At(sq); ok {
					return object.String()
				}
				return c.level().Tile(sq).String()
			},
		},
		{
			name:    "level:squares",
			doc:     "Lists the open squares, by y and then x.",
			returns: "a list of squares",
			example: aSmallLevel + "print(#level:squares())",
			run:     func(c *call) any { return each(c.level().OpenSquares(), squareToLua) },
		},
		{
			name:    "level:cell",
			args:    []param{{"place", aPlace, required, "what to locate"}, {"side", whole(1, 4096), required, "the side of the map"}},
			doc:     "Locates a square in a map of the frame, such as a site's activations. There y counts rows from the top.",
			returns: "{ y = ..., x = ... }, as tensor:at and hooks take it",
			example: aSmallLevel + "local cell = level:cell(\"cheese\", 16)\nprint(cell.y, cell.x)",
			run: func(c *call) any {
				sq, side := c.place("place", maze.Mouse), c.int("side")
				row, column := c.level().Cell(sq, side)
				if min(row, column) < 0 || max(row, column) >= side {
					c.fail("square %v is outside the frame", sq)
				}
				return record{{"y", row}, {"x", column}}
			},
		},
		{
			name:    "level:distance",
			args:    route,
			doc:     "Counts the steps of a shortest path.",
			returns: "a number, or nil if there is no path",
			example: aSmallLevel + "print(level:distance(), level:distance(\"gem\", \"cheese\"))",
			run: func(c *call) any {
				if plan, from := c.route(); plan.Distance(from) >= 0 {
					return plan.Distance(from)
				}
				return lua.LNil
			},
		},
		{
			name:    "level:path",
			args:    route,
			doc:     "Finds a shortest path.",
			returns: "a list of squares with both ends, or nil if there is no path",
			example: aSmallLevel + "print(#level:path(\"gem\"))",
			run: func(c *call) any {
				if plan, from := c.route(); plan.Distance(from) >= 0 {
					return each(plan.Path(from), squareToLua)
				}
				return lua.LNil
			},
		},
		{
			name:    "level:best",
			args:    route,
			doc:     "Asks the exact planner for its action. With no path, it stays.",
			returns: "an action",
			example: aSmallLevel + "repeat\n  local _, done = level:step(level:best())\nuntil done",
			run: func(c *call) any {
				plan, from := c.route()
				return plan.Best(from).Action()
			},
		},
	}
}
