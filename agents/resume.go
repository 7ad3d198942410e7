package agents

import (
	"context"
	"fmt"
	"slices"

	"loupe/envs"
	"loupe/nn/resume"
	"loupe/nn/train"
)

// savedTraining is a training's state at a checkpoint, but for the weights and
// the optimiser's moments.
type savedTraining struct {
	*train.Position[Checkpoint]
	Errors, Keep []float64
	Sizes        envs.Sizes // of the levels so far
}

func (t *training) Describe(context.Context) (string, error) {
	start, err := t.policy.Fingerprint()
	if err != nil {
		return "", fmt.Errorf("the run cannot be resumed: %w", err)
	}
	o := t.Optimiser
	run := fmt.Sprintf("%s; %s sprites; from weights %s; %d samples, batch %d, seed %d; adam %g, muon %g, decay %g, epsilon %g, clip %g",
		t.tutor.Name, t.tutor.Theme.Name(), start, t.Samples, t.Batch, t.Seed, o.Adam, o.Muon, o.Decay, o.Epsilon, o.Clip)
	if t.Penalty != nil {
		run += fmt.Sprintf("; %g times %s", t.Penalty.Weight, t.Penalty.Name)
	}
	return run, nil
}

func (t *training) State() (any, resume.Arrays) {
	t.Errors, t.Keep = slices.Clone(t.tutor.errors), slices.Clone(t.tutor.keep)
	return &t.savedTraining, nil
}

func (t *training) Restored() error {
	if len(t.Errors) != t.tutor.Kinds || len(t.Keep) != t.tutor.Kinds {
		return resume.ErrDamaged
	}
	t.tutor.errors, t.tutor.keep = t.Errors, t.Keep
	t.earlier.Record(t.policy, t.Sizes)
	return nil
}
