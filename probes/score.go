package probes

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/stats"
)

// Estimate is a value with its 95% interval.
type Estimate = stats.Estimate

// Score is a probe's result on held-out rows: its Kind's Metric, averaged over outputs.
type Score struct {
	Estimate
	Outputs []float64 // the metric for each output; for classes, the share of each that is named rightly
	// Bits is the usable information, averaged over outputs: the log loss of the best
	// constant minus the probe's. For a classifier that is a coin. For regression both
	// are Gaussian, which makes it -log2(1 - R²)/2. Information adds its interval.
	Bits         float64
	Information  Estimate
	Rows, Groups int

	draws     draws
	resampled *nn.Matrix // the bootstrap's identity
	ranking   *ranking   // nil for a regression
}

func (s Score) String() string { return s.Brief() }

// Independent random streams drawn from one seed.
const splitStream, resampleStream, controlStream = 1, 2, 4

func random(seed uint64, stream int) *rand.Rand { return rand.New(seeded.Spread(seed, stream)) }

// draws holds a statistic of the sample itself, then of each resample. Draws from
// one bootstrap are paired, so they may be added and subtracted entry by entry.
type draws []float64

func (d draws) estimate() Estimate { return stats.Percentile(d[0], d) }

// bootstrap is a fixed set of resamples of some groups.
type bootstrap struct {
	counts *nn.Matrix // draw, group: how often the group appears
}

// maxBlocks bounds a bootstrap's memory. Further groups share blocks, which are
// still independent of each other.
const maxBlocks = 4096

func newBootstrap(groups int, seed uint64) bootstrap {
	blocks := min(groups, maxBlocks)
	counts := nn.NewMatrix(1+stats.Resamples, blocks)
	b := bootstrap{&counts}
	for i := range blocks {
		b.counts.Data[i] = 1
	}
	for draw, picked := range stats.Resampled(blocks, seeded.Spread(seed, resampleStream)) {
		row := b.counts.Row(1 + draw)
		for _, block := range picked {
			row[block]++
		}
	}
	return b
}

// sums is a few quantities summed over rows.
type sums [4]float32

// apply returns the draws of statistic, a function of terms summed over rows.
// groups numbers each row's group from 0.
func (b bootstrap) apply(groups []int, terms func(row int) sums, statistic func(total sums) float64) draws {
	const width = len(sums{})
	byBlock, totals := nn.NewMatrix(b.counts.Cols, width), nn.NewMatrix(b.counts.Rows, width)
	for row, group := range groups {
		block := byBlock.Row(group % byBlock.Rows)
		for k, v := range terms(row) {
			block[k] += v
		}
	}
	nn.MatMul(totals, *b.counts, byBlock)
	d := make(draws, totals.Rows)
	for i := range d {
		d[i] = statistic(sums(totals.Row(i)))
	}
	return d
}

func (b bootstrap) rSquared(groups []int, predicted, labels []float64) draws {
	mean, spread := stat.PopMeanStdDev(labels, nil)
	return b.apply(groups, func(i int) sums {
		y, e := float32((labels[i]-mean)/spread), float32((labels[i]-predicted[i])/spread)
		return sums{1, y, y * y, e * e}
	}, func(t sums) float64 {
		variation := t[2] - t[1]*t[1]/t[0]
		if variation <= 1e-5*t[2] { // one label, up to rounding
			return math.NaN()
		}
		return 1 - float64(t[3]/variation)
	})
}

// balanced returns the draws of the mean of value, with the two classes counting equally.
func (b bootstrap) balanced(groups []int, logOdds, labels []float64, value func(logOdds float64, positive bool) float64) draws {
	return b.apply(groups, func(i int) sums {
		if labels[i] == 1 {
			return sums{1, float32(value(logOdds[i], true))}
		}
		return sums{0, 0, 1, float32(value(logOdds[i], false))}
	}, func(t sums) float64 { return float64(t[1]/t[0]+t[3]/t[2]) / 2 })
}

func correct(logOdds float64, positive bool) float64 {
	if (logOdds > 0) == positive {
		return 1
	}
	return 0
}

func bitsGained(logOdds float64, positive bool) float64 {
	if positive {
		logOdds = -logOdds
	}
	return 1 - (max(logOdds, 0)+math.Log1p(math.Exp(-math.Abs(logOdds))))/math.Ln2
}

var errOneLabel = errors.New("the held-out rows do not have two different labels, so there is no score; use more, or more varied, data")

func (b bootstrap) newScore(groups []int) Score {
	return Score{Rows: len(groups), Groups: len(slices.Compact(slices.Sorted(slices.Values(groups)))), draws: make(draws, b.counts.Rows), resampled: b.counts}
}

// score compares predictions with labels, both by output and row.
func (b bootstrap) score(kind Kind, groups []int, predicted, labels [][]float64) (Score, error) {
	s := b.newScore(groups)
	if kind.classifies() {
		s.ranking = &ranking{bootstrap: b, groups: groups}
	}
	share, bits := 1/float64(len(labels)), make(draws, b.counts.Rows)
	for i, y := range labels {
		if len(y) == 0 || slices.Min(y) == slices.Max(y) {
			return Score{}, errOneLabel
		}
		var d draws
		if kind.classifies() {
			d = b.balanced(groups, predicted[i], y, correct)
			s.ranking.add(predicted[i], func(row int) bool { return y[row] == 1 })
			floats.AddScaled(bits, share, b.balanced(groups, predicted[i], y, bitsGained))
		} else {
			d = b.rSquared(groups, predicted[i], y)
			for k, r2 := range d {
				bits[k] -= share * math.Log2(max(1-r2, 0x1p-48)) / 2 // float32 holds 24 bits
			}
		}
		s.Outputs = append(s.Outputs, d[0])
		floats.AddScaled(s.draws, share, d)
	}
	s.Estimate, s.Bits, s.Information = s.draws.estimate(), bits[0], bits.estimate()
	if kind.classifies() {
		s.Estimate = stats.AllowUnseen(s.Estimate, s.Groups)
	}
	return s, nil
}
