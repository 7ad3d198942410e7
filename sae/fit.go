package sae

import (
	"loupe/internal/ceil"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/sae/internal/vec"
	"loupe/stats"
)

// Fit is how well an autoencoder reconstructs some rows. Intervals are 95%, from
// resampling whole examples.
type Fit struct {
	Rows int
	// FVU is the squared error over the squared distance from the rows' mean, so
	// always answering that mean scores 1.
	FVU stats.Estimate
	// L0 is the mean number of features in a row.
	L0 stats.Estimate
	// Dead is the share of features that fired in none of the rows.
	Dead float64
}

// Measure gives the fit to rows that are independent of each other.
func (s *SAE) Measure(x nn.Matrix) Fit {
	t := newTally(s)
	size := ceil.Div(x.Rows, 256)
	for from := 0; from < x.Rows; from += size {
		rows := vec.Span(x, from, min(from+size, x.Rows))
		t.add(rows, []int{0, rows.Rows})
	}
	return t.fit()
}

// tally gathers what Fit needs, for each example.
type tally struct {
	*SAE
	fired           []bool
	all             moments
	examples        []moments
	errors, entries []float64
}

func newTally(s *SAE) *tally { return &tally{SAE: s, fired: make([]bool, s.Features())} }

// add takes the rows of examples that begin at starts, which ends with their number.
func (t *tally) add(x nn.Matrix, starts []int) {
	decoded, code := t.Reconstruct(x)
	t.compare(decoded, x, code, starts)
}

// compare is add, for rows x that a code has been decoded to stand for.
func (t *tally) compare(decoded, x nn.Matrix, code *Code, starts []int) {
	for _, e := range code.Entries {
		t.fired[e.Index] = true
	}
	t.all.add(x)
	for e, from := range starts[:len(starts)-1] {
		var m moments
		var square float64
		to := starts[e+1]
		m.add(vec.Span(x, from, to))
		for i := from; i < to; i++ {
			for j, v := range decoded.Row(i) {
				d := float64(v - x.Row(i)[j])
				square += d * d
			}
		}
		t.examples, t.errors = append(t.examples, m), append(t.errors, square)
		t.entries = append(t.entries, float64(code.Starts[to]-code.Starts[from]))
	}
}

func (t *tally) fit() Fit {
	rows, scatters := make([]float64, len(t.examples)), make([]float64, len(t.examples))
	for e, m := range t.examples {
		rows[e], scatters[e] = float64(m.n), m.scatter()
		for j := range m.sum {
			d := m.mean(j) - t.all.mean(j)
			scatters[e] += rows[e] * d * d
		}
	}
	dead := 0
	for _, fired := range t.fired {
		if !fired {
			dead++
		}
	}
	return Fit{t.all.n, ratio(t.errors, scatters), ratio(t.entries, rows), float64(dead) / float64(len(t.fired))}
}

// ratio estimates one total over another, resampling their terms in pairs.
func ratio(over, under []float64) stats.Estimate {
	return stats.Ratio(over, under, seeded.Rand(0, 0xb007))
}
