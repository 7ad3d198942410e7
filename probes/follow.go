package probes

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/internal/stats"
	"loupe/nn"
)

// fork is two levels that differ only in one object's square, with the planner's
// first move towards it in each. The moves differ.
type fork struct {
	levels [2]*envs.Level
	moves  [2]envs.Move
}

// newFork draws two free squares for the object and stands the mouse on the path
// between them. Both squares are spread over the whole maze, so a policy that heeds
// the object only when it is close earns little. It fails if the maze has no room.
func newFork(level *envs.Level, object envs.Object, rng *rand.Rand) (fork, bool) {
	l := level.Clone()
	if l.Remove(object) != nil || l.Remove(envs.Mouse) != nil {
		return fork{}, false
	}
	free := squaresFor(l, nowhere)
	const tries = 50
	for range tries {
		ends := [2]envs.Square{free[rng.IntN(len(free))], free[rng.IntN(len(free))]}
		plans := [2]*envs.Plan{l.Plan(ends[0]), l.Plan(ends[1])}
		between := slices.DeleteFunc(plans[0].Path(ends[1]), func(sq envs.Square) bool {
			_, taken := l.At(sq)
			return taken || sq == ends[0] || sq == ends[1]
		})
		if len(between) == 0 {
			continue
		}
		var f fork
		mouse := between[rng.IntN(len(between))]
		for i, end := range ends {
			f.levels[i], f.moves[i] = l.Clone(), plans[i].Best(mouse)
			if f.levels[i].Place(object, end) != nil || f.levels[i].Place(envs.Mouse, mouse) != nil {
				return fork{}, false
			}
		}
		return f, true
	}
	return fork{}, false
}

// following is half the shift of probability from one move to the other when the
// object moves: 1 if the policy always heads for it, 0 if it makes no difference,
// and -1 if the policy always takes the other way.
func (f fork) following(p [2]agents.Moves) float64 {
	a, b := f.moves[0], f.moves[1]
	return float64((p[0][a]-p[0][b])-(p[1][a]-p[1][b])) / 2
}

// actor gives a policy's move probabilities in each level.
type actor func(levels []*envs.Level) ([]agents.Moves, error)

// follow estimates how far an actor's moves follow an object, with one fork a maze.
func follow(act actor, mazes []*envs.Level, object envs.Object, seed uint64) (Estimate, error) {
	var forks []fork
	var levels []*envs.Level
	rng := random(seed, pairStream)
	for _, maze := range mazes {
		if f, ok := newFork(maze, object, rng); ok {
			forks, levels = append(forks, f), append(levels, f.levels[:]...)
		}
	}
	if len(forks) == 0 {
		return Estimate{}, errors.New("no maze has room to move the " + object.String())
	}
	p, err := act(levels)
	if err != nil {
		return Estimate{}, err
	}
	values := make([]float64, len(forks))
	for i, f := range forks {
		values[i] = f.following([2]agents.Moves(p[2*i:]))
	}
	return stats.Mean(values, seed), nil
}

func policyActor(ctx context.Context, policy *nn.Model, work *meter) actor {
	return func(levels []*envs.Level) ([]agents.Moves, error) {
		input, err := agents.Input(policy, levels)
		if err != nil {
			return nil, err
		}
		out := make([]agents.Moves, len(levels))
		return out, policy.Stream(ctx, input, nn.RunOptions{}, func(first int, batch *nn.Result) error {
			logits := batch.Logits.Floats()
			for i := range len(logits) / envs.Actions {
				if out[first+i] = agents.MovesOf(logits[i*envs.Actions:][:envs.Actions]); math.IsNaN(float64(out[first+i][0])) {
					return errNotFinite
				}
			}
			work.advance(len(logits) / envs.Actions)
			return nil
		})
	}
}
