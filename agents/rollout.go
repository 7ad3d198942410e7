package agents

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"loupe/envs"
	"loupe/nn"
)

// Rollout samples one episode, until the mouse stands on goal or has taken limit
// steps. It gives the level before the first step and after each one. Its draws
// are those of the first episode of Evaluate with the same seed.
func Rollout(ctx context.Context, policy *nn.Model, level *envs.Level, goal envs.Square, limit int, seed uint64) ([]*envs.Level, error) {
	if err := Check(policy, level); err != nil {
		return nil, err
	}
	if !level.Open(level.Mouse()) {
		return nil, errors.New("the maze has no mouse")
	}
	if limit < 1 || limit > MaxLimit {
		return nil, fmt.Errorf("the step limit must be from 1 to %d, but is %d", MaxLimit, limit)
	}
	e := episode{task: task{level: level, goal: goal}, at: poseOf(level), rng: rand.New(rand.NewPCG(seed, 0)),
		known: map[pose]Moves{}, outcome: new(Outcome)}
	states := []*envs.Level{level.Clone()}
	for e.at.Square != goal && e.steps < limit {
		if _, ok := e.known[e.at]; !ok {
			views := []view{{level, e.at}}
			arrows, err := look(ctx, policy, views, frames(views), nil)
			if err != nil {
				return nil, err
			}
			e.known[e.at] = arrows[0].Moves
		}
		e.walk(e.steps + 1)
		states = append(states, view{level, e.at}.state())
	}
	return states, nil
}
