package envs

import (
	"math/rand/v2"
	"testing"
)

func eachTheme(b *testing.B, run func(b *testing.B, theme *Theme)) {
	b.Run("loupe", func(b *testing.B) { run(b, DefaultTheme()) })
	b.Run("procgen", func(b *testing.B) { run(b, procgenSprites(b)) })
}

// BenchmarkBatchStep is Procgen's own measure: 64 hard mazes under random
// actions, on one thread, with frames and new episodes included.
func BenchmarkBatchStep(b *testing.B) {
	eachTheme(b, func(b *testing.B, theme *Theme) { benchmarkBatch(b, ProcgenOptions{Theme: theme}) })
}

func benchmarkBatch(b *testing.B, o ProcgenOptions) {
	batch := must(NewBatch(BatchOptions{ProcgenOptions: o, Envs: 64}))
	rng, actions := rand.New(rand.NewPCG(1, 2)), make([]int, batch.Len())
	for b.Loop() {
		for i := range actions {
			actions[i] = rng.IntN(Actions)
		}
		if _, _, err := batch.Step(actions); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*batch.Len())/b.Elapsed().Seconds(), "steps/s")
}

// BenchmarkStepAndRender draws each frame from nothing, and makes a new level
// for each episode.
func BenchmarkStepAndRender(b *testing.B) {
	for _, mode := range []string{"hard", "memory"} {
		b.Run(mode, func(b *testing.B) {
			eachTheme(b, func(b *testing.B, theme *Theme) {
				o := ProcgenOptions{Mode: mode, Theme: theme}
				l, rng, rgb := must(Procgen(o)), rand.New(rand.NewPCG(1, 2)), make([]byte, FrameBytes)
				for b.Loop() {
					if _, done, _ := l.Step(rng.IntN(Actions)); done {
						o.Seed++
						l = must(Procgen(o))
					}
					l.Render(rgb)
				}
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "steps/s")
			})
		})
	}
}

func BenchmarkFreshMazeAndRender(b *testing.B) {
	for name, size := range map[string]int{"any": 0, "largest": hardWorld} {
		b.Run(name, func(b *testing.B) {
			o := MazeOptions{Size: size, Objects: []Object{Cheese, Gem}, RandomMouse: true}
			rgb := make([]byte, FrameBytes)
			for i := uint64(0); b.Loop(); i++ {
				must(Maze(o, 1, i)).Render(rgb)
			}
		})
	}
}

func BenchmarkPlan(b *testing.B) {
	levels := must(Mazes(MazeOptions{}, 1000, 1))
	for i := 0; b.Loop(); i++ {
		l := levels[i%len(levels)]
		l.Plan(l.Corner())
	}
}
