package probes

import (
	"fmt"
	"math"
	"slices"

	"loupe/internal/split"
)

// Kind is a family of probes.
type Kind string

// The kinds of probe. Ridge is scored by R², and logistic regression by balanced accuracy.
const (
	// Full is ridge regression from the flattened activations.
	Full Kind = "full"
	// Sparse is Full on the K features with the highest F statistic for each output.
	Sparse Kind = "sparse"
	// Conv is logistic regression from the channel vector at one place in a map.
	Conv Kind = "conv"
	// Logistic is logistic regression from the flattened activations. It needs
	// labels of 0 and 1, or classes, so it is for Fit and not for Scan.
	Logistic Kind = "logistic"
)

// Defaults and limits.
const (
	DefaultHoldout = 0.2
	DefaultK       = 1000

	// MinGroups is the fewest groups of rows that can be split.
	MinGroups = split.FewestToSplit
	// MaxLogisticFeatures bounds the Hessian of a logistic probe.
	MaxLogisticFeatures = 4096
)

// Spec says how to fit a probe.
type Spec struct {
	Kind Kind // default Full
	// K keeps the K features (for Conv, channels) with the highest F statistic.
	// The default is DefaultK for Sparse and all for other kinds.
	K int
	// Channels, if given, are the only channels seen; at a flat site, the only features.
	Channels []int
	// Penalty multiplies |w|² on standardised features: scikit-learn's alpha for
	// ridge, and 1/C for logistic regression. By default it is chosen on training rows.
	Penalty float64
	// NoClip leaves new values unclipped, as scikit-learn's StandardScaler does. At a
	// ReLU site, one nearly dead unit can then ruin a score.
	NoClip bool
}

func (k Kind) classifies() bool { return k == Conv || k == Logistic }

// Metric names the score of this kind of probe.
func (k Kind) Metric() string {
	if k.classifies() {
		return "balanced accuracy"
	}
	return "R²"
}

// Chance is the score of a probe of this kind that has learnt nothing.
func (k Kind) Chance() float64 {
	if k.classifies() {
		return 0.5
	}
	return 0
}

func (k Kind) check() error {
	if !slices.Contains([]Kind{Full, Sparse, Conv, Logistic}, k) {
		return fmt.Errorf("unknown kind of probe %.40q; want full, sparse, conv or logistic", k)
	}
	return nil
}

// resolved checks s and fills in its defaults.
func (s Spec) resolved() (Spec, error) {
	if s.Kind == "" {
		s.Kind = Full
	}
	switch {
	case s.K < 0:
		return s, fmt.Errorf("k is %d; want at least 1", s.K)
	case !(s.Penalty >= 0 && s.Penalty <= math.MaxFloat32):
		return s, fmt.Errorf("penalty is %g; want a positive number, or none to have it chosen", s.Penalty)
	case s.Kind == Sparse && s.K == 0:
		s.K = DefaultK
	case s.Kind == Full && s.K > 0:
		s.Kind = Sparse
	}
	s.Channels = slices.Compact(slices.Sorted(slices.Values(s.Channels)))
	return s, s.Kind.check()
}

// fits checks a resolved spec against the activations that the probe will read.
func (s Spec) fits(l layout) error {
	for _, c := range s.Channels {
		if c < 0 || c >= l.channels() {
			return fmt.Errorf("there is no channel %d; want 0 to %d", c, l.channels()-1)
		}
	}
	if n := s.width(l); s.Kind.classifies() && n > MaxLogisticFeatures {
		return fmt.Errorf("a logistic probe takes at most %d features, not %d; set k or channels", MaxLogisticFeatures, n)
	}
	return nil
}

// width is the number of features that one output of the probe reads.
func (s Spec) width(l layout) int {
	n := l.features()
	if len(s.Channels) > 0 {
		n = n / l.channels() * len(s.Channels)
	}
	if s.K > 0 {
		n = min(n, s.K)
	}
	return n
}
