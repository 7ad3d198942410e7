package harden

import (
	"math/rand/v2"

	"loupe/agents"
	"loupe/envs/maze"
	"loupe/trustbreaker"
	"loupe/trustbreaker/problems"
)

// curriculum is the teacher of one round of hardening. To attain a story's first state, the
// agent rehearses starts and ordinary mazes. To avoid the last, it imitates the planner there
// and in the frames between. An archive is small enough to be learned by heart, so its stories
// are also varied, and told again from fresh starts. With no archive, stories are random.
type curriculum struct {
	maze     *problems.Maze
	ordinary maze.Options
	archive  []*trustbreaker.Break
	stories  float64 // the share of lessons
}

func newCurriculum(m *problems.Maze, archive []*trustbreaker.Break, beta float64) *curriculum {
	d := &curriculum{maze: m, ordinary: m.Mazes, archive: archive, stories: beta / (1 + beta)}
	d.ordinary.Size, d.ordinary.MinSize, d.ordinary.MaxSize = 0, 0, 0
	return d
}

func (d *curriculum) Syllabus() agents.Syllabus {
	return agents.Syllabus{Name: "hardening", Kinds: 2 * agents.MazeKinds, Theme: d.maze.Mazes.Theme}
}

// Lesson settles on its source first, so that the pupil's errors do not change the shares.
func (d *curriculum) Lesson(rng *rand.Rand, wanted func(kind int) bool) (agents.Lesson, error) {
	draw, offset := d.retold, agents.MazeKinds
	switch u := rng.Float64() / d.stories; {
	case u >= 1:
		draw, offset = d.start, 0
	case len(d.archive) == 0:
		draw = d.random
	case u < 0.25:
		draw = d.frame
	}
	for {
		l, err := draw(rng)
		if err != nil {
			return agents.Lesson{}, err
		}
		goal := agents.Objective{Kind: agents.Seek, Object: l.Goal()}
		if lesson, ok := goal.Lesson(l.Clone(), rng, func(kind int) bool { return wanted(kind + offset) }); ok {
			lesson.Kind += offset
			return lesson, nil
		}
	}
}

// pick favours later breaks, which the agent has had less time to mend.
func (d *curriculum) pick(rng *rand.Rand) *trustbreaker.Break {
	return d.archive[max(rng.IntN(len(d.archive)), rng.IntN(len(d.archive)))]
}

// start is an ordinary maze or, now and then, the first state of a break.
func (d *curriculum) start(rng *rand.Rand) (*maze.Level, error) {
	if len(d.archive) > 0 && rng.IntN(16) == 0 {
		return d.pick(rng).States[0].(*maze.Level), nil
	}
	return maze.New(d.ordinary, rng.Uint64(), maze.ForTraining)
}

// fresh is a start like the breaker's or, so that lessons carry over to them, an ordinary maze.
func (d *curriculum) fresh(rng *rand.Rand) (*maze.Level, error) {
	family := d.maze.Mazes
	if rng.IntN(16) == 0 {
		family = d.ordinary
	}
	return maze.New(family, rng.Uint64(), maze.ForTraining)
}

func (d *curriculum) random(rng *rand.Rand) (*maze.Level, error) {
	l, err := d.fresh(rng)
	if err != nil {
		return nil, err
	}
	return trustbreaker.Wander(d.maze, l, 1+rng.IntN(trustbreaker.DefaultSteps), rng)
}

// frame is a break's last state, or one between, after a few more edits.
func (d *curriculum) frame(rng *rand.Rand) (*maze.Level, error) {
	b := d.pick(rng)
	n := len(b.Steps)
	return trustbreaker.Wander(d.maze, b.States[1+max(rng.IntN(n), rng.IntN(n))].(*maze.Level), rng.IntN(4), rng)
}

// retold makes a break's edits, on other squares, in a fresh maze that has had a few of its own.
func (d *curriculum) retold(rng *rand.Rand) (*maze.Level, error) {
	l, err := d.random(rng)
	if err != nil {
		return nil, err
	}
	for _, step := range d.pick(rng).Steps {
		if l, err = problems.Retell(l, step, rng); err != nil {
			return nil, err
		}
	}
	return l, nil
}
