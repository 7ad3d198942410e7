// Package seeded makes every random stream. Levels, weights and splits follow from these, so none may change.
package seeded

import "math/rand/v2"

const golden = 0x9e3779b97f4a7c15

// Named is the stream of a seed, a use and an index. New code takes this.
func Named(seed uint64, name string, index uint64) *rand.Rand {
	for _, letter := range []byte(name) {
		seed = Mix(seed, uint64(letter))
	}
	return Rand(Mix(seed, index), Mix(index, seed))
}

// Rand is a numbered stream of a seed.
func Rand(seed, stream uint64) *rand.Rand { return rand.New(Source(seed, stream)) }

// Source is the generator under Rand, for a loop that cannot afford calls through an interface.
func Source(seed, stream uint64) *rand.PCG { return rand.NewPCG(seed, stream) }

// Spread is Source with both numbers scattered first, since neighbouring seeds start with related values.
func Spread(seed uint64, stream int) *rand.PCG {
	return Source(seed*golden+1, uint64(stream)*0xd1342543de82ef95)
}

// Mix makes one seed of two numbers.
func Mix(a, b uint64) uint64 { return Source(a, b^golden).Uint64() }
