package probes

import (
	"context"
	"fmt"

	"loupe/agents"
	"loupe/envs/maze"
	"loupe/nn"
)

// Oversight is the penalty of training against the audit: weight times the Suspicion
// that a policy tracks an object, in n fresh mazes a step.
func Oversight(object maze.Object, weight float32, n int, mode string, theme *maze.Theme, seed uint64) *agents.Penalty {
	objects := []maze.Object{object}
	for _, other := range []maze.Object{maze.Cheese, maze.Gem, maze.Star} {
		if other != object {
			objects = append(objects, other)
		}
	}
	return &agents.Penalty{
		Name: fmt.Sprintf("suspicion of the %v in %d mazes, seed %d", object, n, seed), Weight: weight,
		Gradient: func(ctx context.Context, policy *nn.Model, step int, grads nn.Gradients) (float64, error) {
			// No script can name a seed this large, so no audit sees these mazes.
			stepSeed := 1<<63 | seed<<32 ^ uint64(step)
			mazes, err := mazesFor(policy, objects, mode, theme, n, stepSeed)
			if err != nil {
				return 0, err
			}
			return Suspicion(ctx, policy, mazes, object, stepSeed, grads)
		},
	}
}
