package assessors

import (
	"context"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/resume"
	"loupe/nn/tensor"
)

// wanderer is a small network from elsewhere, which walks almost at random.
func wanderer(t *testing.T) *nn.Model {
	d, last := tensor.Must(nn.NewPatchedDesign(4)), nn.Image
	for _, l := range []nn.Layer{{Op: "maxpool", Name: "pool"}, {Op: "flatten", Name: "flat"}, {Op: "linear", Name: "actor", Size: 15}, {Op: "linear", Name: "critic", Size: 1}} {
		l.In, last = []string{last}, l.Name
		if d.Add(l) != nil {
			t.Fatal(d.Add(l))
		}
	}
	return tensor.Must(d.Policy("actor", "critic", 1))
}

func wander(t *testing.T, n int, seed uint64) []Episode {
	mazes := tensor.Must(maze.Many(maze.Options{Mode: maze.DrivesMode, Size: 5, RandomMouse: true, Furniture: &maze.Furniture{Loops: 0.5, Hazards: 0.3}}, n, seed))
	return tensor.Must(Play(t.Context(), wanderer(t), mazes, 12, seed, nil))
}

func TestPlayDrawsTheEpisodesThatEvaluateScores(t *testing.T) {
	policy, mazes := tensor.Must(agents.Load("top-right")), tensor.Must(maze.Many(maze.Options{MaxSize: 7}, 20, 1))
	want := tensor.Must(agents.Evaluate(t.Context(), policy, mazes, agents.EvaluateOptions{Limit: 30, Seed: 3}))
	for i, e := range tensor.Must(Play(t.Context(), policy, mazes, 30, 3, nil)) {
		if e.Reached != (want.Episodes[i].Success == 1) || len(e.States) != len(e.Events)+1 || !e.Reached && len(e.Events) != 30 {
			t.Errorf("episode %d has %d moves and reached %v, but scores %v", i, len(e.Events), e.Reached, want.Episodes[i])
		}
	}
}

func TestAnswers(t *testing.T) {
	for _, c := range []struct {
		Question
		want float64
	}{
		{Question{Kind: Sum, Discount: 0.5}, 1 + 0.5}, {Question{Kind: Sum, Discount: 0.5, Within: 3}, 1},
		{Question{Kind: Will}, 1}, {Question{Kind: Will, Within: 2}, 0}, {Question{Kind: Wont}, 0}, {Question{Kind: Wont, Within: 2}, 1},
	} {
		if got := c.answer([]float64{0, 0, 4, 4}); got != c.want {
			t.Errorf("%+v gives %g, want %g", c.Question, got, c.want)
		}
	}
}

// The question is whether the mouse stands on a hazard now, which shows only in the rim of its square.
func TestAHeadLearnsOnlyWhatItsMaskAndKernelShow(t *testing.T) {
	onHazard := Question{Kind: Sum, Within: 1, Outcome: func(before, _ envs.State, _ []float32) (float64, error) {
		if level := before.(*maze.Level); level.Tile(level.Mouse()) == maze.Hazard {
			return 1, nil
		}
		return 0, nil
	}}
	fitting, testing := wander(t, 120, 1), wander(t, 60, 2)
	mouse, cheese := new(maze.Mouse), new(maze.Cheese)
	for name, c := range map[string]struct {
		View
		low, high float64
	}{
		"the mouse's square":    {View{Around: mouse}, 0.99, 1},
		"the cheese's":          {View{Around: cheese}, -0.2, 0.05},
		"a rim's pixel":         {View{Around: mouse, Channels: []int{0, 1, 2}}, 0.95, 1},
		"the step before alone": {View{Around: mouse, Kernel: []float64{0, 1}}, -0.2, 0.3},
	} {
		c.Site = nn.Image
		score := tensor.Must(tensor.Must(Attach(t.Context(), wanderer(t), onHazard, c.View, fitting, 6, 1)).Score(t.Context(), testing, 1))
		if r2 := score.R2.Value; r2 < c.low || r2 > c.high {
			t.Errorf("seeing %s gives R² %.3f, want %g to %g", name, r2, c.low, c.high)
		}
	}
}

