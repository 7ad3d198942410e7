//go:build gpu

package cuda

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"loupe/nn/graph"
	"loupe/nn/optest"
)

func open(t *testing.T) *Device {
	t.Helper()
	d, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// set changes a variable until the test ends.
func set[T any](t *testing.T, variable *T, value T) {
	was := *variable
	*variable = value
	t.Cleanup(func() { *variable = was })
}

// Tiles, fusion and the use of cuBLAS go by how much work there is for the
// device. The table's cases are small, so each path is forced in turn.
func TestOps(t *testing.T) {
	d := open(t)
	for _, scale := range []struct {
		name                string
		processors, product int
	}{{"small", 132, 1 << 40}, {"large", 1, 0}} {
		t.Run(scale.name, func(t *testing.T) {
			set(t, &d.processors, scale.processors)
			set(t, &largeProduct, scale.product)
			for _, check := range optest.Checks() {
				t.Run(check.Name, func(t *testing.T) {
					if err := check.Run(d.NewBackend); err != nil {
						t.Error(err)
					}
				})
			}
		})
	}
}

func TestRegionsAmongOtherOps(t *testing.T) {
	d := open(t)
	for _, check := range optest.Checks() {
		t.Run(check.Name, func(t *testing.T) {
			if err := check.Run(optest.Sharing(d.NewBackend, optest.Shares["two in three"])); err != nil {
				t.Error(err)
			}
		})
	}
	for _, check := range optest.NetworkChecks() {
		t.Run(check.Name, func(t *testing.T) {
			if err := check.Run(d.NewBackend); err != nil {
				t.Error(err)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Users define policies of any shape.
func TestRandomShapes(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(5, 0))
	for range 24 {
		size := func(most int) int { return 1 + rng.IntN(1+rng.IntN(most)) }
		channels := size(70)
		c := optest.Case{Input: graph.Shape{C: size(20), H: size(40), W: size(40)}, N: size(4), Build: func(g *graph.Graph, x *graph.Node) {
			x = g.MaxPool("pool", g.Conv("first", x, channels))
			g.Add("sum", g.Conv("b", g.ReLU("relu", g.Conv("a", g.ReLU("relu", x), channels)), channels), x)
		}}
		set(t, &d.processors, size(6))
		if err := c.Check(d.NewBackend, optest.Fused); err != nil {
			t.Errorf("%d of %v, to %d channels, on %d processors: %v", c.N, c.Input, channels, d.processors, err)
		}
	}
}

var network = optest.Case{Input: graph.Shape{C: 3, H: 16, W: 16}, N: 6, Build: optest.Network}

func TestARepeatedStepIsReplayed(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(6, 0))
	set(t, &largeProduct, 0)
	g := network.Graph(rng)
	engine := d.NewBackend(g)
	for step := range 5 {
		job, before := network.Job(g, rng, optest.Fused), d.counts.Replays
		must(t, engine.Run(t.Context(), job))
		must(t, optest.Compare(g, job, 1))
		if got := d.counts.Replays - before; step == 4 && got != 2 {
			t.Errorf("a step replayed %d graphs, want one forwards and one back", got)
		}
	}
}

// oneByOne runs sequence jobs as a shortage of memory would have it, a text at a time.
type oneByOne struct{ *Engine }

func (e oneByOne) Run(ctx context.Context, job *graph.Job) error {
	p, err := e.newPlan(job)
	return cmp.Or(err, e.device.do(func(s *session) { p.run(ctx, s, len(job.Texts.Ends), 1) }))
}

func TestTextsMayRunApart(t *testing.T) {
	d := open(t)
	for _, mode := range []optest.Mode{optest.Continued, optest.Picked, optest.Curved} {
		must(t, optest.Blocks[0].Check(func(g *graph.Graph) graph.Backend { return oneByOne{d.NewBackend(g).(*Engine)} }, mode))
	}
}

func TestJobsMayOverlap(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(8, 0))
	g := network.Graph(rng)
	engine := d.NewBackend(g)
	var all sync.WaitGroup
	for range 4 {
		job := network.Job(g, rng, optest.Curved)
		all.Go(func() {
			if err := cmp.Or(engine.Run(t.Context(), job), optest.Compare(g, job, job.N)); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestCopiesLargerThanTheStagingArea(t *testing.T) {
	d := open(t)
	must(t, d.do((*session).wait))
	set(t, &d.staging.room, d.staging.room[:1024])
	must(t, network.Check(d.NewBackend, optest.Observed))
}

func TestAnInterruptedJobLeavesTheDeviceFit(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(9, 0))
	g := network.Graph(rng)
	engine, job := d.NewBackend(g), network.Job(g, rng, optest.Fused)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := engine.Run(ctx, job); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled job gave %v", err)
	}
	func() {
		defer func() { _ = recover() }()
		job.Loss = func(int, int) { panic("in the loss") }
		t.Error("the loss was not called:", engine.Run(t.Context(), job))
	}()
	job.Loss = func(int, int) {}
	must(t, engine.Run(t.Context(), job))
	must(t, optest.Compare(g, job, 1))
}

func TestScalingLeavesMaskedScoresMasked(t *testing.T) {
	rng, b := rand.New(rand.NewPCG(14, 0)), optest.Blocks[0]
	g := b.Graph(rng)
	job, id := b.Job(g, rng, optest.Forward), slices.IndexFunc(g.Nodes, (*graph.Node).Paired)
	scores := make([]float32, job.Texts.Size(g.Nodes[id]))
	job.Sites[id] = graph.Use{Keep: scores, Edits: []graph.Edit{{Kind: graph.Scale, Y: []int{0}, X: []int{0}, C: []int{0, 1}, Value: []float32{0}}}}
	must(t, open(t).NewBackend(g).Run(t.Context(), job))
	if scores[0] != 0 || !math.IsInf(float64(scores[1]), -1) {
		t.Errorf("the first token's scores are %v", scores[:2])
	}
}
