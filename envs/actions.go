package envs

import (
	"iter"
	"math/bits"
)

// ActionSet has a bit for each action in it.
type ActionSet uint64

// Has reports whether the set holds an action.
func (s ActionSet) Has(action int) bool { return s>>action&1 == 1 }

// First gives the set's lowest action.
func (s ActionSet) First() int { return bits.TrailingZeros64(uint64(s)) }

// All yields the actions, lowest first.
func (s ActionSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s; rest != 0 && yield(rest.First()); rest &= rest - 1 {
		}
	}
}

// Actions gives all the actions that make this move.
func (m Move) Actions() ActionSet { return MoveChoices[m] }

// MoveChoices are the [Rules.Choices] of a world whose actions are moves, in the moves' order.
var MoveChoices = func() []ActionSet {
	choices := make([]ActionSet, Moves)
	for action := range Actions {
		choices[MoveOf(action)] |= 1 << action
	}
	return choices
}()

// DealtChoices are the [Rules.Choices] of a world with n actions, to which a policy's are dealt in turn.
func DealtChoices(n int) []ActionSet {
	choices := make([]ActionSet, n)
	for action := range Actions {
		choices[action%n] |= 1 << action
	}
	return choices
}
