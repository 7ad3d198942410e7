package stats

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestAUROCCountsPairs(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	scores, flipped, positive := make([]float64, 200), make([]float64, 200), make([]bool, 200)
	for i := range scores {
		scores[i], positive[i] = float64(rng.IntN(5)+i%3), i%3 == 2
		flipped[i] = -scores[i]
	}
	var wins, pairs float64
	for i, a := range scores {
		for j, b := range scores {
			if positive[i] && !positive[j] {
				wins, pairs = wins+0.5+max(-0.5, min(0.5, a-b)), pairs+1
			}
		}
	}
	want := wins / pairs
	if got := AUROC(scores, positive, 1); math.Abs(got.Value-want) > 1e-12 || !(got.Low < want && want < got.High && got.High-got.Low < 0.2) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := AUROCGain(scores, flipped, positive, nil, 1); math.Abs(got.Value-(2*want-1)) > 1e-12 || got.Low <= 0 {
		t.Errorf("the gain over the opposite is %v, want %v", got, 2*want-1)
	}
	if got := AUROCGain(scores, scores, positive, nil, 1); got != (Estimate{}) {
		t.Errorf("the gain over itself is %v", got)
	}
}
