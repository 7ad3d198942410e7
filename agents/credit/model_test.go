package credit

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"loupe/envs"
	"loupe/nn/tensor"
)

// lane is a row of squares, with a coin that pays at its right end. In a windy one, some moves fail.
type lane struct {
	x     int
	windy bool
	rng   *rand.Rand
}

const laneLength = 6

func (*lane) Rules() envs.Rules {
	return envs.Rules{Name: "lane", Events: []string{"coin"}, Rewards: map[string]float64{"coin": 3}, Limit: 20, Choices: envs.DealtChoices(2)}
}

func (l *lane) Start(level uint64, rng *rand.Rand) (envs.Game, error) {
	return &lane{int(level % (laneLength - 1)), l.windy, rng}, nil
}

func (l *lane) Copy(rng *rand.Rand) (envs.Game, error) { return &lane{l.x, l.windy, rng}, nil }

func (l *lane) Step(action int, events []float32) (bool, error) {
	if !l.windy || l.rng.IntN(2) == 0 {
		l.x = max(0, l.x+2*action-1)
	}
	if l.x == laneLength-1 {
		events[0] = 1
	}
	return events[0] == 1, nil
}

func (l *lane) State() (envs.State, error) {
	row := []byte(strings.Repeat(".", laneLength-1) + "o")
	row[l.x] = 'M'
	return envs.NewBoard("lane", string(row), map[rune][3]uint8{'.': {}, 'M': {255, 255, 255}, 'o': {255, 200, 0}})
}

func TestAgentsPlanWithWhatTheirModelHasLearned(t *testing.T) {
	learn := func(samples int) *Learned {
		return tensor.Must(LearnModel(t.Context(), new(lane), ModelOptions{Steps: 500, Samples: samples, Width: 8, Seed: 1}))
	}
	trained, untrained := learn(6000), learn(1)
	if trained.Frames.Value != 1 || trained.Events.Value != 1 || untrained.Frames.Value > 0.5 {
		t.Fatalf("trained, it foresees %v of frames and %v of events; untrained, %v of frames", trained.Frames, trained.Events, untrained.Frames)
	}
	for _, c := range []struct {
		model        *Learned
		exact, right bool
	}{{trained, false, true}, {untrained, false, false}, {untrained, true, true}} {
		w := tensor.Must(c.model.Imagine(t.Context(), new(lane)))
		plan := tensor.Must(w.Plan(w.Register(), 0.5, c.exact))
		if right := plan.Value() == 3.0/16; right != c.right {
			t.Errorf("%+v: the plan expects %g", c, plan.Value())
		}
		walk := plan.Walk(200, 0.5, 1)
		frames, end := walk.Frames(), tensor.Must((&lane{x: laneLength - 1}).State())
		if !walk.Ended || walk.Events()[0] != 1 || !slices.Equal(envs.Content(frames[len(frames)-1]), envs.Content(end)) {
			t.Errorf("%+v: a walk is of real steps, whatever the model, but this one is %v", c, walk.Thoughts)
		}
		if z := tensor.Must(w.View(nil)); z.Len() != w.Len() || z.Width != 16 {
			t.Errorf("%d thoughts have a view of %d by %d", w.Len(), z.Len(), z.Width)
		}
	}
	if _, err := trained.Imagine(t.Context(), &lane{windy: true}); err == nil || !strings.Contains(err.Error(), "use chance") {
		t.Errorf("in the wind, it gives %v", err)
	}
}
