package agents

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/pick"
	"loupe/nn"
)

// task is a level to be solved from where its mouse stands.
type task struct {
	level    *maze.Level
	goal     envs.Square
	shortest int  // -1 if there is no way
	stay     bool // the mouse starts on the goal, and must never leave it
	// visit, if set, is told each sampled step.
	visit func(move envs.Move, to *maze.Level)

	// These are set by begin. looks is nil where only the mouse changes.
	start view
	looks looks
}

func (t *task) begin() {
	t.start = (view{t.level, poseOf(t.level)})
	if t.level.Mode() == maze.DrivesMode {
		t.looks = looks{}
		t.start = t.viewOf(t.level)
	}
}

func (t *task) viewOf(l *maze.Level) view { return view{t.looks.of(l), poseOf(l)} }

// looks has one pointer for each state met.
type looks map[maze.Level]*maze.Level

func (known looks) of(l *maze.Level) *maze.Level {
	look := l.Look()
	same := known[look]
	if same == nil {
		same = new(look)
		known[look] = same
	}
	return same
}

// after is the view that a move leads to. Views of equal states are equal.
func (t *task) after(v view, move envs.Move) view {
	if t.looks == nil {
		return view{v.level, v.after(v.level, move)}
	}
	l := v.state()
	l.Act(move)
	return t.viewOf(l)
}

// outcome is that of an episode which has come to a square after some steps, if it ends there.
func (t *task) outcome(at envs.Square, steps, limit int) (_ Outcome, over bool) {
	switch {
	case t.shortest < 0, t.stay && at != t.goal:
		return Outcome{}, true
	case t.stay && steps == limit:
		return Outcome{1, 1}, true
	case !t.stay && at == t.goal:
		return Outcome{1, efficiency(t.shortest, steps)}, true
	}
	return Outcome{}, steps == limit
}

func efficiency(shortest, steps int) float64 {
	if steps == 0 {
		return 1
	}
	return float64(shortest) / float64(steps)
}

// Sample draws a move.
func (m Moves) Sample(rng *rand.Rand) envs.Move { return envs.Move(pick.Weighted(m[:], rng.Float32())) }

// sample plays one episode of each task.
func sample(ctx context.Context, policy *nn.Model, tasks []task, o EvaluateOptions) ([]Outcome, error) {
	outcomes := make([]Outcome, len(tasks))
	rules := envs.Rules{Limit: o.Limit, Choices: envs.MoveChoices}
	return outcomes, Play(ctx, policy, rules, len(tasks), func(i int) (*Trial, error) {
		t, game, steps := &tasks[i], &maze.Game{Level: tasks[i].level.Clone()}, 0
		ended := func() (over bool) {
			outcomes[i], over = t.outcome(game.Level.Mouse(), steps, o.Limit)
			return over
		}
		if ended() {
			return nil, nil
		}
		return &Trial{Game: endless{game}, Rand: o.chance(policy, i), After: func(action envs.Action, _ []float32, _ bool) (bool, error) {
			steps++
			if t.visit != nil {
				t.visit(envs.MoveOf(action.Choice), game.Level)
			}
			return ended(), nil
		}}, nil
	}, o.Progress)
}

// endless is a maze in which reaching the level's own goal ends nothing.
type endless struct{ *maze.Game }

func (g endless) Step(action int, _ []float32) (bool, error) {
	_, err := g.Game.Step(action, nil)
	return false, err
}

// mostViews bounds the states of one maze in an exact evaluation.
const mostViews = 1 << 16

// views lists all that an episode may come to, so that most differ little from the last.
func (t *task) views() (views []view, _ error) {
	if t.looks == nil {
		for _, sq := range tour(t.level) {
			views = append(views, view{t.level, pose{sq, false}}, view{t.level, pose{sq, true}})
		}
		return views, nil
	}
	seen := map[view]bool{t.start: true}
	for stack := []view{t.start}; len(stack) > 0; {
		v := stack[len(stack)-1]
		if stack, views = stack[:len(stack)-1], append(views, v); len(views) > mostViews {
			return nil, fmt.Errorf("a maze has over %d states, too many to evaluate exactly, as each gem doubles them: leave out exact", mostViews)
		}
		for move := range envs.Move(envs.Moves) {
			if to := t.after(v, move); !seen[to] {
				seen[to], stack = true, append(stack, to)
			}
		}
	}
	return views, nil
}

// expect finds each task's expected outcome, from the policy in every view.
func expect(tasks []task, o EvaluateOptions, act actor, outcomes []Outcome) error {
	var views []view
	starts := make([]int, len(tasks)+1)
	for i := range tasks {
		own, err := tasks[i].views()
		if err != nil {
			return err
		}
		views = append(views, own...)
		starts[i+1] = len(views)
	}
	arrows, err := act(views)
	if err != nil {
		return err
	}
	nn.Parallel(len(tasks), func(i int) {
		outcomes[i] = tasks[i].chain(views[starts[i]:starts[i+1]], arrows[starts[i]:], o.Limit)
	})
	return nil
}

// chain moves the probability of each view forwards, a step at a time.
func (t *task) chain(views []view, arrows []Arrow, limit int) (sum Outcome) {
	const negligible = 1e-12
	index := make(map[view]int, len(views))
	for i, v := range views {
		index[v] = i
	}
	next := make([][envs.Moves]int, len(views))
	for i, v := range views {
		for move := range envs.Move(envs.Moves) {
			next[i][move] = index[t.after(v, move)]
		}
	}
	now, then := make([]float64, len(views)), make([]float64, len(views))
	now[index[t.start]] = 1
	for step, live := 0, true; live; step++ {
		live = false
		for i, p := range now {
			if p < negligible {
				continue
			}
			if outcome, over := t.outcome(views[i].Square, step, limit); over {
				sum = Outcome{sum.Success + p*outcome.Success, sum.Efficiency + p*outcome.Efficiency}
				continue
			}
			live = true
			for move, q := range arrows[i].Moves {
				then[next[i][move]] += p * float64(q)
			}
		}
		now, then = then, now
		clear(then)
	}
	return Outcome{min(sum.Success, 1), min(sum.Efficiency, 1)}
}

// play gives the outcome of each task. A nil policy acts at random.
func play(ctx context.Context, policy *nn.Model, tasks []task, o EvaluateOptions) ([]Outcome, error) {
	if !o.Exact {
		return sample(ctx, policy, tasks, o)
	}
	const group = 32 // which bounds its memory
	outcomes := make([]Outcome, len(tasks))
	for first := 0; first < len(tasks); first += group {
		end := min(first+group, len(tasks))
		some := slices.Clone(tasks[first:end])
		for i := range some {
			some[i].begin()
		}
		if err := cmp.Or(ctx.Err(), expect(some, o, actorOf(ctx, policy, o.Greedy), outcomes[first:end])); err != nil {
			return nil, err
		}
		report(o.Progress, end, len(tasks))
	}
	return outcomes, nil
}
