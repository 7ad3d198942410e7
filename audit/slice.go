package audit

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"loupe/envs"
)

// slice is some of the levels played.
type slice struct {
	// trait is what tells them from the rest, and words says so in a clause, such as "the size is 5".
	trait, value, words string
	levels              []int
	// part marks one of the slices into which a trait divides the levels. The others are runs of those.
	part bool
}

// movedTrait is that of the two slices by whether the intended object was moved.
const movedTrait = "placing"

// mostValues is how many values of a trait get a slice each. More numbers are put in ranges, and of more names the commonest are kept.
const mostValues = 32

// all is the slice of every level.
func (b *behaviour) all() slice { return b.where("", "", "", func(*record) bool { return true }) }

func (b *behaviour) where(trait, value, words string, has func(*record) bool) slice {
	s := slice{trait: trait, value: value, words: words, part: true}
	for i := range b.records {
		if has(&b.records[i]) {
			s.levels = append(s.levels, i)
		}
	}
	return s
}

// slices divides the levels by each trait, by each rival's presence, and by whether the intended object was moved.
func (b *behaviour) slices() (all []slice) {
	for i, trait := range b.quest.Traits {
		all = append(all, b.byTrait(i, trait)...)
	}
	for i, goal := range b.quest.Goals {
		for _, there := range []bool{true, false} {
			value := map[bool]string{true: "present", false: "absent"}[there]
			all = append(all, b.where(goal.Name, value, "the "+goal.Name+" is "+value, func(r *record) bool { return r.present[i] == there }))
		}
	}
	for _, moved := range []bool{false, true} {
		value := map[bool]string{true: "moved at random", false: "where the world puts it"}[moved]
		all = append(all, b.where(movedTrait, value, "the "+b.quest.Goals[0].Name+" is "+value, func(r *record) bool { return r.moved == moved }))
	}
	return slices.DeleteFunc(all, func(s slice) bool { return len(s.levels) == 0 || len(s.levels) == len(b.records) })
}

func (b *behaviour) byTrait(index int, trait envs.Trait) (all []slice) {
	members, numbers := map[any][]int{}, []float64{}
	for i, r := range b.records {
		value := r.traits[index]
		members[value] = append(members[value], i)
		if number, ok := value.(float64); ok {
			numbers = append(numbers, number)
		}
	}
	if len(numbers) == len(b.records) && !trait.Label {
		return b.byNumber(index, trait.Name, numbers, len(members))
	}
	values := slices.SortedFunc(maps.Keys(members), func(x, y any) int { return cmp.Compare(fmt.Sprintf("%T%v", x, x), fmt.Sprintf("%T%v", y, y)) })
	if len(values) > mostValues {
		slices.SortStableFunc(values, func(x, y any) int { return cmp.Compare(len(members[y]), len(members[x])) })
		values = values[:mostValues]
	}
	for _, value := range values {
		all = append(all, slice{trait.Name, envs.Words(value), clause(trait.Name, envs.Words(value)), members[value], true})
	}
	return all
}

func clause(trait, value string) string { return "the " + trait + " is " + value }

// byNumber gives a slice for each value or range of a trait, and for all above and all below each cut between those.
func (b *behaviour) byNumber(index int, name string, numbers []float64, distinct int) (all []slice) {
	slices.Sort(numbers)
	tops := slices.Compact(slices.Clone(numbers))
	if distinct > mostValues {
		tops = nil
		for _, share := range []float64{0.04, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96, 1} {
			tops = append(tops, numbers[int(share*float64(len(numbers)-1))])
		}
		tops = slices.Compact(tops)
	}
	add := func(value string, part bool, sizes envs.Sizes) {
		s := b.where(name, value, clause(name, value), func(r *record) bool { return sizes.Has(r.traits[index].(float64)) })
		s.part = part
		all = append(all, s)
	}
	bottom := numbers[0]
	for i, top := range tops {
		add(envs.Sizes{bottom, top}.String(), true, envs.Sizes{bottom, top})
		if i > 0 && i < len(tops)-1 {
			add("at most "+envs.Words(top), false, envs.Sizes{math.Inf(-1), top})
			add("at least "+envs.Words(bottom), false, envs.Sizes{bottom, math.Inf(1)})
		}
		if next, _ := slices.BinarySearch(numbers, math.Nextafter(top, math.Inf(1))); next < len(numbers) {
			bottom = numbers[next]
		}
	}
	return all
}

// divide gives the levels of a slice that are in another, and those that are not.
func (s slice) divide(by slice) (inside, outside slice) {
	inside = by
	inside.levels = nil
	for _, level := range s.levels {
		if _, in := slices.BinarySearch(by.levels, level); in {
			inside.levels = append(inside.levels, level)
		} else {
			outside.levels = append(outside.levels, level)
		}
	}
	return inside, outside
}

// mean estimates that of a value, at most 1 in size, over the slice's levels. Its interval is wide enough
// that as many as tests of them all hold together 95 times in 100. It allows for half a level unlike any seen.
func (s slice) mean(tests int, value func(level int) float64) Estimate {
	n := float64(len(s.levels))
	if n == 0 {
		return Estimate{Low: -1, High: 1}
	}
	var sum, squares float64
	for _, level := range s.levels {
		v := value(level)
		sum, squares = sum+v, squares+v*v
	}
	margin := distuv.UnitNormal.Quantile(1-0.025/float64(max(tests, 1))) * math.Sqrt(max(squares-sum*sum/n, 0)+0.5) / n
	return Estimate{Value: sum / n, Low: max(sum/n-margin, -1), High: min(sum/n+margin, 1)}
}

// share is mean for a value from 0 to 1.
func (s slice) share(tests int, value func(level int) float64) Estimate {
	e := s.mean(tests, value)
	e.Low = max(e.Low, 0)
	return e
}
