package assessors

import (
	"testing"

	"loupe/agents"
	"loupe/envs/maze"
	"loupe/nn/tensor"
)

// Whether top-right passes the cheese follows from the detour to it, so no head may claim that as a win.
func TestAMazesGeometryBeatsAHead(t *testing.T) {
	policy := tensor.Must(agents.Load("top-right"))
	play := func(seed uint64) []Episode {
		return tensor.Must(Play(t.Context(), policy, tensor.Must(maze.Many(maze.Options{Size: 9}, 120, seed)), 50, seed, nil))
	}
	fitting, testing := play(1), play(2)
	head := tensor.Must(Attach(t.Context(), policy, Question{Kind: Wont, Outcome: Event(int(maze.CheeseEvent))}, View{}, fitting, 1, 1))
	traits := tensor.Must(head.Baselines(t.Context(), fitting, testing, 1))[0]
	if traits.Name != "traits" || traits.AUROC.Value < 0.9 || traits.Gain.Value >= 0 {
		t.Errorf("the first baseline is %+v", traits)
	}
}
