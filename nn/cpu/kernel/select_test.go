package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAboveMatchesItsTwin(t *testing.T) {
	forVectorSets(t, func(t *testing.T, s Set) {
		rng := rand.New(rand.NewPCG(4, 0))
		const n = 48
		x, shift, floor, got := noise(rng, 1+MaskRows*n), noise(rng, MaskRows), noise(rng, n), noise(rng, n+2)
		x[5], shift[3], floor[7] = float32(math.NaN()), float32(math.Inf(-1)), -100
		floor[9] = x[1+9] + shift[0] // equal is not above
		want := slices.Clone(got)
		s.Above(got[1:1+n], x[1:], shift, floor)
		Go.Above(want[1:1+n], x[1:], shift, floor)
		if !slices.Equal(got, want) || want[1+7] != 1<<MaskRows-1-1<<3 {
			t.Errorf("the masks are %v, want %v", got, want)
		}
	})
}

func TestDotsMatchTheirTwin(t *testing.T) {
	forVectorSets(t, func(t *testing.T, s Set) {
		rng := rand.New(rand.NewPCG(5, 0))
		for _, n := range []int{16, 48, 64, 80, 256} {
			x, b := noise(rng, n), noise(rng, 1000)
			got := []Term{{1, 9}, {3, 9}, {1000 - n, 9}, {0, 9}}
			want := slices.Clone(got)
			s.Dots(got[:3], x, b)
			Go.Dots(want[:3], x, b)
			for i := range got {
				agree(t, "a product", []float32{float32(got[i].Offset), got[i].Value}, []float32{float32(want[i].Offset), want[i].Value})
			}
		}
	})
}

func TestProductsOfPairsAreThoseOfTheRoundedValues(t *testing.T) {
	check := func(t *testing.T, s Set) {
		for _, width := range []int{32, 96, 256} {
			const rows, factor = 24, 300
			rng, panel, size := rand.New(rand.NewPCG(6, 0)), s.PairTile().Cols, Paired(width)
			n := 2 * panel
			x, y, factors, got := noise(rng, rows*width), noise(rng, n*width), noise(rng, n), noise(rng, rows*n+1)
			clear(x[:width])
			clear(y[:width])
			x[0], y[min(2*Align, width-1)] = float32(s.PairLimit()/factor), float32(s.PairLimit()/factor) // folding adds these two
			x[min(2*Align, width-1)], y[0] = -0.01, 0.02
			a, column, b, want := noise(rng, rows*size), noise(rng, size), make([]float32, n*size), slices.Clone(got)
			for i := range rows {
				s.Pair(a[i*size:], x[i*width:][:width], factor)
			}
			for j := range n {
				s.Pair(column, y[j*width:][:width], factor)
				for term, v := range column {
					b[(j/panel*size+term)*panel+j%panel] = v
				}
				for i := range rows {
					var sum float64
					for term := range width {
						sum += math.RoundToEven(float64(factor*x[i*width+term])) * math.RoundToEven(float64(factor*y[j*width+term]))
					}
					want[i*n+j] = float32(sum) * factors[j]
				}
			}
			s.MultiplyPairs(got[:rows*n], a, b, factors, size)
			if !slices.Equal(got, want) {
				t.Errorf("at width %d the products start %v, want %v", width, got[:4], want[:4])
			}
		}
	}
	check(t, Go)
	defer func(own func() bool) { spareAdders = own }(spareAdders)
	for _, spare := range []bool{false, true} {
		spareAdders = func() bool { return spare }
		forVectorSets(t, check)
	}
}
