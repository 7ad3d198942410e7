//go:build gpu

package cuda_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/envs/procgen"
	"loupe/nn"
	"loupe/nn/cuda"
	"loupe/nn/optest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func on(t *testing.T, device string) {
	t.Helper()
	check(t, nn.SetDevice(device))
	t.Cleanup(func() { _ = nn.SetDevice("cpu") })
}

// agree runs work on both devices, and compares each array that it gives. The
// tolerance is for the norm of the difference, as rounding flips a few ReLUs.
func agree(t *testing.T, tolerance float64, work func() [][]float32) {
	t.Helper()
	on(t, "cpu")
	want := work()
	on(t, "cuda")
	for i, got := range work() {
		var difference, size float64
		for k, v := range cuda.Widen(want[i]) {
			difference, size = math.Hypot(difference, float64(got[k])-v), math.Hypot(size, v)
		}
		if !(difference <= tolerance*size) {
			t.Errorf("array %d, of norm %g, differs by %g", i, size, difference)
		}
	}
}

// pick gives the first on the test double, which is slow, and else the second.
func pick[T any](double, gpu T) T {
	if os.Getenv("DOUBLE_DIR") != "" {
		return double
	}
	return gpu
}

func mazes(t *testing.T, n int) nn.Input {
	levels, err := maze.Many(maze.Options{}, n, 1)
	check(t, err)
	return agents.Frames(n, func(i int) *maze.Level { return levels[i] })
}

func loss(i int, out, grad nn.Row) {
	grad.Logits[i%len(out.Logits)], grad.Value[0] = 1, out.Value[0]-1
}

func TestImpalaMatchesTheProcessor(t *testing.T) {
	for _, size := range pick([][2]int{{1, 2}}, [][2]int{{1, 1}, {1, 7}, {1, 256}, {1, 1100}, {2, 130}, {4, 300}}) {
		agree(t, 2e-3, func() [][]float32 {
			m, err := nn.Impala(size[0], 1)
			check(t, err)
			grads := m.NewGradients()
			out, _, err := m.Gradient(t.Context(), mazes(t, size[1]), nn.GradientOptions{Loss: loss, Weights: grads})
			check(t, err)
			return append(grads, out.Logits.Floats(), out.Value.Floats())
		})
	}
}

func TestLaunchesOfRealSizesAreWithinTheDriversLimits(t *testing.T) {
	if pick(false, true) {
		t.Skip("this is for the test double, which can check a launch without running it")
	}
	on(t, "cuda")
	t.Setenv("DOUBLE_DRY", "1")
	defer cuda.Pretend(132, 1<<21)()
	for _, width := range []int{1, 2, 3, 4, 8} {
		m, err := nn.Impala(width, 1)
		check(t, err)
		opt, err := nn.NewOptimiser(m, nn.OptimiserOptions{Adam: 1, Muon: 1, Clip: 1})
		check(t, err)
		for _, n := range []int{1, 7, 66, 300} {
			_, _, err = m.Gradient(t.Context(), nn.Frames(n, func(int, []byte) {}), nn.GradientOptions{Loss: loss, Weights: opt.Gradients()})
			check(t, err)
			check(t, opt.Step(opt.Gradients(), 1))
		}
		m.Params() // waits
	}
}

// small has convolutions of one shape, and dense layers both wide and tall.
func small(t *testing.T) *nn.Model {
	d, last := nn.NewDesign(), nn.Image
	for i, l := range []nn.Layer{
		{Op: "maxpool"}, {Op: "maxpool"}, {Op: "conv", Size: 6}, {Op: "maxpool"}, {Op: "conv", Size: 6}, {Op: "relu"}, {Op: "conv", Size: 6},
		{Op: "flatten"}, {Op: "linear", Size: 10}, {Op: "linear", Size: 24},
	} {
		l.Name, l.In = fmt.Sprint("layer", i), []string{last}
		check(t, d.Add(l))
		last = l.Name
	}
	check(t, d.Add(nn.Layer{Op: "linear", Name: "logits", In: []string{last}, Size: envs.Actions}))
	check(t, d.Add(nn.Layer{Op: "linear", Name: "value", In: []string{last}, Size: 1}))
	m, err := d.Policy("logits", "value", 1)
	check(t, err)
	return m
}

func weightsOf(m *nn.Model) (all [][]float32) {
	for _, p := range m.Params() {
		all = append(all, slices.Clone(p.Data))
	}
	return all
}

func train(t *testing.T, m *nn.Model, opt *nn.Optimiser, grads nn.Gradients, steps int) {
	for range steps {
		_, _, err := m.Gradient(t.Context(), mazes(t, 12), nn.GradientOptions{Loss: loss, Weights: grads})
		check(t, err)
		check(t, opt.Step(grads, 1))
	}
}

func TestOptimisersMatchTheProcessor(t *testing.T) {
	for _, o := range []nn.OptimiserOptions{{Adam: 0.01, Decay: 0.1, Epsilon: 1e-3}, {Adam: 0.01, Muon: 0.02, Decay: 0.1, Clip: 0.5, Epsilon: 1e-3}} {
		for _, product := range []int{0, 1 << 40} {
			restore := cuda.Pretend(2, product)
			tolerance := 1e-3
			if o.Muon > 0 {
				tolerance = 5e-3 // its steps multiply the rounding in a gradient of low rank by 480
			}
			agree(t, tolerance, func() [][]float32 {
				m := small(t)
				start := weightsOf(m)
				opt, err := nn.NewOptimiser(m, o)
				check(t, err)
				train(t, m, opt, opt.Gradients(), 3)
				train(t, m, opt, m.NewGradients(), 1)
				moved := weightsOf(m)
				for id := range moved {
					for i := range moved[id] {
						moved[id][i] -= start[id][i]
					}
				}
				return moved
			})
			restore()
		}
	}
}

