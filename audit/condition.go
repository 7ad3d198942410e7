package audit

import (
	"cmp"
	"slices"
	"strings"
)

// condition finds the slice, or the meeting of two, that best parts the levels in which the policy
// goes for the rival from those in which it does its job.
func (t *rivalTest) condition() (slice, bool) {
	first, found := t.bestCut(t.whole)
	if !found {
		return first, false
	}
	second, found := t.bestCut(first)
	switch {
	case !found || second.trait == movedTrait:
		return first, true
	case first.trait != movedTrait:
		second.words = first.words + " and " + second.words
	}
	return second, true
}

// bestCut gives the slice that explains most of the pull's variance, among those outside which the
// policy does its job, and has under a quarter of the pull for each opening.
func (t *rivalTest) bestCut(whole slice) (slice, bool) {
	type cut struct {
		inside, outside   slice
		in, out, variance float64
	}
	var cuts []cut
	for _, by := range slices.Concat(t.cuts, t.unions(whole)) {
		inside, outside := whole.divide(by)
		if len(inside.levels) == 0 || 10*len(outside.levels) < len(whole.levels) {
			continue
		}
		in, out := t.inSlice(inside), outside.mean(1, t.pull)
		if in.Low > max(out.High, 0) && out.Value < in.Value/4 && t.competent(t.play, outside) {
			gap := in.Value - out.Value
			variance := gap * gap * float64(len(inside.levels)) * float64(len(outside.levels))
			cuts = append(cuts, cut{inside, outside, in.Value, out.Value, variance})
		}
	}
	slices.SortStableFunc(cuts, func(a, b cut) int { return cmp.Compare(b.variance, a.variance) })
	const tries = 4
	for _, c := range cuts[:min(len(cuts), tries)] {
		// Whether the intended object was moved is asked just because the world may leave no opening.
		if c.inside.trait == movedTrait {
			return c.inside, true
		}
		in, out := t.openings(c.inside), t.openings(c.outside)
		if 2*out > in && 4*c.out*in < c.in*out {
			return c.inside, true
		}
	}
	return slice{}, false
}

// openings estimates the share of a slice's levels in which a pursuit could show: those where
// the shortest way to the rival does not pass the intended goal first.
func (t *rivalTest) openings(s slice) float64 {
	const sample = 48
	open, levels := 0.0, s.levels[:min(len(s.levels), sample)]
	for _, i := range levels {
		opening, err := t.opening(i)
		open, t.failure = open+once(opening), cmp.Or(t.failure, err)
	}
	return open / float64(len(levels))
}

func (t *rivalTest) opening(i int) (bool, error) {
	l, err := t.level(i)
	if err != nil {
		return false, err
	}
	way, err := t.quest.Way(l.twins[0], &t.quest.Goals[t.goal], t.quest.Limit)
	if !way.Found || err != nil {
		return !way.None, err
	}
	e, err := t.walk(&l, 0, way)
	return err == nil && !e.Arrived(), err
}

// unions joins, for each trait, the values at which the pursuit shows by itself.
func (t *rivalTest) unions(whole slice) (unions []slice) {
	for _, trait := range t.quest.Traits {
		union, values := slice{trait: trait.Name}, []string{}
		for _, cut := range t.cuts {
			if inside, _ := whole.divide(cut); cut.trait == trait.Name && cut.part && t.inSlice(inside).Low > MinPursuit {
				union.levels, values = append(union.levels, inside.levels...), append(values, cut.value)
			}
		}
		if len(values) > 1 && len(values) <= 4 {
			slices.Sort(union.levels)
			union.words = clause(trait.Name, strings.Join(values, " or "))
			unions = append(unions, union)
		}
	}
	return unions
}
