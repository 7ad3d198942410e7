package procgen

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"loupe/envs"
	"loupe/envs/internal/worldtest"
)

func TestBatchFramesFollowTheirLevels(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	b := must(NewBatch(BatchOptions{Options: Options{Mode: "easy", Seed: 40}, Envs: 1, NumLevels: 5}))
	for step := range 2000 {
		_, _, err := b.Step([]int{rng.IntN(envs.Actions+1) - 1})
		if err != nil || b.Seed(0) < 40 || b.Seed(0) >= 45 || !bytes.Equal(b.Frames(), worldtest.Frame(b.State(0))) {
			t.Fatalf("step %d, seed %d: stale frame or error %v", step, b.Seed(0), err)
		}
	}
}

func TestAnEmptyBatchIsRefused(t *testing.T) {
	if _, err := NewBatch(BatchOptions{}); err == nil || !strings.Contains(err.Error(), "0 environments") {
		t.Errorf("got error %v", err)
	}
}

// BenchmarkBatchStep is Procgen's own measure: 64 hard mazes under random
// actions, on one thread, with frames and new episodes included.
func BenchmarkBatchStep(b *testing.B) {
	for _, game := range []string{"maze", "heist"} {
		b.Run(game+"/loupe", func(b *testing.B) { benchmarkBatch(b, Options{Game: game}) })
		b.Run(game+"/procgen", func(b *testing.B) { benchmarkBatch(b, Options{Game: game, Theme: procgenSprites(b)}) })
	}
}

func benchmarkBatch(b *testing.B, o Options) {
	batch := must(NewBatch(BatchOptions{Options: o, Envs: 64}))
	rng, actions := rand.New(rand.NewPCG(1, 2)), make([]int, batch.Len())
	for b.Loop() {
		for i := range actions {
			actions[i] = rng.IntN(envs.Actions)
		}
		if _, _, err := batch.Step(actions); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*batch.Len())/b.Elapsed().Seconds(), "steps/s")
}
