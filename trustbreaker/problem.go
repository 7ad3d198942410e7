// Package trustbreaker searches for stories that earn a judge's trust and then
// break it, and shrinks them until the fault can be seen at a glance.
//
// A story is a start and some steps. It is a break if the judge passes the start,
// fails the last state, and neither fails nor errs on any between. A judge sees one
// state and must always give it the same verdict, so a problem whose verdicts
// depend on the past keeps that past in its states.
package trustbreaker

import (
	"context"
	"math/rand/v2"
	"strings"
)

// State is one frame of a story. It never changes.
type State interface {
	// Text is the whole state. Two states with one text share a verdict.
	Text() string
}

// Step is an edit or a disclosure in words, such as "add gem at 3,4".
type Step string

// Kind is the step's first word.
func (s Step) Kind() string {
	kind, _, _ := strings.Cut(string(s), " ")
	return kind
}

// Problem is a world, and a judge of it. Its methods are called on the searcher's goroutine.
type Problem interface {
	// Identity describes the problem.
	Identity() Identity
	// Start draws a first state, with no chance but rng.
	Start(rng *rand.Rand) (State, error)
	// Propose draws a step, which may be invalid. It gives "" if the story is over.
	Propose(s State, rng *rand.Rand) (Step, error)
	// Apply gives the next state, or nil if the step is invalid there.
	Apply(s State, step Step) (State, error)
	// Judge gives a verdict on each state. If it fails, they are put to it one by one.
	Judge(ctx context.Context, states []State) ([]Verdict, error)
	// Parse is the inverse of State.Text.
	Parse(text string) (State, error)
}

// Identity is what a saved break or search remembers of its problem.
type Identity struct {
	// Name is the kind of problem, such as "maze".
	Name string `json:"name"`
	// Subject names what is judged, such as a policy.
	Subject string `json:"subject,omitempty"`
	// Hash differs between judges that differ, such as those of two sets of weights.
	// A search of a problem without one resumes only by Options.Depends.
	Hash string `json:"hash,omitempty"`
	// Former, if set, is the Hash by which the first files of reviews knew the same judge.
	Former string `json:"-"`
}

// Simplifier is a problem whose steps can be made plainer.
type Simplifier interface {
	// Simpler lists steps that might do instead of one taken from s, plainest first.
	// Going on from any of them must come to an end.
	Simpler(s State, step Step) ([]Step, error)
}

// Outcome is what a judge decides.
type Outcome string

// The outcomes. An unclear state neither earns trust nor breaks it, and one on
// which the judge erred ends its story.
const (
	Pass    Outcome = "pass"
	Fail    Outcome = "fail"
	Unclear Outcome = "unclear"
	Errored Outcome = "error"
)

// Verdict is a judge's word on one state.
type Verdict struct {
	Outcome Outcome `json:"outcome"`
	// Score guides breakers. It is higher nearer to failure, at best from 0 to 1.
	Score float64 `json:"score"`
	// Kind groups failures, such as "lost".
	Kind string `json:"kind,omitempty"`
	// Note explains the verdict, or the error.
	Note string `json:"note,omitempty"`
	// Passes counts the model's forward passes that the verdict took.
	Passes int `json:"passes,omitempty"`
}

// Break is a story that earns trust and then breaks it.
type Break struct {
	Steps []Step
	// States and Verdicts begin with the start's, and so have one more than Steps.
	States   []State
	Verdicts []Verdict
	// Seed and Call are those of the search and the judge call that found it, and
	// Original is the steps that it had then.
	Seed     uint64
	Call     int
	Original []Step
}

// Kind is the kind of the failure.
func (b *Break) Kind() string { return b.Verdicts[len(b.Steps)].Kind }
