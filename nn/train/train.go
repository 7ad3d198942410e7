// Package train is what every way of training a model shares: its
// progress, its checkpoints, and a saved state from which a killed run goes on.
package train

import (
	"context"
	"fmt"

	"loupe/nn"
	"loupe/nn/resume"
)

// MaxTotal is the most samples or steps in a run.
const MaxTotal = 1 << 40

// CheckSize refuses the sizes of a run that trains on samples, a batch at a time.
func CheckSize(samples, batch, maxBatch, every int) error {
	if samples < 1 || int64(samples) > MaxTotal || batch < 1 || batch > maxBatch || every < 0 {
		return fmt.Errorf("samples must be from 1 to %d, batch from 1 to %d and every not negative, but they are %d, %d and %d",
			int64(MaxTotal), maxBatch, samples, batch, every)
	}
	return nil
}

// Position is how far a run has come. C is its kind of checkpoint.
type Position[C any] struct {
	Done    int
	History []C
	// These are brought up to date only for saving.
	Steps             int
	Game, Mode, Theme string
}

// Method is a way of training.
type Method[C any] interface {
	// Step trains on the samples that follow those Done, and counts them.
	Step(ctx context.Context) (int, error)
	// Checkpoint sums up the steps since the last one.
	Checkpoint() C
}

// Steps is a Method that counts its steps, and has nothing to report.
type Steps func(ctx context.Context) error

// Step implements Method.
func (s Steps) Step(ctx context.Context) (int, error) { return 1, s(ctx) }

// Checkpoint implements Method.
func (Steps) Checkpoint() struct{} { return struct{}{} }

// Resumable is a Method whose runs can go on after a kill.
type Resumable interface {
	// Describe gives all that decides the run's result, the model's fingerprint included.
	Describe(ctx context.Context) (string, error)
	// State points to what is saved as JSON: the loop's Position, or enough for Restored
	// to set it, and whatever else. The arrays are saved too, and restored in place.
	State() (any, resume.Arrays)
	// Restored checks a state that has been read, and takes it up.
	Restored() error
}

// Loop is one run.
type Loop[C any] struct {
	Position[C]
	// Name says what kind of run it is, and Unit what Done counts.
	Name, Unit string
	// Model and Optimiser are nil if what is trained is no model, such as an autoencoder.
	Model     *nn.Model
	Optimiser *nn.Optimiser
	// A checkpoint comes each time Every more are done, and at the Total.
	Total, Every int
	// These may be left out.
	Callback func(C) error
	Progress func(float64)
	Resume   string
	// Depends gives a digest of what decides the result and Describe cannot see, such as the
	// variables of a callback. A state holds none of that, so none is saved while it
	// differs from what it was at the start. If it fails, the run is not resumed either.
	Depends func() (string, error)
	// File names the state's file in the folder Resume. By default that follows from
	// Name and the run, so that one folder serves many.
	File string

	depended string // what Depends gave at the start
}

// Run trains until the Total is done. It returns the checkpoints, those before a
// resumption too.
func (l *Loop[C]) Run(ctx context.Context, m Method[C]) ([]C, error) {
	file, err := l.restore(ctx, m)
	if err != nil {
		return nil, err
	}
	every := l.Every
	if every == 0 {
		every = max(1, l.Total/20)
	}
	for l.Done < l.Total {
		n, err := m.Step(ctx)
		if err != nil {
			return l.History, err
		}
		l.Done += n
		if l.Progress != nil {
			l.Progress(float64(l.Done) / float64(l.Total))
		}
		if l.Done/every > (l.Done-n)/every || l.Done == l.Total {
			if err := l.checkpoint(m, file); err != nil {
				return l.History, err
			}
		}
	}
	return l.History, nil
}

// checkpoint saves after the callback, so a kill may repeat that but never skips it.
func (l *Loop[C]) checkpoint(m Method[C], file *resume.Training) error {
	if l.Model != nil && !l.Model.Finite() {
		return l.Diverged()
	}
	point := m.Checkpoint()
	l.History = append(l.History, point)
	if l.Callback != nil {
		if err := l.Callback(point); err != nil {
			return err
		}
	}
	return l.save(m, file)
}

// Diverged is the error of a run whose numbers are no longer finite.
func (l *Loop[C]) Diverged() error {
	return fmt.Errorf("training diverged after %d %s: lower the rates", l.Done, l.Unit)
}
