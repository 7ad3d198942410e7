//go:build gpu

package cuda_test

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"loupe/agents"
	"loupe/envs"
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
	levels, err := envs.Mazes(envs.MazeOptions{}, n, 1)
	check(t, err)
	return agents.Frames(n, func(i int) *envs.Level { return levels[i] })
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
	defer cuda.Pretend(132)()
	for _, width := range []int{1, 2, 3, 4, 8} {
		m, err := nn.Impala(width, 1)
		check(t, err)
		opt, err := nn.NewOptimiser(m, nn.OptimiserOptions{Adam: 1, Muon: 1, Clip: 1})
		check(t, err)
		for _, n := range []int{1, 7, 66, 300} {
			_, _, err = m.Gradient(t.Context(), mazes(t, n), nn.GradientOptions{Loss: loss, Weights: opt.Gradients()})
			check(t, err)
			check(t, opt.Step(opt.Gradients(), 1))
		}
		m.Params() // waits
	}
}

func small(t *testing.T) *nn.Model {
	m, err := nn.Load("../testdata/designed.safetensors")
	check(t, err)
	return m
}
