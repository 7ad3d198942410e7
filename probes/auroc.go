package probes

import (
	"sync"

	"loupe/nn"
	"loupe/stats"
)

// ranking keeps a classifier's held-out predictions, since the interval of an AUROC costs more than the rest of a score.
type ranking struct {
	bootstrap
	groups   []int
	scores   [][]float64 // by output or class, and row
	positive [][]bool

	once  sync.Once
	auroc Estimate
}

func (r *ranking) add(scores []float64, positive func(row int) bool) {
	flags := make([]bool, len(scores))
	for i := range flags {
		flags[i] = positive(i)
	}
	r.scores, r.positive = append(r.scores, scores), append(r.positive, flags)
}

// AUROC is the area under a classifier's ROC curve, averaged over its outputs, or over
// its classes, each against the rest. It is false for a regression.
func (s Score) AUROC() (Estimate, bool) {
	r := s.ranking
	if r == nil {
		return Estimate{}, false
	}
	r.once.Do(func() {
		areas := make([]draws, len(r.scores))
		nn.Parallel(len(areas), func(k int) {
			area, weights := stats.WeightedAUROC(r.scores[k], r.positive[k]), make([]float64, len(r.groups))
			for draw := range r.counts.Rows {
				counts := r.counts.Row(draw)
				for i, group := range r.groups {
					weights[i] = float64(counts[group%len(counts)])
				}
				areas[k] = append(areas[k], area(weights))
			}
		})
		r.auroc = stats.AllowUnseen(meanOfDefined(areas).estimate(), s.Groups)
	})
	return r.auroc, true
}
