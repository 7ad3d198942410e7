package ppo

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/resume"
)

// coin shows black or white, which the level decides. Each step pays a tick, and
// an even action on white or an odd one on black wins. With fatal set, a step on
// white also falls, which ends the episode. Otherwise only the limit does.
type coin struct{ fatal bool }

func (coin) Rules() envs.Rules {
	return envs.Rules{Source: "coin", Events: []string{"tick", "win", "fall", "luck"}, Rewards: map[string]float64{"tick": 1}, Limit: 3}
}

func (c coin) Start(level uint64, rng *rand.Rand) (envs.Game, error) {
	return &coinGame{c, int(level % 2), rng}, nil
}

type coinGame struct {
	coin
	side int
	rng  *rand.Rand
}

var sides = [2]*envs.Board{must(envs.NewBoard("coin", "w", colours)), must(envs.NewBoard("coin", "b", colours))}
var colours = map[rune][3]uint8{'w': {255, 255, 255}, 'b': {0, 0, 90}}

func (g *coinGame) State() (envs.State, error) { return sides[g.side], nil }

func (g *coinGame) Step(action int, events []float32) (bool, error) {
	falls := g.fatal && g.side == 0
	copy(events, []float32{1, once(action%2 == g.side), once(falls), g.rng.Float32()})
	return falls, nil
}

func coinRun(c coin) Options {
	o := Options{Settings: Defaults(), Task: Task{Environment: c}, Seed: 1}
	o.Steps, o.Envs, o.Horizon, o.Minibatches, o.Dwell, o.Discount = 20_000, 8, 8, 1, 0, 0.8
	o.Optimiser = nn.OptimiserOptions{Adam: 0.01, Clip: 0.5}
	return o
}

// read gives the policy's result on both sides of the coin, and the heads' on each.
func read(t *testing.T, policy *nn.Model, h *Heads) (*nn.Result, [2]map[string]float64) {
	in, values := must(agents.Input(policy, sides[:])), [2]map[string]float64{{}, {}}
	for k, predictions := range must(h.Read(t.Context(), in)) {
		for side, p := range predictions {
			values[side][h.Names[k]] = float64(p)
		}
	}
	return must(policy.Run(t.Context(), in, nn.RunOptions{})), values
}

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s is %.3f, and should be %.3f", what, got, want)
	}
}

// A bootstrap from the next episode's first frame would mix the two sides' values.
func TestOnlyTheTimeLimitIsBootstrapped(t *testing.T) {
	for _, bootstrap := range []bool{true, false} {
		policy, o := tinyPolicy(), coinRun(coin{fatal: true})
		o.Bootstrap, o.Lambda, o.ValueWeight = bootstrap, 1, 20
		o.Scalar = !bootstrap
		heads := must(Train(t.Context(), policy, o)).Values
		r, _ := read(t, policy, heads)
		near(t, "the mean discounted sum", must(heads.Judge(t.Context(), o.Task, 400, 1, 1))[0].Mean, (1+2.44)/2, 0.1)
		near(t, "the value before a fall", float64(r.Value.Floats()[0]), 1, 0.05)
		want := map[bool]float64{true: 1 / (1 - 0.8), false: (1 + 1.8 + 2.44) / 3}[bootstrap]
		near(t, "the value of ticking on", float64(r.Value.Floats()[1]), want, 0.1)
	}
}

func TestHeadsPredictTheirOwnEventsAndSumToTheValue(t *testing.T) {
	policy, o := tinyPolicy(), coinRun(coin{})
	o.Rewards = map[string]float64{"tick": -30, "win": 100, "luck": 0}
	result := must(Train(t.Context(), policy, o))
	r, heads := read(t, policy, result.Values)
	for side, psi := range heads {
		near(t, "tick", psi["tick"], 5, 0.2)
		near(t, "win", psi["win"], 5, 0.2)
		near(t, "luck", psi["luck"], 2.5, 0.2)
		near(t, "the weighted sum", -30*psi["tick"]+100*psi["win"], float64(r.Value.Floats()[side]), 0.01)
	}
	if last := result.History[len(result.History)-1]; last.Length != 3 || last.Timeouts != 1 || last.Return < 205 || len(last.Heads) != 3 {
		t.Errorf("the last checkpoint is %+v", last)
	}
	if policy.Game != "coin" || policy.Mode != envs.BoardMode || policy.Theme != "loupe" {
		t.Errorf("the policy records %q, %q and %q", policy.Game, policy.Mode, policy.Theme)
	}
	near(t, "the policy's return", must(Score(t.Context(), policy, o.Task, 200, 1, false)).Return.Value, 210, 5)
	near(t, "a random return", must(Score(t.Context(), nil, o.Task, 1100, 1, false)).Return.Value, 60, 10)
}

