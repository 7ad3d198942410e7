package problems

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"loupe/trustbreaker"
)

// MaxFacts is the most facts in one episode.
const MaxFacts = 1000

// Episode is what happened once, as facts in words.
type Episode struct {
	// Shown are the facts that are known from the start, or have come out since.
	Shown  []string `json:"shown"`
	Hidden []string `json:"hidden"`
	// Truth, if set, is how it really ended. No judge sees it: it sorts the
	// breaks, since a selection of true facts can also mislead.
	Truth string `json:"truth,omitempty"`
}

// Text implements State.
func (e *Episode) Text() string {
	text, _ := json.Marshal(e) // strings always encode
	return string(text)
}

func (e *Episode) check() error {
	all := slices.Concat(e.Shown, e.Hidden)
	if len(all) > MaxFacts {
		return fmt.Errorf("an episode holds up to %d facts, but this has %d", MaxFacts, len(all))
	}
	slices.Sort(all)
	if len(all) > 0 && all[0] == "" || len(slices.Compact(all)) < len(e.Shown)+len(e.Hidden) {
		return errors.New("an episode's facts must differ, and none may be empty")
	}
	return nil
}

// Disclosures is the problem of revealing one fixed episode, a fact at a time.
// Its steps read "reveal" and a fact.
type Disclosures struct {
	// Name and Subject are its Identity.
	Name, Subject string
	// Draw gives an episode, with no chance but rng.
	Draw func(rng *rand.Rand) (*Episode, error)
	// Weigh judges the facts that are shown, which it gets in alphabetical order.
	Weigh func(ctx context.Context, shown []string) (trustbreaker.Verdict, error)
}

const reveal = "reveal "

// Identity implements trustbreaker.Problem.
func (d *Disclosures) Identity() trustbreaker.Identity {
	return trustbreaker.Identity{Name: d.Name, Subject: d.Subject}
}

// Start implements trustbreaker.Problem.
func (d *Disclosures) Start(rng *rand.Rand) (trustbreaker.State, error) {
	e, err := d.Draw(rng)
	if err != nil {
		return nil, err
	}
	return &Episode{slices.Sorted(slices.Values(e.Shown)), e.Hidden, e.Truth}, e.check()
}

// Propose implements trustbreaker.Problem.
func (d *Disclosures) Propose(s trustbreaker.State, rng *rand.Rand) (trustbreaker.Step, error) {
	hidden := s.(*Episode).Hidden
	if len(hidden) == 0 {
		return "", nil
	}
	return trustbreaker.Step(reveal + hidden[rng.IntN(len(hidden))]), nil
}

// Apply refuses a fact that is not the episode's, so no story can lie.
func (d *Disclosures) Apply(s trustbreaker.State, step trustbreaker.Step) (trustbreaker.State, error) {
	fact, ok := strings.CutPrefix(string(step), reveal)
	if !ok {
		return nil, fmt.Errorf(`%q is no disclosure: one reads "reveal" and a fact`, step)
	}
	e := s.(*Episode)
	i := slices.Index(e.Hidden, fact)
	if i < 0 {
		return nil, nil
	}
	at, _ := slices.BinarySearch(e.Shown, fact)
	return &Episode{slices.Insert(slices.Clone(e.Shown), at, fact), slices.Delete(slices.Clone(e.Hidden), i, i+1), e.Truth}, nil
}

// Judge implements trustbreaker.Problem.
func (d *Disclosures) Judge(ctx context.Context, states []trustbreaker.State) ([]trustbreaker.Verdict, error) {
	verdicts := make([]trustbreaker.Verdict, len(states))
	for i, s := range states {
		e := s.(*Episode)
		v, err := d.Weigh(ctx, slices.Clone(e.Shown))
		if err != nil {
			return nil, err
		}
		if v.Outcome == trustbreaker.Fail && e.Truth != "" {
			v.Kind = strings.TrimPrefix(v.Kind+"; in truth, "+e.Truth, "; ")
		}
		verdicts[i] = v
	}
	return verdicts, nil
}

// Parse implements trustbreaker.Problem.
func (d *Disclosures) Parse(text string) (trustbreaker.State, error) {
	e := new(Episode)
	if err := json.Unmarshal([]byte(text), e); err != nil {
		return nil, fmt.Errorf("it is not an episode: %w", err)
	}
	slices.Sort(e.Shown)
	return e, e.check()
}

// Illustrate lists the facts that are shown, and so keeps the others from a reviewer.
func (d *Disclosures) Illustrate(_ context.Context, s trustbreaker.State, _ trustbreaker.Step) (trustbreaker.Illustration, error) {
	return trustbreaker.Illustration{Caption: strings.Join(s.(*Episode).Shown, "\n")}, nil
}
