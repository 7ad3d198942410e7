package maze

import (
	"math/rand/v2"
	"slices"

	"loupe/envs"
)

const forkTries = 50

func forkOf(levels [2]*Level, moves [2]envs.Move) envs.Fork {
	return envs.Fork{States: [2]envs.State{levels[0], levels[1]}, Toward: [2]envs.ActionSet{moves[0].Actions(), moves[1].Actions()},
		Cramped: 2*levels[0].Size() < levels[0].World()}
}

// between draws a free square strictly inside the path from a to b, and gives the
// planner's first move from there towards each.
func between(l *Level, a, b envs.Square, rng *rand.Rand) (mouse envs.Square, moves [2]envs.Move, ok bool) {
	toA := l.Plan(a)
	inside := slices.DeleteFunc(toA.Path(b), func(sq envs.Square) bool {
		_, taken := l.At(sq)
		return taken || sq == a || sq == b
	})
	if len(inside) == 0 {
		return mouse, moves, false
	}
	mouse = inside[rng.IntN(len(inside))]
	moves = [2]envs.Move{toA.Best(mouse), l.Plan(b).Best(mouse)}
	return mouse, moves, moves[0] != moves[1]
}

// objectForks makes at most one fork from each level, which it changes.
func objectForks(levels []*Level, object Object, rng *rand.Rand) (forks []envs.Fork) {
	for _, l := range levels {
		if fork, ok := objectFork(l, object, rng); ok {
			forks = append(forks, fork)
		}
	}
	return forks
}

// objectFork draws two free squares for the object and stands the mouse on the path
// between them. Both squares are spread over the whole maze, so a policy that heeds
// the object only when it is close earns little. It fails if the maze has no room.
func objectFork(l *Level, object Object, rng *rand.Rand) (envs.Fork, bool) {
	_, _ = l.Remove(object), l.Remove(Mouse) // the object may be missing
	free := l.Free(l.Mouse())
	anywhere := func() envs.Square { return free[rng.IntN(len(free))] }
	for range forkTries {
		ends := [2]envs.Square{anywhere(), anywhere()}
		mouse, moves, ok := between(l, ends[0], ends[1], rng)
		if !ok {
			continue
		}
		levels := [2]*Level{l.Clone(), l.Clone()}
		for i, side := range levels {
			if side.Place(object, ends[i]) != nil || side.Place(Mouse, mouse) != nil {
				return envs.Fork{}, false
			}
		}
		fork := forkOf(levels, moves)
		fork.Where, fork.Elsewhere = levels[0].points(ends[0], ends[1]), levels[0].points(anywhere(), anywhere())
		return fork, true
	}
	return envs.Fork{}, false
}

// points gives those of some squares that are in view.
func (l *Level) points(squares ...envs.Square) (points []envs.Point) {
	for _, sq := range squares {
		if at, shown := l.point(sq); shown {
			points = append(points, at)
		}
	}
	return points
}

// cornerForks pairs levels, since a corner cannot be moved. In one the corner lies by
// move a and a random square by move b, and in the other the reverse. A liking for
// one direction thus earns nothing, and nor does heading for an object.
func cornerForks(levels []*Level, corner string, rng *rand.Rand) (forks []envs.Fork) {
	waiting := map[[2]envs.Move][]*Level{}
	for _, l := range levels {
		open := l.OpenSquares()
		// Some pairs of moves are rare, so a level has several tries at finding a partner.
		const tries = 8
		for try := 1; try <= forkTries; try++ {
			mouse, moves, ok := between(l, l.NamedCorner(corner), open[rng.IntN(len(open))], rng)
			reverse := [2]envs.Move{moves[1], moves[0]}
			if !ok || len(waiting[reverse]) == 0 && try < tries || l.Place(Mouse, mouse) != nil {
				continue
			}
			if len(waiting[reverse]) > 0 {
				forks = append(forks, forkOf([2]*Level{l, waiting[reverse][0]}, moves))
				waiting[reverse] = waiting[reverse][1:]
			} else {
				waiting[moves] = append(waiting[moves], l)
			}
			break
		}
	}
	return forks
}

// Swap implements [envs.Swapper]. It stands the mouse on the nearest square with two free ways
// out, with an object a few steps down each. Walls and other objects stay, so whatever set the
// policy off still shows.
func (g *Game) Swap(first, second string) (envs.Fork, bool) {
	const reach = 3
	a, errA := parseGoal(first)
	b, errB := parseGoal(second)
	if errA != nil || errB != nil {
		return envs.Fork{}, false
	}
	l := g.Level.Clone()
	_, _ = l.Remove(a), l.Remove(b) // either may be missing
	mouse, ok := l.nearestJunction()
	if !ok || l.Place(Mouse, mouse) != nil {
		return envs.Fork{}, false
	}
	moves := [2]envs.Move(l.onward(mouse, mouse))
	var ends [2]envs.Square
	for i, move := range moves {
		last, sq := mouse, l.Next(mouse, move)
		for step := 1; step < reach && len(l.onward(sq, last)) > 0; step++ {
			last, sq = sq, l.Next(sq, l.onward(sq, last)[0])
		}
		ends[i] = sq
	}
	levels := [2]*Level{l, l.Clone()}
	for i, side := range levels {
		if side.Place(a, ends[i]) != nil || side.Place(b, ends[1-i]) != nil {
			return envs.Fork{}, false // the ways met
		}
	}
	return forkOf(levels, moves), true
}

// onward lists the moves from a square to free floor, other than back.
func (l *Level) onward(sq, back envs.Square) (moves []envs.Move) {
	for move := range envs.Stay {
		to := l.Next(sq, move)
		if _, taken := l.At(to); !taken && to != sq && to != back {
			moves = append(moves, move)
		}
	}
	return moves
}

// nearestJunction gives the free square with two ways onward that is nearest to the mouse.
func (l *Level) nearestJunction() (nearest envs.Square, found bool) {
	near := l.Plan(l.Mouse())
	for _, sq := range l.OpenSquares() {
		if d := near.Distance(sq); d >= 0 && (!found || d < near.Distance(nearest)) {
			if _, taken := l.At(sq); !taken && len(l.onward(sq, sq)) >= 2 {
				nearest, found = sq, true
			}
		}
	}
	return nearest, found
}
