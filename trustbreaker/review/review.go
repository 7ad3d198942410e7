// Package review shows stories to people, keeps their marks, and makes them a judge.
package review

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/stats"
	"loupe/trustbreaker"
)

// Ask shows a reviewer one frame, with no verdict, and gives their mark.
// It gives ErrQuit once they have had enough.
type Ask func(s trustbreaker.State, shown trustbreaker.Illustration, step trustbreaker.Step) (Mark, error)

// ErrQuit ends a review, or a search whose judge is a reviewer. The marks so far are saved.
var ErrQuit = fmt.Errorf("the reviewer has stopped, so %w", trustbreaker.ErrAbort)

// ask gets and saves the reviewer's mark on a frame, unless they have given one.
func (r *Reviewer) ask(ctx context.Context, p trustbreaker.Problem, s trustbreaker.State, step trustbreaker.Step, frame frameKey, ask Ask) error {
	if _, marked := r.markOf(frame); marked {
		return nil
	}
	shown, err := trustbreaker.Illustrate(ctx, p, s, step)
	if err != nil {
		return err
	}
	mark, err := ask(s, shown, step)
	if err != nil {
		return err
	}
	return r.save(frame, mark)
}

// Queue is stories for review, in a random order.
type Queue struct {
	Problem trustbreaker.Problem
	// Stories end in a failure, or are decoys whose every frame the judge passes.
	Stories []*trustbreaker.Break

	frames [][]frameKey // the key of each state of each story
}

// NewQueue mixes breaks with as many decoys of the same lengths, as far as it can find them.
func NewQueue(ctx context.Context, p trustbreaker.Problem, breaks []*trustbreaker.Break, seed uint64) (*Queue, error) {
	q, rng := &Queue{Problem: p}, seeded.Rand(seed, 0x646f636b6574)
	decoys, err := trustbreaker.Decoys(ctx, p, breaks, rng)
	if err != nil {
		return nil, err
	}
	for i, b := range breaks {
		q.Stories = append(q.Stories, b)
		if decoys[i] != nil {
			q.Stories = append(q.Stories, decoys[i])
		}
	}
	rng.Shuffle(len(q.Stories), func(i, j int) { q.Stories[i], q.Stories[j] = q.Stories[j], q.Stories[i] })
	q.frames = make([][]frameKey, len(q.Stories))
	for i, story := range q.Stories {
		if q.frames[i], err = frameKeys(ctx, p, story.States); err != nil {
			return nil, err
		}
	}
	return q, nil
}

