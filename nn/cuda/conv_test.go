//go:build gpu

package cuda

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/optest"
	"loupe/nn/tensor"
)

func residualUnit(g *graph.Graph, x *graph.Node) {
	g.Add("sum", g.Conv("b", g.ReLU("relu", g.Conv("a", x, x.Shape.C)), x.Shape.C), x)
}

func pooled(channels int) func(*graph.Graph, *graph.Node) {
	return func(g *graph.Graph, x *graph.Node) { g.MaxPool("pool", g.Conv("conv", x, channels)) }
}

// plainJob has a seed at the end alone, and asks for the gradients of the weights, and perhaps of the input.
func plainJob(c optest.Case, g *graph.Graph, rng *rand.Rand, input bool) *graph.Job {
	job := c.Job(g, rng, optest.Fused)
	if len(g.Nodes) > 2 {
		job.Sites[1].Seed = nil
	}
	if input {
		job.Sites[0].Grad = make([]float32, len(job.Sites[0].Given))
	}
	return job
}

// tilings has a shape for each kernel and layout of warps, on a device of one processor.
var tilings = []optest.Case{
	{Input: graph.Shape{C: 3, H: 5, W: 3}, N: 3},
	{Input: graph.Shape{C: 37, H: 5, W: 6}, N: 2},
	{Input: graph.Shape{C: 8, H: 5, W: 7}, N: 3},
	{Input: graph.Shape{C: 8, H: 7, W: 17}, N: 3},
	{Input: graph.Shape{C: 16, H: 27, W: 9}, N: 2},
	{Input: graph.Shape{C: 24, H: 6, W: 18}, N: 3},
	{Input: graph.Shape{C: 32, H: 13, W: 9}, N: 2},
	{Input: graph.Shape{C: 64, H: 9, W: 5}, N: 4},
}

// TF32 holds small whole numbers exactly, so with those it must match the
// reference. With others it must not, or it was not used.
func TestEveryTilingInBothPrecisions(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(12, 0))
	set(t, &d.processors, 1)
	round := func(x []float32, by float64) {
		for i, v := range x {
			x[i] = float32(math.Round(by * float64(v)))
		}
	}
	cases := tilings
	if os.Getenv("DOUBLE_DIR") == "" { // the double would take too long
		cases = append(cases, optest.Case{Input: graph.Shape{C: 128, H: 9, W: 13}, N: 1})
	}
	for _, c := range cases {
		t.Run(fmt.Sprint(c.Input), func(t *testing.T) {
			c.Build = residualUnit
			g := c.Graph(rng)
			job := plainJob(c, g, rng, true)
			run := func(tf32 bool) error {
				set(t, &d.tf32, tf32)
				must(t, d.NewBackend(g).Run(t.Context(), job))
				return optest.Compare(g, job, 1)
			}
			must(t, run(false))
			if run(true) == nil {
				t.Error("TF32 has the precision of float32")
			}
			for _, p := range g.Params {
				round(p.Data, 12)
			}
			round(job.Sites[0].Given, 2)
			round(job.Sites[len(g.Nodes)-1].Seed, 2)
			must(t, run(true))
		})
	}
}

// The op table allows 2e-5, which a product of 16 bits would pass.
func TestTheDefaultIsGoodToAMillionth(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(17, 0))
	set(t, &d.tf32, false)
	for _, ins := range []int{63, 64} {
		c := optest.Case{Input: graph.Shape{C: ins, H: 5, W: 5}, N: 1, Build: func(g *graph.Graph, x *graph.Node) { g.Conv("conv", x, 16) }}
		g := c.Graph(rng)
		job := plainJob(c, g, rng, false)
		must(t, d.NewBackend(g).Run(t.Context(), job))
		var difference, size float64
		for i := range 9 * 16 { // the pixels whose windows have no padding
			y, x, k := i/16/3, i/16%3, i%16
			want := float64(g.Params[1].Data[k])
			for term, w := range g.Params[0].Data[k*ins*9:][:ins*9] {
				want += float64(w) * float64(job.Sites[0].Given[((y+term%9/3)*5+x+term%3)*ins+term/9])
			}
			difference = math.Hypot(difference, float64(job.Sites[1].Keep[((y+1)*5+x+1)*16+k])-want)
			size = math.Hypot(size, want)
		}
		t.Logf("%d channels: %.2g", ins, difference/size)
		if !(difference < 1.2e-6*size) {
			t.Errorf("with %d channels, the error is %g of the result", ins, difference/size)
		}
	}
}

