package bindings

import (
	"fmt"

	"loupe/envs"
	"loupe/envs/maze"
)

// largestWeight keeps every discounted sum finite in float32.
const largestWeight = 1e12

var (
	aTile     = mapped(kind{"a tile's name", aString.convert}, func(_ *Runtime, name string) (any, error) { return maze.ParseTile(name) })
	aDiscount = between(0, maze.MaxDiscount)
	// someWeights is an maze.Events.
	someWeights = mapped(mapOf[float64]("a table of weights, such as { cheese = 10, hazard = -4 }", between(-largestWeight, largestWeight)),
		func(_ *Runtime, entries []named[float64]) (any, error) {
			var weights maze.Events
			for _, entry := range entries {
				event, err := maze.ParseEvent(entry.name)
				if err != nil {
					return nil, err
				}
				weights[event] = entry.value
			}
			return weights, nil
		})

	weightsOption = param{"weights", someWeights, nil, "the worth of each event, with 0 for any left out; by default " + fmt.Sprintf(
		"{ cheese = %g, gem = %g, hazard = %g, time = %g }", maze.Rewards()[0], maze.Rewards()[1], maze.Rewards()[2], maze.Rewards()[3])}
)

// weights reads weightsOption.
func (c *call) weights() maze.Events {
	if !c.given("weights") {
		return maze.Rewards()
	}
	return get[maze.Events](c, "weights")
}

// eventsToLua names numbers that are in the order of the events.
func eventsToLua(numbers []float64) record {
	events := make(record, len(numbers))
	for k, number := range numbers {
		events[k] = named[any]{maze.EventNames[k], number}
	}
	return events
}

// furniture is nil unless an option of the drives mode is given.
func (c *call) furniture() *maze.Furniture {
	f, given := maze.DefaultFurniture(), false
	for name, share := range map[string]*float64{"loops": &f.Loops, "hazards": &f.Hazards} {
		if c.given(name) {
			*share, given = c.number(name), true
		}
	}
	for name, count := range map[string]*int{"gems": &f.Gems, "cues": &f.Cues, "levers": &f.Levers} {
		if c.given(name) {
			*count, given = c.int(name), true
		}
	}
	if !given {
		return nil
	}
	return &f
}

const aDrivesLevel = "local level = envs.parse(\"g.C\\n.#x\\nM..\")\n"

func levelDrives() []function {
	return []function{
		{
			name:    "level:act",
			args:    []param{{"action", whole(0, envs.Actions-1), required, "0 to 2 go left, 3 down, 5 up, 6 to 8 right, and the rest stay"}},
			doc:     "Plays one action in any mode. Unlike step, it has no limit and never restarts.",
			returns: "the events { cheese, gem, hazard, time, lever }, each 0 or 1, and whether the goal was reached",
			example: aDrivesLevel + "level:act(5)\nprint(level:act(5).gem, level.register)",
			run: func(c *call) any {
				if _, ok := c.level().Find(maze.Mouse); !ok {
					c.fail("the level has no mouse: place one first")
				}
				events, over := c.level().Act(envs.MoveOf(c.int("action")))
				return several{eventsToLua(events[:]), over}
			},
		},
		{
			name: "level:lay",
			args: []param{
				{"tile", aTile, required, `"hazard", "gem", "lever", "dummy_lever", "floor", or a cue: blue, green or white, and ring, bars or cross, as in "blue_ring"`},
				{"square", aSquare, required, "an open square with no object"},
			},
			doc:     "Lays a tile in a level of the drives mode, in place of any other.",
			returns: "the level",
			example: aDrivesLevel + "print(level:lay(\"green_cross\", { x = 7, y = 6 }):grid())",
			run:     edit(func(c *call) error { return c.level().Lay(get[maze.Tile](c, "tile"), get[envs.Square](c, "square")) }),
		},
		{
			name:    "level:tiles",
			args:    []param{{"tile", aTile, required, "what to look for"}},
			doc:     "Lists the squares that have a tile, by y and then x.",
			returns: "a list of squares",
			example: aDrivesLevel + "print(#level:tiles(\"hazard\"))",
			run:     func(c *call) any { return each(c.level().Tiled(get[maze.Tile](c, "tile")), squareToLua) },
		},
		{
			name:    "level:solve",
			options: []param{weightsOption, {"discount", aDiscount, 0.95, "what a step's delay leaves of a reward"}},
			doc:     "Asks the exact planner for the most that can be earned from here, with no limit on steps.",
			returns: "{ value, action, events }, where events are the discounted sums along the best route",
			example: aDrivesLevel + "local best = level:solve{ weights = { cheese = 1, hazard = -1 } }\nprint(best.action, best.value, best.events.gem)",
			run: func(c *call) any {
				chart, err := c.level().Chart()
				c.check(err)
				best := chart.Solve(chart.Rewards(c.weights()), c.number("discount"))
				return record{{"value", best.Value[0]}, {"action", best.Best[0].Action()},
					{"events", eventsToLua(chart.Successors(best.Best, c.number("discount"))[0][:])}}
			},
		},
	}
}
