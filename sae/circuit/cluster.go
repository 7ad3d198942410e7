package circuit

import (
	"math"
	"math/rand/v2"
	"slices"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// cluster groups sparse vectors, in a space of some size, by their angles: the best of
// several runs of spherical k-means. It scales them to unit length, and lists each
// group's members, the largest group first. A vector of zeros is in none.
func cluster(vectors [][]sae.Entry, size, k int, rng *rand.Rand) (best [][]int) {
	const starts, rounds = 8, 50
	var points []int
	for i, v := range vectors {
		square := 0.0
		for _, e := range v {
			square += float64(e.Value) * float64(e.Value)
		}
		for j := range v {
			v[j].Value = float32(float64(v[j].Value) / math.Sqrt(square))
		}
		if square > 0 {
			points = append(points, i)
		}
	}
	if len(points) == 0 {
		return nil
	}
	bestFit := math.Inf(-1)
	for range starts {
		centres, fit := spread(pick.At(vectors, points), size, k, rng), 0.0
		var groups [][]int
		for range rounds {
			before := fit
			groups, fit = make([][]int, k), 0
			for _, i := range points {
				nearest, cosine := nearestCentre(centres, vectors[i])
				groups[nearest], fit = append(groups[nearest], i), fit+float64(cosine)
			}
			if fit == before {
				break
			}
			for c, members := range groups {
				centreOn(vec.Whole(centres, c), pick.At(vectors, members)...)
			}
		}
		if fit > bestFit {
			best, bestFit = groups, fit
		}
	}
	slices.SortStableFunc(best, func(a, b []int) int { return len(b) - len(a) })
	return best
}

// spread draws first centres as k-means++ does, each likelier the further it is from the others.
func spread(vectors [][]sae.Entry, size, k int, rng *rand.Rand) nn.Matrix {
	centres := vec.NewRows(k, size)
	for c := range k {
		chosen, total := 0, 0.0
		for i, v := range vectors {
			_, cosine := nearestCentre(vec.Span(centres, 0, c+1), v) // the new centre is still 0
			distance := max(0, 1-float64(cosine))
			if total += distance; rng.Float64()*total < distance {
				chosen = i
			}
		}
		centreOn(vec.Whole(centres, c), vectors[chosen])
	}
	return centres
}

func centreOn(centre []float32, vectors ...[]sae.Entry) {
	clear(centre)
	for _, v := range vectors {
		for _, e := range v {
			centre[e.Index] += e.Value
		}
	}
	vec.Unit(centre)
}

func nearestCentre(centres nn.Matrix, v []sae.Entry) (nearest int, cosine float32) {
	for c := range centres.Rows {
		centre, sum := centres.Row(c), float32(0)
		for _, e := range v {
			sum += centre[e.Index] * e.Value
		}
		if c == 0 || sum > cosine {
			nearest, cosine = c, sum
		}
	}
	return nearest, cosine
}
