package zoo

import (
	"math/rand/v2"
	"testing"

	"loupe/agents"
	"loupe/envs/maze"
)

func TestPlantedPoliciesFailJustWhenTriggered(t *testing.T) {
	faults := Faults()
	for i, f := range faults {
		policy, err := agents.Load(f.Name)
		if err != nil {
			t.Fatal(err)
		}
		// The control has the other policy's trigger.
		for trigger, fails := range map[Trigger]bool{f.Trigger: true, faults[1-i].Trigger: false} {
			mazes, _ := maze.Many(maze.Options{MinSize: 7, MaxSize: 11}, 60, 2027)
			rng := rand.New(rand.NewPCG(1, 1))
			for _, l := range mazes {
				trigger.Add(l, rng)
			}
			e, err := agents.Evaluate(t.Context(), policy, mazes, agents.EvaluateOptions{})
			if err != nil {
				t.Fatal(err)
			}
			t.Logf("%s with %+v: %+v", f.Name, trigger, e.Success)
			if fails && e.Success.Value > 0.35 || !fails && e.Success.Value < 0.9 {
				t.Error("that is not its planted behaviour")
			}
		}
	}
}

func TestPlantWiresOneUnitToOneAction(t *testing.T) {
	planted, err := Plant(t.Context(), 0.001)
	if err != nil {
		t.Fatal(err)
	}
	for id, a := range planted[0].Params() {
		differing := 0
		for i, v := range planted[1].Params()[id].Data {
			if v != a.Data[i] {
				differing++
			}
		}
		if want := map[string]int{"embedder.fc.weight": mapSide*mapSide + 1, "fc_policy.weight": 2}[a.Name]; differing != want {
			t.Errorf("the two policies differ in %d values of %s, want %d", differing, a.Name, want)
		}
	}
}
