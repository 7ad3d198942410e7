package probes

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"loupe/internal/seeded"
)

// Gain returns how far a scores above b, with a paired interval. They must be scores
// on the same held-out examples, as are those of one scan.
func Gain(a, b Score) (Estimate, error) {
	if a.draws == nil || b.draws == nil || a.resampled != b.resampled {
		return Estimate{}, errors.New("the two scores were not taken on the same held-out examples; take them from one scan")
	}
	return meanGain([]Score{a}, []Score{b}), nil
}

// Mean returns the mean of some scores from one scan.
func Mean(scores []Score) Estimate { return meanDraws(scores).estimate() }

func meanDraws(scores []Score) draws {
	d := make(draws, len(scores[0].draws))
	for _, s := range scores {
		floats.AddScaled(d, 1/float64(len(scores)), s.draws)
	}
	return d
}

// meanGain returns the mean of a less that of b, for scores from one bootstrap.
func meanGain(a, b []Score) Estimate {
	d := meanDraws(a)
	floats.Sub(d, meanDraws(b))
	return d.estimate()
}

// GainOver returns the mean of some scores less that of the same probes in two or more networks that were
// drawn at random, all from one scan. The interval covers the held-out examples, and the luck of that draw.
func GainOver(own []Score, networks [][]Score) Estimate {
	gain, values := meanDraws(own), make([]float64, len(networks))
	for i, scores := range networks {
		d := meanDraws(scores)
		floats.AddScaled(gain, -1/float64(len(networks)), d)
		values[i] = d[0]
	}
	n := float64(len(networks))
	luck := distuv.StudentsT{Sigma: stat.StdDev(values, nil) / math.Sqrt(n), Nu: n - 1, Src: seeded.Spread(0, resampleStream)}
	for i := 1; i < len(gain) && luck.Sigma > 0; i++ {
		gain[i] += luck.Rand()
	}
	return gain.estimate()
}
