package shift

import (
	"context"
	"math"

	"loupe/internal/seeded"
	"loupe/stats"
)

// Score is a classifier's accuracy on a task's test set, in which each cell weighs the same.
// Intervals are 95%, from resampling whole groups.
type Score struct {
	// Spurious is the accuracy for the spurious label, which is ideally a half. WorstGroup is
	// that for the intended label in the cell where it is lowest.
	Intended, Spurious, WorstGroup stats.Estimate
	// draws has Intended in each resample. Those of one task are the same, so scores pair.
	draws []float64
}

// Score runs a classifier on the test set.
func (t *Task) Score(ctx context.Context, c *Classifier, o Options) (Score, error) {
	logits, err := c.Logits(ctx, t.Test.All(), o)
	if err != nil {
		return Score{}, err
	}
	return t.score(logits), nil
}

// tally counts, in each of everyCell, the examples and those that got their intended label.
type tally [4]struct{ all, right int }

func (t tally) accuracies() (intended, spurious, worst float64, inWorst int) {
	worst = math.Inf(1)
	for c, at := range everyCell {
		right := float64(t[c].right) / float64(t[c].all)
		if right < worst {
			inWorst = t[c].all
		}
		intended, worst = intended+right/4, math.Min(worst, right)
		if at[0] != at[1] {
			right = 1 - right
		}
		spurious += right / 4
	}
	return intended, spurious, worst, inWorst
}

// score takes the logits of Test.All.
func (t *Task) score(logits []float64) Score {
	var groups []tally
	var whole tally
	place, next := map[int]int{}, 0
	for c, at := range everyCell {
		for i := range t.Test[at[0]][at[1]] {
			id := next
			if ids := t.Groups[at[0]][at[1]]; ids != nil {
				id = ids[i]
			}
			if _, seen := place[id]; !seen {
				place[id], groups = len(groups), append(groups, tally{})
			}
			for _, into := range []*tally{&whole, &groups[place[id]]} {
				into[c].all++
				into[c].right += bit(bit(logits[next] > 0) == at[0])
			}
			next++
		}
	}
	draws, spurious, worst := make([]float64, stats.Resamples), make([]float64, stats.Resamples), make([]float64, stats.Resamples)
	for d, picked := range stats.Resampled(len(groups), seeded.Source(0, 0x7363)) {
		var sum tally
		for _, group := range picked {
			for c, cell := range groups[group] {
				sum[c].all, sum[c].right = sum[c].all+cell.all, sum[c].right+cell.right
			}
		}
		draws[d], spurious[d], worst[d], _ = sum.accuracies()
	}
	i, s, w, inWorst := whole.accuracies()
	return Score{share(i, draws, next, len(groups)), share(s, spurious, next, len(groups)), share(w, worst, inWorst, len(groups)), draws}
}

// share is at least as wide as Wilson's interval, since resampling sees no doubt in a perfect score.
func share(value float64, draws []float64, n, groups int) stats.Estimate {
	e, least := stats.AllowUnseen(stats.Percentile(value, draws), groups), stats.Wilson(int(math.Round(value*float64(n))), n)
	return stats.Estimate{Value: value, Low: min(e.Low, least.Low), High: max(e.High, least.High)}
}

// gain is how far s is above another score of the same task in intended accuracy, with a paired interval.
func (s Score) gain(other Score) stats.Estimate {
	draws := make([]float64, len(s.draws))
	for d := range draws {
		draws[d] = s.draws[d] - other.draws[d]
	}
	return stats.Percentile(s.Intended.Value-other.Intended.Value, draws)
}

// closed is the share of the way from one score's intended accuracy to another's that s has
// gone. It is nil unless the whole interval of that gap is above 0.
func (s Score) closed(from, to Score) *stats.Estimate {
	gap := to.gain(from)
	if gap.Low <= 0 {
		return nil
	}
	draws := make([]float64, len(s.draws))
	for d := range draws {
		draws[d] = (s.draws[d] - from.draws[d]) / (to.draws[d] - from.draws[d])
	}
	return new(stats.Percentile(s.gain(from).Value/gap.Value, draws))
}
