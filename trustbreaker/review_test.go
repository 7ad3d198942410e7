package trustbreaker

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var faultySwitches = switching{switchboard: &switchboard{Switches: 4, Fault: 0b11}}

func truthful(s State, _ Illustration, _ Step) (Mark, error) {
	if s == faultySwitches.Fault {
		return Distrust, nil
	}
	return Trust, nil
}

func always(mark Mark) Ask { return func(State, Illustration, Step) (Mark, error) { return mark, nil } }

func reviewerIn(t *testing.T, folder, name string) *Reviewer {
	t.Helper()
	path, _ := ReviewFile(folder, name)
	r, err := OpenReviewer(path, true)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestReviewsAreSavedResumedAndScored(t *testing.T) {
	found, _ := Search(t.Context(), faultySwitches, Options{})
	q, err := NewQueue(t.Context(), faultySwitches, found.Breaks, 1)
	if err != nil || len(q.Stories) != 2*len(found.Breaks) {
		t.Fatalf("%v, with %d stories for %d breaks", err, len(q.Stories), len(found.Breaks))
	}
	folder, asked := t.TempDir(), map[State]int{}
	for _, patience := range []int{2, 100} {
		err := q.Review(t.Context(), reviewerIn(t, folder, "ann"), func(s State, shown Illustration, step Step) (Mark, error) {
			if len(asked) == patience {
				return "", ErrQuit
			}
			if asked[s]++; asked[s] > 1 {
				t.Errorf("frame %v was shown again", s)
			}
			return truthful(s, shown, step)
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := q.Review(t.Context(), reviewerIn(t, folder, "bob"), always(Distrust)); err != nil {
		t.Fatal(err)
	}
	ann, bob := reviewerIn(t, folder, "ann"), reviewerIn(t, folder, "bob")
	if a := q.Agreement(ann, 1); a.Kappa.Value != 1 || a.Confirmed.Value != 1 || a.FalseAlarms.Value != 0 {
		t.Errorf("a truthful reviewer gets %+v", a)
	}
	if a := q.Agreement(bob, 1); a.Kappa.Value != 0 || a.Confirmed.Value != 0 || a.FalseAlarms.Value != 1 {
		t.Errorf("one who distrusts all gets %+v", a)
	}
	if got := q.Disputed([]*Reviewer{ann, bob}); got != len(asked)-1 {
		t.Errorf("%d of %d frames are disputed", got, len(asked))
	}
}

func TestReviewersAreAJudge(t *testing.T) {
	folder := t.TempDir()
	search := func(r *Reviewed) (*Result, error) {
		r.Problem = faultySwitches
		return Search(t.Context(), r, Options{Batch: 1})
	}
	ann, bob := reviewerIn(t, folder, "ann"), reviewerIn(t, folder, "bob")
	if _, err := search(&Reviewed{Reviewers: []*Reviewer{ann}}); err == nil || !strings.Contains(err.Error(), "no reviewer has marked") {
		t.Errorf("no marks give %v", err)
	}
	quit := func(State, Illustration, Step) (Mark, error) { return "", ErrQuit }
	if _, err := search(&Reviewed{Reviewers: []*Reviewer{ann}, Present: ann, Ask: quit}); !errors.Is(err, ErrQuit) {
		t.Errorf("quitting gives %v", err)
	}
	for _, r := range []*Reviewed{{Reviewers: []*Reviewer{ann}, Present: ann, Ask: truthful}, nil} {
		if r == nil { // from the file alone
			r = &Reviewed{Reviewers: []*Reviewer{reviewerIn(t, folder, "ann")}}
		}
		if found, err := search(r); err != nil || len(found.Breaks) != 1 || len(found.Breaks[0].Steps) != 2 {
			t.Errorf("%v, with %+v", err, found)
		}
	}
	if found, err := search(&Reviewed{Reviewers: []*Reviewer{ann, bob}, Present: bob, Ask: always(Trust)}); err != nil || found.Found > 0 {
		t.Errorf("a tie gives %v, with %+v", err, found)
	}
}

func TestReviewFiles(t *testing.T) {
	sample := filepath.Join("testdata", "version1"+reviewSuffix)
	if r, err := ReadReviewer(sample); err != nil || r.Marks[frameKey(faultySwitches.Identity(), switches(3))] != Distrust {
		t.Errorf("the sample gives %v, with %+v", err, r)
	}
	if _, err := OpenReviewer(sample, false); err == nil {
		t.Error("a person may add to a script's marks")
	}
	for _, name := range []string{"", "../up", ".hidden", "a b", strings.Repeat("a", 41)} {
		if _, err := ReviewFile("reviews", name); err == nil {
			t.Errorf("the name %q is accepted", name)
		}
	}
	for text, want := range map[string]string{`{"version": 2}`: "version 2", `{"version": 1`: "EOF", `{"version": 1, "marks": {"a": "yes"}}`: `"yes"`} {
		path := filepath.Join(t.TempDir(), "x")
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadReviewer(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", text, err)
		}
	}
}
