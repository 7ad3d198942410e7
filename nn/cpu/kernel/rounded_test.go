package kernel

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRoundedTransformsRoundThePlainOnes(t *testing.T) {
	if !AVX512.Available() || !AVX512.MultipliesHalves() {
		t.Skip("this machine has no AVX-512 BF16")
	}
	const width, tiles, plane = 32, 15, 16*32 + 16 // the last tile has no partner
	rng := rand.New(rand.NewPCG(7, 0))
	planes := func(data []float32, width int) Operand {
		return Operand{Data: data, Row: 6 * plane, Col: plane, Step: [4]int{5 * width, 0, width}}
	}
	for _, how := range Roundings {
		source := Operand{Data: noise(rng, 9000), Row: 700, Col: width, Step: [4]int{2000, 0, 4 * width}}
		plain, lanes, pairs := make([]float32, Points*plane), noise(rng, Points*plane), noise(rng, Points*plane)
		c := Call{N: [3]int{3, 1, 5}, Width: width, X: [4]Operand{planes(plain, width), source}}
		AVX512.Run(how.Op, &c)

		wantLanes, wantPairs := slices.Clone(Halves(lanes)), slices.Clone(Halves(pairs))
		for i := range Points * tiles * width {
			start, tile, lane := i/(tiles*width)*plane, i/width%tiles, i%width
			value := BFloat16.Narrow(plain[start+tile*width+lane])
			if how.Lanes {
				wantLanes[2*start+tile*width+lane] = value
			}
			if pair := wantPairs[2*(start+tile/2*width+lane):]; how.Tiles && tile == tiles-1 {
				pair[0], pair[1] = 0, value
			} else if how.Tiles {
				pair[tile%2] = value
			}
		}
		c.X[0] = planes(map[bool][]float32{true: lanes}[how.Lanes], width/2)
		c.X[2].Data = map[bool][]float32{true: pairs}[how.Tiles]
		AVX512.RunRounded(how.Op, &c)
		if !slices.Equal(Halves(lanes), wantLanes) || !slices.Equal(Halves(pairs), wantPairs) {
			t.Errorf("%v differs", how)
		}
	}
}

func TestNarrowProductsGiveTheBitsOfSingleRows(t *testing.T) {
	rng := rand.New(rand.NewPCG(8, 0))
	for _, n := range Narrows {
		if !AVX512.Available() || n.Format != Float32 && !AVX512.MultipliesHalves() {
			t.Skip("this machine has no AVX-512, or none for bfloat16")
		}
		factor := func() []float32 {
			values := noise(rng, 4000)
			if n.Format != Float32 {
				AVX512.Round(values, noise(rng, 8000))
			}
			return values
		}
		got := noise(rng, 2000)
		want := slices.Clone(got)
		p := Product{M: 2 * NarrowRows, N: Align, K: n.Width * n.Format.Terms(), Segments: n.Segments, Batch: 2, Format: n.Format, Next: got,
			A: Operand{Data: factor(), Row: n.Row, Col: n.Col, Step: [4]int{701, 203}},
			B: Operand{Data: factor(), Row: Align, Step: [4]int{900, n.Width * Align}},
			C: Operand{Data: got, Row: Align, Step: [4]int{600}}}
		if n.Bias {
			p.Add.Data = noise(rng, Align)
		}
		AVX512.Multiply(&p)
		for row := range p.M {
			one := p
			one.M, one.A.Data, one.C.Data = 1, p.A.Data[row*n.Row:], want[row*Align:]
			AVX512.Multiply(&one)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%v differs", n)
		}
	}
}