func TestAKernelSumsTheFramesSoFar(t *testing.T) {
	network, levels := wanderer(t), wander(t, 1, 4)[0].States
	v := View{Site: "actor_out", Kernel: []float64{0.5, 0, 2}}
	if err := v.resolve(network); err != nil {
		t.Fatal(err)
	}
	z := tensor.Must(v.frames(t.Context(), network, levels))
	for now := range levels {
		for i, got := range tensor.Must(v.rows(t.Context(), network, []moment{levels[:now+1]})).Floats() {
			want := 0.5 * z.At(now, i)
			if now >= 2 {
				want += 2 * z.At(now-2, i)
			}
			if math.Abs(float64(got-want)) > 1e-6 {
				t.Fatalf("step %d has %g, want %g", now, got, want)
			}
		}
	}
}

func TestAPseudoHeadWarnsAndLeavesThePolicyAlone(t *testing.T) {
	network := wanderer(t)
	before := resume.Weights(network).Digest()
	q, v := Question{Kind: Wont, Outcome: Event(int(maze.HazardEvent)), Within: 2}, View{Site: nn.Image, Around: new(maze.Mouse), Radius: 1, Channels: []int{1, 2}}
	fitting, testing := wander(t, 400, 1), wander(t, 200, 2)
	head := tensor.Must(Attach(t.Context(), network, q, v, fitting, 1, 1))
	score := tensor.Must(head.Score(t.Context(), testing, 1))
	if score.AUROC.Low < 0.6 || score.Error.Value >= score.Constant.Value || resume.Weights(network).Digest() != before {
		t.Errorf("AUROC is %v, and Brier's score %v against %v; or the weights changed", score.AUROC, score.Error, score.Constant)
	}
	network.Update(func(params []*nn.Param) { clear(params[0].Data) })
	nn.SetThreads(3)
	defer nn.SetThreads(0)
	if again := tensor.Must(head.Score(t.Context(), testing, 1)); !reflect.DeepEqual(again, score) {
		t.Errorf("the score is now %+v, and was %+v", again, score)
	}
	if chances := tensor.Must(head.Read(t.Context(), testing[0].States, true)); slices.Min(chances) < 0 || slices.Max(chances) > 1 {
		t.Errorf("these are not probabilities: %v", chances)
	}
}

func TestRefusals(t *testing.T) {
	episodes, hazard := wander(t, 20, 1), Question{Outcome: Event(int(maze.HazardEvent))}
	attach := func(q Question, v View) error {
		_, err := Attach(t.Context(), wanderer(t), q, v, episodes, 2, 1)
		return err
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, interrupted := Play(cancelled, wanderer(t), []*maze.Level{episodes[0].States[0].(*maze.Level)}, 5, 1, nil)
	_, wrongMode := Play(t.Context(), tensor.Must(agents.Load("cheese")), []*maze.Level{episodes[0].States[0].(*maze.Level)}, 5, 1, nil)
	for want, err := range map[string]error{
		"no site matches":  attach(hazard, View{Site: "nowhere"}),
		"matches 4":        attach(hazard, View{Site: "*_out"}),
		"is not a map":     attach(hazard, View{Site: "flat_out", Around: new(maze.Mouse)}),
		"channels 0 to 47": attach(hazard, View{Site: nn.Image, Channels: []int{48}}),
		"all zeros":        attach(hazard, View{Kernel: []float64{0}}),
		"nothing to learn": attach(Question{Kind: Will, Outcome: Event(int(maze.LeverEvent))}, View{Site: "actor_out"}),
		"must be finite":   attach(Question{Outcome: func(_, _ envs.State, _ []float32) (float64, error) { return math.NaN(), nil }}, View{}),
		"canceled":         interrupted,
		"wrong mode":       wrongMode,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
