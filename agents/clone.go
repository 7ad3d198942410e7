package agents

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
)

// Limits of Clone.
const (
	MaxSamples = 1 << 40
	MaxBatch   = 1 << 16
)

// Teacher sets the lessons that Clone trains on. It keeps no state.
type Teacher interface {
	// Syllabus describes the lessons.
	Syllabus() Syllabus
	// Lesson draws a state, using no chance but rng. It is called concurrently.
	// It may ask wanted whether to keep a state of some kind, and draw another if
	// not: Clone wants most the kinds that the pupil has lately got wrong.
	Lesson(rng *rand.Rand, wanted func(kind int) bool) (Lesson, error)
}

// Syllabus is what holds for all of a teacher's lessons.
type Syllabus struct {
	// Name differs between teachers whose lessons differ, so that one never resumes another's run.
	Name  string
	Kinds int
	Theme *envs.Theme
}

// Lesson is one state, and what the teacher makes of it.
type Lesson struct {
	State envs.State
	// Right marks the actions that the teacher would take: one at least.
	Right [envs.Actions]bool
	Value float32
	Kind  int // from 0 to Kinds-1
}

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
	// Progress, if set, is told the share done.
	Progress func(float64)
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
	// Loss is the cross-entropy of the planner's move, Agreement the probability
	// given to it, and ValueError the squared error of the value.
	Loss, Agreement, ValueError float64
}

// Clone trains policy, in place, to make the teacher's move and predict its
// value. It returns the checkpoints. If it is
// interrupted, the policy is as the last whole step left it.
func Clone(ctx context.Context, policy *nn.Model, o CloneOptions) ([]Checkpoint, error) {
	t, err := newTutor(policy, &o)
	if err != nil {
		return nil, err
	}
	optimiser, err := nn.NewOptimiser(policy, o.Optimiser)
	if err != nil {
		return nil, err
	}
	var (
		history []Checkpoint
		sum     Checkpoint
		since   int
	)
	grads, b := policy.NewGradients(), newBatch(o.Batch)
	steps := float64(o.Samples) / float64(o.Batch)
	for done := 0; done < o.Samples; {
		n := min(o.Batch, o.Samples-done)
		if err := b.run(ctx, policy, t, done, n, grads); err != nil {
			return history, err
		}
		for i := range n {
			sum.Loss += float64(b.loss[i])
			sum.Agreement += 1 - float64(b.wrong[i])
			sum.ValueError += float64(b.valueError[i])
		}
		if total := sum.Loss + sum.ValueError; math.IsNaN(total) || math.IsInf(total, 0) {
			return history, diverged(done)
		}
		step := float64(done / o.Batch)
		optimiser.Step(grads, min((step+1)/min(100, math.Ceil(steps/20)), 1)*(1-step/steps))
		Trained(policy, b.lessons[0].State)
		t.learn(b.lessons[:n], b.wrong)

		done, since = done+n, since+n
		report(o.Progress, done, o.Samples)
		if done/o.Every > (done-n)/o.Every || done == o.Samples {
			if !policy.Finite() {
				return history, diverged(done)
			}
			count := float64(since)
			history = append(history, Checkpoint{done, sum.Loss / count, sum.Agreement / count, sum.ValueError / count})
			sum, since = Checkpoint{}, 0
			if o.Callback != nil {
				if err := o.Callback(history[len(history)-1]); err != nil {
					return history, err
				}
			}
		}
	}
	return history, nil
}

func diverged(samples int) error {
	return fmt.Errorf("training diverged after %d samples: lower the rates", samples)
}

// tutor draws a teacher's lessons, favouring the kinds that the pupil has lately got wrong.
type tutor struct {
	Syllabus
	teacher Teacher
	seed    uint64
	// By kind: a running mean of the probability of a wrong move, and the
	// probability that a state is used.
	errors, keep []float64
}

