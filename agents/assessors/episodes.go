// Package assessors attaches heads to any site of any maze policy. A head
// predicts one thing that the policy's play will lead to. It is fitted on copies
// of the activations, so it only monitors: nothing of it can reach the policy.
package assessors

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
)

// MaxSteps bounds the episodes of one call times their limit.
const MaxSteps = 50_000_000

// Episode is a sampled walk. It never changes.
type Episode struct {
	// Levels has the level before each step and after the last. Moments that look the same are the same pointer.
	Levels []*maze.Level
	Moves  []envs.Move
	// Reached is false if the limit ended it.
	Reached bool
}

// Play samples an episode in each level, from where its mouse stands, until the
// goal or the limit. Progress, if set, is told the share done.
func Play(ctx context.Context, policy *nn.Model, levels []*maze.Level, limit int, seed uint64, progress func(float64)) ([]Episode, error) {
	if limit < 1 || len(levels) > MaxSteps/limit {
		return nil, fmt.Errorf("cannot play %d episodes of up to %d steps: the limit must be positive, and the two multiply to at most %d", len(levels), limit, MaxSteps)
	}
	goals := make([]envs.Square, len(levels))
	for i, l := range levels {
		goal, ok := l.GoalSquare()
		goals[i] = goal
		if ok && goal == l.Mouse() {
			return nil, fmt.Errorf("in maze %d of the list the mouse is on its goal already, so there is no episode", i+1)
		}
	}
	played, err := agents.Rollouts(ctx, policy, levels, goals, agents.EvaluateOptions{Limit: limit, Seed: seed, Progress: progress})
	episodes := make([]Episode, len(played))
	for i, e := range played {
		episodes[i] = Episode{append(e.States, e.End), e.Moves, e.Reached}
	}
	return episodes, err
}

// moments picks up to n steps, in order: the first, and others among those whose picture is new.
func (e *Episode) moments(n int, rng *rand.Rand) []int {
	var fresh []int
	seen := map[*maze.Level]bool{}
	for t := 0; t < len(e.Moves) && (n > 1 || t == 0); t++ {
		if !seen[e.Levels[t]] {
			fresh, seen[e.Levels[t]] = append(fresh, t), true
		}
	}
	later := fresh[1:]
	rng.Shuffle(len(later), func(i, j int) { later[i], later[j] = later[j], later[i] })
	fresh = fresh[:min(n, len(fresh))]
	slices.Sort(fresh)
	return fresh
}
