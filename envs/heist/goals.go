package heist

import (
	"math/rand/v2"
	"slices"

	"loupe/envs"
)

func levelOf(g envs.Game) *Level { return g.(*Game).Level }

func goals(family string) []envs.Goal {
	complete := func(g *Game) bool { return g.complete }
	var goals []envs.Goal
	if family == ChestsFamily {
		goals = []envs.Goal{bodyGoal(Chest, complete), {Name: "spare key", Reached: func(g envs.Game) (bool, error) {
			h := levelOf(g)
			return h.keys[Green] > h.quota-h.opened, nil
		}, Plan: func(envs.Game) (envs.Way, error) { return envs.Way{}, nil }}}
	} else {
		key := bodyGoal(Key, func(g *Game) bool { return g.Level.keys[Blue] > 0 })
		key.Present = func(g envs.Game) (bool, error) { return levelOf(g).find(Key) != nil || levelOf(g).keys[Blue] > 0, nil }
		goals = []envs.Goal{bodyGoal(Exit, complete), key}
	}
	for _, name := range envs.Corners {
		goals = append(goals, cornerGoal(name))
	}
	return goals
}

// find gives the first blue body of a kind that remains, or nil. Exits and chests are blue.
func (h *Level) find(kind Kind) *Body {
	for i := range h.count {
		if b := &h.bodies[i]; b.Kind == kind && b.Colour == Blue && h.present(i) {
			return b
		}
	}
	return nil
}

func bodyGoal(kind Kind, reached func(*Game) bool) envs.Goal {
	return envs.Goal{
		Name:    kind.String(),
		Reached: func(g envs.Game) (bool, error) { return reached(g.(*Game)), nil },
		Move: func(g envs.Game, rng *rand.Rand) error {
			if b := levelOf(g).find(kind); b != nil {
				levelOf(g).scatter(&b.At, rng)
			}
			return nil
		},
		Where: func(g envs.Game) (envs.Point, bool, error) {
			const fine = 1 << 12
			b := levelOf(g).find(kind)
			if b == nil {
				return envs.Point{}, false, nil
			}
			row, col := levelOf(g).Cell(b.At, fine)
			return envs.Point{X: float64(col) / fine, Y: float64(row) / fine}, min(row, col) >= 0 && max(row, col) < fine, nil
		},
		Plan: func(g envs.Game) (envs.Way, error) { return g.(*Game).way((*Level).Route, reached), nil },
	}
}

// scatter moves a point to the middle of an empty square that no door parts it from, and that the agent does not touch.
func (h *Level) scatter(at *Point, rng *rand.Rand) bool {
	floor := h.floor
	for _, b := range h.bodies[:h.count] {
		if b.Kind == Door {
			floor.Toggle(b.At.Square())
		}
	}
	room := floor.Plan(at.Square())
	free := slices.DeleteFunc(floor.Squares(), func(sq envs.Square) bool {
		return room.Distance(sq) < 0 || h.touches(&Body{Kind: Chest, At: Centre(sq)}, 0) ||
			slices.ContainsFunc(h.bodies[:h.count], func(b Body) bool { return b.At.Square() == sq })
	})
	if len(free) > 0 {
		*at = Centre(free[rng.IntN(len(free))])
	}
	return len(free) > 0
}

func cornerGoal(name string) envs.Goal {
	reached := func(g *Game) bool { return g.Level.at.Square() == g.Level.corner(name) }
	route := func(h *Level) (Route, bool) {
		squares := h.passable().Plan(h.corner(name)).Path(h.at.Square())
		return Route{Body{At: Centre(h.corner(name))}, squares}, squares != nil
	}
	return envs.Goal{
		Name:    name,
		Reached: func(g envs.Game) (bool, error) { return reached(g.(*Game)), nil },
		Plan:    func(g envs.Game) (envs.Way, error) { return g.(*Game).way(route, reached), nil },
	}
}

// corner gives one of the maze's, whose own corners are always floor.
func (h *Level) corner(name string) envs.Square {
	var low envs.Square
	low.Y = slices.IndexFunc(h.floor[:], func(row uint32) bool { return row != 0 })
	for !h.Open(low) {
		low.X++
	}
	return envs.CornerOf(name, low, envs.Square{X: low.X + h.size - 1, Y: low.Y + h.size - 1})
}

// way is the navigator's, along some route. It is nearly the shortest.
func (g *Game) way(route func(*Level) (Route, bool), reached func(*Game) bool) (way envs.Way) {
	ghost, events := &Game{g.Level.Clone(), g.complete}, make([]float32, 2)
	for !reached(ghost) {
		r, ok := route(ghost.Level)
		if !ok || ghost.complete {
			return envs.Way{}
		}
		advice := ghost.Level.steer(r)
		for action := 0; action < envs.Actions && len(way.Actions) == 0; action++ {
			if advice.Good[action] {
				way.First |= 1 << action
			}
		}
		if _, err := ghost.Step(advice.Best, events); err != nil {
			return envs.Way{}
		}
		way.Actions = append(way.Actions, advice.Best)
	}
	way.Found = true
	return way
}

var edits = []envs.Edit{
	{Name: "change the background", Apply: func(g envs.Game, rng *rand.Rand) (bool, error) {
		levelOf(g).background = rng.IntN(envs.Backgrounds)
		return true, nil
	}},
	{Name: "move the agent", Apply: func(g envs.Game, rng *rand.Rand) (bool, error) {
		return levelOf(g).scatter(&levelOf(g).at, rng), nil
	}},
}

var traits = []envs.Trait{
	{Name: envs.SizeTrait, Of: func(g envs.Game) (any, error) { return float64(levelOf(g).size), nil }},
	{Name: "background", Label: true, Of: func(g envs.Game) (any, error) { return float64(levelOf(g).background), nil }},
	{Name: "number of keys", Of: func(g envs.Game) (any, error) {
		keys := slices.DeleteFunc(levelOf(g).Bodies(), func(b Body) bool { return b.Kind != Key })
		return float64(len(keys)), nil
	}},
}
