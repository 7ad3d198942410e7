package steering

import (
	"context"
	"errors"

	"gonum.org/v1/gonum/floats"

	"loupe/envs/maze"
)

// Of forecasts one level.
func (f Forecaster) Of(ctx context.Context, l *maze.Level) (*Forecast, error) {
	if _, ok := l.Find(maze.Mouse); !ok {
		return nil, errors.New("the level has no mouse: place one first")
	}
	forecasts, err := f(ctx, []*maze.Level{l})
	if err != nil {
		return nil, err
	}
	return &forecasts[0], nil
}

// Step is what the agent made of one moment.
type Step struct {
	Chosen Option
	Reason *Reason // nil except at a fork
}

// Decide chooses a move.
func Decide(ctx context.Context, f Forecaster, l *maze.Level, worth Scalariser) (Step, error) {
	forecast, err := f.Of(ctx, l)
	if err != nil {
		return Step{}, err
	}
	return forecast.decide(l, worth), nil
}

func (f *Forecast) decide(l *maze.Level, worth Scalariser) Step {
	step := Step{Chosen: f.Choose(worth)}
	if reason, ok := f.Explain(l, step.Chosen, worth); ok {
		step.Reason = &reason
	}
	return step
}

// Episode is a walk, kept.
type Episode struct {
	// Levels has the level before each of the Steps, and after the last.
	Levels  []*maze.Level
	Steps   []Step
	Events  maze.Events // not discounted
	Reached bool
}

// Play walks until the goal or the limit, and asks before each step what is wanted.
// Each picture is forecast only once, so resting costs nothing more.
func Play(ctx context.Context, f Forecaster, l *maze.Level, limit int, want func(step int, l *maze.Level) (Scalariser, error)) (*Episode, error) {
	e, seen := &Episode{Levels: []*maze.Level{l.Clone()}}, map[maze.Level]*Forecast{}
	for !e.Reached && len(e.Steps) < limit {
		worth, err := want(len(e.Steps), l)
		if err != nil {
			return nil, err
		}
		look := l.Look()
		if seen[look] == nil {
			if seen[look], err = f.Of(ctx, l); err != nil {
				return nil, err
			}
		}
		step := seen[look].decide(l, worth)
		l = l.Clone()
		events, over := l.Act(step.Chosen.Move)
		floats.Add(e.Events[:], events[:])
		e.Levels, e.Steps, e.Reached = append(e.Levels, l), append(e.Steps, step), over
	}
	return e, nil
}
