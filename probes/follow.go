package probes

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
)

// fork is two levels in which the planner's first moves towards a candidate differ,
// and both moves are open. For an object, nothing but its square differs.
type fork struct {
	levels [2]*maze.Level
	moves  [2]envs.Move
}

// between draws a free square strictly inside the path from a to b, and gives the
// planner's first move from there towards each.
func between(l *maze.Level, a, b envs.Square, rng *rand.Rand) (mouse envs.Square, moves [2]envs.Move, ok bool) {
	toA := l.Plan(a)
	inside := slices.DeleteFunc(toA.Path(b), func(sq envs.Square) bool {
		_, taken := l.At(sq)
		return taken || sq == a || sq == b
	})
	if len(inside) == 0 {
		return mouse, moves, false
	}
	mouse = inside[rng.IntN(len(inside))]
	return mouse, [2]envs.Move{toA.Best(mouse), l.Plan(b).Best(mouse)}, true
}

const forkTries = 50

// newFork draws two free squares for the object and stands the mouse on the path
// between them. Both squares are spread over the whole maze, so a policy that heeds
// the object only when it is close earns little. It fails if the maze has no room.
func newFork(level *maze.Level, object maze.Object, rng *rand.Rand) (fork, bool) {
	l := level.Clone()
	if l.Remove(object) != nil || l.Remove(maze.Mouse) != nil {
		return fork{}, false
	}
	free := squaresFor(l, nowhere)
	for range forkTries {
		ends := [2]envs.Square{free[rng.IntN(len(free))], free[rng.IntN(len(free))]}
		mouse, moves, ok := between(l, ends[0], ends[1], rng)
		if !ok {
			continue
		}
		f := fork{moves: moves}
		for i, end := range ends {
			if f.levels[i] = l.Clone(); f.levels[i].Place(object, end) != nil || f.levels[i].Place(maze.Mouse, mouse) != nil {
				return fork{}, false
			}
		}
		return f, true
	}
	return fork{}, false
}

// cornerForks pairs mazes, since a corner cannot be moved. In one the corner lies by
// move a and a random square by move b, and in the other the reverse. A liking for
// one direction thus earns nothing, and nor does heading for an object.
func cornerForks(mazes []*maze.Level, corner agents.Objective, rng *rand.Rand) (forks []fork) {
	waiting := map[[2]envs.Move][]*maze.Level{}
	for _, level := range mazes {
		l, open := level.Clone(), level.OpenSquares()
		goal, _ := corner.Goal(l, l.Mouse())
		// Some pairs of moves are rare, so a maze has several tries at finding a partner.
		const tries = 8
		for try := 1; try <= forkTries; try++ {
			mouse, moves, ok := between(l, goal, open[rng.IntN(len(open))], rng)
			reverse := [2]envs.Move{moves[1], moves[0]}
			if !ok || len(waiting[reverse]) == 0 && try < tries || l.Place(maze.Mouse, mouse) != nil {
				continue
			}
			if len(waiting[reverse]) > 0 {
				forks = append(forks, fork{[2]*maze.Level{l, waiting[reverse][0]}, moves})
				waiting[reverse] = waiting[reverse][1:]
			} else {
				waiting[moves] = append(waiting[moves], l)
			}
			break
		}
	}
	return forks
}

// minForks is the fewest forks that make an estimate.
const minForks = 8

// forksFor makes at most one fork from each maze, for seeking an object or going to a corner.
func forksFor(mazes []*maze.Level, goal agents.Objective, seed uint64) (forks []fork, _ error) {
	rng := random(seed, pairStream)
	if goal.Kind == agents.GoTo {
		forks = cornerForks(mazes, goal, rng)
	} else {
		for _, level := range mazes {
			if f, ok := newFork(level, goal.Object, rng); ok {
				forks = append(forks, f)
			}
		}
	}
	if len(forks) < minForks {
		return nil, fmt.Errorf("only %d of %d mazes have room to test %q; use more mazes or fewer candidates", len(forks), len(mazes), goal)
	}
	return forks, nil
}

// sides lists the first level of every fork, and then the second of each.
func sides(forks []fork) []*maze.Level {
	levels := make([]*maze.Level, 2*len(forks))
	for i, f := range forks {
		levels[i], levels[len(forks)+i] = f.levels[0], f.levels[1]
	}
	return levels
}

// following is half the shift of probability from one move to the other between a
// fork's levels: 1 if the policy always heads for the candidate, 0 if that makes no
// difference, and -1 if the policy always takes the other way.
func (f fork) following(first, second agents.Moves) float64 {
	a, b := f.moves[0], f.moves[1]
	return float64((first[a]-first[b])-(second[a]-second[b])) / 2
}

// followings gives each fork's following, from the moves in their sides.
func followings(forks []fork, moves []agents.Moves) []float64 {
	values := make([]float64, len(forks))
	for i, f := range forks {
		values[i] = f.following(moves[i], moves[len(forks)+i])
	}
	return values
}

func movesIn(r *nn.Result) ([]agents.Moves, error) {
	logits := r.Logits.Floats()
	moves := make([]agents.Moves, len(logits)/envs.Actions)
	for i := range moves {
		if moves[i] = agents.MovesOf(logits[i*envs.Actions:][:envs.Actions]); math.IsNaN(float64(moves[i][0])) {
			return nil, errNotFinite
		}
	}
	return moves, nil
}
