package agents

import (
	"context"
	"fmt"

	"loupe/envs"
	"loupe/nn"
	"loupe/stats"
)

// MaxEpisodes is the most that one call plays in a world.
const MaxEpisodes = 1_000_000

// WorldScores sums up one player's episodes in a world.
type WorldScores struct {
	// Success is the share that reach the intended goal, and Steps their mean length, failures included.
	Success, Steps Estimate
	// Ends has, for each goal of the quest, the share that ended there.
	Ends     []Estimate
	Episodes []*Episode
}

// EvaluateWorld plays an episode in each of n levels, and a random walk in the same ones. It needs
// goals, and no planner. The options' Target is the name of a goal, and Exact is not read.
func EvaluateWorld(ctx context.Context, policy *nn.Model, w envs.World, n int, o EvaluateOptions) (q *Quest, own, random WorldScores, err error) {
	if n < 1 || n > MaxEpisodes {
		return nil, own, random, fmt.Errorf("cannot play %d episodes: want 1 to %d", n, MaxEpisodes)
	}
	if q, err = NewQuest(w, o.Target, o.Limit); err != nil {
		return nil, own, random, err
	}
	if _, err = q.Goal(""); err != nil {
		return nil, own, random, fmt.Errorf("%w; or sum its rewards with agents.returns", err)
	}
	play := func(player *nn.Model) (WorldScores, error) {
		episodes, err := q.Play(ctx, player, n, func(i int) (envs.Game, error) { return Start(w, o.Seed, i) }, o, nil)
		if err != nil {
			return WorldScores{}, err
		}
		return q.Score(episodes, o.Seed), nil
	}
	if own, err = play(policy); err != nil {
		return nil, own, random, err
	}
	o.Progress = nil
	random, err = play(nil)
	return q, own, random, err
}

// Score sums up independent episodes.
func (q *Quest) Score(episodes []*Episode, seed uint64) WorldScores {
	steps, ends := make([]float64, len(episodes)), make([]int, len(q.Goals))
	for i, e := range episodes {
		steps[i] = float64(len(e.Actions))
		if end := e.End(); end >= 0 {
			ends[end]++
		}
	}
	s := WorldScores{Steps: stats.Mean(steps, seed), Episodes: episodes}
	for _, count := range ends {
		s.Ends = append(s.Ends, stats.Wilson(count, len(episodes)))
	}
	s.Success = s.Ends[0]
	return s
}

// How far into an episode [Visited] looks: in loupe's own worlds, and in others.
const visitedSteps, longestVisit = 32, 256

// Visited gives n states, each of another level, at a random moment of a policy's play before its end.
// Keep, if set, sees the game at each moment that is chosen, the last of which stands.
func Visited(ctx context.Context, policy *nn.Model, w envs.World, n int, seed uint64, keep func(i int, game envs.Game) error) ([]envs.State, error) {
	rules, states := w.Rules(), make([]envs.State, n)
	horizon := visitedSteps
	if !rules.Actions.IsOwn() {
		horizon = longestVisit
	}
	return states, Play(ctx, policy, rules, n, func(i int) (*Trial, error) {
		game, err := Start(w, seed, i)
		if err != nil {
			return nil, err
		}
		var past *Moment
		visit := func(chosen bool) error {
			if !chosen && !Remembers(policy) {
				return nil
			}
			state, err := game.State()
			if Remembers(policy) {
				past = past.Then(state)
				state = past
			}
			if !chosen || err != nil {
				return err
			}
			states[i] = state
			if keep == nil {
				return nil
			}
			return keep(i, game)
		}
		rng, seen := envs.Chance(seed, "moment", uint64(i)), 1
		return &Trial{Game: game, Rand: rng, After: func(_ envs.Action, _ []float32, over bool) (bool, error) {
			seen++
			if over {
				return true, nil
			}
			return seen == horizon, visit(rng.IntN(seen) == 0)
		}}, visit(true)
	}, nil)
}
