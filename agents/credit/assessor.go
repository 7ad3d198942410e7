package credit

import (
	"errors"
	"fmt"
	"slices"

	"loupe/stats"
)

// Rule says how an assessor learns. With e its [Trace] and y the outcome:
//
//	v += Rate (y[t] + Discount v·e[t+1] - v·e[t]) e[t]
//
// At Discount 0 that is the delta rule, and otherwise TD(0).
type Rule struct {
	// Kernel weighs the past by lag. By default only the present counts.
	Kernel   []float64
	Rate     float64
	Discount float64
	// Record keeps the provenance of each weight, which changes nothing else.
	Record bool
}

// Assessor is a linear predictor of one outcome, which learns a step at a time.
// A hidden concept neither counts nor learns, and keeps its weight.
type Assessor struct {
	*Trace
	rate, discount float64
	weights        []float64
	record         *Record
	// now and next hold e[t] and e[t+1] during an update.
	now, next []float64
}

// NewAssessor makes an assessor that sees every concept, with weights of 0.
func NewAssessor(concepts int, rule Rule) (*Assessor, error) {
	trace, err := NewTrace(concepts, rule.Kernel)
	switch {
	case err != nil:
		return nil, err
	case rule.Record && concepts > MaxRecorded:
		return nil, fmt.Errorf("a record holds at most %d concepts, not %d", MaxRecorded, concepts)
	case !(rule.Discount >= 0 && rule.Discount <= 1):
		return nil, fmt.Errorf("the discount must be from 0 to 1, not %g", rule.Discount)
	}
	a := &Assessor{Trace: trace, discount: rule.Discount,
		weights: make([]float64, concepts), now: make([]float64, concepts), next: make([]float64, concepts)}
	if rule.Record {
		a.record = newRecord(concepts)
	}
	return a, a.SetRate(rule.Rate)
}

// Rate gives the rate of learning.
func (a *Assessor) Rate() float64 { return a.rate }

// SetRate changes the rate of learning. At 0, credit assignment is off.
func (a *Assessor) SetRate(rate float64) error {
	if rate < 0 || notFinite(rate) {
		return fmt.Errorf("the rate must be 0 or more, not %g", rate)
	}
	a.rate = rate
	return nil
}

// Discount gives the rule's discount.
func (a *Assessor) Discount() float64 { return a.discount }

// Weights has one for each concept. The caller must not change it.
func (a *Assessor) Weights() []float64 { return a.weights }

// Record gives the provenance of the weights, or nil if the rule keeps none.
func (a *Assessor) Record() *Record { return a.record }

// Clone gives an independent copy.
func (a *Assessor) Clone() *Assessor {
	b := *a
	b.Trace, b.weights, b.now, b.next = a.clone(), slices.Clone(a.weights), slices.Clone(a.now), slices.Clone(a.next)
	if a.record != nil {
		b.record = &Record{a.record.columns, slices.Clone(a.record.entries)}
	}
	return &b
}

// Paint sets a concept's weight by hand.
func (a *Assessor) Paint(concept int, weight float64) {
	if a.record != nil {
		a.record.row(concept)[Hand.column()] += weight - a.weights[concept]
	}
	a.weights[concept] = weight
}

// Predict gives the outcome that it expects at the step last seen.
func (a *Assessor) Predict() float64 {
	a.Eligible(a.now, nil)
	return stats.Dot(a.weights, a.now)
}

