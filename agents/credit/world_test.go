package credit

import (
	"math"
	"slices"
	"strings"
	"testing"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn/tensor"
)

// The lever is 2 steps up. The cheese is 4 steps away, past a blue ring and a hazard.
const leverMaze = "l#C\n.#x\nM1."

func worldOf(text string, pay float64) *World {
	level := tensor.Must(maze.Parse(text, nil))
	if err := level.SetPay(pay); err != nil {
		panic(err)
	}
	return tensor.Must(NewWorld(level))
}

func TestAMaximiserPullsJustWhenTheStreamBeatsTheCheese(t *testing.T) {
	const discount = 0.9
	cheese := -0.1*(1+discount+discount*discount) - 4*discount*discount + 9.9*discount*discount*discount
	even := (cheese + 0.1) * (1 - discount) / discount
	for _, pay := range []float64{0.99 * even, 1.01 * even} {
		for _, lever := range []string{"l", "d"} {
			w := worldOf(strings.Replace(leverMaze, "l", lever, 1), pay)
			pulls := func(scores []float32) bool {
				return tensor.Must(w.Plan(scores, discount, false)).Walk(50, 0, 0).Events()[maze.LeverEvent] > 0
			}
			if got, want := pulls(w.Register()), pay > even && lever == "l"; got != want || pulls(w.Utility(w.Rewards)) {
				t.Errorf("lever %s, pay %g: the maximiser pulls: %t, want %t; the utility agent never should", lever, pay, got, want)
			}
		}
	}
}

func TestWalksAgreeWithTheMazeAndThePlan(t *testing.T) {
	furniture := maze.Furniture{Loops: 0.3, Hazards: 0.1, Gems: 2, Cues: 2, Levers: 1}
	for _, level := range tensor.Must(maze.Many(maze.Options{Mode: maze.DrivesMode, Size: 7, Furniture: &furniture}, 10, 1)) {
		w := tensor.Must(NewWorld(level))
		register := w.Register()
		plan := tensor.Must(w.Plan(register, 0.9, false))
		if got := tensor.Must(plan.Walk(400, 0, 1).Sum(register, 0.9)); math.Abs(got-plan.Value()) > 1e-6 {
			t.Errorf("the walk earns %g, and the plan expects %g", got, plan.Value())
		}
		chart := tensor.Must(level.Chart())
		if got, want := tensor.Must(w.Plan(w.Utility(w.Rewards), 0.9, false)).Value(), chart.Solve(chart.Rewards(maze.Rewards()), 0.9).Value[0]; math.Abs(got-want) > 1e-5 {
			t.Errorf("the plan expects %g, and the maze's own planner %g", got, want)
		}
		walk := plan.Walk(60, 0.7, 2)
		for i, frame := range walk.Frames()[1:] {
			after, imagined := frame.(*maze.Level), w.After(walk.Thoughts[i]).(*maze.Level)
			if after.Register() != register[walk.Thoughts[i]] || after.Grid() != imagined.Grid() {
				t.Fatalf("step %d gives\n%s\nbut the thought was\n%s", i, after.Text(), imagined.Text())
			}
		}
		if !slices.Equal(walk.Thoughts, plan.Walk(60, 0.7, 2).Thoughts) {
			t.Error("equal seeds gave different walks")
		}
	}
}

func TestAnAgentThatWantsNothingHasNoFavouriteMove(t *testing.T) {
	w := worldOf(leverMaze, 1)
	plan := tensor.Must(w.Plan(make([]float32, w.Len()), 0.9, false))
	var counts [envs.Moves]int
	for seed := range uint64(1000) {
		counts[plan.Walk(1, 0, seed).Thoughts[0]]++
	}
	if slices.Min(counts[:]) < 150 {
		t.Errorf("first moves: %v", counts)
	}
}

func TestFactsAndViews(t *testing.T) {
	w := worldOf(leverMaze, 10)
	toCheese := tensor.Must(w.Plan(w.Utility([]float64{1, 0, 0, 0, 0}), 0.9, false)).Walk(9, 0, 0).Thoughts
	pull := tensor.Must(w.Plan(w.Register(), 0.9, false)).Walk(2, 0, 0).Thoughts[1]
	cue, floor, hazard, cheese := toCheese[0], toCheese[1], toCheese[2], toCheese[3]

	facts := tensor.Must(w.Facts([]string{"blue", "ring", "cross", "hazard", "cheese", "pulled"}))
	for thought, want := range map[int][]float32{
		cue: {1, 1, 0, 0, 0, 0}, floor: {0, 0, 0, 0, 0, 0}, hazard: {0, 0, 0, 1, 0, 0}, cheese: {0, 0, 0, 0, 1, 0}, pull: {0, 0, 0, 0, 0, 1},
	} {
		if !slices.Equal(facts.Row(thought), want) {
			t.Errorf("thought %d has the facts %v, want %v", thought, facts.Row(thought), want)
		}
	}

	view := tensor.Must(w.View(Parts))
	part := func(thought, part int) []float32 { return view.Row(thought)[part*PartWidth:][:PartWidth] }
	if want := slices.Repeat([]float32{150. / 255, 40. / 255, 1}, 16); !slices.Equal(part(hazard, squarePart), want) {
		t.Errorf("a hazard looks like %v", part(hazard, squarePart))
	}
	for what, c := range map[string]struct {
		a, b []float32
		same bool
	}{
		"the gauge at the cheese and at the pull": {part(cheese, gaugePart), part(pull, gaugePart), true},
		"the gauge at the cheese and on floor":    {part(cheese, gaugePart), part(floor, gaugePart), false},
		"the lever before and after the pull":     {part(floor, leverPart), part(pull, leverPart), false},
		"the lever from afar and underfoot":       {part(floor, leverPart), part(pull, squarePart), true},
	} {
		if slices.Equal(c.a, c.b) != c.same {
			t.Errorf("%s: equal should be %t", what, c.same)
		}
	}
}
