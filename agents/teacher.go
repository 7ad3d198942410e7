package agents

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/parallel"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/tensor"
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
	Theme *maze.Theme
}

// Lesson is one state, and what the teacher makes of it.
type Lesson struct {
	State envs.State
	// Right marks the actions that the teacher would take: one at least.
	Right [envs.Actions]bool
	Value float32
	Kind  int // from 0 to Kinds-1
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

func newTutor(teacher Teacher, seed uint64) *tutor {
	t := &tutor{Syllabus: teacher.Syllabus(), teacher: teacher, seed: seed}
	t.Kinds = max(t.Kinds, 1)
	t.errors, t.keep = slices.Repeat([]float64{0.2}, t.Kinds), slices.Repeat([]float64{1}, t.Kinds)
	return t
}

// lesson gives lesson number n, which depends only on n, the seed and keep.
func (t *tutor) lesson(n uint64) (Lesson, error) {
	rng := seeded.Rand(t.seed, n)
	known := func(kind int) bool { return kind >= 0 && kind < t.Kinds }
	l, err := t.teacher.Lesson(rng, func(kind int) bool { return !known(kind) || rng.Float64() < t.keep[kind] })
	switch {
	case err != nil:
	case !known(l.Kind):
		err = fmt.Errorf("the teacher set a lesson of kind %d, but has %d kinds", l.Kind, t.Kinds)
	case l.State == nil || !slices.Contains(l.Right[:], true):
		err = errors.New("the teacher set a lesson with no state or no right action")
	}
	return l, err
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
	loss, wrong, valueError []float32
}

func newBatch(n int) *batch {
	return &batch{make([]Lesson, n), make([]float32, n), make([]float32, n), make([]float32, n)}
}

// run finds the gradient of the mean loss over n lessons, from number first on.
func (b *batch) run(ctx context.Context, policy *nn.Model, t *tutor, first, n int, grads nn.Gradients) error {
	err := parallel.Try(ctx, n, func(i int) (err error) {
		b.lessons[i], err = t.lesson(uint64(first + i))
		return err
	})
	if err != nil {
		return err
	}
	_, _, err = policy.Gradient(ctx, pictures(b.lessons[:n]), nn.GradientOptions{Weights: grads, Loss: func(i int, out, grad nn.Row) {
		b.score(i, 1/float32(n), out, grad)
	}})
	return err
}

func pictures(lessons []Lesson) nn.Input {
	if _, ok := lessons[0].State.(*maze.Level); ok {
		return Frames(len(lessons), func(i int) *maze.Level { return lessons[i].State.(*maze.Level) })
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
		right[action] = logit
		if !l.Right[action] {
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