// newTutor checks the options, and fills in those that depend on others.
func newTutor(policy *nn.Model, o *CloneOptions) (_ *tutor, err error) {
	if o.Samples < 1 || int64(o.Samples) > MaxSamples || o.Batch < 1 || o.Batch > MaxBatch || o.Every < 0 {
		return nil, fmt.Errorf("samples must be from 1 to %d, batch from 1 to %d and every not negative, but they are %d, %d and %d",
			int64(MaxSamples), MaxBatch, o.Samples, o.Batch, o.Every)
	}
	o.Every = cmp.Or(o.Every, max(1, o.Samples/20))
	if o.Teacher == nil {
		o.Mode = ModeFor(policy, o.Mode)
		if o.Teacher, err = NewPlanner(o.Course, o.Seed); err != nil {
			return nil, err
		}
	}
	t := &tutor{Syllabus: o.Teacher.Syllabus(), teacher: o.Teacher, seed: o.Seed}
	t.errors, t.keep = slices.Repeat([]float64{0.2}, t.Kinds), slices.Repeat([]float64{1}, t.Kinds)
	return t, CheckTheme(policy, t.Theme)
}

// lesson gives lesson number n, which depends only on n, the seed and keep.
func (t *tutor) lesson(n uint64) (Lesson, error) {
	rng := rand.New(rand.NewPCG(t.seed, n))
	return t.teacher.Lesson(rng, func(kind int) bool { return rng.Float64() < t.keep[kind] })
}

// learn notes how likely the pupil was to err in each lesson.
func (t *tutor) learn(lessons []Lesson, wrong []float32) {
	const memory, floor = 0.005, 0.03
	for i, l := range lessons {
		t.errors[l.Kind] += memory * (float64(wrong[i]) - t.errors[l.Kind])
	}
	// An error rate of a fifth or more is kept in full.
	for kind, e := range t.errors {
		t.keep[kind] = max(floor, min(1, math.Pow(5*e, 0.7)))
	}
}

// batch holds one step's lessons, and how the policy did in each.
type batch struct {
	lessons                 []Lesson
	failures                []error
	loss, wrong, valueError []float32
}

func newBatch(n int) *batch {
	return &batch{make([]Lesson, n), make([]error, n), make([]float32, n), make([]float32, n), make([]float32, n)}
}

// run finds the gradient of the mean loss over n lessons, from number first on.
func (b *batch) run(ctx context.Context, policy *nn.Model, t *tutor, first, n int, grads nn.Gradients) error {
	nn.Parallel(n, func(i int) { b.lessons[i], b.failures[i] = t.lesson(uint64(first + i)) })
	if err := cmp.Or(b.failures[:n]...); err != nil {
		return err
	}
	_, _, err := policy.Gradient(ctx, pictures(b.lessons[:n]), nn.GradientOptions{Weights: grads, Loss: func(i int, out, grad nn.Row) {
		b.score(i, 1/float32(n), out, grad)
	}})
	return err
}

func pictures(lessons []Lesson) nn.Input {
	if _, maze := lessons[0].State.(*envs.Level); maze {
		return Frames(len(lessons), func(i int) *envs.Level { return lessons[i].State.(*envs.Level) })
	}
	return nn.Frames(len(lessons), func(i int, rgb []byte) { lessons[i].State.Render(rgb) })
}

// score is the loss of lesson i: minus the log probability of all the right
// actions, plus the squared error of the value.
func (b *batch) score(i int, weight float32, out, grad nn.Row) {
	const tiny = 1e-12 // smaller gradients would become subnormal, which is slow
	l := &b.lessons[i]
	var all, right [envs.Actions]float32
	for action, logit := range out.Logits {
		if right[action] = logit; !l.Right[action] {
			right[action] = float32(math.Inf(-1))
		}
	}
	tensor.Softmax(all[:], out.Logits)
	tensor.Softmax(right[:], right[:])
	var p float32
	for action := range all {
		if l.Right[action] {
			p += all[action]
		}
		if g := all[action] - right[action]; g*g > tiny*tiny {
			grad.Logits[action] = weight * g
		}
	}
	miss := out.Value[0] - l.Value
	grad.Value[0] = weight * 2 * miss
	b.loss[i], b.wrong[i], b.valueError[i] = -float32(math.Log(float64(max(p, 1e-30)))), max(1-p, 0), miss*miss
}
