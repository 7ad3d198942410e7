package agents

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/tensor"
)

// MaxLimit is the longest episode that is played.
const MaxLimit = 100_000

// CheckLimit refuses a limit on an episode's steps that is out of range.
func CheckLimit(limit int) error {
	if limit < 1 || limit > MaxLimit {
		return fmt.Errorf("the step limit must be from 1 to %d, but is %d", MaxLimit, limit)
	}
	return nil
}

// Chances is a probability for each action.
type Chances [envs.Actions]float32

// ChancesIn gives the chances in each frame of a run.
func ChancesIn(r *nn.Result) ([]Chances, error) {
	logits := r.Logits.Floats()
	all := make([]Chances, len(logits)/envs.Actions)
	for i := range all {
		tensor.Softmax(all[i][:], logits[i*envs.Actions:][:envs.Actions])
		if math.IsNaN(float64(all[i][0])) {
			return nil, ErrNoMove
		}
	}
	return all, nil
}

// Of sums the chances of some actions.
func (c *Chances) Of(actions envs.ActionSet) (sum float32) {
	for action := range actions.All() {
		sum += c[action]
	}
	return sum
}

// Likeliest gives the first action with the highest chance.
func (c *Chances) Likeliest() int { return slices.Index(c[:], slices.Max(c[:])) }

// sample draws one of the choices, and gives its first action.
func (c *Chances) sample(choices []envs.ActionSet, rng *rand.Rand) int {
	var weights Chances
	for i, choice := range choices {
		weights[i] = c.Of(choice)
	}
	return choices[pick.Weighted(weights[:len(choices)], rng.Float32())].First()
}

// evenChances are those of a random walk.
var evenChances = func() (even Chances) {
	tensor.Softmax(even[:], even[:])
	return even
}()

// Trial is a game to be played, which changes it.
type Trial struct {
	Game envs.Game
	// Rand samples the actions. If it is nil, the likeliest is taken.
	Rand *rand.Rand
	// Script, if set, chooses the actions in place of the policy.
	Script func() int
	// After is told each step, and says whether to stop there. It must not keep the events.
	After func(action int, events []float32, over bool) (stop bool, err error)

	steps int
}

// Limits on the memory of Play.
const (
	mostTrials      = 512
	mostKnownFrames = 1 << 18
)

// Play plays n trials side by side, each until it stops, its game is over or the limit comes. A nil
// policy acts at random. Trials are begun in order, as there is room, and begin may return nil to
// skip one. A policy has no memory, so it sees a frame once however often that recurs: an episode
// that is stuck costs nothing more. Progress, if set, is told the share done.
func Play(ctx context.Context, policy *nn.Model, rules envs.Rules, n int, begin func(i int) (*Trial, error), progress func(float64)) error {
	if err := CheckLimit(rules.Limit); err != nil {
		return err
	}
	t := table{Rules: rules, policy: policy, known: map[uint64]*Chances{}, events: make([]float32, len(rules.Events))}
	var seated []*Trial
	for begun := 0; begun < n || len(seated) > 0; {
		for ; begun < n && len(seated) < mostTrials; begun++ {
			trial, err := begin(begun)
			if err != nil {
				return err
			}
			if trial != nil {
				seated = append(seated, trial)
			}
		}
		waiting := seated[:0]
		for _, trial := range seated {
			ended, err := t.advance(trial)
			if err != nil {
				return err
			}
			if !ended {
				waiting = append(waiting, trial)
			}
		}
		seated = waiting
		if err := t.look(ctx); err != nil {
			return err
		}
		report(progress, begun-len(seated), n)
	}
	return nil
}

// table is what the trials of one call share.
type table struct {
	envs.Rules
	policy *nn.Model
	events []float32
	// known has the policy's chances by frame. They are nil while the frame is among the unseen.
	known  map[uint64]*Chances
	unseen []envs.State
	keys   []uint64
}

// advance plays a trial until it ends, or comes to a frame that the policy has yet to see.
func (t *table) advance(trial *Trial) (ended bool, _ error) {
	for !ended {
		action, ready, err := t.choose(trial)
		if !ready || err != nil {
			return false, err
		}
		clear(t.events)
		over, err := trial.Game.Step(action, t.events)
		if err != nil {
			return false, err
		}
		stop, err := trial.After(action, t.events, over)
		if err != nil {
			return false, err
		}
		trial.steps++
		ended = stop || over || trial.steps == t.Limit
	}
	return true, nil
}

func (t *table) choose(trial *Trial) (action int, ready bool, _ error) {
	if trial.Script != nil {
		return trial.Script(), true, nil
	}
	if t.policy == nil {
		return evenChances.sample(t.Choices, trial.Rand), true, nil
	}
	key, err := envs.KeyOf(trial.Game)
	if err != nil {
		return 0, false, err
	}
	chances, asked := t.known[key]
	switch {
	case !asked:
		state, err := trial.Game.State()
		t.known[key], t.unseen, t.keys = nil, append(t.unseen, state), append(t.keys, key)
		return 0, false, err
	case chances == nil:
		return 0, false, nil
	case trial.Rand == nil:
		return chances.Likeliest(), true, nil
	}
	return chances.sample(t.Choices, trial.Rand), true, nil
}

// look shows the policy the unseen frames.
func (t *table) look(ctx context.Context) error {
	if len(t.unseen) == 0 {
		return ctx.Err()
	}
	all, err := Look(ctx, t.policy, t.unseen, nn.RunOptions{})
	if err != nil {
		return err
	}
	if len(t.known) > mostKnownFrames {
		clear(t.known)
	}
	for i, key := range t.keys {
		t.known[key] = &all[i]
	}
	t.unseen, t.keys = t.unseen[:0], t.keys[:0]
	return nil
}

// Look gives a policy's chances in some states.
func Look[S envs.State](ctx context.Context, policy *nn.Model, states []S, o nn.RunOptions) ([]Chances, error) {
	in, err := Input(policy, states)
	if err != nil {
		return nil, err
	}
	r, err := policy.Run(ctx, in, o)
	if err != nil {
		return nil, err
	}
	return ChancesIn(r)
}