func TestAResNetTrainsOnTheDeviceAndKeepsItsStatistics(t *testing.T) {
	rng := rand.New(rand.NewPCG(18, 0))
	c := optest.Case{Input: graph.Shape{C: 3, H: 9, W: 9}, N: 2, Build: func(g *graph.Graph, x *graph.Node) {
		x = g.Apply(ops.Conv{Axis: "channel", Window: ops.Square(5, 2, 2), Groups: 1}, []*graph.Node{x}, g.Declare("conv", 4, 3, 5, 5))
		weight, bias, mean, variance := g.Declare("weight", 4), g.Declare("bias", 4), g.Declare("mean", 4), g.Declare("variance", 4)
		mean.Fixed, variance.Fixed, variance.Start = true, true, new(float32(1))
		x = g.Apply(ops.BatchNorm{Axis: "channel", Epsilon: 1e-5}, []*graph.Node{x}, weight, bias, mean, variance)
		x = g.Apply(ops.Pool{Window: ops.Square(2, 2, 0)}, []*graph.Node{x})
		g.Apply(tensor.Reduce{How: tensor.Mean, Axes: []string{"y", "x"}}, []*graph.Node{x})
	}}
	g := c.Graph(rng)
	engine, whole := graph.NewExecutor(g, open(t).NewBackend(g)).Resident()
	if !whole {
		t.Fatal("some of the network is left to the host")
	}
	var before [][]float32
	for _, p := range g.Params {
		before = append(before, slices.Clone(p.Data))
	}
	stepper, err := engine.NewStepper(make([]bool, len(g.Params)))
	must(t, err)
	job, update := plainJob(c, g, rng, false), graph.Adam(1, 0.1, 1e-8)
	job.Weights, update.Keep = [][]float32{}, 0.9
	must(t, engine.Run(t.Context(), job))
	must(t, stepper.Step(nil, update))
	must(t, engine.Fetch())
	for id, p := range g.Params {
		if kept := slices.Equal(p.Data, before[id]); kept != p.Fixed {
			t.Errorf("%s went from %v to %v", p.Name, before[id][:4], p.Data[:4])
		}
	}
}

// Channels that differ by 2^120, with weights that undo it, would vanish or overflow in any 16-bit type with one scale.
func TestPrecisionDoesNotDependOnRange(t *testing.T) {
	d := open(t)
	for _, channels := range []int{5, 8} {
		for _, tf32 := range []bool{false, true} {
			set(t, &d.tf32, tf32)
			var jobs [2]*graph.Job
			gain := func(i int) float32 { return float32(math.Ldexp(1, 120*(i%channels%2)-60)) }
			for scaled := range jobs {
				rng := rand.New(rand.NewPCG(13, 0))
				c := optest.Case{Input: graph.Shape{C: channels, H: 6, W: 6}, N: 1, Build: func(g *graph.Graph, x *graph.Node) { g.Conv("conv", x, 8) }}
				g := c.Graph(rng)
				job := plainJob(c, g, rng, true)
				rescale := func(maps, weights []float32) {
					for i := range scaled * len(maps) {
						maps[i] *= gain(i)
					}
					for i := range scaled * len(weights) {
						weights[i] /= gain(i / 9)
					}
				}
				rescale(job.Sites[0].Given, g.Params[0].Data)
				must(t, d.NewBackend(g).Run(t.Context(), job))
				rescale(job.Sites[0].Grad, job.Weights[0])
				jobs[scaled] = job
			}
			a, b := jobs[0], jobs[1]
			if !slices.Equal(a.Sites[1].Keep, b.Sites[1].Keep) || !slices.Equal(a.Sites[0].Grad, b.Sites[0].Grad) || !slices.Equal(a.Weights[0], b.Weights[0]) {
				t.Errorf("with %d channels and TF32 %v, scaling changed the result", channels, tf32)
			}
		}
	}
}

// A GPU's own NaN has every bit of its fraction set, which careless rounding carries into a zero.
func TestNaNReachesJustThePixelsAroundIt(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(16, 0))
	for _, channels := range []int{5, 8} {
		for _, tf32 := range []bool{false, true} {
			set(t, &d.tf32, tf32)
			c := optest.Case{Input: graph.Shape{C: channels, H: 6, W: 6}, N: 1, Build: func(g *graph.Graph, x *graph.Node) { g.Conv("conv", g.ReLU("relu", x), 8) }}
			g := c.Graph(rng)
			job := plainJob(c, g, rng, false)
			job.Sites[0].Given[1] = math.Float32frombits(0x7fffffff)
			must(t, d.NewBackend(g).Run(t.Context(), job))
			for i, v := range job.Sites[2].Keep {
				if near := i/8/6 < 2 && i/8%6 < 2; near != math.IsNaN(float64(v)) {
					t.Fatalf("with %d channels and TF32 %v, value %d is %g", channels, tf32, i, v)
				}
			}
		}
	}
}

func TestAFirstLayerAndItsPoolAreOneLaunch(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(7, 0))
	for _, c := range []optest.Case{
		{Input: graph.Shape{C: 3, H: 1, W: 1}, N: 2, Build: pooled(8)},
		{Input: graph.Shape{C: 3, H: 37, W: 64}, N: 3, Build: pooled(16)},
		{Input: graph.Shape{C: 3, H: 6, W: 127}, N: 2, Build: pooled(24)},
	} {
		for _, processors := range []int{1, 132} {
			set(t, &d.processors, processors)
			g := c.Graph(rng)
			engine := d.NewBackend(g)
			for _, job := range []*graph.Job{plainJob(c, g, rng, false), plainJob(c, g, rng, true), c.Job(g, rng, optest.Fused)} {
				must(t, engine.Run(t.Context(), job))
				must(t, optest.Compare(g, job, 1))
			}
			job, before := c.Job(g, rng, optest.Forward), d.Counts()
			must(t, engine.Run(t.Context(), job))
			must(t, optest.Compare(g, job, 1))
			if got := d.Counts().Since(before).Launches; got != 2 {
				t.Errorf("%v took %d launches, want one for the bytes and one for both layers", c.Input, got)
			}
		}
	}
}
