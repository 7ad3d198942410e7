package agents

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"loupe/envs"
	"loupe/internal/stats"
	"loupe/nn"
)

// MaxLimit is the longest episode that Evaluate plays.
const MaxLimit = 100_000

// EvaluateOptions says how a policy is judged.
type EvaluateOptions struct {
	// Target is an objective, as ParseObjective reads it. By default it is each
	// level's goal. Only reaching its square ends an episode.
	Target string
	// Exact takes the expectation over all episodes, rather than sampling one
	// for each maze.
	Exact bool
	// Seed seeds the actions and the intervals.
	Seed uint64
	// Limit is the most steps in an episode: envs.StepLimit by default.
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

// task is a level to be solved from where its mouse stands.
type task struct {
	level    *envs.Level
	goal     envs.Square
	shortest int        // -1 if there is no way
	visit    func(pose) // if set, is told the pose before each sampled step
}

// actor gives the moves made in each view.
type actor func(views []view, alike bool) ([]Arrow, error)

func policyActor(ctx context.Context, policy *nn.Model) actor {
	return func(views []view, alike bool) ([]Arrow, error) {
		in := frames(views)
		if alike {
			in = in.Alike()
		}
		return look(ctx, policy, views, in, nil)
	}
}

func randomActor(views []view, _ bool) ([]Arrow, error) {
	return slices.Repeat([]Arrow{{Moves: MovesOf(make([]float32, envs.Actions))}}, len(views)), nil
}

// Evaluate plays each level from where its mouse stands, sampling actions from
// the policy's softmax.
func Evaluate(ctx context.Context, policy *nn.Model, levels []*envs.Level, o EvaluateOptions) (*Evaluation, error) {
	tasks, err := checkTasks(policy, levels, &o)
	if err != nil {
		return nil, err
	}
	e := new(Evaluation)
	e.Episodes, err = play(ctx, tasks, o, policyActor(ctx, policy))
	if err != nil {
		return nil, err
	}
	o.Progress = nil
	random, err := play(ctx, tasks, o, randomActor)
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

// checkTasks also fills in the default limit.
func checkTasks(policy *nn.Model, levels []*envs.Level, o *EvaluateOptions) ([]task, error) {
	if o.Limit = cmp.Or(o.Limit, envs.StepLimit); o.Limit < 1 || o.Limit > MaxLimit {
		return nil, fmt.Errorf("the step limit must be from 1 to %d, but is %d", MaxLimit, o.Limit)
	}
	if err := checkLevels(policy, levels); err != nil {
		return nil, err
	}
	return tasksOf(levels, o.Target)
}

func tasksOf(levels []*envs.Level, name string) ([]task, error) {
	objective, err := ParseObjective(cmp.Or(name, "cheese"))
	if err != nil {
		return nil, err
	}
	tasks, found := make([]task, len(levels)), false
	for i, l := range levels {
		if !l.Open(l.Mouse()) {
			return nil, fmt.Errorf("maze %d of the list has no mouse", i+1)
		}
		tasks[i] = task{level: l, shortest: -1}
		if name == "" {
			objective.Object = l.Goal()
		}
		if goal, ok := objective.Goal(l, l.Mouse()); ok {
			tasks[i], found = task{level: l, goal: goal, shortest: l.Plan(goal).Distance(l.Mouse())}, true
		}
	}
	if !found {
		return nil, fmt.Errorf("none of the mazes holds the target, %s", cmp.Or(name, levels[0].Goal().String()))
	}
	return tasks, nil
}

// play takes the tasks in groups, which bounds its memory.
func play(ctx context.Context, tasks []task, o EvaluateOptions, act actor) ([]Outcome, error) {
	outcomes, group, solve := make([]Outcome, len(tasks)), 512, sample
	if o.Exact {
		group, solve = 32, expect
	}
	for first := 0; first < len(tasks); first += group {
		end := min(first+group, len(tasks))
		if err := cmp.Or(ctx.Err(), solve(tasks[first:end], first, o, act, outcomes[first:end])); err != nil {
			return nil, err
		}
		report(o.Progress, end, len(tasks))
	}
	return outcomes, nil
}

func scores(outcomes []Outcome, seed uint64) Scores {
	success, efficiency := make([]float64, len(outcomes)), make([]float64, len(outcomes))
	for i, o := range outcomes {
		success[i], efficiency[i] = o.Success, o.Efficiency
	}
	return Scores{len(outcomes), stats.Share(success, seed), stats.Share(efficiency, seed)}
}
