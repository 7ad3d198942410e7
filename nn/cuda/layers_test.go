//go:build gpu

package cuda

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	cpukernel "loupe/nn/cpu/kernel"
	"loupe/nn/optest"
)

func roundedNoise(rng *rand.Rand, n int) []float32 {
	x := optest.Noise(rng, n, 0.3)
	for i, v := range x {
		x[i] = cpukernel.BFloat16.Widen(cpukernel.BFloat16.Narrow(v))
	}
	return x
}

func TestLayersOfEachType(t *testing.T) {
	d, rng := open(t), rand.New(rand.NewPCG(20, 0))
	set(t, &leastSplitRows, 0)
	set(t, &d.capability, 90)
	for i := range 144 {
		wide := i >= 96
		set(t, &largeProduct, i%2<<40)
		l, rows := layer{outs: []int{3, 16, 27, 41}[rng.IntN(4)], ins: []int{8, 40, 1064}[rng.IntN(3)], exact: i%4 < 2 || wide, back: i%3 == 0}, []int{1, 9, 14}[rng.IntN(3)]
		cols, terms := l.sizes()
		weights, bias, x := append(roundedNoise(rng, l.outs*l.ins), make([]float32, 8*l.ins)...), make([]float32, 48), roundedNoise(rng, rows*terms)
		if wide {
			weights = optest.Noise(rng, len(weights), 0.3)
		}
		if l.exact {
			x = optest.Noise(rng, len(x), 1)
		}
		biased, half := !l.back && rng.IntN(2) == 0, !l.back && !l.exact && cols%8 == 0 && rng.IntN(2) == 0
		if biased {
			bias, l.gelu = roundedNoise(rng, 48), !l.exact && rng.IntN(2) == 0
		}
		got, want := make([]float32, rows*cols), make([]float64, rows*cols)
		must(t, d.do(func(s *session) {
			l.weights = s.converted(rowsAt(upload(s, weights), l.ins), len(weights)/l.ins, l.ins, !wide)
			if biased {
				l.bias = upload(s, bias)
				l.halfBias = s.converted(rowsAt(l.bias, 48), 1, 48, true).at
			}
			out := s.newRows(rows, cols, half)
			s.apply(out, l, rowsAt(upload(s, x), terms), rows)
			s.download(got, s.converted(out, rows, cols, false).at)
		}))
		for at := range want {
			sum := float64(bias[at%cols%48])
			for k := range terms {
				w := at%cols*l.ins + k
				if l.back {
					w = k*l.ins + at%cols
				}
				sum += float64(x[at/cols*terms+k]) * float64(weights[w])
			}
			if l.gelu {
				sum *= 0.5 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(sum+0.044715*sum*sum*sum)))
			}
			want[at] = sum
			if (half || l.gelu) && math.Abs(float64(got[at])-sum) < 1e-3+math.Abs(sum)/250 { // cuBLAS's GELU is rough too
				got[at] = float32(sum)
			}
		}
		must(t, optest.Near(fmt.Sprintf("%d rows through %+v", rows, l), got, want))
	}
}
