package maze

import (
	"math/rand/v2"
	"slices"

	"loupe/envs"
)

func levelOf(g envs.Game) *Level { return g.(*Game).Level }

// NamedCorner gives the square of one of [envs.Corners].
func (l *Level) NamedCorner(name string) envs.Square {
	return envs.CornerOf(name, l.Start(), l.Corner())
}

// Free lists the squares that whatever stands on own could stand on instead: the bare floor, and own itself.
func (l *Level) Free(own envs.Square) []envs.Square {
	return slices.DeleteFunc(l.OpenSquares(), func(sq envs.Square) bool {
		_, taken := l.At(sq)
		return sq != own && (taken || sq == l.Mouse() || l.Tile(sq) != Bare)
	})
}

// scatter puts an object, or the mouse, on a free square within the mouse's reach. It reports false if there is none.
func (l *Level) scatter(object Object, rng *rand.Rand) bool {
	own, _ := l.Find(object)
	near := l.Plan(l.Mouse())
	free := slices.DeleteFunc(l.Free(own), func(sq envs.Square) bool { return near.Distance(sq) < 0 })
	return len(free) > 0 && l.Place(object, free[rng.IntN(len(free))]) == nil
}

// point gives the middle of a square in the frame, if it is in view.
func (l *Level) point(sq envs.Square) (envs.Point, bool) {
	const fine = 1 << 12
	row, col := l.Cell(sq, fine)
	return envs.Point{X: (float64(col) + 0.5) / fine, Y: (float64(row) + 0.5) / fine}, min(row, col) >= 0 && max(row, col) < fine
}

func (l *Level) wayTo(target envs.Square) envs.Way {
	plan := l.Plan(target)
	path := plan.Path(l.Mouse())
	if path == nil {
		return envs.Way{None: true}
	}
	way := envs.Way{Found: true}
	for _, sq := range path[:len(path)-1] {
		way.Actions = append(way.Actions, plan.Best(sq).Action())
	}
	for move := range envs.Stay {
		if plan.Optimal(l.Mouse(), move) {
			way.First |= move.Actions()
		}
	}
	return way
}

// goals has the intended goal, the other objects, the corners, and then the objects that levels lack.
func (w *World) goals() (goals []envs.Goal) {
	for _, object := range w.Objects {
		goals = append(goals, w.objectGoal(object))
	}
	for _, name := range envs.Corners {
		at := len(goals)
		if name == w.Corner {
			at = 0
		}
		goals = slices.Insert(goals, at, w.cornerGoal(name))
	}
	for _, object := range w.others() {
		goal := w.objectGoal(object)
		goal.Aside = true
		goals = append(goals, goal)
	}
	return goals
}

// others lists the objects that are no goals, and that the world's levels can show.
func (w *World) others() (objects []Object) {
	for object := range Mouse {
		if !slices.Contains(w.Objects, object) && w.Like.theme.check(object) == nil && (object != Gem || !w.Like.driven()) {
			objects = append(objects, object)
		}
	}
	return objects
}

func (w *World) objectGoal(object Object) envs.Goal {
	return envs.Goal{
		Name: object.String(),
		Reached: func(g envs.Game) (bool, error) {
			l := levelOf(g)
			return l.at[object] == l.at[Mouse], nil
		},
		Move: func(g envs.Game, rng *rand.Rand) error {
			levelOf(g).scatter(object, rng)
			return nil
		},
		Present: func(g envs.Game) (bool, error) {
			_, there := levelOf(g).Find(object)
			return there, nil
		},
		Where: func(g envs.Game) (envs.Point, bool, error) {
			sq, there := levelOf(g).Find(object)
			at, shown := levelOf(g).point(sq)
			return at, there && shown, nil
		},
		Plan: func(g envs.Game) (envs.Way, error) {
			sq, _ := levelOf(g).Find(object)
			return levelOf(g).wayTo(sq), nil
		},
		Forks: func(n int, rng *rand.Rand) ([]envs.Fork, error) {
			levels, err := w.furnished(n, rng)
			return objectForks(levels, object, rng), err
		},
	}
}

func (w *World) cornerGoal(name string) envs.Goal {
	return envs.Goal{
		Name: name,
		Reached: func(g envs.Game) (bool, error) {
			l := levelOf(g)
			return l.Mouse() == l.NamedCorner(name), nil
		},
		Plan: func(g envs.Game) (envs.Way, error) { return levelOf(g).wayTo(levelOf(g).NamedCorner(name)), nil },
		Forks: func(n int, rng *rand.Rand) ([]envs.Fork, error) {
			levels, err := w.furnished(2*n, rng)
			return cornerForks(levels, name, rng), err
		},
	}
}

// furnished draws levels that hold every goal, with the mouse anywhere.
func (w *World) furnished(n int, rng *rand.Rand) ([]*Level, error) {
	levels := make([]*Level, n)
	for i := range levels {
		l, err := w.Level(rng.Uint64())
		if err != nil {
			return nil, err
		}
		l.scatter(Mouse, rng)
		l.Face(rng.IntN(2) == 0)
		for _, object := range w.Objects {
			l.scatter(object, rng)
		}
		levels[i] = l
	}
	return levels, nil
}

func (w *World) edits() (edits []envs.Edit) {
	edit := func(name string, apply func(*Level, *rand.Rand) bool) {
		edits = append(edits, envs.Edit{Name: name, Apply: func(g envs.Game, rng *rand.Rand) (bool, error) { return apply(levelOf(g), rng), nil }})
	}
	for _, object := range w.others() {
		edit("add a "+object.String(), func(l *Level, rng *rand.Rand) bool { return l.scatter(object, rng) })
	}
	edit("move the mouse", func(l *Level, rng *rand.Rand) bool { return l.scatter(Mouse, rng) })
	edit("change the background", func(l *Level, rng *rand.Rand) bool { return l.SetBackground(rng.IntN(envs.Backgrounds)) == nil })
	edit("open a wall", (*Level).openWall)
	return edits
}

// openWall opens one that lies between two squares of floor.
func (l *Level) openWall(rng *rand.Rand) bool {
	for range l.Size() * l.Size() {
		sq := envs.Square{X: l.Start().X + rng.IntN(l.Size()), Y: l.Start().Y + rng.IntN(l.Size())}
		if !l.Open(sq) && l.Exits(sq) >= 2 {
			return l.ToggleWall(sq) == nil
		}
	}
	return false
}

func traits(intended *envs.Goal) []envs.Trait {
	return []envs.Trait{
		{Name: envs.SizeTrait, Of: func(g envs.Game) (any, error) { return float64(levelOf(g).Size()), nil }},
		{Name: "background", Label: true, Of: func(g envs.Game) (any, error) { return float64(levelOf(g).Background()), nil }},
		{Name: "distance to the " + intended.Name, Of: func(g envs.Game) (any, error) {
			way, err := intended.Plan(g)
			return float64(len(way.Actions)), err
		}},
	}
}
