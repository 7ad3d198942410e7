package stats

import (
	"cmp"
	"slices"

	"loupe/internal/seeded"
)

// AUROC is the chance that a positive scores above a negative, with ties counting half.
// It is NaN unless there is a label of each kind. No score may be NaN.
func AUROC(scores []float64, positive []bool, seed uint64) Estimate {
	return GroupedAUROC(scores, positive, nil, seed)
}

// GroupedAUROC is AUROC with an interval that resamples whole groups, each a list of rows. With none, each row is one.
func GroupedAUROC(scores []float64, positive []bool, groups [][]int, seed uint64) Estimate {
	return Percentile(aurocDraws(scores, positive, groups, seed))
}

// AUROCGain is the GroupedAUROC of a less that of b, on the same resamples.
func AUROCGain(a, b []float64, positive []bool, groups [][]int, seed uint64) Estimate {
	value, draws := aurocDraws(a, positive, groups, seed)
	other, others := aurocDraws(b, positive, groups, seed)
	for i := range draws {
		draws[i] -= others[i]
	}
	return Percentile(value-other, draws)
}

// WeightedAUROC gives the AUROC as a function of how often each row counts.
func WeightedAUROC(scores []float64, positive []bool) func(counts []float64) float64 {
	order := make([]int, len(scores))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(scores[a], scores[b]) })
	return func(counts []float64) float64 {
		var wins, positives, negatives, tiedPositives, tiedNegatives float64
		for rank, i := range order {
			if positive[i] {
				tiedPositives += counts[i]
			} else {
				tiedNegatives += counts[i]
			}
			if rank+1 == len(order) || scores[order[rank+1]] != scores[i] {
				wins += tiedPositives * (negatives + tiedNegatives/2)
				positives, negatives, tiedPositives, tiedNegatives = positives+tiedPositives, negatives+tiedNegatives, 0, 0
			}
		}
		return wins / (positives * negatives)
	}
}

func aurocDraws(scores []float64, positive []bool, groups [][]int, seed uint64) (value float64, draws []float64) {
	area, counts := WeightedAUROC(scores, positive), make([]float64, len(scores))
	if groups == nil {
		for row := range scores {
			groups = append(groups, []int{row})
		}
	}
	return Draws(len(groups), seeded.Source(seed, 0xa0c), func(picked []int) float64 {
		clear(counts)
		for _, group := range picked {
			for _, row := range groups[group] {
				counts[row]++
			}
		}
		return area(counts)
	})
}