// Learn credits an outcome to what has been seen, and returns the surprise: the
// bracket in the [Rule]. next holds the next step's concepts, or is nil at the
// episode's end. An error leaves the weights as they were.
func (a *Assessor) Learn(outcome float64, next []float32) (surprise float64, err error) {
	if notFinite(outcome) {
		return 0, fmt.Errorf("the outcome is %g", outcome)
	}
	clear(a.next)
	if next != nil {
		if err := a.checkStep(next); err != nil {
			return 0, err
		}
		if a.discount > 0 {
			a.Eligible(a.next, next)
		}
	}
	predicted := a.Predict()
	surprise = outcome + a.discount*stats.Dot(a.weights, a.next) - predicted
	// Past 2, a step leaves a larger error on its own example than it found.
	if size := stats.Dot(a.now, a.now); a.rate*size > 2 {
		return 0, fmt.Errorf("learning at rate %g would diverge on concepts this large; scale them down, or use a rate under %.3g",
			a.rate, 1/size)
	}
	if notFinite(float32(surprise)) {
		return 0, errors.New("learning has diverged; lower the rate or the discount")
	}
	if a.record != nil {
		a.record.add(a, outcome, predicted)
	}
	for i, e := range a.now {
		a.weights[i] += a.rate * surprise * e
	}
	return surprise, nil
}

// Concepts describes thoughts: a row for each, one after another.
type Concepts struct {
	Values []float32
	Width  int
}

// Len is the number of thoughts.
func (z Concepts) Len() int { return len(z.Values) / z.Width }

// Row gives the concepts of one thought.
func (z Concepts) Row(thought int) []float32 { return z.Values[thought*z.Width:][:z.Width] }

// Train lives through one episode: at each thought of the walk it sees the
// concepts, and then learns that thought's outcome. If the walk was cut short,
// its last step has no known future, and under a discount it teaches nothing.
func (a *Assessor) Train(z Concepts, outcomes []float32, walk Walk) error {
	if len(outcomes) != z.Len() {
		return fmt.Errorf("there are concepts of %d thoughts, but outcomes of %d", z.Len(), len(outcomes))
	}
	if walk.World != nil {
		if err := walk.World.check(outcomes); err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(walk.Thoughts, func(t int) bool { return t < 0 || t >= z.Len() }); i >= 0 {
		return fmt.Errorf("the walk has thought %d, but there are concepts of only %d; is it from another world?", walk.Thoughts[i], z.Len())
	}
	a.Begin()
	for i, thought := range walk.Thoughts {
		if err := a.See(z.Row(thought)); err != nil {
			return err
		}
		var next []float32
		if i+1 < len(walk.Thoughts) {
			next = z.Row(walk.Thoughts[i+1])
		} else if !walk.Ended && a.discount > 0 {
			break
		}
		if _, err := a.Learn(float64(outcomes[thought]), next); err != nil {
			return err
		}
	}
	return nil
}

// Assess scores each thought by its own concepts: v·(mask * z). The kernel says
// when an outcome comes, and plays no part in what a thought is worth.
func (a *Assessor) Assess(z Concepts) ([]float32, error) {
	if err := a.checkWidth(z.Width); err != nil {
		return nil, err
	}
	weights := slices.Clone(a.weights)
	for i, hidden := range a.hidden {
		if hidden {
			weights[i] = 0
		}
	}
	scores := make([]float32, z.Len())
	for t := range scores {
		var sum float64
		for i, value := range z.Row(t) {
			sum += weights[i] * float64(value)
		}
		if scores[t] = float32(sum); notFinite(scores[t]) {
			return nil, fmt.Errorf("thought %d scores %g; its concepts must be finite", t, scores[t])
		}
	}
	return scores, nil
}

// Valence is how far the score falls when some concepts are ablated together, on
// average over the thoughts in which any of them is active. It is 0 if there are none.
func (a *Assessor) Valence(z Concepts, concepts []int) (float64, error) {
	if err := a.checkWidth(z.Width); err != nil {
		return 0, err
	}
	concepts = slices.Compact(slices.Sorted(slices.Values(concepts)))
	fall, active := 0.0, 0
	for t := range z.Len() {
		row := z.Row(t)
		if !slices.ContainsFunc(concepts, func(i int) bool { return row[i] != 0 }) {
			continue
		}
		active++
		for _, i := range concepts {
			if !a.hidden[i] {
				fall += a.weights[i] * float64(row[i])
			}
		}
	}
	return fall / float64(max(active, 1)), nil
}
