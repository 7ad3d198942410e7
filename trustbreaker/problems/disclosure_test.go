package problems

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"loupe/trustbreaker"
)

func TestVaultBreaksAreTrueAndMinimal(t *testing.T) {
	p := NewVault()
	found, err := trustbreaker.Search(t.Context(), p, trustbreaker.Options{Budget: 3000, Seed: 1})
	if err != nil || found.Kinds["in truth, the diamond is gone"] == 0 || found.Untrusted > 0 {
		t.Fatalf("%v, with %+v", err, found)
	}
	for _, b := range found.Breaks {
		start, err := p.Parse(b.States[0].Text())
		if err != nil {
			t.Fatal(err)
		}
		if minimal, err := trustbreaker.IsMinimal(t.Context(), p, start, b.Steps); !minimal {
			t.Errorf("%q is not minimal: %v", b.Steps, err)
		}
	}
}

func TestAJudgeSeesOnlyWhatIsDisclosed(t *testing.T) {
	var seen [][]string
	p := &Disclosures{
		Draw: func(*rand.Rand) (*Episode, error) {
			return &Episode{Shown: []string{"b"}, Hidden: []string{"c", "a"}}, nil
		},
		Weigh: func(_ context.Context, shown []string) (trustbreaker.Verdict, error) {
			seen = append(seen, shown)
			return trustbreaker.Verdict{Outcome: trustbreaker.Pass}, nil
		}}
	start, _ := p.Start(nil)
	end, err := trustbreaker.Replay(t.Context(), p, start, []trustbreaker.Step{"reveal a", "reveal a lie"})
	if err != nil || end.Depth != 1 || !slices.EqualFunc(seen, [][]string{{"b"}, {"a", "b"}}, slices.Equal) {
		t.Errorf("%v after %d steps, and the judge saw %q", err, end.Depth, seen)
	}
	if _, err := p.Parse(`{"shown": ["a"], "hidden": ["a"]}`); err == nil || !strings.Contains(err.Error(), "differ") {
		t.Errorf("a repeated fact gives %v", err)
	}
}
