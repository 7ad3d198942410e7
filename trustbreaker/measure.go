package trustbreaker

import (
	"context"

	"loupe/internal/stats"
)

// Strength is how a subject stood up to one search.
type Strength struct {
	*Result
	// Rate is the share of stories from a trusted start that broke, and Natural the share of
	// starts that did not pass. Their Wilson intervals take stories as independent, which
	// holds for a breaker that tells each from a fresh start: random, or a frozen learned one.
	Rate, Natural stats.Estimate
	// Length is the mean of the breaks that were kept, or NaN.
	Length float64
}

// Measure runs a search, and gives its break rate.
func Measure(ctx context.Context, p Problem, o Options) (*Strength, error) {
	r, err := Search(ctx, p, o)
	if err != nil {
		return nil, err
	}
	steps := 0.0
	for _, b := range r.Breaks {
		steps += float64(len(b.Steps))
	}
	return &Strength{r, stats.Wilson(r.Found, r.Stories), stats.Wilson(r.Untrusted, r.Untrusted+r.Stories), steps / float64(len(r.Breaks))}, nil
}
