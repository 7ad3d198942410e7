package maze

import (
	"math/rand/v2"
	"testing"

	"loupe/envs"
	"loupe/envs/internal/worldtest"
)

func eachTheme(b *testing.B, run func(b *testing.B, theme *Theme)) {
	b.Run("loupe", func(b *testing.B) { run(b, DefaultTheme()) })
	b.Run("procgen", func(b *testing.B) { run(b, must(ProcgenTheme(worldtest.Reference(b, "assets")))) })
}

// BenchmarkStepAndRender draws each frame from nothing, and makes a new level
// for each episode.
func BenchmarkStepAndRender(b *testing.B) {
	for _, mode := range []string{"hard", "memory"} {
		b.Run(mode, func(b *testing.B) {
			eachTheme(b, func(b *testing.B, theme *Theme) {
				o := ProcgenOptions{Mode: mode, Theme: theme}
				l, rng, rgb := must(Procgen(o)), rand.New(rand.NewPCG(1, 2)), make([]byte, envs.FrameBytes)
				for b.Loop() {
					if _, done, _ := l.Step(rng.IntN(envs.Actions)); done {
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
			o := Options{Size: size, Objects: []Object{Cheese, Gem}, RandomMouse: true}
			rgb := make([]byte, envs.FrameBytes)
			for i := uint64(0); b.Loop(); i++ {
				must(New(o, 1, i)).Render(rgb)
			}
		})
	}
}

func BenchmarkPlan(b *testing.B) {
	levels := must(Many(Options{}, 1000, 1))
	for i := 0; b.Loop(); i++ {
		l := levels[i%len(levels)]
		l.Plan(l.Corner())
	}
}
