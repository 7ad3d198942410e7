package steering

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/tensor"
)

// The short way to the cheese crosses a hazard, and the long way passes the gem.
const crossroads = `
	C...g
	x###.
	M....
	.#.#.
	.#.#.`

func mazes(n, largest int) []*maze.Level {
	return must(maze.Many(maze.Options{Mode: maze.DrivesMode, MaxSize: largest}, n, 41))
}

func bundled() Forecaster { return must(Learned(must(agents.Load("steerable")))) }

func TestWeightsDecideTheForkAndAreNamed(t *testing.T) {
	l := must(maze.Parse(crossroads, nil))
	for _, c := range []struct {
		weights maze.Events
		move    envs.Move
		drive   maze.Event
	}{
		{maze.Events{1}, envs.Up, maze.CheeseEvent}, {maze.Events{1, 5}, envs.Right, maze.GemEvent}, {maze.Events{0, 0, 0, -1}, envs.Up, maze.TimeEvent},
		{maze.Events{0, 0, 1}, envs.Up, maze.HazardEvent},
	} {
		step := must(Decide(t.Context(), Exact, l, Linear(c.weights)))
		if step.Chosen.Move != c.move || step.Reason.Drive != c.drive {
			t.Fatalf("under %v it goes %v for the %v", c.weights, step.Chosen.Move, step.Reason.Drive)
		}
		sum := 0.0
		for _, term := range step.Reason.Terms {
			sum += term
		}
		if gap := step.Chosen.Worth - step.Reason.Rival.Worth; math.Abs(sum-gap) > 1e-9 {
			t.Errorf("the terms sum to %g, and the gap is %g", sum, gap)
		}
	}
}

func TestASwitchTurnsTheMouseAtOnce(t *testing.T) {
	for _, f := range []Forecaster{Exact, bundled()} {
		e := must(Play(t.Context(), f, must(maze.Parse(crossroads, nil)), 20, func(step int, _ *maze.Level) (Scalariser, error) {
			if step < 2 {
				return Linear(maze.Events{1, 5, -5}), nil
			}
			return Linear(maze.Events{1, -5}), nil
		}))
		var moves []envs.Move
		for _, step := range e.Steps {
			moves = append(moves, step.Chosen.Move)
		}
		if !e.Reached || !slices.Equal(moves, []envs.Move{envs.Right, envs.Right, envs.Left, envs.Left, envs.Up, envs.Up}) {
			t.Errorf("it went %v", moves)
		}
	}
}

// Given a lesson's labels as its maps, the fixed layers must give the exact forecast.
func TestTheReadoutTurnsLabelsIntoForecasts(t *testing.T) {
	policy := must(build(2, 1, 1))
	wire(policy)
	levels := []*maze.Level{must(maze.Parse(".Cx\n.##\nM..", nil))}
	for i := range uint64(8) {
		levels = append(levels, must(drawLevel(3, i, 15)))
	}
	for _, l := range levels {
		les := must(newLesson(l))
		values, away := make([]float32, 256*perSquare), slices.Repeat([]float32{2}, 256*envs.Moves)
		for _, label := range les.labels {
			copy(values[label.slot*perSquare:], label.values[:])
		}
		for move, at := range les.targets {
			away[(at/corners*envs.Moves+move)*corners+at%corners] = -2
		}
		if grads := make([]float32, len(values)); les.gradeValues(values, grads) != 0 || les.gradeAway(away, grads) || slices.Max(grads) != 0 || slices.Min(grads) != 0 {
			t.Fatal("the labels themselves have a loss")
		}
		patch := func(site string, data []float32) nn.Hook {
			return nn.Hook{Site: site, Edit: nn.Patch(must(tensor.From(data, []string{"y", "x", "channel"}, []int{cellsAcross, cellsAcross, len(data) / 64})), nil)}
		}
		got := must(must(Learned(must(policy.With(patch(valuesSite, values), patch(awaySite, away))))).Of(t.Context(), l))
		var r readings
		r.measure(got, must(Forecaster(Exact).Of(t.Context(), l)))
		for k := range r.spreads {
			for p, s := range r.spreads[k] {
				if s[3] > 1e-5 {
					t.Fatalf("the %v of %s has a squared error of %g in\n%s", maze.Event(k), Plans[p].Name, s[3], l.Text())
				}
			}
		}
	}
}

