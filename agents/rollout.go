package agents

import (
	"context"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
)

// Episode is a sampled walk, kept. Equal states in it are the same pointer.
type Episode struct {
	// States holds the level before each of the Moves, and End the level after the last.
	States  []*maze.Level
	Moves   []envs.Move
	End     *maze.Level
	Reached bool
}

// Play samples the episodes that Evaluate would score, and keeps them. It takes no notice of Exact.
func Play(ctx context.Context, policy *nn.Model, levels []*maze.Level, o EvaluateOptions) ([]Episode, error) {
	tasks, err := checkTasks(policy, levels, &o)
	if err != nil {
		return nil, err
	}
	return keep(ctx, policy, tasks, o)
}

// Rollouts is Play with a square for each level in place of the Target. The mouse walks
// until it stands there or the limit comes, even if the square is out of reach or no square at all.
func Rollouts(ctx context.Context, policy *nn.Model, levels []*maze.Level, goals []envs.Square, o EvaluateOptions) ([]Episode, error) {
	if err := o.check(policy, levels); err != nil {
		return nil, err
	}
	tasks := make([]task, len(levels))
	for i, l := range levels {
		tasks[i] = task{level: l, goal: goals[i]}
	}
	return keep(ctx, policy, tasks, o)
}

func keep(ctx context.Context, policy *nn.Model, tasks []task, o EvaluateOptions) ([]Episode, error) {
	episodes := make([]Episode, len(tasks))
	for i, t := range tasks {
		e, states := &episodes[i], looks{}
		e.End = states.of(t.level)
		tasks[i].visit = func(move envs.Move, to view) {
			e.States, e.Moves, e.End = append(e.States, e.End), append(e.Moves, move), states.of(to.state())
		}
	}
	o.Exact = false
	outcomes, err := play(ctx, tasks, o, policyActor(ctx, policy))
	if err != nil {
		return nil, err
	}
	for i, outcome := range outcomes {
		episodes[i].Reached = outcome.Success == 1
	}
	return episodes, nil
}
