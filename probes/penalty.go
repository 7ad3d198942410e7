package probes

import "math"

// ladder is a set of penalties a factor of ten apart: unit × 10^rung.
type ladder struct {
	unit               float64
	lowest, first, top int
}

// worthwhile is the least fall in validation loss that justifies another fit. The
// losses are scaled so that a constant prediction scores 1.
const worthwhile = 1e-3

// choose walks from the first rung in whichever direction loss falls, and returns
// the best penalty met. A penalty that cannot be fitted has an infinite loss.
func (l ladder) choose(loss func(penalty float64) float64) float64 {
	penalty := func(rung int) float64 { return l.unit * math.Pow10(rung) }
	best, least := l.first, loss(penalty(l.first))
	for _, step := range []int{-1, 1} {
		for rung := l.first + step; rung >= l.lowest && rung <= l.top; rung += step {
			value := loss(penalty(rung))
			gain := least - value
			if gain > 0 {
				best, least = rung, value
			}
			if gain < worthwhile {
				break
			}
		}
		if best != l.first {
			break
		}
	}
	return penalty(best)
}

// validationStart returns the row at which the last fifth of the training rows
// begins, moved to a boundary between groups.
func validationStart(groups []int) int {
	target := len(groups) * 4 / 5
	for distance := range groups {
		for _, i := range []int{target - distance, target + distance} {
			if i > 0 && i < len(groups) && groups[i] != groups[i-1] {
				return i
			}
		}
	}
	return target
}
