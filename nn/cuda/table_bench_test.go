//go:build gpu

package cuda_test

import (
	"math/rand/v2"
	"testing"

	"loupe/nn"
	"loupe/nn/ops"
	"loupe/nn/optest"
	"loupe/nn/tensor"
)

func noiseRows(seed uint64, rows, width int) *nn.Tensor {
	values := optest.Noise(rand.New(rand.NewPCG(seed, 30)), rows*width, 1)
	return tensor.FlatOf(values).Shaped(tensor.Shape{Axes: []string{"batch", "feature"}, Sizes: []int{rows, width}})
}

func timedOnDevice(b *testing.B) tensor.Device {
	if err := nn.SetDevice("cuda"); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = nn.SetDevice("cpu") })
	return tensor.Picked()
}

// timeSteps times a step once it is warm, up to the end of the device's work.
func timeSteps(b *testing.B, step func()) {
	for _, n := range []int{min(b.N, 20), b.N} {
		b.ResetTimer()
		for range n {
			step()
		}
		if err := nn.Wait(); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkTable(b *testing.B) {
	d := timedOnDevice(b)
	x, row, small := noiseRows(1, 4096, 6144).To(d), noiseRows(2, 1, 6144).To(d), noiseRows(3, 8, 8).To(d)
	for name, op := range map[string]func() *nn.Tensor{
		"small":     func() *nn.Tensor { return tensor.Sum.Of(tensor.Mul.Of(small, small), "batch") },
		"add":       func() *nn.Tensor { return tensor.Add.Of(x, row) },
		"chain":     func() *nn.Tensor { return ops.GELU.Of(tensor.Mul.Of(tensor.Sub.Of(x, row), tensor.Scalar(2))) },
		"rows":      func() *nn.Tensor { return tensor.Sum.Of(x, "feature") },
		"columns":   func() *nn.Tensor { return tensor.Sum.Of(x, "batch") },
		"error":     func() *nn.Tensor { return tensor.Norm.Of(tensor.Sub.Of(x, row), "batch", "feature") },
		"softmax":   func() *nn.Tensor { return tensor.Do(tensor.SoftmaxAlong{Axis: "feature"}, x) },
		"argmax":    func() *nn.Tensor { return tensor.Do(tensor.Argmax{Axis: "feature"}, x) },
		"top-32":    func() *nn.Tensor { return tensor.Do(ops.Argsort{Axis: "feature", Descending: true, First: 32}, x) },
		"sort":      func() *nn.Tensor { return tensor.Do(ops.Argsort{Axis: "feature"}, x) },
		"cumsum":    func() *nn.Tensor { return tensor.Do(ops.Cumsum{Axis: "feature"}, x) },
		"transpose": func() *nn.Tensor { return tensor.Do(tensor.Merge{Axes: []string{"feature", "batch"}, Into: "all"}, x) },
	} {
		b.Run(name, func(b *testing.B) { timeSteps(b, func() { op().Located() }) })
	}
}
