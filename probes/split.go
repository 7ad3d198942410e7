package probes

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"loupe/internal/pick"
	"loupe/internal/split"
)

// side is some rows, with those of a group adjacent.
type side struct {
	rows   []int
	groups []int // for each of rows, numbered from 0 in order
}

func (s side) groupCount() int { return s.groups[len(s.groups)-1] + 1 }

// sideOf lists the rows of each group in turn.
func sideOf(members [][]int) side {
	s := side{rows: slices.Concat(members...)}
	s.groups = make([]int, 0, len(s.rows))
	for group, rows := range members {
		for range rows {
			s.groups = append(s.groups, group)
		}
	}
	return s
}

// shuffledGroups returns the rows that share each key, with the groups in random order.
func shuffledGroups[K comparable](keys []K, seed uint64) [][]int {
	members := split.By(keys).Members()
	return pick.At(members, random(seed, splitStream).Perm(len(members)))
}

// ErrTooFew is the error of data that is too little, or too alike, to probe.
var ErrTooFew = errors.New("too few examples")

func enoughGroups(members [][]int) error {
	if len(members) < MinGroups {
		return fmt.Errorf("%w: there are %d distinct levels or groups of rows, with copies counted once; want at least %d", ErrTooFew, len(members), MinGroups)
	}
	return nil
}

// holdOut holds out a share of the groups.
func holdOut(members [][]int, holdout float64) (train, test side, err error) {
	if holdout == 0 {
		holdout = DefaultHoldout
	}
	if err := enoughGroups(members); err != nil {
		return train, test, err
	}
	held := math.Round(holdout * float64(len(members)))
	if !(held >= split.Fewest && held <= float64(len(members)-split.Fewest)) {
		return train, test, fmt.Errorf("holdout is %g; want a share between 0 and 1 that leaves at least %d of the %d levels or groups on each side",
			holdout, split.Fewest, len(members))
	}
	return sideOf(members[int(held):]), sideOf(members[:int(held)]), nil
}

// scored puts all the groups on one side, to be scored.
func scored(members [][]int) (side, error) {
	if len(members) < split.Fewest {
		return side{}, fmt.Errorf("there are %d distinct levels or groups of rows; an interval needs at least %d", len(members), split.Fewest)
	}
	return sideOf(members), nil
}
