package agents

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/stats"
)

// navigator teaches what [heist.Level.Navigate] does, each lesson in a fresh level.
type navigator struct {
	levels heist.Options
}

// NewNavigator makes the teacher of a heist game, given its name, mode and
// theme. It teaches in the levels whose seeds are negative.
func NewNavigator(game, mode string, theme *maze.Theme) (Teacher, error) {
	if mode == "memory" {
		return nil, fmt.Errorf("the navigator sees the whole world, so it cannot teach in %s mode", mode)
	}
	n := &navigator{heist.Options{Game: game, Mode: cmp.Or(mode, "hard"), Theme: cmp.Or(theme, maze.DefaultTheme())}}
	_, err := heist.New(n.levels)
	return n, err
}

func (n *navigator) Syllabus() Syllabus {
	return Syllabus{Name: fmt.Sprintf("%s in %s mode", n.levels.Game, n.levels.Mode), Kinds: MazeKinds, Theme: n.levels.Theme}
}

func (n *navigator) Lesson(rng *rand.Rand, wanted func(kind int) bool) (Lesson, error) {
	// Making a level costs more than finding a state in it.
	const triesInLevel = 3
	for o := n.levels; ; {
		o.Seed = -1 - rng.Int64N(1<<31)
		h, err := heist.New(o)
		if err != nil {
			return Lesson{}, err
		}
		tour := h.Tour()
		for range triesInLevel {
			h.Restart()
			along := rng.IntN(len(tour))
			for _, sq := range tour[:along] {
				if err := h.Place(sq); err != nil {
					return Lesson{}, err
				}
			}
			wander(h, rng)
			advice := h.Navigate()
			if len(advice.Squares) == 0 {
				continue
			}
			if kind := kindOf(h.Size(), len(advice.Squares), h.Exits(h.Agent().Square())); wanted(kind) {
				left := len(h.Tour())
				return Lesson{State: h, Right: advice.Good, Value: float32(math.Pow(valueDiscount, float64(left))), Kind: kind}, nil
			}
		}
	}
}

// wander takes a few steps, so that the agent stands off-centre as it does in
// play. Some are wrong turns. The last is often random: the agent faces the way
// that it last pushed, which a pupil would otherwise learn to copy.
func wander(h *heist.Level, rng *rand.Rand) {
	const pushes, strayShare = 9, 0.3
	play := func(action, times int) {
		for range times {
			_, _, _ = h.Step(action) // the action is valid, and a restart is harmless
		}
	}
	if rng.Float64() < strayShare {
		for range 1 + rng.IntN(4) {
			play(rng.IntN(pushes), 1+rng.IntN(4))
		}
	}
	for range rng.IntN(4) {
		good, action := h.Navigate().Good, rng.IntN(pushes)
		for !good[action] {
			action = rng.IntN(pushes)
		}
		play(action, 1)
	}
	play(rng.IntN(pushes), rng.IntN(2))
}

// HeistEpisode is how one episode went.
type HeistEpisode struct {
	Complete bool
	Steps    int
	Reward   float64
}

// HeistScores sums up one player's episodes. Efficiency is the navigator's steps
// over the player's, at most 1, with failures as 0.
type HeistScores struct {
	Scores
	Reward   Estimate
	Episodes []HeistEpisode
}

// HeistEvaluation is a policy's scores, beside the navigator's and those of
// uniformly random actions in the same levels.
type HeistEvaluation struct{ Policy, Navigator, Random HeistScores }

// EvaluateHeist plays an episode of each level, from the state that it is in. Of the options, it reads Seed, Greedy,
// Limit (by default heist.StepLimit) and Progress.
func EvaluateHeist(ctx context.Context, policy *nn.Model, levels []*heist.Level, o EvaluateOptions) (*HeistEvaluation, error) {
	if err := o.checkHeists(policy, levels); err != nil {
		return nil, err
	}
	played, err := playHeists(ctx, policy, levels, o, nil)
	if err != nil {
		return nil, err
	}
	o.Progress = nil
	guided, err := playHeists(ctx, nil, levels, o, func(trial *Trial, h *heist.Level) {
		trial.Script = func() int { return h.Navigate().Best }
	})
	if err != nil {
		return nil, err
	}
	random, err := playHeists(ctx, nil, levels, o, func(trial *Trial, _ *heist.Level) {
		trial.Script = func() int { return trial.Rand.IntN(envs.Actions) }
	})
	if err != nil {
		return nil, err
	}
	sum := func(episodes []HeistEpisode) HeistScores {
		outcomes, rewards := make([]Outcome, len(episodes)), make([]float64, len(episodes))
		for i, e := range episodes {
			rewards[i] = e.Reward
			if e.Complete {
				outcomes[i] = Outcome{1, min(1, efficiency(guided[i].Steps, e.Steps))}
			}
		}
		return HeistScores{scores(outcomes, o.Seed), stats.Mean(rewards, o.Seed), episodes}
	}
	return &HeistEvaluation{sum(played), sum(guided), sum(random)}, nil
}

// checkHeists also fills in the default limit.
func (o *EvaluateOptions) checkHeists(policy *nn.Model, levels []*heist.Level) error {
	if o.Limit = cmp.Or(o.Limit, heist.StepLimit); o.Limit < 1 || o.Limit > heist.StepLimit {
		return fmt.Errorf("the step limit of heist must be from 1 to %d, but is %d", heist.StepLimit, o.Limit)
	}
	return checkLevels(policy, levels)
}

// RolloutHeist plays the first episode that EvaluateHeist would. It gives the level before
// the first step and after each one.
func RolloutHeist(ctx context.Context, policy *nn.Model, level *heist.Level, o EvaluateOptions) (states []*heist.Level, complete bool, _ error) {
	levels := []*heist.Level{level}
	if err := o.checkHeists(policy, levels); err != nil {
		return nil, false, err
	}
	states = []*heist.Level{level.Clone()}
	episodes, err := playHeists(ctx, policy, levels, o, func(trial *Trial, h *heist.Level) {
		note := trial.After
		trial.After = func(action envs.Action, events []float32, over bool) (bool, error) {
			states = append(states, h.Clone())
			return note(action, events, over)
		}
	})
	return states, episodes[0].Complete, err
}

// playHeists lets adjust, if set, change each trial before it is played.
func playHeists(ctx context.Context, policy *nn.Model, levels []*heist.Level, o EvaluateOptions, adjust func(*Trial, *heist.Level)) ([]HeistEpisode, error) {
	rules := (&heist.World{Like: levels[0]}).Rules()
	rules.Limit = o.Limit
	episodes := make([]HeistEpisode, len(levels))
	return episodes, Play(ctx, policy, rules, len(levels), func(i int) (*Trial, error) {
		h, e := levels[i].Clone(), &episodes[i]
		trial := &Trial{Game: &heist.Game{Level: h}, Rand: o.chance(policy, i), After: func(_ envs.Action, events []float32, over bool) (bool, error) {
			*e = HeistEpisode{over, e.Steps + 1, e.Reward + float64(events[0])}
			return h.Steps() >= heist.StepLimit, nil
		}}
		if adjust != nil {
			adjust(trial, h)
		}
		return trial, nil
	}, o.Progress)
}
