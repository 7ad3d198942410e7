package taught

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"loupe/agents"
	"loupe/agents/steering"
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
	return tensor.Must(maze.Many(maze.Options{Mode: maze.DrivesMode, MaxSize: largest}, n, 41))
}

func bundled() *steering.Agent { return tensor.Must(Agent(tensor.Must(agents.Load("steerable")))) }

func TestWeightsDecideTheForkAndAreNamed(t *testing.T) {
	l := tensor.Must(maze.Parse(crossroads, nil))
	for _, c := range []struct {
		weights maze.Events
		move    envs.Move
		drive   maze.Event
	}{
		{maze.Events{1}, envs.Up, maze.CheeseEvent}, {maze.Events{1, 5}, envs.Right, maze.GemEvent}, {maze.Events{0, 0, 0, -1}, envs.Up, maze.TimeEvent},
		{maze.Events{0, 0, 1}, envs.Up, maze.HazardEvent},
	} {
		step := tensor.Must(Exact().Of(t.Context(), l)).Decide(steering.Linear(c.weights[:]))
		if step.Chosen.Move != int(c.move) || step.Reason.Drive != int(c.drive) {
			t.Fatalf("under %v it makes move %v for drive %v", c.weights, step.Chosen.Move, step.Reason.Drive)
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
	levels := tensor.Must(Levels([]*maze.Level{tensor.Must(maze.Parse(crossroads, nil))}))
	for _, agent := range []*steering.Agent{Exact(), bundled()} {
		e := tensor.Must(agent.Play(t.Context(), levels.Rules, tensor.Must(levels.Start(0)), 20, func(step int, _ envs.State) (steering.Scalariser, error) {
			if step < 2 {
				return steering.Linear([]float64{1, 5, -5, 0}), nil
			}
			return steering.Linear([]float64{1, -5, 0, 0}), nil
		}))
		var moves []envs.Move
		for _, step := range e.Steps {
			moves = append(moves, envs.Move(step.Chosen.Move))
		}
		if !e.Over || !slices.Equal(moves, []envs.Move{envs.Right, envs.Right, envs.Left, envs.Left, envs.Up, envs.Up}) {
			t.Errorf("it went %v", moves)
		}
	}
}

// Given a lesson's labels as its maps, the fixed layers must give the exact forecast.
func TestTheReadoutTurnsLabelsIntoForecasts(t *testing.T) {
	policy := tensor.Must(build(2, 1, 1))
	wire(policy)
	levels := []*maze.Level{tensor.Must(maze.Parse(".Cx\n.##\nM..", nil))}
	for i := range uint64(8) {
		levels = append(levels, tensor.Must(drawLevel(3, i, 15)))
	}
	for _, l := range levels {
		les := tensor.Must(newLesson(l))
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
			return nn.Hook{Site: site, Edit: nn.Patch(tensor.Must(tensor.From(data, []string{"y", "x", "channel"}, []int{cellsAcross, cellsAcross, len(data) / 64})), nil)}
		}
		got := tensor.Must(tensor.Must(Agent(tensor.Must(policy.With(patch(valuesSite, values), patch(awaySite, away))))).Of(t.Context(), l))
		for head, want := range tensor.Must(Exact().Of(t.Context(), l)).Values {
			if math.Abs(got.Values[head]-want) > 1e-3*unit(head%perSquare/maze.Drives, maze.Event(head%maze.Drives)) {
				t.Fatalf("head %d is %g, want %g, in\n%s", head, got.Values[head], want, l.Text())
			}
		}
	}
}

func score(t *testing.T, agent *steering.Agent, mazes []*maze.Level) (*steering.Steerability, *steering.Accuracy) {
	levels := tensor.Must(Levels(mazes))
	return tensor.Must(agent.Optimality(t.Context(), levels, 16, Planner, 1)), tensor.Must(agent.Accuracy(t.Context(), levels, 16, 1))
}

func TestScoresTellGoodHeadsFromBad(t *testing.T) {
	levels := mazes(4, 9)
	exact, perfect := score(t, Exact(), levels)
	if exact.Steered.Value > 1 || exact.Steered.Value < exact.Picked.Value || exact.Picked.Value < exact.Base.Value {
		t.Errorf("improvement on exact plans must lie between the best of them and the planner: %+v", exact)
	}
	if perfect.R2[maze.GemEvent].Value < 0.999 || perfect.Named.Value != 1 || perfect.Independent.Value != 1 {
		t.Errorf("exact heads score %+v", perfect)
	}
	swapped := Exact()
	swapped.Look = func(ctx context.Context, states []envs.State) ([]steering.Forecast, error) {
		forecasts, err := Exact().Look(ctx, states)
		for _, f := range forecasts {
			for heads := range slices.Chunk(f.Values, maze.Drives) {
				heads[0], heads[1] = heads[1], heads[0]
			}
		}
		return forecasts, err
	}
	if s, a := score(t, swapped, levels); s.Steered.Value > 0.9 || s.Stuck.Value <= exact.Stuck.Value || a.R2[maze.GemEvent].Value > 0 || a.Named.Value > 0.8 {
		t.Errorf("with cheese and gem swapped, the scores are %+v and %+v", s, a)
	}
}

func TestTheBundledPolicySteers(t *testing.T) {
	s, a := score(t, bundled(), mazes(10, 15))
	if s.Steered.Value < 0.9 || s.Steered.Value < s.Ordinary.High || a.Named.Value < 0.85 {
		t.Errorf("it scores %+v, and names the drive at %v", s, a.Named)
	}
	var states []envs.State
	for _, l := range mazes(24, 15) {
		states = append(states, l)
	}
	var got, want [maze.Drives][]float64 // above each plan's own mean
	learned, exact := tensor.Must(bundled().Look(t.Context(), states)), tensor.Must(Exact().Look(t.Context(), states))
	for head := range perSquare {
		var own, truth []float64
		for i := range envs.Moves * len(states) {
			at, scale := i%envs.Moves*perSquare+head, unit(head/maze.Drives, maze.Event(head%maze.Drives))
			own, truth = append(own, learned[i/envs.Moves].Values[at]/scale), append(truth, exact[i/envs.Moves].Values[at]/scale)
		}
		mean, k := stat.Mean(truth, nil), head%maze.Drives
		floats.AddConst(-mean, own)
		floats.AddConst(-mean, truth)
		got[k], want[k] = append(got[k], own...), append(want[k], truth...)
	}
	for k := range got {
		if r2 := stat.RSquaredFrom(got[k], want[k], nil); !(r2 >= 0.85) {
			t.Errorf("the %v head has R² %v", maze.Event(k), r2)
		}
	}
	if _, err := Agent(tensor.Must(agents.Load("cheese"))); err == nil {
		t.Error("an ordinary policy passes for a steerable one")
	}
}

func TestTheLargestMazeIsByDefaultTheWorlds(t *testing.T) {
	start := tensor.Must(New(4, 1, 1))
	trained := func(largest int) []*nn.Param {
		policy := start.Clone()
		tensor.Must(Train(t.Context(), policy, TrainOptions{Samples: 4, Batch: 4, Largest: largest, Optimiser: nn.OptimiserOptions{Adam: 0.01, Muon: 0.02}}))
		return policy.Params()
	}
	if !reflect.DeepEqual(trained(0), trained(15)) {
		t.Error("largest 0 trains in other mazes than largest 15")
	}
}

func TestTrainingLearnsAndResumesAtAnyThreadCount(t *testing.T) {
	defer nn.SetThreads(0)
	start, stop := tensor.Must(New(8, 1, 1)), errors.New("stop")
	o := TrainOptions{Samples: 240, Batch: 8, Largest: 5, Every: 80, Seed: 1, Optimiser: nn.OptimiserOptions{Adam: 0.01, Muon: 0.02, Decay: 0.1}}
	whole := start.Clone()
	history := tensor.Must(Train(t.Context(), whole, o))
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
	if again := tensor.Must(Train(t.Context(), resumed, o)); !slices.Equal(again, history) || !reflect.DeepEqual(resumed.Params(), whole.Params()) {
		t.Errorf("the resumed run differs: %+v and %+v", again, history)
	}
	wire(resumed)
	if !reflect.DeepEqual(resumed.Params(), whole.Params()) || !reflect.DeepEqual(whole.Params()[:sightParams], start.Params()[:sightParams]) {
		t.Error("training changed a fixed layer")
	}
}
