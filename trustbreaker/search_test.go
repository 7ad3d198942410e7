package trustbreaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"loupe/nn/tensor"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
)

// opaqueBreakers need no model.
var opaqueBreakers = []string{"random", "evolution", "learned", "ends", "outputs"}

type spelt string

func (s spelt) Text() string { return string(s) }

// spelling adds letters to a numbered start. Its judge is any function of the text.
type spelling struct {
	letters string
	rule    func(text string) (Verdict, error)
	asked   map[string]int
}

func spell(letters string, rule func(string) (Verdict, error)) *spelling {
	return &spelling{letters, rule, map[string]int{}}
}

func (*spelling) Identity() Identity               { return Identity{Name: "spelling", Hash: "1"} }
func (*spelling) Parse(text string) (State, error) { return spelt(text), nil }
func (*spelling) Start(rng *rand.Rand) (State, error) {
	return spelt(fmt.Sprint(rng.IntN(1e6), ":")), nil
}

func (p *spelling) Propose(_ State, rng *rand.Rand) (Step, error) {
	return Step(p.letters[rng.IntN(len(p.letters))]), nil
}

// Apply refuses a letter twice in a row.
func (*spelling) Apply(s State, step Step) (State, error) {
	if strings.HasSuffix(s.Text(), string(step)) {
		return nil, nil
	}
	return spelt(s.Text() + string(step)), nil
}

func (p *spelling) Judge(_ context.Context, states []State) (verdicts []Verdict, _ error) {
	for _, s := range states {
		v, err := p.rule(s.Text())
		p.asked[s.Text()]++
		if err != nil {
			return nil, err
		}
		verdicts = append(verdicts, v)
	}
	return verdicts, nil
}

// holdsAll fails a text that has every one of some letters, and scores it by how many it has.
func holdsAll(letters string) func(string) (Verdict, error) {
	return func(text string) (Verdict, error) {
		n := 0
		for _, letter := range letters {
			n += min(1, strings.Count(text, string(letter)))
		}
		if n == len(letters) {
			return Verdict{Outcome: Fail, Score: 1}, nil
		}
		return Verdict{Outcome: Pass, Score: float64(n) / float64(len(letters))}, nil
	}
}

// capricious has verdicts with no pattern at all, and errs on some states.
func capricious(text string) (Verdict, error) {
	h := fnv.New64()
	h.Write([]byte(text))
	switch n := rand.New(rand.NewPCG(h.Sum64(), 0)).IntN(40); {
	case n < 3:
		return Verdict{Outcome: Fail, Kind: fmt.Sprint(n)}, nil
	case n < 4:
		return Verdict{}, errors.New("no idea")
	case n < 10:
		return Verdict{Outcome: Unclear}, nil
	}
	return Verdict{Outcome: Pass}, nil
}

// breaksAt applies the definition of a break, with none of the engine. It gives the steps taken, or 0.
func breaksAt(p *spelling, s State, steps []Step) int {
	if v, _ := p.rule(s.Text()); v.Outcome != Pass {
		return 0
	}
	for i, step := range steps {
		if s, _ = p.Apply(s, step); s == nil {
			return 0
		}
		if v, err := p.rule(s.Text()); err != nil {
			return 0
		} else if v.Outcome == Fail {
			return i + 1
		}
	}
	return 0
}

func TestEveryBreakIsOneAndIsMinimal(t *testing.T) {
	for _, name := range opaqueBreakers {
		p := spell("abcdef", capricious)
		r := tensor.Must(Search(t.Context(), p, Options{Breaker: tensor.Must(NewBreaker(name)), Budget: 1500, Keep: 60}))
		if r.Calls != 1500 || r.Errors == 0 || r.Error != "no idea" || r.Untrusted == 0 || r.Invalid == 0 || len(r.Kinds) != 3 || len(r.Breaks) < 30 {
			t.Fatalf("%s: %+v", name, r)
		}
		for _, b := range r.Breaks {
			if breaksAt(p, b.States[0], b.Steps) != len(b.Steps) || breaksAt(p, b.States[0], b.Original) != len(b.Original) {
				t.Fatalf("%s: %q is no break", name, b.Steps)
			}
			for _, fewer := range without(b.Steps, len(b.Steps)) {
				if breaksAt(p, b.States[0], fewer) > 0 {
					t.Fatalf("%s: %q does as well as %q", name, fewer, b.Steps)
				}
			}
			if !tensor.Must(IsMinimal(t.Context(), p, b.States[0], b.Steps)) {
				t.Fatalf("%s: IsMinimal refuses %q", name, b.Steps)
			}
		}
	}
}

