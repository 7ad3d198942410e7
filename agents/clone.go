package agents

import (
	"context"
	"errors"

	"loupe/nn"
	"loupe/nn/train"
	"loupe/stats"
)

// Limits of Clone.
const (
	MaxSamples = train.MaxTotal
	MaxBatch   = 1 << 16
)

// CloneOptions describes a training run. Start from DefaultCloneOptions.
type CloneOptions struct {
	// Teacher sets the lessons. If it is nil, the maze planner does, as Course says.
	Teacher Teacher
	Course
	// Samples is the number of states trained on, Batch at a time.
	Samples, Batch int
	// The rates warm up over the first steps, and then fall linearly to 0.
	Optimiser nn.OptimiserOptions
	Seed      uint64
	// Callback, if set, is called each time Every more samples are done (by
	// default a twentieth), and at the end. It may use the policy. Its error
	// ends the training.
	Callback func(Checkpoint) error
	Every    int
	// Resume, if set, is a folder that keeps the run's whole state at each
	// checkpoint. A call with the same options and the same starting weights goes
	// on from there, and ends with the very weights of an unbroken run.
	Resume string
	// Penalty, if set, is a second loss.
	Penalty *Penalty
	// Progress, if set, is told the share done.
	Progress func(float64)
}

// Penalty is a loss that Clone lowers along with the teacher's.
type Penalty struct {
	// Name differs between penalties that differ.
	Name string
	// Gradient gives the loss at a step, and overwrites grads with its gradient.
	Gradient func(ctx context.Context, policy *nn.Model, step int, grads nn.Gradients) (float64, error)
	Weight   float32
}

// DefaultCloneOptions trains a cheese seeker.
func DefaultCloneOptions() CloneOptions {
	return CloneOptions{Course: Course{Target: "cheese"}, Samples: 1_000_000, Batch: 256, Seed: 1,
		Optimiser: nn.OptimiserOptions{Adam: 0.001, Muon: 0.01, Decay: 0.03}}
}

// Checkpoint holds means over the samples since the last one. Training favours
// hard states, so judge a policy by Evaluate and not by these.
type Checkpoint struct {
	Samples int // so far
	// Loss is the cross-entropy of the teacher's move, Agreement the probability
	// given to it, and ValueError the squared error of the value.
	Loss, Agreement, ValueError float64
	Penalty                     float64 // before its weight
	// Notes is for the callback to fill with finite numbers, which a resumed run remembers.
	Notes map[string]float64
}

// Clone trains policy, in place, to make the teacher's move and predict its
// value. It returns the checkpoints, those before a resumption too. If it is
// interrupted, the policy is as the last whole step left it.
func Clone(ctx context.Context, policy *nn.Model, o CloneOptions) ([]Checkpoint, error) {
	t, err := newTraining(policy, o)
	if err != nil {
		return nil, err
	}
	return t.loop.Run(ctx, t)
}

// training is a run of Clone.
type training struct {
	CloneOptions
	savedTraining
	policy       *nn.Model
	loop         *train.Loop[Checkpoint]
	tutor        *tutor
	batch        *batch
	grads, extra nn.Gradients
	earlier      Schooling
	sum          Checkpoint // since the last checkpoint
}

func newTraining(policy *nn.Model, o CloneOptions) (_ *training, err error) {
	if err := train.CheckSize(o.Samples, o.Batch, MaxBatch, o.Every); err != nil {
		return nil, err
	}
	if _, remembers := o.Teacher.(*Remedial); remembers && o.Resume != "" {
		return nil, errors.New("a remedial teacher's mistakes are not saved, so its run cannot be resumed")
	}
	if o.Teacher == nil {
		o.Mode = ModeFor(policy, o.Mode, o.Theme)
		if o.Teacher, err = NewPlanner(o.Course, o.Seed); err != nil {
			return nil, err
		}
	}
	t := &training{CloneOptions: o, policy: policy, earlier: SchoolingOf(policy), tutor: newTutor(o.Teacher, o.Seed), batch: newBatch(o.Batch)}
	if err := CheckSprites(policy, t.tutor.Theme.Name()); err != nil {
		return nil, err
	}
	optimiser, err := nn.NewOptimiser(policy, o.Optimiser)
	if err != nil {
		return nil, err
	}
	t.loop = &train.Loop[Checkpoint]{Name: "clone", Unit: "samples", Model: policy, Optimiser: optimiser,
		Total: o.Samples, Every: o.Every, Callback: o.Callback, Progress: o.Progress, Resume: o.Resume}
	t.Position = &t.loop.Position
	if o.Penalty == nil {
		t.grads = optimiser.Gradients()
	} else {
		t.grads, t.extra = policy.NewGradients(), policy.NewGradients()
	}
	return t, nil
}

func (t *training) Step(ctx context.Context) (int, error) {
	b, n, step := t.batch, min(t.Batch, t.Samples-t.Done), t.Done/t.Batch
	if t.Penalty != nil {
		loss, err := t.Penalty.Gradient(ctx, t.policy, step, t.extra)
		if err != nil {
			return 0, err
		}
		t.sum.Penalty += loss * float64(n)
	}
	if err := b.run(ctx, t.policy, t.tutor, t.Done, n, t.grads); err != nil {
		return 0, err
	}
	for id, extra := range t.extra {
		for i, g := range extra {
			t.grads[id][i] += t.Penalty.Weight * g
		}
	}
	for i := range n {
		t.sum.Loss += float64(b.loss[i])
		t.sum.Agreement += 1 - float64(b.wrong[i])
		t.sum.ValueError += float64(b.valueError[i])
	}
	if !stats.Finite(t.sum.Loss + t.sum.ValueError + t.sum.Penalty) {
		return 0, t.loop.Diverged()
	}
	if err := t.loop.Optimiser.Step(t.grads, nn.Slope(step, float64(t.Samples)/float64(t.Batch))); err != nil {
		return 0, err
	}
	t.record(b.lessons[:n])
	t.tutor.learn(b.lessons[:n], b.wrong)
	t.sum.Samples += n
	return n, nil
}

// record notes in the policy what it has been trained on.
func (t *training) record(lessons []Lesson) {
	for _, l := range lessons {
		if level, ok := l.State.(interface{ Size() int }); ok {
			t.Sizes = t.Sizes.With(float64(level.Size()))
		}
	}
	Trained(t.policy, lessons[0].State)
	t.earlier.Record(t.policy, t.Sizes)
}

func (t *training) Checkpoint() Checkpoint {
	sum, count := t.sum, float64(t.sum.Samples)
	t.sum = Checkpoint{}
	return Checkpoint{t.Done, sum.Loss / count, sum.Agreement / count, sum.ValueError / count, sum.Penalty / count, map[string]float64{}}
}
