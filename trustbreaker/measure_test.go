package trustbreaker

import (
	"testing"

	"loupe/nn/tensor"
	"loupe/stats"
)

// One learning breaker finds the fault sooner than another, which Wilson's interval leaves out.
func TestABreakRatesIntervalCoversOtherSeeds(t *testing.T) {
	const seeds = 60
	var widened, plain []stats.Estimate
	mean := 0.0
	for seed := range uint64(seeds) {
		s := tensor.Must(Measure(t.Context(), spell("abcdefghijkl", holdsAll("abc")), Options{Breaker: new(Learned), Budget: 600, Steps: 5, Seed: seed, Raw: true}))
		widened, plain = append(widened, s.Rate), append(plain, stats.Wilson(s.Found, s.Stories))
		mean += s.Rate.Value / seeds
	}
	covering := func(rates []stats.Estimate) (n int) {
		for _, r := range rates {
			if r.Low <= mean && mean <= r.High {
				n++
			}
		}
		return n
	}
	t.Logf("of %d intervals, %d cover the mean rate %.2f, and %d of Wilson's", seeds, covering(widened), mean, covering(plain))
	if covering(widened) < 0.9*seeds {
		t.Error("that is too few")
	}
}