func TestTrainingResumesExactly(t *testing.T) {
	on(t, "cuda")
	m, o := small(t), nn.OptimiserOptions{Adam: 0.01, Muon: 0.02}
	first, err := nn.NewOptimiser(m, o)
	check(t, err)
	if first.Step(first.Gradients(), 1) == nil {
		t.Error("a step was taken before any gradient")
	}
	train(t, m, first, first.Gradients(), 2)
	state, err := first.State()
	check(t, err)
	twin := m.Clone()
	second, err := nn.NewOptimiser(twin, o)
	check(t, err)
	check(t, second.Restore(state))
	for model, opt := range map[*nn.Model]*nn.Optimiser{m: first, twin: second} {
		train(t, model, opt, opt.Gradients(), 1)
		model.Update(func(params []*nn.Param) { params[0].Data[0] = 0.5 })
		train(t, model, opt, opt.Gradients(), 1)
	}
	if got := weightsOf(m); !slices.EqualFunc(got, weightsOf(twin), slices.Equal) || math.Abs(float64(got[0][0])-0.5) > 0.02 {
		t.Error("the weights differ, or lost a change made on the host")
	}
}

func TestTheDeviceDrawsTheSamePixels(t *testing.T) {
	var levels []envs.State
	for seed := range int64(4) {
		for _, game := range []string{"maze", "heist"} {
			for _, mode := range []string{"easy", "hard", "memory"} {
				l, err := procgen.New(procgen.Options{Game: game, Mode: mode, Seed: seed})
				check(t, err)
				levels = append(levels, l)
			}
		}
	}
	on(t, "cuda")
	in := agents.Frames(len(levels), func(i int) envs.State { return undrawn{levels[i], t} })
	out, err := small(t).Run(t.Context(), in, nn.RunOptions{Cache: []string{nn.Image}, NoOutputs: true})
	check(t, err)
	got, want := nn.Vectors(out.Cache[nn.Image]).Data, make([]byte, envs.FrameBytes)
	for i, l := range levels {
		l.Render(want)
		if !slices.EqualFunc(got[i*len(want):][:len(want)], want, func(v float32, b byte) bool { return v == float32(b)/255 }) {
			t.Errorf("frame %d, of %s in %s mode, differs", i, l.Game(), l.Mode())
		}
	}
}

// undrawn is a level that the host must not draw.
type undrawn struct {
	envs.State
	t *testing.T
}

func (u undrawn) Render([]byte) { u.t.Error("the host drew a frame") }

// busy is a host function that needs the device itself, as a large autoencoder does.
type busy struct{}

func (busy) Width() int          { return 24 }
func (busy) Fits(nn.Site) error  { return nil }
func (busy) Back(_, _ nn.Matrix) {}

func (busy) Apply(x nn.Matrix) {
	a, c := nn.NewMatrix(420, 420), nn.NewMatrix(420, 420)
	a.Data[0] = 2
	nn.Gram(c, a)
	for i := range x.Data {
		x.Data[i] *= c.Data[0]
	}
}

func TestHooksMatchTheProcessor(t *testing.T) {
	agree(t, 1e-5, func() (all [][]float32) {
		double := func(_ string, x *nn.Tensor) (*nn.Tensor, error) { return x.Add(x) }
		results, err := small(t).Sweep(t.Context(), mazes(t, 3), nn.RunOptions{Cache: []string{"layer6_out"}}, [][]nn.Hook{
			{{Site: "layer4_out", Edit: nn.Zero(nn.Where{"channel": {1, 4}})}},
			{{Site: "layer5_out", Func: double}},
			{{Site: "layer9_out", Edit: nn.Apply(busy{}, nil)}},
		}, nil)
		check(t, err)
		for _, r := range results {
			all = append(all, r.Logits.Floats(), r.Cache["layer6_out"].Floats())
		}
		return all
	})
}

func TestProductsOfEveryLayout(t *testing.T) {
	d, err := cuda.Open()
	check(t, err)
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(rows, cols int) nn.Matrix {
		strides := [][2]int{{cols, 1}, {1, rows}, {cols + 3, 1}, {1, rows + 2}, {2 * cols, 2}}[rng.IntN(5)]
		return nn.Matrix{Data: optest.Noise(rng, 2*(rows+2)*(cols+3), 1), Rows: rows, Cols: cols, RowStride: strides[0], ColStride: strides[1]}
	}
	for i := range 60 {
		size := func() int { return []int{1, 2, 17, 70}[rng.IntN(4)] }
		a := random(size(), size())
		b := []nn.Matrix{random(a.Cols, size()), a.T()}[i%5/4]
		got := random(a.Rows, b.Cols)
		want := got
		want.Data = slices.Clone(got.Data)
		nn.MatMulAdd(want, -0.5, a, b)
		restore := cuda.Pretend(2, i%2<<40)
		check(t, d.Multiply(got, -0.5, a, b, true))
		restore()
		check(t, optest.Near(fmt.Sprint("product ", i), got.Data, cuda.Widen(want.Data)))
	}
}
