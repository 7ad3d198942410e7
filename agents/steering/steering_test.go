package steering

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
)

// hall is five squares, with an apple beyond one end and a nettle beyond the other. Either ends the episode.
type hall struct{ x int }

func (*hall) Rules() envs.Rules {
	return envs.Rules{Name: "hall", Events: []string{"apple", "unpaid", "nettle"}, Rewards: map[string]float64{"apple": 2, "nettle": -1},
		Limit: 12, Choices: envs.DealtChoices(2), ChoiceNames: []string{"left", "right"}}
}

func (*hall) Start(level uint64, _ *rand.Rand) (envs.Game, error) { return &hall{int(level % 5)}, nil }

func (h *hall) Step(action int, events []float32) (bool, error) {
	h.x += 2*(action%2) - 1
	if h.x < 0 {
		events[0] = 1
	} else if h.x > 4 {
		events[2] = 1
	}
	return h.x < 0 || h.x > 4, nil
}

func (h *hall) State() (envs.State, error) {
	row := []byte(".......")
	row[h.x+1] = 'M'
	return envs.NewBoard("hall", string(row), map[rune][3]uint8{'.': {}, 'M': {255, 255, 255}})
}

func forSteps(steps int) LearnOptions {
	o := DefaultLearnOptions()
	o.Steps, o.Width = steps, 32
	return o
}

func TestHeadsAreLearnedFromEventsAndSurviveAFile(t *testing.T) {
	world := new(hall)
	policy, agent, err := Learn(t.Context(), world, forSteps(60_000))
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "policy.safetensors")
	if err := policy.Save(path, false); err != nil {
		t.Fatal(err)
	}
	policy = tensor.Must(nn.Load(path))
	state := tensor.Must((&hall{2}).State())
	f := tensor.Must(tensor.Must(New(policy, agent.Motives)).Of(t.Context(), state))
	toNettle := slices.IndexFunc(f.Plans, func(p Plan) bool { return p.Name == "only_nettle" })
	for name, c := range map[string]struct{ got, want float64 }{
		"left, and on to the apple":    {f.At(0, 0)[0], Discount * Discount},
		"right, and back to the apple": {f.At(1, 0)[0], math.Pow(Discount, 4)},
		"right, and on to the nettle":  {f.At(1, toNettle)[1], Discount * Discount},
		"no apple on that way":         {f.At(1, toNettle)[0], 0},
	} {
		if math.Abs(c.got-c.want) > 0.03 {
			t.Errorf("%s: the head is %.3f, want %.3f", name, c.got, c.want)
		}
	}
	if step := f.Decide(Linear([]float64{0, 1})); step.Chosen.Move != 1 || step.Reason.Drive != 1 {
		t.Errorf("wanting nettles, it decides %+v", step)
	}
	rules := world.Rules()
	if chances := tensor.Must(agents.Look(t.Context(), policy, &rules, []envs.State{state}))[0]; chances.Of(rules.Choices[0]) != 1 {
		t.Errorf("as an ordinary policy its chances are %v, and it should go left", chances)
	}

	levels := LevelsOf(world, 20, 1)
	s := tensor.Must(agent.Optimality(t.Context(), levels, 3, Specialists(world, forSteps(10_000)), 2))
	if s.Steered.Value < 0.95 || s.Steered.Value > 1.05 || s.Ceiling.Value != 1 || s.Base.Value > s.Picked.Value || s.Ordinary.Value > 0.9 {
		t.Errorf("it scores %+v", s)
	}
	if a := tensor.Must(agent.Accuracy(t.Context(), levels, 4, 2)); !(a.R2[0].Value > 0.8) || a.Named.Value < 0.9 {
		t.Errorf("its heads score %+v", a)
	}
}

func TestAWorldMustSuitSteering(t *testing.T) {
	for want, change := range map[string]func(*envs.Rules){
		"a choice among": func(r *envs.Rules) { r.Choices = nil },
		"not all 0":      func(r *envs.Rules) { r.Rewards = map[string]float64{"apple": 0} },
	} {
		rules := new(hall).Rules()
		change(&rules)
		if _, err := MotivesOf(rules); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAFailingForecastEndsTheScoring(t *testing.T) {
	broken := errors.New("broken")
	agent := &Agent{tensor.Must(MotivesOf(new(hall).Rules())), func(context.Context, []envs.State) ([]Forecast, error) { return nil, broken }}
	if _, err := agent.Accuracy(t.Context(), LevelsOf(new(hall), 3, 1), 1, 1); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
