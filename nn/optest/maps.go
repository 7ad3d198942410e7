package optest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"loupe/internal/seeded"
	"loupe/nn/graph"
)

// Case is a small graph of the ops that policies use, and a batch size.
type Case struct {
	Name  string
	Input graph.Shape
	N     int
	Build func(g *graph.Graph, x *graph.Node)
}

func residual(g *graph.Graph, x *graph.Node) *graph.Node {
	y := g.Conv("a", g.ReLU("relu", x), x.Shape.C)
	return g.Add("sum", g.Conv("b", g.ReLU("relu", y), x.Shape.C), x)
}

func conv(channels int) func(*graph.Graph, *graph.Node) {
	return func(g *graph.Graph, x *graph.Node) { g.Conv("conv", x, channels) }
}

func pool(g *graph.Graph, x *graph.Node) { g.MaxPool("pool", x) }

// Network builds a small IMPALA.
func Network(g *graph.Graph, x *graph.Node) {
	x = residual(g, g.MaxPool("pool", g.Conv("conv", x, 6)))
	x = g.Flatten("flat", g.ReLU("relu", g.MaxPool("pool", x)))
	g.Linear("head", g.ReLU("relu", g.Linear("fc", x, 40)), 3)
}

// Cases have ragged sizes, and sizes past each back end's tiles and shards.
var Cases = []Case{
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
	{"two waves", graph.Shape{C: 5, H: 1, W: 2}, 515, func(g *graph.Graph, x *graph.Node) {
		g.Linear("fc", g.Flatten("flat", g.Conv("conv", x, 2)), 2)
	}},
	{"network", graph.Shape{C: 3, H: 32, W: 32}, 5, Network},
	{"network alone", graph.Shape{C: 3, H: 32, W: 32}, 1, Network},
}

// Mode is what a job asks for beside the last node.
type Mode string

// The modes.
const (
	Forward  Mode = "forward"  // nothing, and a map is drawn as bytes
	Fused    Mode = "fused"    // all weight gradients
	Observed Mode = "observed" // those, and every node's value and gradient, after setting, shifting or scaling it
	Curved   Mode = "curved"   // the same, after clamps, projections, host functions and edits of some examples
)

// Graph builds the case with random weights.
func (c Case) Graph(rng *rand.Rand) *graph.Graph {
	g := new(graph.Graph)
	c.Build(g, g.Input("input", c.Input))
	g.Allocate()
	for _, p := range g.Params {
		copy(p.Data, Noise(rng, len(p.Data), math.Sqrt(float64(p.Shape[0])/float64(len(p.Data)))))
		for i := 0; p.Start != nil && i < len(p.Data); i++ {
			p.Data[i] = *p.Start + p.Data[i]*p.Data[i]
		}
	}
	return g
}

// Job makes a job with random inputs, edits and seeds.
func (c Case) Job(g *graph.Graph, rng *rand.Rand, mode Mode) *graph.Job {
	job := &graph.Job{N: c.N, Sites: make([]graph.Use, len(g.Nodes))}
	observed := mode == Observed || mode == Curved
	for _, n := range g.Nodes {
		u, size := &job.Sites[n.ID], c.N*n.Shape.Len()
		if last := n.ID == len(g.Nodes)-1; last || observed {
			u.Keep = make([]float32, size)
			if mode != Forward && (last || n.ID == 1) {
				u.Seed = Noise(rng, size, 1)
			}
		}
		if observed {
			u.Grad, u.Edits = make([]float32, size), Edits(rng, n.Shape, c.N, n.ID, mode)
		}
	}
	if mode == Forward && !c.Input.Flat() {
		pixels := make([]byte, c.N*c.Input.Len())
		for i := range pixels {
			pixels[i] = byte(rng.Uint32())
		}
		job.Sites[0].Frames = func(i int, into []byte) { copy(into, pixels[i*c.Input.Len():]) }
	} else {
		job.Sites[0].Given = Noise(rng, c.N*c.Input.Len(), 1)
	}
	if mode != Forward {
		job.Loss, job.Weights = func(int, int) {}, [][]float32{}
		for _, p := range g.Params {
			job.Weights = append(job.Weights, Noise(rng, len(p.Data), 1))
		}
	}
	return job
}

func mapChecks() (checks []Check) {
	for _, c := range Cases {
		for _, mode := range []Mode{Forward, Fused, Observed, Curved} {
			checks = append(checks, Check{c.Name + "/" + string(mode), func(backend NewBackend) error { return c.Check(backend, mode) }})
		}
	}
	return checks
}

// Check runs the case twice on one back end, the first time to leave its
// buffers dirty, and compares the second run with the reference.
func (c Case) Check(backend NewBackend, mode Mode) error {
	rng := seeded.Rand(1, uint64(c.N*c.Input.Len()))
	g := c.Graph(rng)
	b, dirt, job := backend(g), c.Job(g, rng, mode), c.Job(g, rng, mode)
	if err := cmp.Or(b.Run(context.Background(), dirt), b.Run(context.Background(), job)); err != nil {
		return err
	}
	if mode == Curved { // projections cancel most of some examples, but not their rounding
		return Compare(g, job, c.N)
	}
	return Compare(g, job, 1)
}

// Compare holds what a finished job received to the reference. Errors are
// measured against the largest value in each group of examples.
func Compare(g *graph.Graph, job *graph.Job, group int) (err error) {
	want := new(reference)
	for first := 0; first < job.N; first += group {
		values, grads := make([][]float64, len(g.Nodes)), make([][]float64, len(g.Nodes))
		for example := first; example < min(first+group, job.N); example++ {
			want.forward(g, job.Sites, example)
			want.grads = make([][]float64, len(g.Nodes))
			if job.Loss != nil {
				want.backward(g, job.Sites, example)
			}
			for id := range g.Nodes {
				values[id], grads[id] = append(values[id], want.values[id]...), append(grads[id], want.grads[id]...)
			}
		}
		for id, u := range job.Sites {
			at := first * g.Nodes[id].Shape.Len()
			if u.Keep != nil {
				err = cmp.Or(err, Near(fmt.Sprintf("node %d from example %d", id, first), u.Keep[at:], values[id]))
			}
			if u.Grad != nil {
				err = cmp.Or(err, Near(fmt.Sprintf("gradient of node %d from example %d", id, first), u.Grad[at:], grads[id]))
			}
		}
	}
	for id, got := range job.Weights {
		err = cmp.Or(err, Near("gradient of "+g.Params[id].Name, got, want.weights[id]))
	}
	return err
}
