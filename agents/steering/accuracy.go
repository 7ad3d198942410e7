package steering

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/stats"
)

// Accuracy compares an agent's heads with the exact ones, in the states of its
// own episodes under weights drawn from a seed. Each state counts once.
type Accuracy struct {
	// R2 is by drive, over every move and plan. Its baseline is each plan's own mean, so
	// that telling the plans apart earns nothing, and its errors are scaled as in training.
	R2 [maze.Drives]stats.Estimate
	// PlanR2 splits R2 by plan. It is NaN where the exact head never varies.
	PlanR2 [len(Plans)]Heads
	States int

	// Named is the share of forks at which the drive that the agent names for its way over
	// its rival is the one that exact heads name for that pair. Forks are left out
	// where the two are worth exactly the same.
	Named stats.Estimate
	// Independent has the exact heads pick their own pair too. Commonest always names the most common drive.
	Independent, Commonest stats.Estimate
	// Flips is how often zeroing the named drive's weight changes the move, and OtherFlips how often zeroing another's does.
	Flips, OtherFlips stats.Estimate
	Forks             int
}

// spread holds the count, the sum and the sum of squares of exact heads, and the sum of squared errors.
type spread [4]float64

func (s spread) variation() float64 { return s[2] - s[1]*s[1]/s[0] }

type readings struct {
	spreads                               [maze.Drives][len(Plans)]spread
	named, independent, flips, otherFlips ratio
	drives                                [maze.Drives]ratio
}

// Assess scores the heads of an agent, and the reasons that it gives.
func Assess(ctx context.Context, f Forecaster, levels []*maze.Level, seed uint64) (*Accuracy, error) {
	mazes, err := eachTrial(ctx, f, levels, seed, (*trial).readings)
	if err != nil {
		return nil, err
	}
	of := func(part func(*readings) ratio) stats.Estimate { return estimate(mazes, seed, part) }
	a := &Accuracy{Named: of(func(r *readings) ratio { return r.named }), Independent: of(func(r *readings) ratio { return r.independent }),
		Flips: of(func(r *readings) ratio { return r.flips }), OtherFlips: of(func(r *readings) ratio { return r.otherFlips })}
	for k := range maze.Drives {
		if e := of(func(r *readings) ratio { return r.drives[k] }); k == 0 || e.Value > a.Commonest.Value {
			a.Commonest = e
		}
		rows, total := make([][]float64, len(mazes)), make([]float64, len(Plans)*len(spread{}))
		for i := range mazes {
			for _, s := range mazes[i].spreads[k] {
				rows[i] = append(rows[i], s[:]...)
			}
			floats.Add(total, rows[i])
		}
		a.R2[k] = resampled(rows, seed, explained)
		for p := range Plans {
			a.PlanR2[p][k] = explained(total[p*len(spread{}):][:len(spread{})])
		}
	}
	for _, r := range mazes {
		a.States, a.Forks = a.States+int(r.spreads[0][0][0])/envs.Moves, a.Forks+int(r.named.under)
	}
	return a, nil
}

// explained is the R² of some spreads, end to end.
func explained(spreads []float64) float64 {
	var errs, variation, count float64
	for s := range slices.Chunk(spreads, len(spread{})) {
		errs, variation, count = errs+s[3], variation+spread(s).variation(), count+s[0]
	}
	if variation < 1e-9*count {
		return math.NaN()
	}
	return 1 - errs/variation
}

func (t *trial) readings() (r readings) {
	measured := map[int]bool{}
	for range WeightsPerMaze {
		weights, explained := t.drawWeights(), map[int]bool{}
		play(t.level, func(l *maze.Level) envs.Move {
			if state := t.state(l); !explained[state] {
				exact := t.exact.forecast(state)
				if !measured[state] {
					r.measure(t.look(l), &exact)
				}
				r.explain(l, t.look(l), &exact, weights)
				measured[state], explained[state] = true, true
			}
			return t.steered(weights)(l)
		})
	}
	return r
}

func (r *readings) measure(f, exact *Forecast) {
	for move := range exact {
		for p, heads := range exact[move] {
			for k, v := range heads {
				s, scale := &r.spreads[k][p], unit(p, maze.Event(k))
				want, e := v/scale, (f[move][p][k]-v)/scale
				*s = spread{s[0] + 1, s[1] + want, s[2] + want*want, s[3] + e*e}
			}
		}
	}
}

func (r *readings) explain(l *maze.Level, f, exact *Forecast, weights maze.Events) {
	const tie = 1e-9
	worth := Linear(weights)
	chosen := f.Choose(worth)
	reason, fork := f.Explain(l, chosen, worth)
	if !fork {
		return
	}
	if a, b := exact.option(chosen.Move, worth), exact.option(reason.Rival.Move, worth); math.Abs(a.Worth-b.Worth) > tie {
		truth := compare(a, b, worth).Drive
		r.named.count(reason.Drive == truth)
		for k := range r.drives {
			r.drives[k].count(maze.Event(k) == truth)
		}
	}
	best := exact.Choose(worth)
	if truth, ok := exact.Explain(l, best, worth); !ok || best.Worth-truth.Rival.Worth > tie {
		r.independent.count(ok && reason.Drive == truth.Drive)
	}
	for k := range maze.Event(maze.Drives) {
		without, tally := weights, &r.otherFlips
		without[k] = 0
		if k == reason.Drive {
			tally = &r.flips
		}
		tally.count(f.Choose(Linear(without)).Move != chosen.Move)
	}
}