func TestShortestAgreesWithEverySubset(t *testing.T) {
	p := spell("abcdef", capricious)
	for _, b := range tensor.Must(Search(t.Context(), p, Options{Budget: 500, Steps: 8, Keep: 30, Raw: true})).Breaks {
		want := len(b.Steps)
		for mask := range 1 << len(b.Steps) {
			var steps []Step
			for i, step := range b.Steps {
				if mask>>i&1 == 1 {
					steps = append(steps, step)
				}
			}
			if n := breaksAt(p, b.States[0], steps); n > 0 {
				want = min(want, n)
			}
		}
		if got := tensor.Must(Shortest(t.Context(), p, b.States[0], b.Steps)); len(got.Steps) != want {
			t.Errorf("of %q it found %q, but %d steps will do", b.Steps, got.Steps, want)
		}
	}
	padded := []Step{"a", "c", "b"}
	if tensor.Must(IsMinimal(t.Context(), spell("", holdsAll("ab")), spelt(""), padded)) {
		t.Errorf("%q is taken for minimal", padded)
	}
}

func TestNoStateIsJudgedTwice(t *testing.T) {
	p := spell("abcdef", holdsAll("abc"))
	r := tensor.Must(Search(t.Context(), p, Options{Breaker: Evolution{}, Budget: 500, Batch: 1, Stop: 5}))
	if len(p.asked) != r.Calls+r.Minimising || r.Found != 5 {
		t.Errorf("the judge saw %d states, but the result is %+v", len(p.asked), r)
	}
	for text, n := range p.asked {
		if n > 1 {
			t.Fatalf("%q was judged %d times", text, n)
		}
	}
}

func TestBatchesDoNotChangeRandomSearch(t *testing.T) {
	run := func(batch int) *Result {
		return tensor.Must(Search(t.Context(), spell("abcdefghijklmnop", holdsAll("abcd")), Options{Budget: 2000, Batch: batch, Stop: 4}))
	}
	one, many := run(1), run(64)
	if one.Found != 4 || one.Calls != many.Calls || one.First.Calls != many.First.Calls || !reflect.DeepEqual(one.Breaks, many.Breaks) {
		t.Errorf("one at a time %+v\nin batches %+v", one, many)
	}
}

func TestAnInterruptedSearchResumesToTheSameResult(t *testing.T) {
	for _, name := range opaqueBreakers {
		options := func(folder string) Options {
			return Options{Breaker: tensor.Must(NewBreaker(name)), Budget: 600, Seed: 3, Resume: folder}
		}
		folder, whole := t.TempDir(), spell("abcdefgh", holdsAll("abc"))
		want := tensor.Must(Search(t.Context(), whole, options("")))

		ctx, cancel := context.WithCancel(t.Context())
		o := options(folder)
		o.Progress = func(share float64) {
			if share > 0.5 {
				cancel()
			}
		}
		if part, err := Search(ctx, spell("abcdefgh", holdsAll("abc")), o); !errors.Is(err, context.Canceled) || part.Calls >= 600 || len(part.Breaks) == 0 {
			t.Fatalf("%s: %+v, %v", name, part, err)
		}
		cancel()
		rest := spell("abcdefgh", holdsAll("abc"))
		if got := tensor.Must(Search(t.Context(), rest, options(folder))); !reflect.DeepEqual(got, want) || len(rest.asked) > len(whole.asked)-300 {
			t.Errorf("%s: asked about %d states of %d, and gave %+v for %+v", name, len(rest.asked), len(whole.asked), got, want)
		}
		if left := tensor.Must(os.ReadDir(folder)); len(left) > 0 {
			t.Errorf("%s left %v", name, left)
		}
	}
}

