package ppo

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/internal/pick"
	"loupe/nn"
)

// quiz shows a cue of -1 or 1 at its first step, and pays at its third for an action that matches. With
// shown, the cue stays in view. An action matches by its last part: 0 or 1, or how near it is to the cue.
type quiz struct {
	actions envs.Space
	shown   bool
}

type quizGame struct {
	*envs.Board // it is never drawn
	quiz
	cue   float32
	steps int
}

func (q quiz) Rules() envs.Rules {
	r := envs.Rules{Source: "quiz", Events: []string{"win"}, Rewards: map[string]float64{"win": 1}, Limit: 3, Actions: q.actions}
	r.Together = func(turns []envs.Turn) error {
		for i, turn := range turns {
			turns[i].Over = turn.Game.(*quizGame).take(turn)
		}
		return nil
	}
	return r
}

func (q quiz) Start(level uint64, _ *rand.Rand) (envs.Game, error) {
	return &quizGame{sides[0], q, float32(level%2)*2 - 1, 0}, nil
}

func (g *quizGame) take(turn envs.Turn) (over bool) {
	g.steps++
	answer := float32(turn.Action.Choice)
	if values := turn.Action.Values; values != nil {
		answer = values[len(values)-1]
	}
	if !g.actions.IsContinuous() {
		answer = 2*answer - 1
	}
	turn.Events[0] = once(g.steps == 3) * (1 + answer*g.cue) / 2
	return g.steps == 3
}

func (g *quizGame) Step(int, []float32) (bool, error) { return false, errors.New("it steps together") }
func (g *quizGame) State() (envs.State, error)        { return new(*g), nil }

func (g *quizGame) Fields() []envs.Field {
	return []envs.Field{{Name: "cue", Axes: []string{"feature"}, Shape: []int{1}}, {Name: "time", Axes: []string{"feature"}, Shape: []int{1}}}
}

func (g *quizGame) Observe(field int, into []float32) {
	into[0] = []float32{g.cue * once(g.shown || g.steps == 0), float32(g.steps)}[field]
}

var spaces = map[string]envs.Space{
	"a choice": {Choices: []int{2}},
	"parts":    {Choices: []int{3, 2}},
	"numbers":  {Low: []float32{-2, -1}, High: []float32{2, 1}},
}

func quizRun(q quiz) Options {
	o := Options{Settings: Classic(), Task: Task{Environment: q}, Seed: 1}
	o.Steps, o.Envs, o.Horizon, o.Epochs, o.Minibatches, o.Optimiser.Adam = 6000, 32, 6, 2, 2, 0.02
	return o
}

func TestItLearnsAnyActionsAndNeedsMemoryForAHiddenCue(t *testing.T) {
	for name, space := range spaces {
		for _, c := range []struct{ shown, memory bool }{{true, false}, {false, true}, {false, false}} {
			q := quiz{space, c.shown}
			policy, o := must(agents.NewNetwork(q, agents.NetworkOptions{Width: 8, Memory: c.memory})), quizRun(q)
			must(Train(t.Context(), policy, o))
			got := must(Score(t.Context(), policy, o.Task, 200, 1, true)).Return
			if solved := got.Low > 0.95; solved != (c.shown || c.memory) || !solved && got.Low > 0.5 {
				t.Errorf("with %s and %+v it earns %s", name, c, got.Brief())
			}
		}
	}
}

func TestGradientsMatchDifferences(t *testing.T) {
	for name, space := range spaces {
		for _, memory := range []bool{false, true} {
			q := quiz{space, false}
			o := quizRun(q)
			o.Envs, o.Horizon, o.Minibatches, o.Entropy, o.Clip = 4, 5, 1, 0.1, 100
			run := must(newTraining(must(agents.NewNetwork(q, agents.NetworkOptions{Width: 4, Memory: memory})), o))
			for round := range uint64(2) { // the second starts in the middle of episodes
				must(0, run.arena.collect(t.Context(), round, o.Horizon))
			}
			l, rng := newLesson(&run.arena.experience, o.Settings, run.critic, 1), rand.New(rand.NewPCG(1, 2))
			units, gradient := l.visited(), l.gradient
			if memory {
				units, gradient = []int32{0, 1, 2, 3}, l.gradientThroughTime
			}
			loss := func() float64 {
				sum := must(gradient(t.Context(), run.network, units, run.grads))
				return (sum.policy + o.ValueWeight*sum.value - o.Entropy*sum.entropy) / sum.steps
			}
			nudge := func(id, i int, by float32) { run.network.Update(func(p []*nn.Param) { p[id].Data[i] += by }) }
			for id, p := range run.network.Params() {
				for _, i := range pick.Range(p.Len()) {
					nudge(id, i, float32(0.3*rng.NormFloat64()))
				}
			}
			for id, p := range run.network.Params() {
				const h = 0.005
				loss()
				i := slices.Index(run.grads[id], slices.Max(run.grads[id]))
				got := float64(run.grads[id][i])
				nudge(id, i, h)
				above := loss()
				nudge(id, i, -2*h)
				want := (above - loss()) / (2 * h)
				nudge(id, i, h)
				if !(math.Abs(got-want) < 2e-4+0.01*math.Abs(want)) {
					t.Errorf("with %s and memory %v, %s has the gradient %g, want %g", name, memory, p.Name, got, want)
				}
			}
		}
	}
}

func TestARunWithMemoryAndNumbersResumesExactly(t *testing.T) {
	q := quiz{spaces["numbers"], false}
	o := quizRun(q)
	o.Steps, o.Envs, o.Horizon, o.Every = 80, 4, 5, 20
	train := func(stopAt int) (string, error) {
		policy := must(agents.NewNetwork(q, agents.NetworkOptions{Width: 4, Memory: true}))
		o.Callback = func(c Checkpoint) error {
			if c.Steps == stopAt {
				return errors.New("stop")
			}
			return nil
		}
		_, err := Train(t.Context(), policy, o)
		return must(policy.Fingerprint()), err
	}
	want := must(train(-1))
	o.Resume = t.TempDir()
	if _, err := train(60); err == nil {
		t.Fatal("it did not stop")
	}
	if got := must(train(20)); got != want { // it would stop if it began again
		t.Error("the resumed run has other weights")
	}
}
