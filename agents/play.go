package agents

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"

	"loupe/envs"
	"loupe/nn"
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

// Trial is a game to be played, which changes it.
type Trial struct {
	Game envs.Game
	// Rand samples the actions. If it is nil, the likeliest is taken.
	Rand *rand.Rand
	// Script, if set, chooses the actions in place of a random walk.
	Script func() int
	// After is told each step, and says whether to stop there. It must not keep the events.
	After func(action envs.Action, events []float32, over bool) (stop bool, err error)

	number, steps int
	memory        Memory
	past          *Moment // if it is recorded
}

// Limits on the memory of Play.
const (
	mostTrials      = 512
	mostKnownFrames = 1 << 18
)

// Seats is how many of a world's games are played at once.
func Seats(rules *envs.Rules) int { return cmp.Or(rules.Seats, mostTrials) }

// Play plays n trials side by side, each until it stops, its game is over or the limit comes. A nil
// policy acts at random. Trials are begun in order, as there is room, and begin may return nil to
// skip one. Progress, if set, is told the share done.
func Play(ctx context.Context, policy *nn.Model, rules envs.Rules, n int, begin func(i int) (*Trial, error), progress func(float64)) error {
	t, err := newTable(policy, rules)
	if err != nil {
		return err
	}
	if rules.Together != nil || Remembers(policy) {
		return t.play(ctx, n, begin, t.stepAll, progress)
	}
	return t.play(ctx, n, begin, (&frameTable{table: t, known: map[uint64]Chances{}}).round, progress)
}

// table is what the trials of one call share.
type table struct {
	rules envs.Rules
	actor *Actor
	turns []envs.Turn
	// cache names sites to keep, and seen, if set, is told each run of the policy. Only stepAll reads them.
	cache []string
	seen  func(trials []*Trial, states []envs.State, r *nn.Result) error
}

func newTable(policy *nn.Model, rules envs.Rules) (*table, error) {
	actor, err := NewActor(policy, &rules)
	return &table{rules: rules, actor: actor, turns: rules.Turns(Seats(&rules))}, cmp.Or(CheckLimit(rules.Limit), err)
}

// round plays some trials on, and gives those that have not ended.
type round func(ctx context.Context, seated []*Trial) ([]*Trial, error)

func (t *table) play(ctx context.Context, n int, begin func(i int) (*Trial, error), next round, progress func(float64)) (err error) {
	var seated []*Trial
	for begun := 0; begun < n || len(seated) > 0; {
		for ; begun < n && len(seated) < Seats(&t.rules); begun++ {
			trial, err := begin(begun)
			if err != nil {
				return err
			}
			if trial != nil {
				trial.number = begun
				seated = append(seated, trial)
			}
		}
		if seated, err = next(ctx, seated); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		report(progress, begun-len(seated), n)
	}
	return nil
}

// stepAll is a round of one step in each trial.
func (t *table) stepAll(ctx context.Context, seated []*Trial) ([]*Trial, error) {
	chances, err := t.decide(ctx, seated)
	if err != nil {
		return nil, err
	}
	going := seated[:0]
	for from := 0; from < len(seated); from += len(t.turns) {
		some := seated[from:min(from+len(t.turns), len(seated))]
		for i, trial := range some {
			t.turns[i].Game, t.turns[i].Action = trial.Game, t.choose(trial, chances[from+i])
		}
		if err := t.rules.Take(t.turns[:len(some)]); err != nil {
			return nil, err
		}
		for i, trial := range some {
			ended, err := t.after(trial, &t.turns[i])
			if err != nil {
				return nil, err
			}
			if !ended {
				going = append(going, trial)
			}
		}
	}
	return going, nil
}

// decide shows the policy each trial's state, and moves its memory on.
func (t *table) decide(ctx context.Context, seated []*Trial) ([]Chances, error) {
	policy := t.actor.Policy
	if policy == nil || len(seated) == 0 {
		return make([]Chances, len(seated)), nil
	}
	states := make([]envs.State, len(seated))
	for i, trial := range seated {
		state, err := trial.Game.State()
		if err != nil {
			return nil, err
		}
		states[i] = WithMemory(state, trial.memory)
	}
	in, err := Input(policy, states)
	if err != nil {
		return nil, err
	}
	r, err := policy.Run(ctx, in, nn.RunOptions{Cache: t.cache, Without: []string{Value}})
	if err == nil && t.seen != nil {
		err = t.seen(seated, states, r)
	}
	if err != nil {
		return nil, err
	}
	for i, memory := range Memories(policy, r) {
		seated[i].memory = memory
	}
	return t.actor.Chances(r)
}

func (t *table) choose(trial *Trial, chances Chances) envs.Action {
	if trial.Script != nil {
		return envs.Action{Choice: trial.Script()}
	}
	return t.actor.Choose(chances, trial.Rand)
}

// after tells a trial of its turn, and reports whether it has ended.
func (t *table) after(trial *Trial, turn *envs.Turn) (bool, error) {
	trial.steps++
	stop, err := trial.After(turn.Action, turn.Events, turn.Over)
	return stop || turn.Over || trial.steps == t.rules.Limit, err
}

// frameTable is for a policy with no memory, which sees a frame once however often that recurs: an
// episode that is stuck costs nothing more.
type frameTable struct {
	*table
	// known has the policy's chances by frame. They are nil while the frame is among the unseen.
	known  map[uint64]Chances
	unseen []envs.State
	keys   []uint64
}

func (t *frameTable) round(ctx context.Context, seated []*Trial) ([]*Trial, error) {
	waiting := seated[:0]
	for _, trial := range seated {
		ended, err := t.advance(trial)
		if err != nil {
			return nil, err
		}
		if !ended {
			waiting = append(waiting, trial)
		}
	}
	return waiting, t.look(ctx)
}

// advance plays a trial until it ends, or comes to a frame that the policy has yet to see.
func (t *frameTable) advance(trial *Trial) (ended bool, _ error) {
	for !ended {
		chances, ready, err := t.chances(trial)
		if !ready || err != nil {
			return false, err
		}
		t.turns[0].Game, t.turns[0].Action = trial.Game, t.choose(trial, chances)
		if err := t.rules.Take(t.turns); err != nil {
			return false, err
		}
		if ended, err = t.after(trial, &t.turns[0]); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (t *frameTable) chances(trial *Trial) (_ Chances, ready bool, _ error) {
	if t.actor.Policy == nil {
		return nil, true, nil
	}
	key, err := envs.KeyOf(trial.Game)
	if err != nil {
		return nil, false, err
	}
	chances, asked := t.known[key]
	if asked {
		return chances, chances != nil, nil
	}
	state, err := trial.Game.State()
	t.known[key], t.unseen, t.keys = nil, append(t.unseen, state), append(t.keys, key)
	return nil, false, err
}

// look shows the policy the unseen frames.
func (t *frameTable) look(ctx context.Context) error {
	if len(t.unseen) == 0 {
		return nil
	}
	all, err := Look(ctx, t.actor.Policy, &t.rules, t.unseen)
	if err != nil {
		return err
	}
	if len(t.known) > mostKnownFrames {
		clear(t.known)
	}
	for i, key := range t.keys {
		t.known[key] = all[i]
	}
	t.unseen, t.keys = t.unseen[:0], t.keys[:0]
	return nil
}
