package cpu

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// opCase is a small graph. The table of them drives parity with the reference,
// for values and gradients, on every instruction set.
type opCase struct {
	name  string
	input graph.Shape
	n     int
	build func(g *graph.Graph, x *graph.Node)
}

func residual(g *graph.Graph, x *graph.Node) *graph.Node {
	y := g.Conv("a", g.ReLU("relu", x), x.Shape.C)
	return g.Add("sum", g.Conv("b", g.ReLU("relu", y), x.Shape.C), x)
}

func conv(channels int) func(*graph.Graph, *graph.Node) {
	return func(g *graph.Graph, x *graph.Node) { g.Conv("conv", x, channels) }
}

func pool(g *graph.Graph, x *graph.Node) { g.MaxPool("pool", x) }

func network(g *graph.Graph, x *graph.Node) {
	x = residual(g, g.MaxPool("pool", g.Conv("conv", x, 6)))
	x = g.Flatten("flat", g.ReLU("relu", g.MaxPool("pool", x)))
	g.Linear("head", g.ReLU("relu", g.Linear("fc", x, 40)), 3)
}

var opCases = []opCase{
	{"thin conv", graph.Shape{C: 3, H: 9, W: 19}, 3, conv(20)},
	{"conv", graph.Shape{C: 16, H: 8, W: 8}, 5, conv(32)},
	{"ragged conv", graph.Shape{C: 5, H: 7, W: 10}, 3, conv(40)},
	{"large conv", graph.Shape{C: 5, H: 40, W: 36}, 2, conv(2)},
	{"wide conv", graph.Shape{C: 70, H: 4, W: 4}, 1, conv(128)},
	{"wide convs", graph.Shape{C: 40, H: 7, W: 6}, 3, conv(140)},
	{"one pixel", graph.Shape{C: 5, H: 1, W: 1}, 2, func(g *graph.Graph, x *graph.Node) { pool(g, g.Conv("conv", x, 3)) }},
	{"pool", graph.Shape{C: 20, H: 8, W: 6}, 3, pool},
	{"odd pool", graph.Shape{C: 3, H: 7, W: 9}, 1, pool},
	{"residual", graph.Shape{C: 7, H: 6, W: 9}, 4, func(g *graph.Graph, x *graph.Node) { residual(g, residual(g, x)) }},
	{"fork", graph.Shape{C: 3, H: 5, W: 4}, 2, func(g *graph.Graph, x *graph.Node) {
		y := g.Conv("conv", x, 3)
		g.Add("sum", g.Add("sum", g.ReLU("relu", y), g.Add("twice", y, y)), g.Add("sum", g.Conv("conv", y, 3), y))
	}},
	{"linear", graph.Shape{C: 300}, 19, func(g *graph.Graph, x *graph.Node) { g.Add("sum", g.Linear("a", x, 70), g.Linear("b", x, 70)) }},
	{"two waves", graph.Shape{C: 5, H: 1, W: 2}, waveSize + 3, func(g *graph.Graph, x *graph.Node) {
		g.Linear("fc", g.Flatten("flat", g.Conv("conv", x, 2)), 2)
	}},
	{"network", graph.Shape{C: 3, H: 32, W: 32}, 5, network},
	{"network alone", graph.Shape{C: 3, H: 32, W: 32}, 1, network},
}

func noise(rng *rand.Rand, n int, scale float64) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(scale * rng.NormFloat64())
	}
	return x
}

func (c opCase) graph(rng *rand.Rand) *graph.Graph {
	g := new(graph.Graph)
	c.build(g, g.Input("input", c.input))
	for _, p := range g.Params {
		copy(p.Data, noise(rng, len(p.Data), math.Sqrt(float64(p.Shape[0])/float64(len(p.Data)))))
	}
	return g
}

// job asks for the last node and all weight gradients. If observed, it also
// edits every node and asks for its value and gradient, so nothing is fused.
func (c opCase) job(g *graph.Graph, rng *rand.Rand, observed bool) *graph.Job {
	job := &graph.Job{N: c.n, Sites: make([]graph.Use, len(g.Nodes)), Loss: func(int, int) {}, Weights: [][]float32{}}
	for _, n := range g.Nodes {
		u, size := &job.Sites[n.ID], c.n*n.Shape.Len()
		if last := n.ID == len(g.Nodes)-1; last || observed {
			u.Keep = make([]float32, size)
			if last || n.ID == 1 {
				u.Seed = noise(rng, size, 1)
			}
		}
		if observed {
			u.Grad = make([]float32, size)
			u.Edits = []graph.Edit{{Kind: graph.EditKind(n.ID % 3), Y: []int{max(n.Shape.H-1, 0)}, X: []int{0}, C: []int{0, 1},
				Value: noise(rng, 2*c.n, 1), Strides: [4]int{2, 0, 0, 1}}}
		}
	}
	job.Sites[0].Given = noise(rng, c.n*c.input.Len(), 1)
	for _, p := range g.Params {
		job.Weights = append(job.Weights, noise(rng, len(p.Data), 1))
	}
	return job
}

