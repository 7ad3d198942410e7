package cpu

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/optest"
)

func forSets(t *testing.T, test func(*testing.T)) {
	for _, set := range kernel.Sets {
		t.Run(set.String(), func(t *testing.T) {
			if err := SetKernels(set); err != nil {
				t.Skip(err)
			}
			t.Cleanup(func() { _ = SetKernels(kernel.Best()) })
			test(t)
		})
	}
}

func run(t *testing.T, e *Engine, job *graph.Job) {
	t.Helper()
	if err := e.Run(context.Background(), job); err != nil {
		t.Fatal(err)
	}
}

func TestOpsMatchTheReference(t *testing.T) {
	forSets(t, func(t *testing.T) {
		for _, check := range slices.Concat(optest.Checks(), optest.NetworkChecks()) {
			t.Run(check.Name, func(t *testing.T) {
				if err := check.Run(func(g *graph.Graph) graph.Backend { return New(g) }); err != nil {
					t.Error(err)
				}
			})
		}
	})
}

// The executor does what the back end leaves, down to everything: so the table's formulas, edits and
// gradients, and the borders of regions, are held to the same reference as the kernels.
func TestTheOpTableAndRegionsMatchTheReference(t *testing.T) {
	for name, claims := range optest.Shares {
		for _, check := range optest.Checks() {
			t.Run(name+"/"+check.Name, func(t *testing.T) {
				if err := check.Run(optest.Sharing(func(g *graph.Graph) graph.Backend { return New(g) }, claims)); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestResultsIgnoreTheThreadCount(t *testing.T) {
	defer parallel.SetThreads(0)
	for i, c := range optest.Cases {
		for _, training := range []bool{false, true} {
			var want []float32
			for _, threads := range []int{1, 2, 3, 16} {
				parallel.SetThreads(threads)
				rng := rand.New(rand.NewPCG(3, uint64(i)))
				g := c.Graph(rng)
				job := c.Job(g, rng, optest.Fused)
				if !training {
					job.Weights, job.Loss = nil, nil
				}
				run(t, New(g), job)
				got := slices.Concat(append(job.Weights, job.Sites[len(g.Nodes)-1].Keep)...)
				if want != nil && !slices.Equal(got, want) {
					t.Errorf("%s (training %v) differs at %d threads", c.Name, training, threads)
				}
				want = got
			}
		}
	}
}

func TestAlikeFramesMatchAFullRun(t *testing.T) {
	forSets(t, func(t *testing.T) {
		rng := rand.New(rand.NewPCG(4, 0))
		c := optest.Case{Input: graph.Shape{C: 3, H: 62, W: 54}, N: 24, Build: optest.Network}
		g, frames, pixels := c.Graph(rng), [][]byte{}, make([]byte, c.Input.Len())
		for i := range c.N {
			for range i % 3 { // no change, one pixel, or two far apart
				pixels[[]int{0, len(pixels) - 1, rng.IntN(len(pixels)), rng.IntN(len(pixels))}[rng.IntN(4)]] += 101
			}
			frames = append(frames, slices.Clone(pixels))
		}
		var kept [2][]float32
		for i := range kept {
			job := &graph.Job{N: c.N, Alike: i == 1, Sites: make([]graph.Use, len(g.Nodes))}
			job.Sites[0].Frames = func(i int, rgb []byte) { copy(rgb, frames[i]) }
			kept[i] = make([]float32, c.N*g.Nodes[8].Shape.Len())
			job.Sites[8].Keep = kept[i]
			run(t, New(g), job)
		}
		want := make([]float64, len(kept[0]))
		for i, v := range kept[0] {
			want[i] = float64(v)
		}
		if err := optest.Near("alike", kept[1], want); err != nil {
			t.Error(err)
		}
	})
}
