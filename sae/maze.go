package sae

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/stats"
)

// Follower says how closely a feature keeps to an object in a maze.
type Follower struct {
	Feature int
	// Near is the share of its squared activation that is within one position of
	// the object. Control is the same for a random open square of the same maze.
	Near, Control stats.Estimate
	// Mazes is the share of the mazes in which it fires near the object.
	Mazes float64
}

// Follows is the test of a follower: it is mostly near the object, far more than
// near other squares, and in at least one maze in twenty.
func (f Follower) Follows() bool {
	return f.Near.Value > 0.5 && f.Near.Low > 2*f.Control.High && f.Mazes >= 0.05
}

// Followers lists the features that follow an object, those that do so in the most mazes first.
func (s *SAE) Followers(ctx context.Context, m *nn.Model, levels []*maze.Level, object maze.Object, seed uint64) ([]Follower, error) {
	r, err := s.readerFor(m)
	if err != nil {
		return nil, err
	}
	side := r.size("x")
	if side == 0 {
		return nil, fmt.Errorf("%s is no map, so its features have no place to compare with the %s's", s.Site, object)
	}
	examples := make([]Example, len(levels))
	for i, l := range levels {
		if _, ok := l.Find(object); !ok {
			return nil, fmt.Errorf("maze %d of the list has no %s", i+1, object)
		}
		examples[i].State = l
	}
	// Squared activation is summed by feature, and by group of mazes for the intervals.
	groups, done := min(len(levels), 100), 0
	type sums struct{ all, near, control []float64 }
	totals, mazes, lastSeen := make([]sums, s.Features()), make([]float64, s.Features()), make([]int, s.Features())
	rng := seeded.Rand(seed, 1<<34)
	err = s.stream(ctx, m, examples, func(c chunk) error {
		code := s.Encode(c.x)
		for i := range c.examples {
			l, group := levels[done], done%groups
			done++
			square, _ := l.Find(object)
			open := l.OpenSquares()
			other := open[rng.IntN(len(open))]
			for position := range c.starts[i+1] - c.starts[i] {
				beside := func(sq envs.Square) bool {
					row, col := l.Cell(sq, side)
					return max(row-position/side, position/side-row, col-position%side, position%side-col) <= 1
				}
				near, control := beside(square), beside(other)
				for _, e := range code.Row(c.starts[i] + position) {
					t, energy := &totals[e.Index], float64(e.Value)*float64(e.Value)
					if t.all == nil {
						*t = sums{make([]float64, groups), make([]float64, groups), make([]float64, groups)}
					}
					t.all[group] += energy
					if control {
						t.control[group] += energy
					}
					if near {
						t.near[group] += energy
					}
					if near && lastSeen[e.Index] != done {
						lastSeen[e.Index] = done
						mazes[e.Index] += 1 / float64(len(levels))
					}
				}
			}
		}
		return nil
	})
	all := make([]Follower, len(totals))
	nn.Parallel(len(all), func(f int) {
		if t := totals[f]; t.all != nil {
			all[f] = Follower{f, ratio(t.near, t.all), ratio(t.control, t.all), mazes[f]}
		}
	})
	all = slices.DeleteFunc(all, func(f Follower) bool { return !f.Follows() })
	slices.SortStableFunc(all, func(a, b Follower) int { return cmp.Compare(b.Mazes, a.Mazes) })
	return all, err
}