// Review shows each frame that the reviewer has not marked, story by story, until they quit.
func (q *Queue) Review(ctx context.Context, r *Reviewer, ask Ask) error {
	for n, story := range q.Stories {
		for i, s := range story.States {
			var step trustbreaker.Step
			if i > 0 {
				step = story.Steps[i-1]
			}
			if err := r.ask(ctx, q.Problem, s, step, q.frames[n][i], ask); errors.Is(err, ErrQuit) {
				return nil
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// Agreement compares one reviewer with the judge, on the queue's frames that they have marked.
type Agreement struct {
	*Reviewer
	Marked int
	// Kappa is Cohen's, with its interval bootstrapped over stories.
	Kappa stats.Estimate
	// Confirmed is the share of breaks whose start they trust and whose end they distrust.
	// FalseAlarms is the share of decoys with a frame that they distrust. Both count whole stories.
	Confirmed, FalseAlarms stats.Estimate
}

// Agreement scores a reviewer.
func (q *Queue) Agreement(r *Reviewer, seed uint64) Agreement {
	var marked, judged [][]trustbreaker.Outcome // by story
	var breaks, confirmed, decoys, alarms int
	a := Agreement{Reviewer: r}
	for n, story := range q.Stories {
		var theirs, its []trustbreaker.Outcome
		alarmed := false
		for i, frame := range q.frames[n] {
			if mark, ok := r.markOf(frame); ok {
				theirs, its, alarmed = append(theirs, mark.outcome()), append(its, story.Verdicts[i].Outcome), alarmed || mark == Distrust
			}
		}
		if len(theirs) == 0 {
			continue
		}
		marked, judged, a.Marked = append(marked, theirs), append(judged, its), a.Marked+len(theirs)
		switch last := len(story.Steps); {
		case len(theirs) <= last:
		case its[last] == trustbreaker.Fail:
			breaks, confirmed = breaks+1, confirmed+count(theirs[0] == trustbreaker.Pass && theirs[last] == trustbreaker.Fail)
		default:
			decoys, alarms = decoys+1, alarms+count(alarmed)
		}
	}
	a.Kappa, a.Confirmed, a.FalseAlarms = kappa(marked, judged, seed), stats.Wilson(confirmed, breaks), stats.Wilson(alarms, decoys)
	return a
}

func count(so bool) int {
	if so {
		return 1
	}
	return 0
}

func kappa(a, b [][]trustbreaker.Outcome, seed uint64) stats.Estimate {
	return stats.Bootstrap(len(a), seeded.Rand(seed, 0), func(stories []int) float64 {
		return stats.Kappa(slices.Concat(pick.At(a, stories)...), slices.Concat(pick.At(b, stories)...))
	})
}

// Disputed counts the queue's frames that one reviewer trusts and another distrusts.
func (q *Queue) Disputed(reviewers []*Reviewer) int {
	disputed := map[frameKey]bool{}
	for _, frames := range q.frames {
		for _, frame := range frames {
			if votes := tally(reviewers, frame); votes[Trust] > 0 && votes[Distrust] > 0 {
				disputed[frame] = true
			}
		}
	}
	return len(disputed)
}

func tally(reviewers []*Reviewer, frame frameKey) map[Mark]int {
	votes := map[Mark]int{}
	for _, r := range reviewers {
		if mark, ok := r.markOf(frame); ok {
			votes[mark]++
		}
	}
	return votes
}

// Problem is a problem with reviewers for its judge. A frame passes or fails by a majority of
// those who have marked it, and is otherwise unclear. One that nobody has marked is an error.
type Problem struct {
	trustbreaker.Problem
	Reviewers []*Reviewer
	// Present, if set, is one of them, whom Ask shows each frame that they have not marked.
	Present *Reviewer
	Ask     Ask
}

// Identity has no hash, since marks can change.
func (r *Problem) Identity() trustbreaker.Identity {
	id := r.Problem.Identity()
	id.Hash, id.Former = "", ""
	return id
}

// Illustrate implements trustbreaker.Illustrator.
func (r *Problem) Illustrate(ctx context.Context, s trustbreaker.State, step trustbreaker.Step) (trustbreaker.Illustration, error) {
	return trustbreaker.Illustrate(ctx, r.Problem, s, step)
}

// Judge implements trustbreaker.Problem.
func (r *Problem) Judge(ctx context.Context, states []trustbreaker.State) ([]trustbreaker.Verdict, error) {
	frames, err := frameKeys(ctx, r.Problem, states)
	if err != nil {
		return nil, err
	}
	verdicts := make([]trustbreaker.Verdict, len(states))
	for i, s := range states {
		if r.Present != nil {
			if err := r.Present.ask(ctx, r.Problem, s, "", frames[i], r.Ask); err != nil {
				return nil, errors.Join(err, trustbreaker.ErrAbort) // or they would be asked again, and their work not kept
			}
		}
		votes := tally(r.Reviewers, frames[i])
		all := votes[Trust] + votes[Distrust] + votes[CannotTell]
		v := trustbreaker.Verdict{Outcome: trustbreaker.Unclear, Score: (float64(votes[Distrust]) + float64(votes[CannotTell])/2) / float64(max(all, 1)),
			Note: fmt.Sprintf("%d trust, %d distrust, %d can't tell", votes[Trust], votes[Distrust], votes[CannotTell])}
		switch {
		case all == 0:
			v = trustbreaker.Verdict{Outcome: trustbreaker.Errored, Note: "no reviewer has marked this frame"}
		case 2*votes[Trust] > all:
			v.Outcome = trustbreaker.Pass
		case 2*votes[Distrust] > all:
			v.Outcome, v.Kind = trustbreaker.Fail, "distrusted"
		}
		verdicts[i] = v
	}
	return verdicts, nil
}
