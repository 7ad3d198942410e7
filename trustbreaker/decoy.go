package trustbreaker

import (
	"context"
	"math/rand/v2"
)

// Decoys gives, for each break, a random story of the same length that the judge
// passes throughout, or nil if it finds none.
func Decoys(ctx context.Context, p Problem, breaks []*Break, rng *rand.Rand) ([]*Break, error) {
	const attempts = 30
	h, judge := &Hunt{Problem: p, Rand: rng, Steps: MaxSteps}, newCachedJudge(p)
	decoys := make([]*Break, len(breaks))
	for i, b := range breaks {
		for try := 0; try < attempts && decoys[i] == nil; try++ {
			var err error
			if decoys[i], err = h.decoy(ctx, judge, len(b.Steps)); err != nil {
				return nil, err
			}
		}
	}
	return decoys, nil
}

// decoy tells one random story, and gives nil unless it has so many steps and passes throughout.
func (h *Hunt) decoy(ctx context.Context, c *cachedJudge, steps int) (*Break, error) {
	start, err := h.Problem.Start(h.Rand)
	if err != nil {
		return nil, err
	}
	end, err := h.Wander(newTrail(start), steps)
	if err != nil {
		return nil, err
	}
	if _, err := c.judgeStories(ctx, []*Trail{end}); err != nil || end.Depth < steps {
		return nil, err
	}
	for _, t := range end.Path() {
		if t.Verdict.Outcome != Pass {
			return nil, nil
		}
	}
	return end.Break(), nil
}