func near(t *testing.T, what string, got []float32, want []float64) {
	t.Helper()
	scale := max(slices.Max(want), -slices.Min(want))
	for i, v := range want {
		if !(math.Abs(float64(got[i])-v) <= 2e-5*scale) {
			t.Fatalf("%s: value %d is %g, want %g (the largest is %g)", what, i, got[i], v, scale)
		}
	}
}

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
		for i, c := range opCases {
			for _, observed := range []bool{false, true} {
				t.Run(fmt.Sprint(c.name, "/observed=", observed), func(t *testing.T) {
					rng := rand.New(rand.NewPCG(1, uint64(i)))
					g := c.graph(rng)
					e := New(g)
					run(t, e, c.job(g, rng, observed)) // leaves its buffers dirty
					job, want := c.job(g, rng, observed), new(reference)
					run(t, e, job)
					for example := range c.n {
						want.forward(g, job.Sites, example)
						want.backward(g, job.Sites, example)
						for id, u := range job.Sites {
							at := example * g.Nodes[id].Shape.Len()
							if u.Keep != nil {
								near(t, fmt.Sprint("node ", id), u.Keep[at:], want.values[id])
							}
							if u.Grad != nil {
								near(t, fmt.Sprint("gradient of node ", id), u.Grad[at:], want.grads[id])
							}
						}
					}
					for id, p := range g.Params {
						near(t, "gradient of "+p.Name, job.Weights[id], want.weights[id])
					}
				})
			}
		}
	})
}

// The reference's own gradients are checked against finite differences.
func TestReferenceGradients(t *testing.T) {
	for i, c := range opCases {
		rng := rand.New(rand.NewPCG(2, uint64(i)))
		g := c.graph(rng)
		job, r := c.job(g, rng, true), new(reference)
		loss := func() (sum float64) {
			r.forward(g, job.Sites, 0)
			for id, u := range job.Sites {
				for k := 0; u.Seed != nil && k < len(r.values[id]); k++ {
					sum += float64(u.Seed[k]) * r.values[id][k]
				}
			}
			return sum
		}
		loss()
		r.backward(g, job.Sites, 0)
		for id, p := range g.Params {
			k := rng.IntN(len(p.Data))
			before, was := loss(), p.Data[k]
			p.Data[k] += 1e-6
			slope := (loss() - before) / (float64(p.Data[k]) - float64(was))
			if p.Data[k] = was; math.Abs(slope-r.weights[id][k]) > 1e-4*(1+math.Abs(slope)) {
				t.Errorf("%s: %s[%d] has gradient %g and slope %g", c.name, p.Name, k, r.weights[id][k], slope)
			}
		}
	}
}

func TestResultsIgnoreTheThreadCount(t *testing.T) {
	defer SetThreads(0)
	for i, c := range opCases {
		for _, training := range []bool{false, true} {
			var want []float32
			for _, threads := range []int{1, 2, 3, 16} {
				SetThreads(threads)
				rng := rand.New(rand.NewPCG(3, uint64(i)))
				g := c.graph(rng)
				job := c.job(g, rng, false)
				if !training {
					job.Weights, job.Loss = nil, nil
				}
				run(t, New(g), job)
				got := slices.Concat(append(job.Weights, job.Sites[len(g.Nodes)-1].Keep)...)
				if want != nil && !slices.Equal(got, want) {
					t.Errorf("%s (training %v) differs at %d threads", c.name, training, threads)
				}
				want = got
			}
		}
	}
}

func TestAlikeFramesMatchAFullRun(t *testing.T) {
	forSets(t, func(t *testing.T) {
		rng := rand.New(rand.NewPCG(4, 0))
		c := opCase{input: graph.Shape{C: 3, H: 62, W: 54}, n: 24, build: network}
		g, frames, pixels := c.graph(rng), [][]byte{}, make([]byte, c.input.Len())
		for i := range c.n {
			for range i % 3 { // no change, one pixel, or two far apart
				pixels[[]int{0, len(pixels) - 1, rng.IntN(len(pixels)), rng.IntN(len(pixels))}[rng.IntN(4)]] += 101
			}
			frames = append(frames, slices.Clone(pixels))
		}
		var kept [2][]float32
		for i := range kept {
			job := &graph.Job{N: c.n, Alike: i == 1, Sites: make([]graph.Use, len(g.Nodes))}
			job.Sites[0].Frames = func(i int, rgb []byte) { copy(rgb, frames[i]) }
			kept[i] = make([]float32, c.n*g.Nodes[8].Shape.Len())
			job.Sites[8].Keep = kept[i]
			run(t, New(g), job)
		}
		want := make([]float64, len(kept[0]))
		for i, v := range kept[0] {
			want[i] = float64(v)
		}
		near(t, "alike", kept[1], want)
	})
}
