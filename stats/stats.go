// Package stats gives scores their intervals.
package stats

import (
	"fmt"
	"iter"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"loupe/internal/seeded"
)

// Estimate is a score and its 95% interval.
type Estimate struct{ Value, Low, High float64 }

// Brief writes the estimate to two decimal places.
func (e Estimate) Brief() string { return fmt.Sprintf("%.2f [%.2f, %.2f]", e.Value, e.Low, e.High) }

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

// Resamples is how many a bootstrap draws.
const Resamples = 1000

// Resampled yields each resample of n independent items, as their indices. It reuses the list.
// Every bootstrap draws by it.
func Resampled(n int, source rand.Source) iter.Seq2[int, []int] {
	return func(yield func(int, []int) bool) {
		picked := make([]int, n)
		for draw := range Resamples {
			pick(picked, source)
			if !yield(draw, picked) {
				return
			}
		}
	}
}

// pick fills a list with random indices into itself. Calls through the interface would take most of a mean's time.
func pick(picked []int, source rand.Source) {
	n := uint64(len(picked))
	if pcg, ok := source.(*rand.PCG); ok {
		for i := range picked {
			picked[i] = below(n, pcg.Uint64())
		}
		return
	}
	for i := range picked {
		picked[i] = below(n, source.Uint64())
	}
}

// Draws gives a statistic of n independent items, which it is given by index, and then that of each resample.
// A value that is not finite has no draws.
func Draws(n int, source rand.Source, statistic func(picked []int) float64) (value float64, draws []float64) {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	if value = statistic(all); !Finite(value) {
		return value, nil
	}
	for _, picked := range Resampled(n, source) {
		draws = append(draws, statistic(picked))
	}
	return value, draws
}

// Bootstrap estimates such a statistic.
func Bootstrap(n int, source rand.Source, statistic func(picked []int) float64) Estimate {
	return Percentile(Draws(n, source, statistic))
}

// Mean estimates the mean of independent values.
func Mean(values []float64, seed uint64) Estimate {
	return Bootstrap(len(values), seeded.Source(seed, 0xb007), func(picked []int) float64 { return sumAt(values, picked) / float64(len(values)) })
}

// below is the number under n that rand.Uint64N makes of some random bits, but for a bias of n/2⁶⁴.
func below(n, random uint64) int {
	if n&(n-1) == 0 {
		return int(random & (n - 1))
	}
	high, _ := bits.Mul64(random, n)
	return int(high)
}

// Ratio estimates one total over another, resampling their terms in pairs.
func Ratio(over, under []float64, source rand.Source) Estimate {
	return Bootstrap(len(over), source, func(picked []int) float64 { return sumAt(over, picked) / sumAt(under, picked) })
}

func sumAt(values []float64, picked []int) (sum float64) {
	for _, i := range picked {
		sum += values[i]
	}
	return sum
}

// Dot sums the products in order, which for a few values is faster than a vector kernel. b may be the longer.
func Dot[F float32 | float64](a, b []F) (sum F) {
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

// Finite reports whether x is neither NaN nor infinite.
func Finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// Sigmoid turns log odds into a probability.
func Sigmoid(logOdds float64) float64 { return 1 / (1 + math.Exp(-logOdds)) }

// Share is Mean for values from 0 to 1, widened by AllowUnseen.
func Share(values []float64, seed uint64) Estimate {
	return AllowUnseen(Mean(values, seed), len(values))
}

// AllowUnseen widens the interval of a mean of n values from 0 to 1. Resampling cannot see
// an outcome that the sample lacks, so this allows for as many 0s or 1s as one sample in 40 would miss.
func AllowUnseen(e Estimate, n int) Estimate {
	seen := math.Pow(0.025, 1/float64(n))
	return Estimate{e.Value, min(e.Low, e.Value*seen), max(e.High, 1-(1-e.Value)*seen)}
}
