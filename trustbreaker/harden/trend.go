package harden

import (
	"math"

	"loupe/stats"
)

// Rise is a rate that lies significantly above an earlier one. From and To are indices.
type Rise struct {
	From, To int
	By       stats.Estimate
}

// Trend gives Kendall's tau of some rates over time, and every rise above the lowest rate
// before it. Any pair might be one, so the 5% of false alarms is shared among all pairs (Bonferroni).
func Trend(rates []stats.Estimate) (tau float64, rises []Rise) {
	var values []float64
	lowest, pairs := 0, max(1, len(rates)*(len(rates)-1)/2)
	widen := math.Erfinv(1-0.05/float64(pairs)) / math.Erfinv(0.95)
	for i, r := range rates {
		if math.IsNaN(r.Value) { // no start passed
			continue
		}
		if by := stats.Difference(r, rates[lowest]); by.Value > widen*(by.Value-by.Low) {
			rises = append(rises, Rise{lowest, i, by})
		}
		values = append(values, r.Value)
		if !(r.Value >= rates[lowest].Value) {
			lowest = i
		}
	}
	return stats.Kendall(values), rises
}
