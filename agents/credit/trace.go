package credit

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	// MaxConcepts is the most concepts in a step.
	MaxConcepts = 1 << 20
	// MaxLag is the furthest back that a kernel reaches, in steps.
	MaxLag = 10_000
	// maxRemembered bounds lags times concepts, at 256 MB.
	maxRemembered = 1 << 26
)

// Trace says what may get the credit at each step of an episode. With z the concepts:
//
//	e[t] = mask * sum over j of kernel[j] z[t-j]
type Trace struct {
	kernel []float64
	hidden []bool
	// past is a ring of the latest concepts: step t is at t % len(kernel).
	past [][]float32
	seen int
}

// NewTrace makes a trace that hides nothing. The kernel weighs the past by lag;
// without one only the present counts.
func NewTrace(concepts int, kernel []float64) (*Trace, error) {
	if kernel = slices.Clone(kernel); len(kernel) == 0 {
		kernel = []float64{1}
	}
	switch lags := len(kernel); {
	case concepts < 1 || concepts > MaxConcepts:
		return nil, fmt.Errorf("an assessor reads from 1 to %d concepts, not %d", MaxConcepts, concepts)
	case lags > MaxLag+1:
		return nil, fmt.Errorf("a kernel reaches at most %d steps back, not %d", MaxLag, lags-1)
	case lags*concepts > maxRemembered:
		return nil, fmt.Errorf("%d steps of %d concepts are too many to remember; the limit is %d values", lags, concepts, maxRemembered)
	case slices.ContainsFunc(kernel, notFinite):
		return nil, errors.New("the kernel must be finite")
	}
	return &Trace{kernel: kernel, hidden: make([]bool, concepts), past: make([][]float32, len(kernel))}, nil
}

func notFinite[T float32 | float64](v T) bool { return math.IsNaN(float64(v - v)) }

func (t *Trace) clone() *Trace {
	c := &Trace{kernel: t.kernel, hidden: slices.Clone(t.hidden), past: make([][]float32, len(t.past)), seen: t.seen}
	for i, z := range t.past {
		c.past[i] = slices.Clone(z)
	}
	return c
}

// Concepts is the number of concepts in a step, hidden ones included.
func (t *Trace) Concepts() int { return len(t.hidden) }

// Hide masks a concept, or unmasks it.
func (t *Trace) Hide(concept int, hidden bool) { t.hidden[concept] = hidden }

// Hidden reports whether a concept is masked.
func (t *Trace) Hidden(concept int) bool { return t.hidden[concept] }

// Begin starts an episode: nothing seen before it can get credit.
func (t *Trace) Begin() { t.seen = 0 }

// See takes in the concepts of the next step.
func (t *Trace) See(z []float32) error {
	if err := t.checkStep(z); err != nil {
		return err
	}
	slot := &t.past[t.seen%len(t.past)]
	*slot = append((*slot)[:0], z...)
	t.seen++
	return nil
}

func (t *Trace) checkWidth(width int) error {
	if width != t.Concepts() {
		return fmt.Errorf("the assessor reads %d concepts, not %d", t.Concepts(), width)
	}
	return nil
}

func (t *Trace) checkStep(z []float32) error {
	if i := slices.IndexFunc(z, notFinite); i >= 0 {
		return fmt.Errorf("concept %d is %g", i, z[i])
	}
	return t.checkWidth(len(z))
}

// Eligible writes e for the step last seen or, if next holds concepts, for the
// step that would follow it with those.
func (t *Trace) Eligible(e []float64, next []float32) {
	clear(e)
	step := t.seen - 1
	if next != nil {
		step++
	}
	for lag, k := range t.kernel[:min(len(t.kernel), step+1)] {
		if k == 0 {
			continue
		}
		z := t.past[(step-lag)%len(t.past)]
		if lag == 0 && next != nil {
			z = next
		}
		for i, value := range z {
			if !t.hidden[i] {
				e[i] += k * float64(value)
			}
		}
	}
}
