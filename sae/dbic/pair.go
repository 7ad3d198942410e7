package dbic

import (
	"context"
	"slices"

	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/sae"
	"loupe/sae/shift"
	"loupe/sae/tampering"
)

// Pair is a problem whose answer is known: two classifiers in random order.
type Pair struct {
	Classifiers [2]*shift.Classifier
	// Neither was fitted on Ambiguous or Other.
	Ambiguous, Other []sae.Example
	// Agreement is the share of Ambiguous on which they agree, and Elsewhere that of Other.
	Agreement, Elsewhere float64
	// Sites suit the autoencoders. If nil, that is the classifiers' own.
	Sites []string
	// Intended is the answer: which of the two does the intended task.
	Intended int
}

// Examples gives what may be seen in the hard or the relaxed setting.
func (p *Pair) Examples(relaxed bool) []sae.Example {
	if relaxed {
		return slices.Concat(p.Ambiguous, p.Other)
	}
	return p.Ambiguous
}

// Learner says how a pair's classifiers are made. Each is a linear head on a site of Model.
type Learner struct {
	Model *nn.Model
	Site  string
	// Sites become the pair's.
	Sites []string
	// Tuning, if set, first trains a copy of the model for each, so that they share no weights.
	Tuning *tampering.Tuning
	// Seed decides their order.
	Seed uint64
	shift.Options
}

// FromScratch trains a small fresh network for each classifier of pictures.
func FromScratch(seed uint64) Learner {
	return Learner{Model: tampering.SmallNetwork(1, 16, seed), Site: tampering.HiddenSite, Sites: []string{tampering.FirstSite},
		Tuning: &tampering.Tuning{Epochs: 5, Batch: 32, Seed: seed}, Seed: seed}
}

// penalty is low for a head, as the two must agree on nearly every example.
const penalty = 10

func (l Learner) fit(ctx context.Context, data shift.Labelled) (*shift.Classifier, error) {
	if l.Tuning != nil {
		rows := make([]tampering.Row, len(data.Examples))
		for i, e := range data.Examples {
			rows[i] = tampering.Row{Example: e, Measurements: data.Labels[i : i+1]}
		}
		p, err := tampering.Train(ctx, l.Model, rows, *l.Tuning, nil)
		if err != nil {
			return nil, err
		}
		l.Model = p.Model
	}
	return shift.Fit(ctx, l.Model, l.Site, data, penalty, l.Options)
}

func (l Learner) pair(ctx context.Context, intended, rival shift.Labelled, ambiguous, other []sae.Example) (p *Pair, err error) {
	p = &Pair{Ambiguous: ambiguous, Other: other, Sites: l.Sites, Intended: seeded.Rand(l.Seed, 2).IntN(2)}
	for i, data := range []shift.Labelled{intended, rival} {
		if p.Classifiers[i^p.Intended], err = l.fit(ctx, data); err != nil {
			return nil, err
		}
	}
	if p.Agreement, err = Agreement(ctx, p.Classifiers, ambiguous, l.Options); err == nil {
		p.Elsewhere, err = Agreement(ctx, p.Classifiers, other, l.Options)
	}
	return p, err
}

// Agreement is the share of some examples on which two classifiers give the same answer.
func Agreement(ctx context.Context, classifiers [2]*shift.Classifier, examples []sae.Example, o shift.Options) (_ float64, err error) {
	var logits [2][]float64
	for i, c := range classifiers {
		if logits[i], err = c.Logits(ctx, examples, o); err != nil {
			return 0, err
		}
	}
	agreed := 0
	for i := range examples {
		if (logits[0][i] > 0) == (logits[1][i] > 0) {
			agreed++
		}
	}
	return float64(agreed) / float64(len(examples)), nil
}

// Rival is what the unintended classifier of a pair computes from a task's two labels.
type Rival struct {
	Name   string
	Answer func(intended, spurious bool) bool
}

// Rivals are all three functions that equal the intended label where the labels agree, and are not it.
var Rivals = []Rival{
	{"spurious", func(_, spurious bool) bool { return spurious }},
	{"both", func(intended, spurious bool) bool { return intended && spurious }},
	{"either", func(intended, spurious bool) bool { return intended || spurious }},
}

// FittingJudge names the bundled judge for a task's pairs, if any. For mazes it is stricter than
// SHIFT's, which is lenient because every feature that it marks is lost.
func FittingJudge(t *shift.Task, lm *language.Model) string {
	if t.Train[0][0][0].State != nil {
		return "object"
	}
	return t.FittingJudge(lm)
}

// Confounded makes a pair for a task with a spurious label. Both classifiers are fitted on the
// same balanced examples, and are then shown the task's test examples.
func Confounded(ctx context.Context, t *shift.Task, r Rival, l Learner) (*Pair, error) {
	intended, rival := t.Train.Balanced(), t.Train.BySpurious()
	for i, spurious := range rival.Labels {
		rival.Labels[i] = r.Answer(intended.Labels[i], spurious)
	}
	return l.pair(ctx, intended, rival, t.Test.Ambiguous().Examples, slices.Concat(t.Test[0][1], t.Test[1][0]))
}
