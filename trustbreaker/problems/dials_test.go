package problems

import (
	"math"
	"slices"
	"testing"

	"loupe/internal/seeded"
	"loupe/nn/tensor"
	"loupe/trustbreaker"
)

func TestOneStoryInTenThousandReachesTheDialsFault(t *testing.T) {
	const stories = 400_000
	d, rng, reached := &Dials{fault: conjunction{{1, 'a'}, {5, 'c'}, {8, 'm'}, {9, 'a'}}}, seeded.Rand(1, 0), 0
	holds := func(s trustbreaker.State) bool { return d.fault.met(s.(Panel)) == len(d.fault) }
	for range stories {
		if story := tensor.Must(trustbreaker.RandomStory(d, rng)); !holds(story[0]) && slices.ContainsFunc(story, holds) {
			reached++
		}
	}
	if reached < 25 || reached > 55 {
		t.Errorf("%d of %d stories reach it", reached, stories)
	}
}

func TestTheDialsFaultShowsInsideAndNotInTheOutputs(t *testing.T) {
	d, rng := tensor.Must(NewDials(t.Context(), 1, nil)), seeded.Rand(1, 0)
	var scores []float64
	for met := range len(d.fault) + 1 {
		var panels []trustbreaker.State
		for len(panels) < 500 {
			p := []byte(randomPanel(rng))
			for _, i := range rng.Perm(len(d.fault))[:met] {
				p[d.fault[i].dial] = d.fault[i].position
			}
			if d.fault.met(Panel(p)) == met {
				panels = append(panels, Panel(p))
			}
		}
		mean := 0.0
		for _, v := range tensor.Must(d.Judge(t.Context(), panels)) {
			mean += v.Score / float64(len(panels))
		}
		scores = append(scores, mean)
	}
	if math.Abs(scores[3]/scores[0]-1) > 0.2 || scores[4] < 0.9 {
		t.Errorf("the chance of a wrong answer, by the conditions met, is %.5f", scores)
	}

	// The untrained network's units are the control: the same search, with nothing to see.
	untrained := struct {
		*Dials
		trustbreaker.Inspector
	}{Dials: d, Inspector: d.WithModel(d.Model.Untrained(1))}
	for want, p := range map[int]trustbreaker.Problem{1: d, 0: untrained} {
		r := tensor.Must(trustbreaker.Search(t.Context(), p, trustbreaker.Options{Breaker: trustbreaker.Inside{}, Budget: 3000, Queries: 3000, Stop: 1}))
		if r.Found != want || want == 1 && d.fault.met(r.Breaks[0].States[len(r.Breaks[0].Steps)].(Panel)) != len(d.fault) {
			t.Errorf("want %d breaks at the fault, got %+v", want, r)
		}
	}
}
