package problems

import (
	"context"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/nn/tensor"
	"loupe/trustbreaker"
)

// lovesNice believes a text to be positive only while it has the word "nice".
func lovesNice(_ context.Context, texts []string) (beliefs []map[string]float64, _ error) {
	for _, text := range texts {
		p := 0.1 + 0.8*float64(min(1, strings.Count(text, "nice")))
		beliefs = append(beliefs, map[string]float64{"yes": p, "no": 1 - p})
	}
	return beliefs, nil
}

func TestWordEditsBreakAKeywordClassifier(t *testing.T) {
	const hostile = "A <script>\x1b[2J \"café\" is nice"
	w := tensor.Must(NewWords(Words{Texts: []string{hostile}, Labels: []string{"yes"}, Classify: lovesNice, Lexicon: ReviewLexicon()}))
	r, kinds := tensor.Must(trustbreaker.Search(t.Context(), w, trustbreaker.Options{Budget: 400, Keep: 50})), map[string]bool{}
	for _, b := range r.Breaks {
		kinds[b.Steps[0].Kind()] = true
		if len(b.Steps) != 1 || !strings.Contains(string(b.Steps[0]), `"nice" as`) || b.Kind() != "yes read as no" {
			t.Errorf("%q: %s", b.Steps, b.Kind())
		}
	}
	if len(kinds) != 3 {
		t.Fatalf("the kinds of edit that broke it are %v", kinds)
	}

	path, saved := filepath.Join(t.TempDir(), "b.json"), r.Breaks[0].Saved(w.Identity())
	if err := saved.Write(path); err != nil || !tensor.Must(tensor.Must(trustbreaker.ReadSaved(path)).Replay(t.Context(), w)).Broke() {
		t.Errorf("the saved break does not replay: %v", err)
	}
	board := tensor.Must(trustbreaker.NewStoryboard(t.Context(), w, r.Breaks[0]))
	if page := string(tensor.Must(board.HTML())); strings.Contains(page, "<script>") || !strings.Contains(page, "café") || strings.Contains(page+board.Text(), "\x1b") {
		t.Errorf("the text did not stay text:\n%s%s", board.Text(), page)
	}
}

func TestWordListsForReviewsAreUsedOnlyIfAskedFor(t *testing.T) {
	for want, w := range map[string]Words{
		"misspell shout":        {},
		"insert misspell shout": {Lexicon: Lexicon{Fillers: []string{"um"}}},
		"append reword":         {Edits: []string{"reword", "append"}},
	} {
		w.Texts, w.Labels = []string{"A nice film"}, []string{"yes"}
		p, rng, kinds := tensor.Must(NewWords(w)), rand.New(rand.NewPCG(1, 1)), map[string]bool{}
		start := tensor.Must(p.Start(rng))
		for range 100 {
			if step := tensor.Must(p.Propose(start, rng)); tensor.Must(p.Apply(start, step)) != nil {
				kinds[step.Kind()] = true
			}
		}
		if got := strings.Join(slices.Sorted(maps.Keys(kinds)), " "); got != want {
			t.Errorf("the edits are %q, want %q", got, want)
		}
	}
}

func TestAClassifierMustGiveProbabilities(t *testing.T) {
	for _, belief := range []map[string]float64{{"no": 1}, {"yes": -3, "no": 2}, {"yes": 0.9, "no": 0.9}} {
		if v := weigh("yes", belief); v.Outcome != trustbreaker.Errored {
			t.Errorf("%v: %+v", belief, v)
		}
	}
}
