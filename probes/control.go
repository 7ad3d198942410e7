package probes

import (
	"context"
	"slices"

	"loupe/internal/pick"
)

// Controlled is a probe's score beside that of its control task.
type Controlled struct {
	Real, Control Score
	Selectivity   Estimate // Real less Control, paired
	// The scores on the training rows. A high one for the control shows memorising.
	RealTraining, ControlTraining Score
}

// FitControlled fits one probe to data, and another on the same split to a
// control task, in which each group has the labels of another.
func FitControlled(ctx context.Context, data Data, o FitOptions) (_ *Controlled, err error) {
	defer wrap(&err, "control task")
	t, err := newTable(data, o.Kind)
	if err != nil {
		return nil, err
	}
	members := t.members(o.Seed)
	train, test, err := t.divide(members, o.Holdout)
	if err != nil {
		return nil, err
	}
	control, c := *t, new(Controlled)
	control.Labels = pickRows(t.Labels, strangers(members, o.Seed))
	held, seen := newBootstrap(test.groupCount(), o.Seed), newBootstrap(train.groupCount(), o.Seed)
	for task, scores := range []struct{ held, seen *Score }{{&c.Real, &c.RealTraining}, {&c.Control, &c.ControlTraining}} {
		t := []*table{t, &control}[task]
		p, err := t.train(ctx, train, o.Spec)
		if err == nil {
			*scores.held, err = t.score(p, t.placed, test, held)
		}
		if err == nil {
			*scores.seen, err = t.score(p, t.placed, train, seen)
		}
		if err != nil {
			return nil, err
		}
	}
	c.Selectivity, err = Gain(c.Real, c.Control)
	return c, err
}

// strangers gives each row one of another group. A group's rows all draw from
// one other, so labels that a maze's rows share stay shared.
func strangers(members [][]int, seed uint64) []int {
	rng, rows := random(seed, controlStream), make([]int, len(slices.Concat(members...)))
	ring := pick.At(members, rng.Perm(len(members)))
	for i, group := range ring {
		donors := ring[(i+1)%len(ring)]
		order := rng.Perm(len(donors))
		for k, row := range group {
			rows[row] = donors[order[k%len(donors)]]
		}
	}
	return rows
}
