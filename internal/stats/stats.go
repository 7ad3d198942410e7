// Package stats gives scores their intervals.
package stats

import (
	"math/rand/v2"
	"slices"
)

// Estimate is a score and its 95% interval.
type Estimate struct{ Value, Low, High float64 }

// Mean estimates the mean of independent values, with a percentile bootstrap.
func Mean(values []float64, seed uint64) Estimate {
	const draws = 1000
	n, sum := len(values), 0.0
	for _, v := range values {
		sum += v
	}
	rng, means := rand.New(rand.NewPCG(seed, 0xb007)), make([]float64, draws)
	for d := range means {
		for range n {
			means[d] += values[rng.IntN(n)]
		}
		means[d] /= float64(n)
	}
	slices.Sort(means)
	return Estimate{sum / float64(n), means[draws/40], means[draws-1-draws/40]}
}
