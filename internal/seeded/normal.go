package seeded

import (
	"math"
	"math/rand/v2"
)

// layer is one of the 128 in the ziggurat of Marsaglia and Tsang (2000), by which math/rand draws from
// the normal distribution. A 32-bit draw that is nearer to 0 than inside is accepted at once, times scale.
type layer struct {
	scale  float32
	inside int32
}

var ziggurat = func() (layers [128]layer) {
	const tail, area, draws = 3.442619855899, 9.91256303526217e-3, 1 << 31
	density := func(x float64) float64 { return math.Exp(-x * x / 2) }
	set := func(i int, width, covered float64) {
		layers[i] = layer{float32(width / draws), int32(covered/width*draws) - 2} // which leaves doubts to math/rand
	}
	set(0, area/density(tail), tail)
	width := tail
	for i := 127; i > 1; i-- {
		above := math.Sqrt(-2 * math.Log(area/width+density(width)))
		set(i, width, above)
		width = above
	}
	set(1, width, 0)
	return layers
}()

// replay is a source that first gives again a value that it has given.
type replay struct {
	*rand.PCG
	again uint64
	given bool
}

func (r *replay) Uint64() uint64 {
	if r.given {
		return r.PCG.Uint64()
	}
	r.given = true
	return r.again
}

// Normals fills dst with what NormFloat64 would draw from a source, in half the time.
func Normals(dst []float32, source *rand.PCG) {
	doubtful := &replay{PCG: source}
	rest := rand.New(doubtful)
	for i := range dst {
		bits := source.Uint64()
		draw, l := int64(int32(bits)), ziggurat[bits>>32&127]
		dst[i] = float32(float64(draw) * float64(l.scale))
		if sign := draw >> 63; draw^sign-sign >= int64(l.inside) {
			doubtful.again, doubtful.given = bits, false
			dst[i] = float32(rest.NormFloat64())
		}
	}
}
