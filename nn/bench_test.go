package nn

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
)

func randomFrames(n int) Input {
	pixels, rng := make([]byte, 64*64*3+n), rand.New(rand.NewPCG(1, 2))
	for i := range pixels {
		pixels[i] = byte(rng.Uint32())
	}
	return Frames(n, func(i int, rgb []byte) { copy(rgb, pixels[i:]) })
}

func benchmarkImpala(b *testing.B, batches []int, prepare func(m *Model, in Input) func() error) {
	for _, width := range []int{1, 2, 4} {
		for _, batch := range batches {
			for _, precision := range []Precision{Float32, BFloat16} {
				b.Run(fmt.Sprintf("w%d/b%d/%s", width, batch, precision), func(b *testing.B) {
					m, _ := Impala(width, 1)
					m.SetPrecision(precision)
					once := prepare(m, randomFrames(batch))
					err := once()
					for err == nil && b.Loop() {
						err = once()
					}
					if err != nil {
						b.Fatal(err)
					}
					b.ReportMetric(float64(b.N*batch)/b.Elapsed().Seconds(), "frames/s")
				})
			}
		}
	}
}

func BenchmarkForward(b *testing.B) {
	benchmarkImpala(b, []int{1, 7, 256}, func(m *Model, in Input) func() error {
		return func() error {
			_, err := m.Run(context.Background(), in, RunOptions{})
			return err
		}
	})
}

func BenchmarkTrain(b *testing.B) {
	benchmarkImpala(b, []int{7, 256}, func(m *Model, in Input) func() error {
		opt, _ := NewOptimiser(m, OptimiserOptions{Adam: 1e-5})
		o := GradientOptions{Weights: m.NewGradients(), Loss: func(i int, out, grad Row) {
			grad.Logits[i%15], grad.Value[0] = out.Logits[i%15]-1, out.Value[0]
		}}
		return func() error {
			_, _, err := m.Gradient(context.Background(), in, o)
			if err := opt.Step(o.Weights, 1); err != nil {
				b.Fatal(err)
			}
			return err
		}
	})
}
