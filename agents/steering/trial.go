package steering

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/parallel"
	"loupe/internal/seeded"
	"loupe/stats"
)

// horizon is where a scored episode is cut: the discount has left 0.004% by then.
const horizon = 200

// MaxMazes is the most that [Steer] and [Assess] score.
const MaxMazes = 100_000

// trial is one maze being scored. It asks for each picture's forecast only once.
type trial struct {
	level *maze.Level
	exact *atlas
	rng   *rand.Rand
	seen  map[maze.Level]*Forecast
	// ask pauses the trial until that forecast has been filled in. If it reports false, it never will be.
	ask func(question) bool
}

type question struct {
	level  *maze.Level
	answer *Forecast
}

// eachTrial scores every level. Trials are coroutines, so that their questions
// reach the forecaster in batches, and on the caller's goroutine.
func eachTrial[T any](ctx context.Context, f Forecaster, levels []*maze.Level, seed uint64, score func(*trial) T) ([]T, error) {
	const together = 128
	if len(levels) == 0 || len(levels) > MaxMazes {
		return nil, fmt.Errorf("cannot score %d mazes: want 1 to %d", len(levels), MaxMazes)
	}
	scores, errs := make([]T, len(levels)), make([]error, len(levels))
	var trials []iter.Seq[question]
	for i, l := range levels {
		trials = append(trials, func(ask func(question) bool) {
			t := &trial{level: l, rng: seeded.Rand(seed, uint64(i)), seen: map[maze.Level]*Forecast{}, ask: ask}
			if t.exact, errs[i] = newAtlas(l); errs[i] == nil {
				scores[i] = score(t)
			}
		})
	}
	for group := range slices.Chunk(trials, together) {
		if err := cmp.Or(answer(ctx, f, group), cmp.Or(errs...)); err != nil {
			return nil, err
		}
	}
	return scores, nil
}

// answer runs trials to their ends.
func answer(ctx context.Context, f Forecaster, trials []iter.Seq[question]) error {
	resume := make([]func() (question, bool), len(trials))
	for i, t := range trials {
		var stop func()
		resume[i], stop = iter.Pull(t)
		defer stop()
	}
	for {
		asked := make([]question, len(trials))
		if err := parallel.Try(ctx, len(trials), func(i int) error { asked[i], _ = resume[i](); return nil }); err != nil {
			return err
		}
		if asked = slices.DeleteFunc(asked, func(q question) bool { return q.level == nil }); len(asked) == 0 {
			return nil
		}
		levels := make([]*maze.Level, len(asked))
		for i, q := range asked {
			levels[i] = q.level
		}
		forecasts, err := f(ctx, levels)
		if err != nil {
			return err
		}
		for i, q := range asked {
			*q.answer = forecasts[i]
		}
	}
}

func (t *trial) state(l *maze.Level) int {
	state, _ := t.exact.State(l) // the chart has all that play can reach
	return state
}

func (t *trial) look(l *maze.Level) *Forecast {
	f := t.seen[l.Look()]
	if f == nil {
		f = new(Forecast)
		t.seen[l.Look()] = f
		if t.ask != nil && !t.ask(question{l, f}) {
			t.ask = nil
		}
	}
	return f
}

// player makes a move. It may keep the level.
type player func(l *maze.Level) envs.Move

func (t *trial) steered(weights maze.Events) player {
	return func(l *maze.Level) envs.Move { return t.look(l).Choose(Linear(weights)).Move }
}

// play gives the discounted events of an episode from a level, which it leaves as it was.
func play(l *maze.Level, p player) (sum maze.Events) {
	weight := 1.0
	for range horizon {
		move := p(l)
		l = l.Clone()
		events, over := l.Act(move)
		for k, count := range events {
			sum[k] += float64(weight * count)
		}
		weight *= Discount
		if over {
			break
		}
	}
	return sum
}

// The ranges that held-out weights are drawn from. Hazards and time are paid at
// every step, so they reach less far above 0.
var lowest, highest = Heads{-5, -5, -8, -0.3}, Heads{10, 10, 1, 0.1}

func (t *trial) drawWeights() (weights maze.Events) {
	for k := range lowest {
		weights[k] = lowest[k] + float64(t.rng.Float64()*(highest[k]-lowest[k]))
	}
	return weights
}

// resampled estimates a statistic of the mazes' rows, summed, with an interval bootstrapped over mazes.
func resampled(rows [][]float64, seed uint64, statistic func(sums []float64) float64) stats.Estimate {
	sums := make([]float64, len(rows[0]))
	return stats.Bootstrap(len(rows), seeded.Rand(seed, 0), func(picked []int) float64 {
		clear(sums)
		for _, i := range picked {
			floats.Add(sums, rows[i])
		}
		return statistic(sums)
	})
}

// ratio is a sum over a sum, such as hits over tries.
type ratio struct{ over, under float64 }

func (r *ratio) count(hit bool) {
	r.under++
	if hit {
		r.over++
	}
}

func estimate[T any](mazes []T, seed uint64, of func(*T) ratio) stats.Estimate {
	over, under := make([]float64, len(mazes)), make([]float64, len(mazes))
	for i := range mazes {
		r := of(&mazes[i])
		over[i], under[i] = r.over, r.under
	}
	return stats.Ratio(over, under, seeded.Rand(seed, 0))
}