func TestPseudoHeadsLearnAndChangeNothing(t *testing.T) {
	plain, watched, o := tinyPolicy(), tinyPolicy(), coinRun(coin{fatal: true})
	o.Steps, o.Optimiser.Clip = 6000, 0.01
	history := must(Train(t.Context(), plain, o)).History
	o.Pseudo = []string{"fall", Timeout}
	result := must(Train(t.Context(), watched, o))
	if resume.Weights(plain).Digest() != resume.Weights(watched).Digest() || !reflect.DeepEqual(history, result.History) {
		t.Error("pseudo heads changed the training")
	}
	for _, v := range must(result.Pseudo.Judge(t.Context(), o.Task, 100, 2, 1)) {
		if v.AUROC.Value != 1 || v.Brier.Value > 0.01 || v.Constant.Value < 0.2 || v.R2.Value < 0.95 {
			t.Errorf("the verdict is %+v", v)
		}
	}
}

// mazeRun has episodes that span its checkpoints.
func mazeRun() Options {
	o := Options{Settings: Defaults(), Seed: 2, Pseudo: []string{"gem"}, Every: 1}
	mazes := must(maze.NewWorld(maze.Course{Options: maze.Options{Mode: maze.DrivesMode, MaxSize: 5}}))
	o.Task = Task{Limit: 25, Rewards: map[string]float64{"cheese": 10, "gem": 5, "luck": 1}, Environment: WithTerms(mazes,
		Term{Name: "luck", Amount: func(_ Transition, rng *rand.Rand) (float64, error) { return rng.Float64(), nil }})}
	o.Steps, o.Envs, o.Horizon, o.Dwell, o.Epochs = 300, 4, 8, 20, 2
	return o
}

func TestABrokenRunEndsAsAWholeOneAtAnyThreadCount(t *testing.T) {
	defer nn.SetThreads(0)
	whole := tinyPolicy()
	want := must(Train(t.Context(), whole, mazeRun()))
	o, killed := mazeRun(), errors.New("killed")
	o.Resume = t.TempDir()
	for run := 1; ; run++ {
		nn.SetThreads(1 + run%3)
		policy, checkpoints := tinyPolicy(), 0
		o.Callback = func(Checkpoint) error {
			checkpoints++
			if checkpoints == 3 {
				return killed
			}
			return nil
		}
		got, err := Train(t.Context(), policy, o)
		if errors.Is(err, killed) && run < 10 {
			continue
		}
		same := func(a, b *Heads) bool {
			return reflect.DeepEqual(a.Weight, b.Weight) && reflect.DeepEqual(a.Bias, b.Bias)
		}
		if err != nil || run != 5 || !reflect.DeepEqual(got.History, want.History) || !same(got.Values, want.Values) || !same(got.Pseudo, want.Pseudo) ||
			resume.Weights(policy).Digest() != resume.Weights(whole).Digest() {
			t.Errorf("after %d runs, with the error %v, the result differs from an unbroken run's", run, err)
		}
		return
	}
}

