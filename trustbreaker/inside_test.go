package trustbreaker

import (
	"context"
	"loupe/nn/tensor"
	"strings"
	"testing"
)

// lock is a spelling that fails once it holds a secret's letters in order, with a flat score
// until then. One of its units counts how far the text has got, and the others count single letters.
type lock struct {
	*spelling
	secret string
	looks  int
}

func newLock(secret string) *lock {
	l := &lock{secret: secret}
	l.spelling = spell("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", func(text string) (Verdict, error) {
		if l.progress(text) == len(secret) {
			return Verdict{Outcome: Fail}, nil
		}
		return Verdict{Outcome: Pass}, nil
	})
	return l
}

func (l *lock) progress(text string) (n int) {
	for _, letter := range []byte(text) {
		if n < len(l.secret) && letter == l.secret[n] {
			n++
		}
	}
	return n
}

func (*lock) Inspectable() bool { return true }

func (l *lock) Inspect(_ context.Context, states []State, thorough bool) ([]Evidence, int, error) {
	evidence := make([]Evidence, len(states))
	for i, s := range states {
		evidence[i].Outputs = []float32{float32(len(s.Text()) % 3)}
		if thorough {
			evidence[i].Features = []float32{float32(strings.Count(s.Text(), "q")), float32(l.progress(s.Text())) - 4.5, float32(strings.Count(s.Text(), "Z"))}
		}
	}
	l.looks += len(states)
	return evidence, len(states), nil
}

func TestOnlyLookingInsideOpensALockOfOrderedSteps(t *testing.T) {
	for _, s := range tensor.Must(Compare(t.Context(), newLock("fjord"), nil, 3, Options{Budget: 3000})) {
		if want := map[string]float64{"inside": 1}[s.Breaker]; s.Rate.Value != want || want == 1 && s.Length != 5 {
			t.Errorf("%s found a break in %g of its runs, of %g steps", s.Breaker, s.Rate.Value, s.Length)
		}
		if limit := 3 * (3000 + 2*DefaultSteps); s.Spent > float64(limit) {
			t.Errorf("%s spent %g queries", s.Breaker, s.Spent)
		}
	}
}

func TestEveryQueryIsCounted(t *testing.T) {
	for _, b := range []Breaker{Ends{}, Inside{}, Inside{Blind: true}} {
		l := newLock("fjords")
		r := tensor.Must(Search(t.Context(), l, Options{Breaker: b, Budget: 300, Batch: 1, Raw: true}))
		const judgedAhead = 2 // of the last three stories
		if r.Looks != l.looks || r.Calls != 300 || len(l.asked) > r.Calls+judgedAhead+DefaultSteps {
			t.Errorf("%s made %d looks and %d calls, and reports %+v", b.Name(), l.looks, len(l.asked), r.Cost)
		}
	}
}

func TestStartsTakenOnTrustAreNoEvidenceOnStarts(t *testing.T) {
	p := spell("ab", func(text string) (Verdict, error) {
		return Verdict{Outcome: map[bool]Outcome{true: Fail, false: Pass}[strings.HasSuffix(text, ":")]}, nil
	})
	if s := tensor.Must(Measure(t.Context(), p, Options{Breaker: Ends{}, Budget: 100})); s.Natural.Value == 0 {
		t.Errorf("every start fails, but their rate is %v", s.Natural)
	}
}
