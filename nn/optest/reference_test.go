package optest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// The reference's own gradients are checked against finite differences.
func TestReferenceGradients(t *testing.T) {
	for i, c := range slices.Concat(Cases, Cases) {
		rng := rand.New(rand.NewPCG(2, uint64(i)))
		g := c.Graph(rng)
		job, r := c.Job(g, rng, []Mode{Observed, Curved}[i/len(Cases)]), new(reference)
		loss := func() (sum float64) {
			r.forward(g, job.Sites, 0)
			for id, u := range job.Sites {
				for k := 0; u.Seed != nil && k < len(r.values[id]); k++ {
					sum += float64(u.Seed[k]) * r.values[id][k]
				}
			}
			return sum
		}
		loss()
		r.backward(g, job.Sites, 0)
		for id, p := range g.Params {
			k := rng.IntN(len(p.Data))
			before, was := loss(), p.Data[k]
			p.Data[k] += 1e-6
			slope := (loss() - before) / (float64(p.Data[k]) - float64(was))
			p.Data[k] = was
			if math.Abs(slope-r.weights[id][k]) > 1e-4*(1+math.Abs(slope)) {
				t.Errorf("%s: %s[%d] has gradient %g and slope %g", c.Name, p.Name, k, r.weights[id][k], slope)
			}
		}
	}
}
