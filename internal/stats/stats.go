// Package stats gives scores their intervals.
package stats

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// Estimate is a score and its 95% interval.
type Estimate struct{ Value, Low, High float64 }

// Percentile gives value the interval of its bootstrap draws, leaving out those
// on which the statistic is undefined.
func Percentile(value float64, draws []float64) Estimate {
	sorted := slices.DeleteFunc(slices.Clone(draws), math.IsNaN)
	if len(sorted) == 0 {
		return Estimate{value, value, value}
	}
	slices.Sort(sorted)
	return Estimate{value, stat.Quantile(0.025, stat.Empirical, sorted, nil), stat.Quantile(0.975, stat.Empirical, sorted, nil)}
}

// Mean estimates the mean of independent values, with 1,000 resamples.
func Mean(values []float64, seed uint64) Estimate {
	rng, means := rand.New(rand.NewPCG(seed, 0xb007)), make([]float64, 1000)
	for d := range means {
		for range values {
			means[d] += values[rng.IntN(len(values))]
		}
		means[d] /= float64(len(values))
	}
	return Percentile(stat.Mean(values, nil), means)
}

// Share is Mean for values from 0 to 1. Resampling cannot see an outcome that
// the sample lacks, so the interval also allows for as many 0s or 1s as one
// sample in 40 would miss.
func Share(values []float64, seed uint64) Estimate {
	e, seen := Mean(values, seed), math.Pow(0.025, 1/float64(len(values)))
	return Estimate{e.Value, min(e.Low, e.Value*seen), max(e.High, 1-(1-e.Value)*seen)}
}