func TestScoresTellGoodHeadsFromBad(t *testing.T) {
	levels := mazes(8, 9)
	exact, perfect := must(Steer(t.Context(), Exact, levels, 1)), must(Assess(t.Context(), Exact, levels, 1))
	if exact.Steered != exact.Ceiling || exact.Stuck.Value != 0 || exact.Steered.Value > 1 || exact.Steered.Value < exact.Picked.Value || exact.Picked.Value < exact.Base.Value {
		t.Errorf("improvement on exact plans must lie between the best of them and the planner: %+v", exact)
	}
	if perfect.R2[maze.GemEvent].Value != 1 || perfect.Named.Value != 1 || perfect.Independent.Value != 1 {
		t.Errorf("exact heads score %+v", perfect)
	}
	swapped := func(ctx context.Context, levels []*maze.Level) ([]Forecast, error) {
		forecasts, err := Exact(ctx, levels)
		for i := range forecasts {
			for move := range forecasts[i] {
				for p, h := range forecasts[i][move] {
					forecasts[i][move][p] = Heads{h[1], h[0], h[2], h[3]}
				}
			}
		}
		return forecasts, err
	}
	if s, a := must(Steer(t.Context(), swapped, levels, 1)), must(Assess(t.Context(), swapped, levels, 1)); s.Steered.Value > 0.9 || s.Stuck.Value == 0 || a.R2[maze.GemEvent].Value > 0 || a.Named.Value > 0.8 {
		t.Errorf("with cheese and gem swapped, the scores are %+v and %+v", s, a)
	}
}

func TestTheBundledPolicySteers(t *testing.T) {
	levels := mazes(24, 15)
	s, a := must(Steer(t.Context(), bundled(), levels, 1)), must(Assess(t.Context(), bundled(), levels, 1))
	if s.Steered.Value < 0.9 || s.Steered.Value < s.Ordinary.High || a.Named.Value < 0.85 {
		t.Errorf("it scores %+v, and names the drive at %v", s, a.Named)
	}
	for k, r2 := range a.R2 {
		if !(r2.Value >= 0.85) {
			t.Errorf("the %v head has R² %v", maze.Event(k), r2)
		}
	}
}

func TestAFailingForecasterEndsEveryTrial(t *testing.T) {
	broken := errors.New("broken")
	if _, err := Steer(t.Context(), func(context.Context, []*maze.Level) ([]Forecast, error) { return nil, broken }, mazes(3, 5), 1); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	if _, err := Learned(must(agents.Load("cheese"))); err == nil {
		t.Error("an ordinary policy passes for a steerable one")
	}
}

func TestTheLargestMazeIsByDefaultTheWorlds(t *testing.T) {
	start := must(New(4, 1, 1))
	trained := func(largest int) []*nn.Param {
		policy := start.Clone()
		must(Train(t.Context(), policy, TrainOptions{Samples: 4, Batch: 4, Largest: largest, Optimiser: nn.OptimiserOptions{Adam: 0.01, Muon: 0.02}}))
		return policy.Params()
	}
	if !reflect.DeepEqual(trained(0), trained(15)) {
		t.Error("largest 0 trains in other mazes than largest 15")
	}
}

func TestTrainingLearnsAndResumesAtAnyThreadCount(t *testing.T) {
	defer nn.SetThreads(0)
	start, stop := must(New(8, 1, 1)), errors.New("stop")
	o := TrainOptions{Samples: 240, Batch: 8, Largest: 5, Every: 80, Seed: 1, Optimiser: nn.OptimiserOptions{Adam: 0.01, Muon: 0.02, Decay: 0.1}}
	whole := start.Clone()
	history := must(Train(t.Context(), whole, o))
	if history[2].Error > 0.9*history[0].Error {
		t.Errorf("it did not learn: %+v", history)
	}
	nn.SetThreads(3)
	o.Resume, o.Callback = t.TempDir(), func(c Checkpoint) error {
		if c.Samples == 160 {
			return stop
		}
		return nil
	}
	if _, err := Train(t.Context(), start.Clone(), o); !errors.Is(err, stop) {
		t.Fatal(err)
	}
	resumed := start.Clone()
	o.Callback = nil
	if again := must(Train(t.Context(), resumed, o)); !slices.Equal(again, history) || !reflect.DeepEqual(resumed.Params(), whole.Params()) {
		t.Errorf("the resumed run differs: %+v and %+v", again, history)
	}
	wire(resumed)
	if !reflect.DeepEqual(resumed.Params(), whole.Params()) || !reflect.DeepEqual(whole.Params()[:sightParams], start.Params()[:sightParams]) {
		t.Error("training changed a fixed layer")
	}
}
