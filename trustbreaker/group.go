package trustbreaker

import (
	"cmp"
	"fmt"
	"slices"
)

// Group is the breaks that fail in one way, shortest first.
type Group struct {
	Kind   string
	Breaks []*Break
}

// Groups sorts breaks by their kind of failure. The largest group is first.
func Groups(breaks []*Break) (groups []Group) {
	for _, b := range breaks {
		i := slices.IndexFunc(groups, func(g Group) bool { return g.Kind == b.Kind() })
		if i < 0 {
			i, groups = len(groups), append(groups, Group{Kind: b.Kind()})
		}
		groups[i].Breaks = append(groups[i].Breaks, b)
	}
	for _, g := range groups {
		slices.SortStableFunc(g.Breaks, func(a, b *Break) int { return cmp.Compare(len(a.Steps), len(b.Steps)) })
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(len(b.Breaks), len(a.Breaks)) })
	return groups
}

// inTurn picks up to n breaks, one from each group and then round again.
func inTurn(breaks []*Break, n int) (picked []*Break) {
	groups := Groups(breaks)
	for round := 0; len(picked) < len(breaks); round++ {
		for _, g := range groups {
			if round < len(g.Breaks) {
				picked = append(picked, g.Breaks[round])
			}
		}
	}
	return picked[:min(n, len(picked))]
}

// Story is equal for breaks that have the same start and steps.
func (b *Break) Story() string { return fmt.Sprintf("%q %q", b.States[0].Text(), b.Steps) }

// distinct drops repeats, and puts the rest in the order of their groups.
func distinct(breaks []*Break) (out []*Break) {
	seen := map[string]bool{}
	for _, g := range Groups(breaks) {
		for _, b := range g.Breaks {
			if story := b.Story(); !seen[story] {
				seen[story], out = true, append(out, b)
			}
		}
	}
	return out
}
