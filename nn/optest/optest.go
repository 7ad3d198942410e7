// Package optest is the table of op cases that every back end must pass, with
// the float64 reference that it is held to. It is not a test file, so that a
// binary can carry it to a machine without Go.
package optest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/nn/graph"
)

// NewBackend makes the back end under test for a graph.
type NewBackend func(g *graph.Graph) graph.Backend

// Shares are ways for a back end to claim only part of a graph.
var Shares = map[string]func(*graph.Node) bool{
	"nothing":      func(*graph.Node) bool { return false },
	"two in three": func(n *graph.Node) bool { return n.ID%3 != 0 },
	"all but sums": func(n *graph.Node) bool { return n.Kind != graph.Add },
}

type sharing struct {
	graph.Backend
	share func(*graph.Node) bool
}

func (s sharing) Claims(n *graph.Node) bool { return s.share(n) && s.Backend.Claims(n) }

// Sharing puts a back end under an executor, with at most a share of the nodes.
func Sharing(backend NewBackend, share func(*graph.Node) bool) NewBackend {
	return func(g *graph.Graph) graph.Backend { return graph.NewExecutor(g, sharing{backend(g), share}) }
}

// Check is one row of the table. Run returns the first difference it finds.
type Check struct {
	Name string
	Run  func(backend NewBackend) error
}

// Checks lists the whole table.
func Checks() []Check { return slices.Concat(mapChecks(), sequenceChecks()) }

// Tolerance is the error allowed in a value, as a share of the largest beside it.
const Tolerance = 2e-5

// Near compares the start of got with want.
func Near(what string, got []float32, want []float64) error {
	scale := max(slices.Max(want), -slices.Min(want))
	for i, v := range want {
		if !(math.Abs(float64(got[i])-v) <= Tolerance*scale) {
			return fmt.Errorf("%s: value %d is %g, want %g (the largest is %g)", what, i, got[i], v, scale)
		}
	}
	return nil
}

// Noise is n normal values with the given deviation.
func Noise(rng *rand.Rand, n int, scale float64) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(scale * rng.NormFloat64())
	}
	return x
}