func TestOnlyTheSameRunResumes(t *testing.T) {
	folder := t.TempDir()
	trained := func(change func(*Options)) (checkpoints int) {
		o := coinRun(coin{})
		o.Steps, o.Resume, o.Callback = 8, folder, func(Checkpoint) error { checkpoints++; return nil }
		change(&o)
		must(Train(t.Context(), tinyPolicy(), o))
		return checkpoints
	}
	for i, change := range []func(*Options){
		func(*Options) {},
		func(o *Options) { o.Seed++ },
		func(o *Options) { o.Limit = 4 },
		func(o *Options) { o.Scalar = true },
		func(o *Options) { o.Optimiser.Adam /= 2 },
		func(o *Options) { o.Rewards = map[string]float64{"tick": 2} },
		func(o *Options) { o.Environment = coin{fatal: true} }, // under the same name
	} {
		if first, again := trained(change), trained(change); first != 1 || again != 0 {
			t.Errorf("change %d trained %d times, and then %d", i, first, again)
		}
	}
}

// testdata holds the state of this run after its first checkpoint.
func TestAStoredStateResumes(t *testing.T) {
	o, checkpoints := coinRun(coin{}), 0
	o.Settings = Settings{Steps: 16, Envs: 2, Horizon: 4, Epochs: 1, Minibatches: 1, Clip: 0.2, Optimiser: nn.OptimiserOptions{Adam: 0.01}}
	o.Pseudo, o.Resume, o.Callback = []string{"win"}, t.TempDir(), func(Checkpoint) error { checkpoints++; return nil }
	must(0, os.CopyFS(o.Resume, os.DirFS("testdata/resume")))
	if history := must(Train(t.Context(), tinyPolicy(), o)).History; len(history) != 2 || history[0].Length != 3 || checkpoints != 1 {
		t.Errorf("it trained to %d checkpoints, and its history is %+v", checkpoints, history)
	}
}

func TestMergingFramesChangesOnlyTheRounding(t *testing.T) {
	var runs [2]Checkpoint
	for i, merge := range []bool{false, true} {
		o := mazeRun()
		o.Steps, o.Horizon, o.Minibatches, o.Merge = 400, 100, 1, merge
		runs[i] = must(Train(t.Context(), tinyPolicy(), o)).History[0]
	}
	if !reflect.DeepEqual(runs[0].Events, runs[1].Events) || runs[0].Frames < 400 || runs[1].Frames > 300 {
		t.Errorf("apart, the run is %+v, and merged %+v", runs[0], runs[1])
	}
	near(t, "the policy's loss", runs[1].PolicyLoss, runs[0].PolicyLoss, 1e-6)
	near(t, "the values' loss", runs[1].ValueLoss, runs[0].ValueLoss, 1e-5)
}

func TestBadOptionsLeaveThePolicyAlone(t *testing.T) {
	for want, change := range map[string]func(*Options){
		"no environment":         func(o *Options) { o.Environment = nil },
		`no event "tock"`:        func(o *Options) { o.Rewards = map[string]float64{"tock": 1} },
		"nothing to learn":       func(o *Options) { o.Rewards = map[string]float64{"tick": 0} },
		"want a finite":          func(o *Options) { o.Rewards = map[string]float64{"tick": 1e300} },
		"may also watch timeout": func(o *Options) { o.Pseudo = []string{"never"} },
		"discount must be":       func(o *Options) { o.Discount = math.NaN() },
		"envs times horizon":     func(o *Options) { o.Envs, o.Horizon = MaxEnvs, 1000 },
		"minibatches must be":    func(o *Options) { o.Minibatches = 65 },
		"already an event":       func(o *Options) { o.Environment = WithTerms(o.Environment, Term{Name: "win"}) },
		"the event big came to +I": func(o *Options) {
			o.Environment = WithTerms(o.Environment, Term{Name: "big", Amount: func(Transition, *rand.Rand) (float64, error) { return 1e99, nil }})
		},
	} {
		policy, o := tinyPolicy(), coinRun(coin{})
		change(&o)
		if _, err := Train(t.Context(), policy, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, and wanted %q", err, want)
		}
		if resume.Weights(policy).Digest() != resume.Weights(tinyPolicy()).Digest() || policy.Game != "" {
			t.Errorf("%s: the policy changed", want)
		}
	}
	foreign := tinyPolicy()
	foreign.Theme = nn.ForeignTheme
	if _, err := Train(t.Context(), foreign, mazeRun()); err == nil || !strings.Contains(err.Error(), "wrong sprite theme") {
		t.Errorf("got %v", err)
	}
}
