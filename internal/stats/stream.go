package stats

import "math/rand/v2"

// Stream gives one of the independent random streams of a seed.
func Stream(seed uint64, stream int) *rand.PCG {
	// Neighbouring PCG seeds start with related values, so they are spread first.
	return rand.NewPCG(seed*0x9e3779b97f4a7c15+1, uint64(stream)*0xd1342543de82ef95)
}
