package agents

import (
	"context"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
)

// Walk is an episode in a maze, kept. Equal states in it are the same pointer.
type Walk struct {
	// States holds the level before each of the Moves, and End the level after the last.
	States  []*maze.Level
	Moves   []envs.Move
	End     *maze.Level
	Reached bool
}

// Games gives the States as games, of which equal ones are the same.
func (w Walk) Games() []envs.Game {
	games, same := make([]envs.Game, len(w.States)), map[*maze.Level]envs.Game{}
	for i, l := range w.States {
		if same[l] == nil {
			same[l] = &maze.Game{Level: l}
		}
		games[i] = same[l]
	}
	return games
}

// Walks plays the episodes that Evaluate would sample, and keeps them.
func Walks(ctx context.Context, policy *nn.Model, levels []*maze.Level, o EvaluateOptions) ([]Walk, error) {
	tasks, err := checkTasks(policy, levels, &o)
	if err != nil {
		return nil, err
	}
	return keep(ctx, policy, tasks, o)
}

// Rollouts is Walks with a square for each level in place of the Target.
// The mouse walks until it stands there or the limit comes, even if the square is out of reach or no square at all.
func Rollouts(ctx context.Context, policy *nn.Model, levels []*maze.Level, goals []envs.Square, o EvaluateOptions) ([]Walk, error) {
	if err := o.check(policy, levels); err != nil {
		return nil, err
	}
	tasks := make([]task, len(levels))
	for i, l := range levels {
		tasks[i] = task{level: l, goal: goals[i]}
	}
	return keep(ctx, policy, tasks, o)
}

func keep(ctx context.Context, policy *nn.Model, tasks []task, o EvaluateOptions) ([]Walk, error) {
	episodes := make([]Walk, len(tasks))
	for i, t := range tasks {
		e, states := &episodes[i], looks{}
		e.End = states.of(t.level)
		tasks[i].visit = func(move envs.Move, to *maze.Level) {
			e.States, e.Moves, e.End = append(e.States, e.End), append(e.Moves, move), states.of(to)
		}
	}
	outcomes, err := sample(ctx, policy, tasks, o)
	if err != nil {
		return nil, err
	}
	for i, outcome := range outcomes {
		episodes[i].Reached = outcome.Success == 1
	}
	return episodes, nil
}
