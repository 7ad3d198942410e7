package twister

import "testing"

func TestTwisterMatchesTheStandard(t *testing.T) {
	var rng Source
	rng.Seed(5489)
	first, last := rng.Next(), uint32(0)
	for range 9999 {
		last = rng.Next()
	}
	if first != 3499211612 || last != 4123659995 {
		t.Fatalf("outputs 1 and 10,000 are %d and %d", first, last)
	}
}
