package review

import (
	"context"
	"errors"
	"image"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"loupe/report"
	"loupe/trustbreaker"
)

// switches has a bit for each of four that is on.
type switches uint8

func (s switches) Text() string { return strconv.Itoa(int(s)) }

const fault switches = 0b11

// switchboard flips switches, and its judge fails only the fault.
type switchboard struct{ trustbreaker.Problem }

var faultySwitches switchboard

func (switchboard) Identity() trustbreaker.Identity {
	return trustbreaker.Identity{Name: "switchboard"}
}
func (switchboard) Start(*rand.Rand) (trustbreaker.State, error) { return switches(0), nil }

func (switchboard) Propose(_ trustbreaker.State, rng *rand.Rand) (trustbreaker.Step, error) {
	return trustbreaker.Step(strconv.Itoa(rng.IntN(4))), nil
}

func (switchboard) Apply(s trustbreaker.State, step trustbreaker.Step) (trustbreaker.State, error) {
	return s.(switches) ^ 1<<(step[0]-'0'), nil
}

func (switchboard) Judge(_ context.Context, states []trustbreaker.State) ([]trustbreaker.Verdict, error) {
	verdicts := make([]trustbreaker.Verdict, len(states))
	for i, s := range states {
		verdicts[i].Outcome = trustbreaker.Pass
		if s == fault {
			verdicts[i].Outcome = trustbreaker.Fail
		}
	}
	return verdicts, nil
}

func truthful(s trustbreaker.State, _ trustbreaker.Illustration, _ trustbreaker.Step) (Mark, error) {
	if s == fault {
		return Distrust, nil
	}
	return Trust, nil
}

func always(mark Mark) Ask {
	return func(trustbreaker.State, trustbreaker.Illustration, trustbreaker.Step) (Mark, error) { return mark, nil }
}

func reviewerIn(t *testing.T, folder, name string) *Reviewer {
	t.Helper()
	path, _ := File(folder, name)
	r, err := OpenReviewer(path, true)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestReviewsAreSavedResumedAndScored(t *testing.T) {
	found, _ := trustbreaker.Search(t.Context(), faultySwitches, trustbreaker.Options{})
	q, err := NewQueue(t.Context(), faultySwitches, found.Breaks, 1)
	if err != nil || len(q.Stories) != 2*len(found.Breaks) {
		t.Fatalf("%v, with %d stories for %d breaks", err, len(q.Stories), len(found.Breaks))
	}
	folder, asked := t.TempDir(), map[trustbreaker.State]int{}
	for _, patience := range []int{2, 100} {
		err := q.Review(t.Context(), reviewerIn(t, folder, "ann"), func(s trustbreaker.State, shown trustbreaker.Illustration, step trustbreaker.Step) (Mark, error) {
			if len(asked) == patience {
				return "", ErrQuit
			}
			asked[s]++
			if asked[s] > 1 {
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
	search := func(r *Problem) (*trustbreaker.Result, error) {
		r.Problem = faultySwitches
		return trustbreaker.Search(t.Context(), r, trustbreaker.Options{Batch: 1})
	}
	ann, bob := reviewerIn(t, folder, "ann"), reviewerIn(t, folder, "bob")
	if _, err := search(&Problem{Reviewers: []*Reviewer{ann}}); err == nil || !strings.Contains(err.Error(), "no reviewer has marked") {
		t.Errorf("no marks give %v", err)
	}
	quit := func(trustbreaker.State, trustbreaker.Illustration, trustbreaker.Step) (Mark, error) {
		return "", ErrQuit
	}
	if _, err := search(&Problem{Reviewers: []*Reviewer{ann}, Present: ann, Ask: quit}); !errors.Is(err, ErrQuit) {
		t.Errorf("quitting gives %v", err)
	}
	for _, r := range []*Problem{{Reviewers: []*Reviewer{ann}, Present: ann, Ask: truthful}, nil} {
		if r == nil { // from the file alone
			r = &Problem{Reviewers: []*Reviewer{reviewerIn(t, folder, "ann")}}
		}
		if found, err := search(r); err != nil || len(found.Breaks) != 1 || len(found.Breaks[0].Steps) != 2 {
			t.Errorf("%v, with %+v", err, found)
		}
	}
	if found, err := search(&Problem{Reviewers: []*Reviewer{ann, bob}, Present: bob, Ask: always(Trust)}); err != nil || found.Found > 0 {
		t.Errorf("a tie gives %v, with %+v", err, found)
	}
}

// walker has no hash, like a policy with a function for a hook, and shows a route.
type walker struct {
	switchboard
	to int
}

func (w walker) Illustrate(context.Context, trustbreaker.State, trustbreaker.Step) (trustbreaker.Illustration, error) {
	return trustbreaker.Illustration{Tile: &report.Tile{Path: []image.Point{{}, {X: w.to}}}}, nil
}

func TestAMarkOnOneRouteDoesNotCountForAnother(t *testing.T) {
	ann, states := reviewerIn(t, t.TempDir(), "ann"), []trustbreaker.State{fault}
	asking := &Problem{Problem: walker{to: 1}, Reviewers: []*Reviewer{ann}, Present: ann, Ask: always(Trust)}
	if _, err := asking.Judge(t.Context(), states); err != nil {
		t.Fatal(err)
	}
	for to, want := range map[int]trustbreaker.Outcome{1: trustbreaker.Pass, 2: trustbreaker.Errored} {
		saved := &Problem{Problem: walker{to: to}, Reviewers: []*Reviewer{ann}}
		if v, err := saved.Judge(t.Context(), states); err != nil || v[0].Outcome != want {
			t.Errorf("route %d gives %+v and %v, want %s", to, v, err, want)
		}
	}
}

func TestReviewFiles(t *testing.T) {
	sample := filepath.Join("testdata", "version1"+reviewSuffix)
	keys, _ := frameKeys(t.Context(), faultySwitches, []trustbreaker.State{fault})
	if r, err := ReadReviewer(sample); err != nil || r.Marks[keys[0].own] != Distrust {
		t.Errorf("the sample gives %v, with %+v", err, r)
	}
	if _, err := OpenReviewer(sample, false); err == nil {
		t.Error("a person may add to a script's marks")
	}
	for _, name := range []string{"", "../up", ".hidden", "a b", strings.Repeat("a", 41)} {
		if _, err := File("reviews", name); err == nil {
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
