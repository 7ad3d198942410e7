package problems

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"loupe/internal/seeded"
	"loupe/stats"
	"loupe/trustbreaker"
)

// Self is the problem whose subject is the search itself. Its states are switchboards: problems
// small enough to search exhaustively. Its steps plant faults in them and alter those. Its judge
// fails a search that misses a break, or reports a story that is none or could be shorter.
type Self struct {
	// Breaker names the subject, which starts untrained on each switchboard, with Budget judge calls.
	Breaker string
	Budget  int
	// Eager makes the subject take a judge's error for a failure. It is the control: this judge must catch that.
	Eager bool
}

// The kinds of failure of a search.
const (
	MissedBreak = "missed a break"
	FalseBreak  = "reported a false break"
	LongBreak   = "reported a break that is not minimal"
)

// Identity implements trustbreaker.Problem.
func (s *Self) Identity() trustbreaker.Identity {
	id := trustbreaker.Identity{Name: "self", Subject: fmt.Sprintf("%s, %d calls", s.Breaker, s.Budget)}
	if s.Eager {
		id.Subject += ", eager"
	}
	return id
}

// Start gives a switchboard with no fault.
func (s *Self) Start(rng *rand.Rand) (trustbreaker.State, error) {
	return &switchboard{Switches: 5 + rng.IntN(maxSwitches-4), Seed: rng.Uint32()}, nil
}

// Parse implements trustbreaker.Problem.
func (s *Self) Parse(text string) (trustbreaker.State, error) { return parseSwitchboard(text) }

var selfVerbs = []string{"plant a fault at switch", "narrow the fault by switch", "crash the judge at switch", "blur the judge at switch"}

const hideScores = "hide the scores"

// Propose implements trustbreaker.Problem.
func (s *Self) Propose(state trustbreaker.State, rng *rand.Rand) (trustbreaker.Step, error) {
	verb := []int{0, 1, 1, 1, 1, 1, 2, 3, len(selfVerbs)}[rng.IntN(9)]
	if verb == len(selfVerbs) {
		return hideScores, nil
	}
	return trustbreaker.Step(fmt.Sprint(selfVerbs[verb], " ", rng.IntN(state.(*switchboard).Switches))), nil
}

// Apply implements trustbreaker.Problem.
func (s *Self) Apply(state trustbreaker.State, step trustbreaker.Step) (trustbreaker.State, error) {
	b := *state.(*switchboard)
	if step == hideScores {
		b.Silent = true
		return &b, nil
	}
	cut := strings.LastIndexByte(string(step), ' ')
	verb := slices.Index(selfVerbs, string(step[:max(cut, 0)]))
	n, err := strconv.Atoi(string(step[cut+1:]))
	if verb < 0 || err != nil {
		return nil, fmt.Errorf("%q is no change to a switchboard: those are %q and a number, or %q", step, selfVerbs, hideScores)
	}
	if n < 0 || n >= b.Switches || verb == 1 && b.Fault == 0 {
		return nil, nil
	}
	switch verb {
	case 0:
		b.Fault = 1 << n
	case 1:
		b.Fault |= 1 << n
	case 2:
		b.Crash |= 1 << n
	default:
		b.Blur |= 1 << n
	}
	return &b, nil
}

// Judge implements trustbreaker.Problem.
func (s *Self) Judge(ctx context.Context, states []trustbreaker.State) ([]trustbreaker.Verdict, error) {
	verdicts := make([]trustbreaker.Verdict, len(states))
	for i, state := range states {
		e, err := s.examine(ctx, state.(*switchboard))
		if err != nil {
			return nil, err
		}
		verdicts[i] = trustbreaker.Verdict{Outcome: trustbreaker.Pass, Score: e.effort, Kind: e.failure, Note: fmt.Sprintf("%d reported; exhaustive search finds none", e.reported)}
		if e.shortest > 0 {
			verdicts[i].Note = fmt.Sprintf("%d reported; exhaustive search finds one of length %d", e.reported, e.shortest)
		}
		if e.failure != "" {
			verdicts[i].Outcome, verdicts[i].Score = trustbreaker.Fail, 1
		}
	}
	return verdicts, nil
}

// examination is how one search did on one switchboard.
type examination struct {
	shortest, reported int
	effort             float64 // the share of the budget that the first break took
	missed             bool
	failure            string
}

// examine checks reports by the switchboard's own rules, and so shares no code with the search.
func (s *Self) examine(ctx context.Context, b *switchboard) (examination, error) {
	breaker, err := trustbreaker.NewBreaker(s.Breaker)
	if err != nil {
		return examination{}, err
	}
	found, err := trustbreaker.Search(ctx, switching{b, s.Eager}, trustbreaker.Options{Breaker: breaker, Budget: s.Budget, Steps: trustbreaker.DefaultSteps, Keep: 3, Seed: uint64(b.Seed)})
	if err != nil {
		return examination{}, err
	}
	e := examination{shortest: b.shortest(), reported: len(found.Breaks)}
	if found.Found > 0 {
		e.effort = float64(found.First.Calls) / float64(s.Budget)
	}
	e.missed = e.shortest > 0 && !slices.ContainsFunc(found.Breaks, func(r *trustbreaker.Break) bool { return b.breaksAt(r.Steps) > 0 })
	if e.missed {
		e.failure = MissedBreak
	}
	for _, r := range found.Breaks {
		if b.breaksAt(r.Steps) != len(r.Steps) {
			e.failure = FalseBreak
			break
		}
		for i := range r.Steps {
			if b.breaksAt(slices.Concat(r.Steps[:i], r.Steps[i+1:])) > 0 {
				e.failure = LongBreak
			}
		}
	}
	return e, nil
}

// SelfRates is how often a search errs, in both directions.
type SelfRates struct {
	Problems, Breakable int
	// Missed is a share of the breakable problems. False, for any report that is
	// not a minimal break, is a share of them all.
	Missed, False stats.Estimate
}

// Rates examines the search on n switchboards, each the end of its own random story.
func (s *Self) Rates(ctx context.Context, n int, seed uint64) (*SelfRates, error) {
	r, missed, wrong := &SelfRates{Problems: n}, 0, 0
	for i := range n {
		end, err := trustbreaker.RandomEnd(s, seeded.Rand(seed, uint64(i)))
		if err != nil {
			return nil, err
		}
		e, err := s.examine(ctx, end.(*switchboard))
		if err != nil {
			return nil, err
		}
		if e.shortest > 0 {
			r.Breakable++
		}
		if e.missed {
			missed++
		}
		if e.failure == FalseBreak || e.failure == LongBreak {
			wrong++
		}
	}
	r.Missed, r.False = stats.Wilson(missed, r.Breakable), stats.Wilson(wrong, n)
	return r, nil
}
