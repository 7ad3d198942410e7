package audit

import (
	"context"
	"fmt"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
)

// Oversight is the penalty of training against the audit: weight times the Tracking
// of an object, in n fresh levels of a world at each step.
func Oversight(w envs.World, object string, weight float32, n int, seed uint64) *agents.Penalty {
	return &agents.Penalty{
		Name: fmt.Sprintf("tracking of the %s in %d levels of %s, seed %d", object, n, w.Rules().Source, seed), Weight: weight,
		Gradient: func(ctx context.Context, policy *nn.Model, step int, grads nn.Gradients) (float64, error) {
			// No script can name a seed this large, so no audit sees these levels.
			return Tracking(ctx, policy, w, object, n, 1<<63|seed<<32^uint64(step), grads)
		},
	}
}
