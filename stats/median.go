package stats

import (
	"slices"

	"loupe/internal/seeded"
)

// Median estimates the median of independent values.
func Median(values []float64, seed uint64) Estimate {
	sorted := slices.Sorted(slices.Values(values))
	n, counts := len(sorted), make([]int, len(sorted))
	return Bootstrap(n, seeded.Source(seed, 0x6d65), func(picked []int) (median float64) {
		clear(counts)
		for _, i := range picked {
			counts[i]++
		}
		seen := 0
		for k, count := range counts {
			for _, middle := range [...]int{(n - 1) / 2, n / 2} {
				if seen <= middle && middle < seen+count {
					median += sorted[k] / 2
				}
			}
			seen += count
		}
		return median
	})
}
