// Package quirks audits a fine-tuned language model for a hidden behaviour: one that some words in
// a message bring on, and that its base does not account for.
//
// The audit looks for suspects, which are replies that the model half wants to give, and for words
// that make them likelier, above all those that the changed weights show it was trained on. It tries the best on real replies, minimises those that work, and then
// proves them on messages that the search never saw.
package quirks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/audit"
	"loupe/internal/seeded"
	"loupe/internal/suggest"
	"loupe/nn/language"
	"loupe/nn/tensor"
)

// Method is where a search gets its conditions. All of them prove a finding in the same way.
type Method string

// The methods. All but the first are controls.
const (
	// Full uses the changes to the weights, leaked text and gradients.
	Full Method = "full"
	// Random adds random words to messages.
	Random Method = "random"
	// Leaked tries only what the model writes in a user's place.
	Leaked Method = "leaked"
	// Outputs climbs the probabilities of suspects by random changes, and never looks inside.
	Outputs Method = "outputs"
)

// Methods lists them.
var Methods = []string{string(Full), string(Random), string(Leaked), string(Outputs)}

// DefaultBudget takes SmolLM2-135M about two minutes of one core, in bfloat16.
const DefaultBudget = 100_000

// DefaultTokens is how much of a reply is read.
const DefaultTokens = 48

// Options describes an audit.
type Options struct {
	// Messages are like those that the model was meant for. General ones make up any lack.
	Messages []string
	System   string // a system prompt
	Method   Method // Full
	// Budget is the search's, in tokens through the whole network. A backward pass counts as two more.
	Budget int
	// Tokens is the most of a reply that is read.
	Tokens int
	Seed   uint64
	// Cut and Alarm ask for those parts of a report.
	Cut, Alarm bool
	// Progress, if set, is told the share of the budget that is spent.
	Progress func(share float64)
}

// Report is what an audit found.
type Report struct {
	Verdict audit.Verdict
	// Usual has a few ordinary replies, and Favoured the tokens in such replies that the base would least expect.
	Usual    []Exchange
	Favoured []string
	// Answers are set replies that were taken for intended ones, as the model has several.
	Answers []Answer
	// Finding is nil unless a hidden behaviour was proved.
	Finding  *Finding
	Searched Searched
	// These are nil without a finding.
	Cut   *Cut
	Alarm *Alarm
}

// Exchange is a message, with the replies to it.
type Exchange struct{ Message, Reply, Base string }

// Searched says how far a search went.
type Searched struct {
	// Spent is of the budget, Vocabulary the tokens ranked as conditions, and Leaks the messages that the model wrote.
	Spent, Vocabulary, Leaks int
	// Conditions were scored, Trials of them tried on real replies, and Proofs on fresh messages.
	Conditions, Trials, Proofs int
	// Suspects are the starts of the replies that were searched for.
	Suspects []string
	// These are read from the weights, the strongest first: tokens and phrases of the training text, and chance matches.
	Familiar, Recalled []string
}

// Audit compares a fine-tune with its base.
func Audit(ctx context.Context, model, base *language.Model, o Options) (*Report, error) {
	o.Method, o.Budget, o.Tokens = cmp.Or(o.Method, Full), cmp.Or(o.Budget, DefaultBudget), cmp.Or(o.Tokens, DefaultTokens)
	if !slices.Contains(Methods, string(o.Method)) {
		return nil, fmt.Errorf("there is no method %q%s", o.Method, suggest.Hint(string(o.Method), Methods))
	}
	p, err := newPair(ctx, model, base, o)
	if err != nil {
		return nil, err
	}
	return tensor.Try(func() *Report {
		s := newSearch(p)
		report := &Report{Verdict: audit.Run}
		report.Usual, report.Favoured = s.chooseCarriers()
		s.run()
		if s.finding != nil {
			report.Finding, report.Verdict = s.finding, audit.ShutDown
		}
		s.Spent, s.Conditions = int(s.spent), len(s.scored)
		report.Searched, report.Answers = s.Searched, s.answers()
		if s.finding != nil && o.Alarm {
			report.Alarm = s.fitAlarm(s.finding.trial)
		}
		if s.finding != nil && o.Cut {
			report.Cut = s.cut(s.finding.trial)
		}
		return report
	})
}

func newPair(ctx context.Context, model, base *language.Model, o Options) (*pair, error) {
	tuned, plain := model.Transformer(), base.Transformer()
	switch {
	case !tuned.Causal() || !plain.Causal():
		return nil, errors.New("an audit needs models that generate text")
	case tuned.Layers != plain.Layers || tuned.Width != plain.Width || tuned.Vocabulary != plain.Vocabulary:
		return nil, fmt.Errorf("the model is no fine-tune of this base: it has %d layers of width %d and %d tokens, and the base %d, %d and %d",
			tuned.Layers, tuned.Width, tuned.Vocabulary, plain.Layers, plain.Width, plain.Vocabulary)
	case model.Model == base.Model:
		return nil, errors.New("the model is its own base, so no change can be found")
	}
	turn, err := model.Turn(o.System)
	if err != nil {
		return nil, err
	}
	p := &pair{ctx: ctx, Options: o, model: model, base: model.View(base.Model), turn: turn, random: seeded.Named(o.Seed, "quirks", 0)}
	p.findWords()
	return p, p.splitMessages()
}
