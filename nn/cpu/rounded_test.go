package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/optest"
)

// gap is the norm of the difference, as a share of that of want.
func gap(got, want []float32) float64 {
	var difference, size float64
	for i, v := range want {
		difference += float64(got[i]-v) * float64(got[i]-v)
		size += float64(v) * float64(v)
	}
	return math.Sqrt(difference / max(size, 1e-30))
}

// results runs a case, and gives its last node's values and then each weight's gradient.
func results(t *testing.T, c optest.Case, bfloat16 bool) [][]float32 {
	rng := rand.New(rand.NewPCG(5, 0))
	g := c.Graph(rng)
	g.BFloat16 = bfloat16
	job := c.Job(g, rng, optest.Fused)
	run(t, New(g), job)
	return append([][]float32{job.Sites[len(g.Nodes)-1].Keep}, job.Weights...)
}

func TestBFloat16IsNearFloat32(t *testing.T) {
	defer parallel.SetThreads(0)
	// A convolution errs by about 1% on noise. Rounding also turns over a few ReLUs and pools, each of which moves a gradient as far as its whole share.
	const tolerance, afterChoices = 0.025, 0.25
	choosing := []string{"residual", "network", "network alone"}
	cases := append(slices.Clone(optest.Cases), optest.Case{Name: "narrow products", Input: graph.Shape{C: 3, H: 33, W: 32}, N: 3,
		Build: func(g *graph.Graph, x *graph.Node) { g.Conv("c", g.Conv("b", g.Conv("a", x, 16), 16), 32) }})
	forSets(t, func(t *testing.T) {
		for _, c := range cases {
			if Kernels() == kernel.Go && c.N*c.Input.Len() > 4000 { // it is slow
				continue
			}
			parallel.SetThreads(1)
			want, got := results(t, c, false), results(t, c, true)
			for i := range want {
				most := tolerance
				if !Kernels().MultipliesHalves() {
					most = 0
				} else if i > 0 && slices.Contains(choosing, c.Name) {
					most = afterChoices
				}
				if apart := gap(got[i], want[i]); !(apart <= most) {
					t.Errorf("%s: result %d is %g from float32's", c.Name, i, apart)
				}
			}
			if Kernels().MultipliesHalves() && len(want) > 1 && gap(got[0], want[0]) == 0 {
				t.Errorf("%s was not rounded", c.Name)
			}
			parallel.SetThreads(3)
			if !slices.EqualFunc(results(t, c, true), got, slices.Equal) {
				t.Errorf("%s differs at 3 threads", c.Name)
			}
		}
	})
}

func TestARoundedProductIsThatOfRoundedFactors(t *testing.T) {
	rng := rand.New(rand.NewPCG(6, 0))
	narrowed := func(m Matrix) Matrix {
		m.Data = slices.Clone(m.Data)
		for i := 0; i < len(m.Data) && Kernels().MultipliesHalves(); i++ {
			m.Data[i] = kernel.BFloat16.Widen(kernel.BFloat16.Narrow(m.Data[i]))
		}
		return m
	}
	for _, size := range [][3]int{{1, 1, 1}, {3, 0, 2}, {7, 301, 17}, {100, 33, 270}, {20, 9000, 130}, {290, 16, 16}} {
		for range 4 {
			a, b, got := anyMatrix(rng, size[0], size[1]), anyMatrix(rng, size[1], size[2]), anyMatrix(rng, size[0], size[2])
			want := got
			want.Data = slices.Clone(got.Data)
			MatMulRounded(got, -0.5, a, b, true)
			MatMulAdd(want, -0.5, narrowed(a), narrowed(b))
			if apart := gap(got.Data, want.Data); !(apart < 1e-5) {
				t.Errorf("%v is off by %g", size, apart)
			}
		}
	}
}
