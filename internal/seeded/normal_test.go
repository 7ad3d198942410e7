package seeded

import "testing"

func TestNormalsAreThoseOfMathRand(t *testing.T) {
	got, rng := make([]float32, 1<<20), Rand(1, 2)
	Normals(got, Source(1, 2))
	for i, v := range got {
		if want := float32(rng.NormFloat64()); v != want {
			t.Fatalf("value %d is %g, want %g", i, v, want)
		}
	}
}
