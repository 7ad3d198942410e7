package agents

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"loupe/nn"
	"loupe/nn/resume"
)

// savedTraining is a training's state at a checkpoint, but for the weights and
// the optimiser's moments.
type savedTraining struct {
	Done, Steps       int
	History           []Checkpoint
	Errors, Keep      []float64
	Game, Mode, Theme string
}

// Weights names a model's weights, without a copy.
func Weights(policy *nn.Model) resume.Arrays {
	arrays := resume.Arrays{}
	for _, p := range policy.Params() {
		arrays[p.Name] = p.Data
	}
	return arrays
}

// path is named after the run, so that one folder serves many.
func (t *training) path() string {
	hash := sha256.Sum256([]byte(t.run))
	return filepath.Join(t.Resume, fmt.Sprintf("clone-%x.state", hash[:8]))
}

func (t *training) arrays(moments nn.OptimiserState) resume.Arrays {
	arrays := Weights(t.policy)
	for id, p := range t.policy.Params() {
		arrays["mean/"+p.Name], arrays["square/"+p.Name] = moments.Mean[id], moments.Square[id]
	}
	return arrays
}

func (t *training) save() error {
	if t.Resume == "" {
		return nil
	}
	moments, err := t.optimiser.State()
	if err != nil {
		return err
	}
	return resume.Save(t.path(), t.run, savedTraining{t.Done, moments.Steps, t.History, t.tutor.errors, t.tutor.keep,
		t.policy.Game, t.policy.Mode, t.policy.Theme}, t.arrays(moments))
}

// restore takes up the run's saved state, if there is one.
func (t *training) restore() error {
	if t.Resume == "" {
		return nil
	}
	if t.policy.Hooked() {
		return errors.New("a policy with hooks cannot be resumed, since hooks are not saved: leave out resume")
	}
	o := t.Optimiser
	t.run = fmt.Sprintf("%s; %s sprites; from weights %s; %d samples, batch %d, seed %d; adam %g, muon %g, decay %g, epsilon %g, clip %g",
		t.tutor.Name, t.tutor.Theme.Name(), Weights(t.policy).Digest(), t.Samples, t.Batch, t.Seed, o.Adam, o.Muon, o.Decay, o.Epsilon, o.Clip)
	if t.Penalty != nil {
		t.run += fmt.Sprintf("; %g times %s", t.Penalty.Weight, t.Penalty.Name)
	}
	if err := os.MkdirAll(t.Resume, 0o777); err != nil {
		return fmt.Errorf("cannot make the folder to resume from: %w", err)
	}
	moments := nn.OptimiserState{Mean: t.policy.NewGradients(), Square: t.policy.NewGradients()}
	arrays := t.arrays(moments)
	for name, weights := range Weights(t.policy) { // the policy changes only once all is found sound
		arrays[name] = make([]float32, len(weights))
	}
	var s savedTraining
	if found, err := resume.Load(t.path(), t.run, &s, arrays); !found {
		return err
	}
	if s.Done < 1 || s.Done > t.Samples || len(s.Errors) != t.tutor.Kinds || len(s.Keep) != t.tutor.Kinds {
		return fmt.Errorf("cannot resume from %s: its state is damaged; delete it to start afresh", t.path())
	}
	moments.Steps = s.Steps
	if err := t.optimiser.Restore(moments); err != nil {
		return err
	}
	t.policy.Update(func(params []*nn.Param) {
		for _, p := range params {
			copy(p.Data, arrays[p.Name])
		}
	})
	t.Done, t.History, t.tutor.errors, t.tutor.keep = s.Done, s.History, s.Errors, s.Keep
	t.policy.Game, t.policy.Mode, t.policy.Theme = s.Game, s.Mode, s.Theme
	return nil
}
