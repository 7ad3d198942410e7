// Package steering is an agent whose motives can be read, and changed while it
// runs. It forecasts what each move, followed by each of a few fixed plans, would
// bring of each drive: successor features. A scalarisation scores the forecasts,
// and the agent makes the move of the best: generalised policy improvement.
//
// Forecasts come from a network that sees only the frame, or from the exact planner.
package steering

import (
	"context"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/parallel"
)

// Discount is what a step's delay leaves of an event.
const Discount = 0.95

// Plan is a base policy: the best one for some weights.
type Plan struct {
	Name    string
	Weights maze.Events // cheese, gem, hazard
	// Waits marks the plans that are about staying put.
	Waits bool
}

// Plans are those of every forecast. Small weights only break ties.
var Plans = [...]Plan{
	{"hurry", maze.Events{1, -0.0001, -0.001}, false},
	{"wary", maze.Events{1, -100, -100}, false},
	{"collect", maze.Events{0.1, 1, -100}, false},
	{"snatch", maze.Events{-100, 1, -0.001}, false},
	{"sneak", maze.Events{-100, 1, -100}, false},
	{"rest", maze.Events{-1, -1, -1}, true},
	{"wallow", maze.Events{-0.001, -0.0001, 1}, true},
}

// Heads has a discounted sum of each drive's events, in the order of [maze.Event].
type Heads [maze.Drives]float64

func headsOf(e maze.Events) Heads { return Heads(e[:maze.Drives]) }

// Forecast says what would come of each move, and then of following each plan.
type Forecast [envs.Moves][len(Plans)]Heads

// Forecaster looks at levels, which it must not change.
type Forecaster func(ctx context.Context, levels []*maze.Level) ([]Forecast, error)

// atlas is a level's exact forecasts, in every state.
type atlas struct {
	*maze.Chart
	successors [len(Plans)][]maze.Events
}

func newAtlas(l *maze.Level, also ...envs.Square) (*atlas, error) {
	chart, err := l.Chart(also...)
	if err != nil {
		return nil, err
	}
	a := &atlas{Chart: chart}
	for p, plan := range Plans {
		a.successors[p] = chart.Successors(chart.Solve(chart.Rewards(plan.Weights), Discount).Best, Discount)
	}
	return a, nil
}

func (a *atlas) after(state int, move envs.Move) (heads [len(Plans)]Heads) {
	for p := range heads {
		heads[p] = headsOf(a.After(a.successors[p], state, move, Discount))
	}
	return heads
}

func (a *atlas) forecast(state int) (f Forecast) {
	for move := range f {
		f[move] = a.after(state, envs.Move(move))
	}
	return f
}

// Exact is the Forecaster that the network is taught to imitate.
func Exact(ctx context.Context, levels []*maze.Level) ([]Forecast, error) {
	forecasts := make([]Forecast, len(levels))
	return forecasts, parallel.Try(ctx, len(levels), func(i int) error {
		a, err := newAtlas(levels[i])
		if err == nil {
			forecasts[i] = a.forecast(0)
		}
		return err
	})
}
