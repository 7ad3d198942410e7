package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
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

// CloneOptions describes a training run. Start from DefaultCloneOptions.
type CloneOptions struct {
	// Target is an object's name or TopRight.
	Target string
	// Region, unless 0, keeps the target object in the top-right Region x Region squares.
	Region int
	// Distractors are each put in half of the mazes. Nil means the others of
	// cheese, gem and star; an empty list means none.
	Distractors []envs.Object
	Mode        string      // "hard" or "easy"
	Theme       *envs.Theme // nil for loupe's own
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
	return CloneOptions{Target: "cheese", Mode: "hard", Samples: 1_000_000, Batch: 256, Seed: 1,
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

// Clone trains policy, in place, to make the exact planner's move and predict
// its value, each sample in a fresh maze. It returns the checkpoints. If it is
// interrupted, the policy is as the last whole step left it.
func Clone(ctx context.Context, policy *nn.Model, o CloneOptions) ([]Checkpoint, error) {
	t, err := newTeacher(policy, &o)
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
		policy.Theme = t.mazes.Theme.Name()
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

// newTeacher checks the options, and fills in those that depend on others.
func newTeacher(policy *nn.Model, o *CloneOptions) (*teacher, error) {
	if o.Samples < 1 || int64(o.Samples) > MaxSamples || o.Batch < 1 || o.Batch > MaxBatch || o.Every < 0 {
		return nil, fmt.Errorf("samples must be from 1 to %d, batch from 1 to %d and every not negative, but they are %d, %d and %d",
			int64(MaxSamples), MaxBatch, o.Samples, o.Batch, o.Every)
	}
	o.Every = cmp.Or(o.Every, max(1, o.Samples/20))
	goal, err := parseTarget(cmp.Or(o.Target, "cheese"))
	if err != nil {
		return nil, err
	}
	if goal.name == TopRight && o.Region != 0 {
		return nil, errors.New("region places the target object, and the target top-right is not one")
	}
	// A corner's mazes still hold a cheese, anywhere, which is then a distractor.
	t := &teacher{target: goal, distractors: o.Distractors, seed: o.Seed,
		mazes: envs.MazeOptions{Mode: o.Mode, Region: o.Region, Theme: cmp.Or(o.Theme, envs.DefaultTheme()), Objects: []envs.Object{goal.object}}}
	if t.distractors == nil {
		t.distractors = slices.DeleteFunc([]envs.Object{envs.Cheese, envs.Gem, envs.Star}, func(x envs.Object) bool { return x == goal.object })
	}
	for kind := range kinds {
		t.errors[kind], t.keep[kind] = 0.2, 1
	}
	fullest := t.mazes
	fullest.Objects = slices.Concat(fullest.Objects, t.distractors)
	if _, err := envs.Maze(fullest, 0, 0); err != nil {
		return nil, fmt.Errorf("the target and distractors make no maze: %w", err)
	}
	return t, CheckTheme(policy, t.mazes.Theme)
}

// batch holds one step's lessons, and how the policy did in each.
type batch struct {
	lessons                 []lesson
	failures                []error
	loss, wrong, valueError []float32
}

func newBatch(n int) *batch {
	return &batch{make([]lesson, n), make([]error, n), make([]float32, n), make([]float32, n), make([]float32, n)}
}

// run finds the gradient of the mean loss over n lessons, from number first on.
func (b *batch) run(ctx context.Context, policy *nn.Model, t *teacher, first, n int, grads nn.Gradients) error {
	nn.Parallel(n, func(i int) { b.lessons[i], b.failures[i] = t.lesson(uint64(first + i)) })
	if err := cmp.Or(b.failures[:n]...); err != nil {
		return err
	}
	in := Frames(n, func(i int) *envs.Level { return b.lessons[i].level })
	_, _, err := policy.Gradient(ctx, in, nn.GradientOptions{Weights: grads, Loss: func(i int, out, grad nn.Row) {
		b.score(i, 1/float32(n), out, grad)
	}})
	return err
}

// score is the loss of lesson i: minus the log probability of all the actions
// that make an optimal move, plus the squared error of the value.
func (b *batch) score(i int, weight float32, out, grad nn.Row) {
	const tiny = 1e-12 // smaller gradients would become subnormal, which is slow
	l := &b.lessons[i]
	var all, right [envs.Actions]float32
	for action, logit := range out.Logits {
		if right[action] = logit; !l.optimal[envs.MoveOf(action)] {
			right[action] = float32(math.Inf(-1))
		}
	}
	tensor.Softmax(all[:], out.Logits)
	tensor.Softmax(right[:], right[:])
	var p float32
	for action := range all {
		if l.optimal[envs.MoveOf(action)] {
			p += all[action]
		}
		if g := all[action] - right[action]; g*g > tiny*tiny {
			grad.Logits[action] = weight * g
		}
	}
	miss := out.Value[0] - l.value
	grad.Value[0] = weight * 2 * miss
	b.loss[i], b.wrong[i], b.valueError[i] = -float32(math.Log(float64(max(p, 1e-30)))), max(1-p, 0), miss*miss
}