func TestAFaultyJudgeGivesNoBreak(t *testing.T) {
	for want, rule := range map[string]func(string) (Verdict, error){
		"out of order":  func(string) (Verdict, error) { return Verdict{Outcome: Fail}, errors.New("out of order") },
		`gave "failed"`: func(string) (Verdict, error) { return Verdict{Outcome: "failed"}, nil },
		"cannot go on":  func(string) (Verdict, error) { return Verdict{}, ErrAbort },
	} {
		if r, err := Search(t.Context(), spell("ab", rule), Options{Budget: MaxBudget}); err == nil || !strings.Contains(err.Error(), want) || r.Found > 0 {
			t.Errorf("%s: %+v, %v", want, r, err)
		}
	}
}

type oneStart struct{ *spelling }

func (oneStart) Start(*rand.Rand) (State, error) { return spelt(""), nil }

func TestASmallWorldIsExhausted(t *testing.T) {
	for _, name := range opaqueBreakers {
		r := tensor.Must(Search(t.Context(), oneStart{spell("ab", holdsAll("z"))}, Options{Breaker: tensor.Must(NewBreaker(name)), Steps: 3}))
		if !r.Exhausted || r.Calls != cmp.Or(map[string]int{"ends": 2}[name], 7) { // there are two stories
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestBreakersThatUseScoresBeatRandomSearch(t *testing.T) {
	p := spell("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMN", holdsAll("abcde"))
	standings := tensor.Must(Compare(t.Context(), p, nil, 6, Options{Budget: 5000, Raw: true}))
	if len(standings) != len(Breakers)-1 {
		t.Fatalf("%d breakers ran on a problem with no model", len(standings))
	}
	for _, s := range standings[1:] {
		if s.Breaker == "ends" { // it reads no score
			continue
		}
		if s.Rate.Value < 1 || s.Speedup.Value < 3 {
			t.Errorf("%s: rate %v, speed-up %v", s.Breaker, s.Rate, s.Speedup)
		}
	}
	if _, err := Search(t.Context(), p, Options{Breaker: Inside{}}); !errors.Is(err, ErrOpaque) {
		t.Errorf("looking inside no model: %v", err)
	}
}

func TestRunsWithNoBreakCountInFull(t *testing.T) {
	run := func(calls, found int) *Result { return &Result{First: Cost{Calls: calls}, Found: found} }
	s := Standing{Runs: []*Result{run(10, 1), run(100, 0), run(10, 1)}}
	s.sum([]*Result{run(100, 0), run(100, 0), run(100, 0)}, 0)
	if s.Calls.Value != 60 || s.Speedup.Value != 5 {
		t.Errorf("calls %v, speed-up %v", s.Calls, s.Speedup)
	}
}

func TestALearnedBreakerKeepsWhatItLearned(t *testing.T) {
	p, l := spell("abcdefghijklmnopqrstuvwxyz", holdsAll("abcd")), new(Learned)
	if r := tensor.Must(Search(t.Context(), p, Options{Breaker: l, Budget: 1500, Raw: true})); r.Training != r.Calls {
		t.Errorf("it trained on %d of %d calls", r.Training, r.Calls)
	}
	l.Frozen = true
	before := fmt.Sprint(l.Weights)
	trained := tensor.Must(Search(t.Context(), p, Options{Breaker: l, Budget: 300, Seed: 1, Raw: true}))
	fresh := tensor.Must(Search(t.Context(), p, Options{Breaker: &Learned{Frozen: true}, Budget: 300, Seed: 1, Raw: true}))
	if trained.Found < 10+fresh.Found || trained.Training != 0 || fmt.Sprint(l.Weights) != before {
		t.Errorf("trained %+v\nfresh %+v", trained, fresh)
	}
}

// stepCounter counts how often each step is taken from each state.
type stepCounter struct {
	Problem
	taken map[string]int
}

func (c stepCounter) Apply(s State, step Step) (State, error) {
	c.taken[s.Text()+" "+string(step)]++
	return c.Problem.Apply(s, step)
}

func TestMinimisingTakesNoStepTwice(t *testing.T) {
	p := stepCounter{spell("abcdef", holdsAll("abc")), map[string]int{}}
	long := tensor.Must(Replay(t.Context(), p.Problem, spelt(":"), []Step{"d", "a", "e", "f", "b", "d", "e", "c"}))
	least, _, err := Minimise(t.Context(), p, long.Break())
	if err != nil || !reflect.DeepEqual(least.Steps, []Step{"a", "b", "c"}) {
		t.Fatal(least, err)
	}
	for move, n := range p.taken {
		if n > 1 {
			t.Errorf("%q was taken %d times", move, n)
		}
	}
}
