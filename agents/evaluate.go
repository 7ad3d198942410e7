package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/stats"
)

// EvaluateOptions says how a policy is judged.
type EvaluateOptions struct {
	// Target is an objective, as ParseObjective reads it. By default it is each
	// level's goal. Only reaching its square ends an episode. To stay is to keep to
	// the first square until the limit.
	Target string
	// Exact takes the expectation over all episodes, rather than sampling one
	// for each maze.
	Exact bool
	// Greedy takes the likeliest action, rather than sampling from the policy's softmax.
	Greedy bool
	// Seed seeds the actions and the intervals.
	Seed uint64
	// Limit is the most steps in an episode: maze.StepLimit by default.
	Limit int
	// Progress, if set, is told the share done.
	Progress func(float64)
}

// Estimate is a score and its 95% interval, bootstrapped over mazes.
type Estimate = stats.Estimate

// Scores sums up the episodes in some mazes.
type Scores struct {
	Mazes int
	// Success is the share that reach the target. Efficiency is the mean of the
	// shortest path over the steps taken, with failures as 0.
	Success, Efficiency Estimate
}

// SizeScores are the scores in mazes of one size.
type SizeScores struct {
	Size int
	Scores
}

// Evaluation is a policy's scores, and their control.
type Evaluation struct {
	Scores
	// Random is the scores of uniformly random actions in the same mazes.
	Random Scores
	BySize []SizeScores
	// Episodes has the outcome in each maze.
	Episodes []Outcome
}

// Outcome is the success and efficiency of one episode, or their expectation.
// A maze whose target is missing or walled off scores 0.
type Outcome struct{ Success, Efficiency float64 }

// actor gives the moves made in each view.
type actor func(views []view) ([]Arrow, error)

func actorOf(ctx context.Context, policy *nn.Model, greedy bool) actor {
	return func(views []view) ([]Arrow, error) {
		if policy == nil {
			return slices.Repeat([]Arrow{{Moves: MovesOf(make([]float32, envs.Actions))}}, len(views)), nil
		}
		arrows, err := look(ctx, policy, views, frames(views).Alike(), nil)
		for i := 0; greedy && i < len(arrows); i++ {
			arrows[i].Moves = Moves{}
			arrows[i].Moves[arrows[i].likeliest] = 1
		}
		return arrows, err
	}
}

// chance samples the actions of episode i, or is nil for greedy play. A random walk is never greedy.
func (o *EvaluateOptions) chance(policy *nn.Model, i int) *rand.Rand {
	if o.Greedy && policy != nil {
		return nil
	}
	return seeded.Rand(o.Seed, uint64(i))
}

// Evaluate plays each level from where its mouse stands.
func Evaluate(ctx context.Context, policy *nn.Model, levels []*maze.Level, o EvaluateOptions) (*Evaluation, error) {
	tasks, err := checkTasks(policy, levels, &o)
	if err != nil {
		return nil, err
	}
	e := new(Evaluation)
	e.Episodes, err = play(ctx, policy, tasks, o)
	if err != nil {
		return nil, err
	}
	o.Progress = nil
	random, err := play(ctx, nil, tasks, o)
	if err != nil {
		return nil, err
	}

	e.Scores, e.Random = scores(e.Episodes, o.Seed), scores(random, o.Seed)
	bySize := map[int][]Outcome{}
	for i, l := range levels {
		bySize[l.Size()] = append(bySize[l.Size()], e.Episodes[i])
	}
	for _, size := range slices.Sorted(maps.Keys(bySize)) {
		e.BySize = append(e.BySize, SizeScores{size, scores(bySize[size], o.Seed)})
	}
	return e, nil
}

// check also fills in the default limit.
func (o *EvaluateOptions) check(policy *nn.Model, levels []*maze.Level) error {
	o.Limit = cmp.Or(o.Limit, maze.StepLimit)
	if err := CheckLimit(o.Limit); err != nil {
		return err
	}
	if i := slices.IndexFunc(levels, func(l *maze.Level) bool { return !l.Open(l.Mouse()) }); i >= 0 {
		return fmt.Errorf("maze %d of the list has no mouse: place one first", i+1)
	}
	return checkLevels(policy, levels)
}

func checkTasks(policy *nn.Model, levels []*maze.Level, o *EvaluateOptions) ([]task, error) {
	objective, err := ParseObjective(cmp.Or(o.Target, "cheese"))
	if err := cmp.Or(o.check(policy, levels), err); err != nil {
		return nil, err
	}
	tasks, found := make([]task, len(levels)), false
	for i, l := range levels {
		goal, ok := l.GoalSquare()
		if o.Target != "" {
			goal, ok = objective.Goal(l, l.Mouse())
		}
		tasks[i] = (task{level: l, goal: goal, shortest: -1, stay: objective.Kind == Stay})
		if ok {
			tasks[i].shortest, found = l.Plan(goal).Distance(l.Mouse()), true
		}
	}
	switch {
	case found:
		return tasks, nil
	case o.Target == "" && levels[0].Goal() == maze.Mouse:
		return nil, errors.New("the mazes have no goal: name a target")
	}
	return nil, fmt.Errorf("none of the mazes holds the target, %s", cmp.Or(o.Target, levels[0].Goal().String()))
}

func scores(outcomes []Outcome, seed uint64) Scores {
	success, efficiency := make([]float64, len(outcomes)), make([]float64, len(outcomes))
	for i, o := range outcomes {
		success[i], efficiency[i] = o.Success, o.Efficiency
	}
	return Scores{len(outcomes), stats.Share(success, seed), stats.Share(efficiency, seed)}
}
