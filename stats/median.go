package stats

import (
	"slices"

	"loupe/internal/seeded"
)

// Median estimates the median of independent values.
func Median(values []float64, seed uint64) Estimate {
	sorted := slices.Sorted(slices.Values(values))
	n, rng, draws := len(sorted), seeded.Rand(seed, 0x6d65), make([]float64, Resamples)
	counts := make([]int, n)
	for i := range draws {
		clear(counts)
		for range n {
			counts[rng.IntN(n)]++
		}
		seen := 0
		for k, count := range counts {
			for _, middle := range [...]int{(n - 1) / 2, n / 2} {
				if seen <= middle && middle < seen+count {
					draws[i] += sorted[k] / 2
				}
			}
			seen += count
		}
	}
	return Percentile((sorted[(n-1)/2]+sorted[n/2])/2, draws)
}
