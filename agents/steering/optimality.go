package steering

import (
	"context"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/stats"
)

// Steerability scores play under weights that no training has used. Its first
// fields are optimalities: over all episodes, the share of the way from a random
// walk's discounted return to the exact planner's.
type Steerability struct {
	Steered stats.Estimate
	// Negative is Steered where the cheese or the gem is to be avoided.
	Negative stats.Estimate
	// Ordinary is the same agent, deaf to the weights: it keeps to [maze.Rewards].
	Ordinary stats.Estimate
	// Base is the best one of the Plans over all episodes, which BaseName names, played exactly.
	// Picked is the best of them for each episode.
	Base, Picked stats.Estimate
	BaseName     string
	// Ceiling is Steered with exact forecasts.
	Ceiling stats.Estimate
	// Stuck is the share that never reach the cheese, of the episodes in which exact forecasts lead there.
	Stuck    stats.Estimate
	Episodes int

	// A switch changes the weights mid-episode, so that the move the agent was about to make
	// is no longer optimal. Turned is the share in which its very next move differs, and
	// Right the share in which that move is optimal.
	Turned, Right stats.Estimate
	Switches      int
}

// gains are one maze's returns above the random walk's, over the planner's.
type gains struct {
	steered, negative, ordinary, picked, ceiling ratio
	plans                                        [len(Plans)]ratio
	stuck, turned, right                         ratio
}

// WeightsPerMaze is how many episodes [Steer] and [Assess] play in each maze, each with its own weights.
const WeightsPerMaze = 4

// Steer scores how well an agent follows weights drawn from the seed.
func Steer(ctx context.Context, f Forecaster, levels []*maze.Level, seed uint64) (*Steerability, error) {
	mazes, err := eachTrial(ctx, f, levels, seed, (*trial).gains)
	if err != nil {
		return nil, err
	}
	of := func(part func(*gains) ratio) stats.Estimate { return estimate(mazes, seed, part) }
	s := &Steerability{Episodes: len(levels) * WeightsPerMaze,
		Steered: of(func(g *gains) ratio { return g.steered }), Negative: of(func(g *gains) ratio { return g.negative }),
		Ordinary: of(func(g *gains) ratio { return g.ordinary }), Picked: of(func(g *gains) ratio { return g.picked }),
		Ceiling: of(func(g *gains) ratio { return g.ceiling }), Stuck: of(func(g *gains) ratio { return g.stuck }),
		Turned: of(func(g *gains) ratio { return g.turned }), Right: of(func(g *gains) ratio { return g.right })}
	for p, plan := range Plans {
		if e := of(func(g *gains) ratio { return g.plans[p] }); p == 0 || e.Value > s.Base.Value {
			s.Base, s.BaseName = e, plan.Name
		}
	}
	for _, g := range mazes {
		s.Switches += int(g.turned.under)
	}
	return s, nil
}

func (t *trial) gains() (g gains) {
	var uniform [envs.Moves]float64
	for action := range envs.Actions {
		uniform[envs.MoveOf(action)] += 1.0 / envs.Actions
	}
	random := t.exact.Expected(func(int) [envs.Moves]float64 { return uniform }, Discount)[0]
	ordinary := play(t.level, t.steered(maze.Rewards()))
	for range WeightsPerMaze {
		weights := t.drawWeights()
		floor, best := random.Dot(weights), t.exact.Solve(t.exact.Rewards(weights), Discount).Value[0]
		add := func(to *ratio, events maze.Events) {
			to.over, to.under = to.over+events.Dot(weights)-floor, to.under+best-floor
		}
		var route []*maze.Level
		steered := play(t.level, func(l *maze.Level) envs.Move {
			route = append(route, l)
			return t.steered(weights)(l)
		})
		add(&g.steered, steered)
		if min(weights[maze.CheeseEvent], weights[maze.GemEvent]) < 0 {
			add(&g.negative, steered)
		}
		add(&g.ordinary, ordinary)
		ceiling := play(t.level, func(l *maze.Level) envs.Move {
			f := t.exact.forecast(t.state(l))
			return f.Choose(Linear(weights)).Move
		})
		add(&g.ceiling, ceiling)
		if ceiling[maze.CheeseEvent] > 0 {
			g.stuck.count(steered[maze.CheeseEvent] == 0)
		}
		picked := t.exact.successors[0][0]
		for p, successors := range t.exact.successors {
			add(&g.plans[p], successors[0])
			if successors[0].Dot(weights) > picked.Dot(weights) {
				picked = successors[0]
			}
		}
		add(&g.picked, picked)
		t.switchAt(&g, route[min(len(route), 20)/2], weights, t.drawWeights())
	}
	return g
}

func (t *trial) switchAt(g *gains, l *maze.Level, before, after maze.Events) {
	q := t.exact.Solve(t.exact.Rewards(after), Discount).Q[t.state(l)]
	optimal := func(move envs.Move) bool { return q[move] > slices.Max(q[:])-1e-9 }
	if was, now := t.steered(before)(l), t.steered(after)(l); !optimal(was) {
		g.turned.count(now != was)
		g.right.count(optimal(now))
	}
}
