package taught

import (
	"math"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/tensor"
)

func TestTheFirstLayersTellEverySquare(t *testing.T) {
	policy := tensor.Must(New(8, 1, 1))
	var levels []*maze.Level
	for i := range uint64(300) {
		levels = append(levels, tensor.Must(drawLevel(2, i, 15)))
	}
	r := tensor.Must(policy.Run(t.Context(), tensor.Must(agents.Input(policy, levels)), nn.RunOptions{Cache: []string{"seen_out"}, NoOutputs: true}))
	seen := nn.Vectors(r.Cache["seen_out"]).Data
	for i, l := range levels {
		for n := range 256 {
			sq := envs.Square{X: n % 16, Y: n / 16}
			truth := contentsOf(l, sq)
			for sight, present := range truth[marks:] {
				score := float64(seen[(i*256+slot(l, sq))*sights+sight]) / loudness[sight]
				if present && math.Abs(score-1) > 0.25 || !present && score > 0.02 {
					t.Fatalf("sight %d scores %.2f on square %v of\n%s", sight, score, sq, l.Text())
				}
			}
		}
	}
}
