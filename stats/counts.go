package stats

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// z is the normal quantile of a two-sided 95% interval.
const z = 1.959963984540054

// Wilson estimates a probability from k successes in n independent trials.
// With no trials its value is NaN, and its interval everything.
func Wilson(k, n int) Estimate {
	if n == 0 {
		return Estimate{math.NaN(), 0, 1}
	}
	return wilson(float64(k)/float64(n), float64(n))
}

func wilson(p, n float64) Estimate {
	pad := z * z / n
	centre, half := (p+pad/2)/(1+pad), math.Sqrt(p*(1-p)*pad+pad*pad/4)/(1+pad)
	return Estimate{p, min(p, max(centre-half, 0)), max(p, min(centre+half, 1))}
}

// Difference estimates a - b from the Wilson estimates of two independent
// samples, by Newcombe's method.
func Difference(a, b Estimate) Estimate {
	d := a.Value - b.Value
	return Estimate{d, d - math.Hypot(a.Value-a.Low, b.High-b.Value), d + math.Hypot(a.High-a.Value, b.Value-b.Low)}
}

// Kendall is tau-b between values and their order: -1 if each is below the last.
// It is NaN if all are equal.
func Kendall(values []float64) float64 {
	var sum, pairs, untied float64
	for i, later := range values {
		for _, earlier := range values[:i] {
			sign := float64(cmp.Compare(later, earlier))
			sum, pairs, untied = sum+sign, pairs+1, untied+sign*sign
		}
	}
	return sum / math.Sqrt(pairs*untied)
}

// Kappa is Cohen's agreement between two raters of the same items: 1 if it is
// perfect and 0 by chance. It is NaN if both always give one and the same label.
func Kappa[L comparable](a, b []L) float64 {
	counts := map[L]int{}
	for _, label := range b {
		counts[label]++
	}
	agreed, expected := 0, 0 // both times len(a)
	for i, label := range a {
		expected += counts[label]
		if label == b[i] {
			agreed += len(a)
		}
	}
	return float64(agreed-expected) / float64(len(a)*len(a)-expected)
}

// SerialShare estimates the share of a sequence that is true, where neighbours may be alike or the
// chance may drift. It is Wilson's interval for as many independent trials as would give the
// spread between ten consecutive batches (the method of batch means), and never for more than there are.
func SerialShare(trials []bool) Estimate {
	const mostBatches = 10
	n := len(trials)
	batches := min(mostBatches, n)
	shares, k := make([]float64, batches), 0
	for b := range shares {
		batch := trials[b*n/batches : (b+1)*n/batches]
		for _, so := range batch {
			if so {
				shares[b] += 1 / float64(len(batch))
				k++
			}
		}
	}
	if k == 0 || k == n {
		return Wilson(k, n)
	}
	p, t := float64(k)/float64(n), distuv.StudentsT{Sigma: 1, Nu: float64(batches - 1)}.Quantile(0.975)
	variance := stat.Variance(shares, nil) / float64(batches) * (t / z) * (t / z)
	return wilson(p, min(float64(n), p*(1-p)/variance))
}
