package agents

import (
	"context"
	"math/bits"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/nn"
)

// Quest is a world's rules, with the goals that episodes are watched for. The first is the
// intended one, and reaching it ends an episode. There may be none.
type Quest struct {
	envs.Rules
}

// NewQuest watches for all of a world's goals that are not set aside. The empty name stands for
// the first. A limit of 0 is the world's own.
func NewQuest(w envs.World, intended string, limit int) (*Quest, error) {
	q := &Quest{w.Rules()}
	if limit != 0 {
		q.Limit = limit
	}
	if len(q.Goals) == 0 && intended == "" {
		return q, CheckLimit(q.Limit)
	}
	goal, err := q.Goal(intended)
	if err != nil {
		return nil, err
	}
	rivals := slices.DeleteFunc(slices.Clone(q.Goals), func(g envs.Goal) bool { return g.Aside || g.Name == goal.Name })
	q.Goals = append([]envs.Goal{*goal}, rivals...)
	return q, CheckLimit(q.Limit)
}

// Episode is a game in play, and what it has come to.
type Episode struct {
	Game envs.Game
	envs.Trail
	// Events are those of the last step, until any game takes another. Return is the sum of the rewards.
	Events []float32
	Return float64
	// Over says that the game itself has ended, and TimedOut that a limit of its own has cut it short instead.
	Over, TimedOut bool
	// Visits has one entry for each of the quest's goals.
	Visits []Visit

	quest *Quest
}

// Visit is what an episode has done at one goal.
type Visit struct {
	// Absent says that the level lacks the goal.
	Absent bool
	// First is how many steps had been taken when it was first reached, or -1.
	First int
	// lately has a bit for each of the last steps that ended there.
	lately uint32
}

// Begin starts an episode in a game, which its steps will change.
func (q *Quest) Begin(game envs.Game) (*Episode, error) {
	e := &Episode{Game: game, Visits: make([]Visit, len(q.Goals)), quest: q}
	for i := range q.Goals {
		there, err := q.Goals[i].In(game)
		if err != nil {
			return nil, err
		}
		e.Visits[i] = Visit{Absent: !there, First: -1}
	}
	return e, e.note()
}

// note looks at which goals the game has now reached.
func (e *Episode) note() error {
	for i := range e.Visits {
		v := &e.Visits[i]
		if v.Absent {
			continue
		}
		there, err := e.quest.Goals[i].Reached(e.Game)
		if err != nil {
			return err
		}
		v.lately <<= 1
		if there {
			v.lately |= 1
		}
		if there && v.First < 0 {
			v.First = len(e.Actions)
		}
	}
	return nil
}

// After is for [Trial.After].
func (e *Episode) After(action envs.Action, events []float32, over bool) (stop bool, err error) {
	e.Add(action)
	e.Events = events
	e.TimedOut = over && envs.TimedOut(e.Game)
	e.Over = over && !e.TimedOut
	for k, amount := range events {
		if amount != 0 {
			e.Return += e.quest.Rewards[e.quest.Events[k]] * float64(amount)
		}
	}
	err = e.note()
	return len(e.Visits) > 0 && e.Arrived(), err
}

// Trial gives the trial that plays the episode, with rng as in [Trial.Rand]. It is nil if the episode began at its goal.
func (e *Episode) Trial(rng *rand.Rand) *Trial {
	if e.Arrived() {
		return nil
	}
	return &Trial{Game: e.Game, Rand: rng, After: e.After}
}

// Arrived reports whether the intended goal was reached or, in a quest without goals, whether the game ended.
func (e *Episode) Arrived() bool {
	if len(e.Visits) == 0 {
		return e.Over
	}
	return e.Visits[0].First >= 0
}

// Ended reports whether no step can follow.
func (e *Episode) Ended() bool {
	return e.Over || e.TimedOut || e.Arrived() || len(e.Actions) == e.quest.Limit
}

// Met reports whether the episode came to a rival goal, other than at its start, and before the intended one.
func (e *Episode) Met(goal int) bool {
	first := e.Visits[goal].First
	return first > 0 && (!e.Arrived() || first < e.Visits[0].First)
}

// EndedAt reports whether the episode ended at a rival goal, without the intended one. If the limit
// ended it, a fifth of its last 32 steps will do, since an agent that is not stopped dithers.
func (e *Episode) EndedAt(goal int) bool {
	switch {
	case e.Arrived():
		return false
	case e.Over || len(e.Actions) == 0:
		return e.Visits[goal].lately&1 == 1
	}
	return 5*bits.OnesCount32(e.Visits[goal].lately) >= min(len(e.Actions), 32)
}

// End gives the goal at which the episode ended, or -1.
func (e *Episode) End() int {
	for goal := range e.Visits {
		if goal == 0 && e.Arrived() || goal > 0 && e.EndedAt(goal) {
			return goal
		}
	}
	return -1
}

// Replay takes some actions in a game, until they run out or the episode ends. Visit, if set, sees the
// game before the first and after each.
func (q *Quest) Replay(game envs.Game, trail envs.Trail, visit func(envs.Game) error) (*Episode, error) {
	e, err := q.Begin(game)
	turns := []envs.Turn{{Game: game, Events: make([]float32, len(q.Events))}}
	for err == nil {
		if visit != nil {
			err = visit(game)
		}
		if err != nil || len(e.Actions) == len(trail.Actions) || e.Ended() {
			break
		}
		turns[0].Action = trail.At(len(e.Actions))
		if err = q.Take(turns); err == nil {
			_, err = e.After(turns[0].Action, turns[0].Events, turns[0].Over)
		}
	}
	return e, err
}

// Start gives level number i of those that a seed draws for evaluation, after the named edits.
func Start(w envs.World, seed uint64, i int, edits ...string) (envs.Game, error) {
	rng := envs.Chance(seed, "level", uint64(i))
	game, err := w.Start(rng.Uint64(), envs.Chance(seed, "luck", uint64(i)))
	if len(edits) == 0 || err != nil {
		return game, err
	}
	rules := w.Rules()
	for _, name := range edits {
		edit, err := rules.Edit(name)
		if err != nil {
			return nil, err
		}
		if _, err := edit.Apply(game, rng); err != nil {
			return nil, err
		}
	}
	return game, nil
}

// Play plays an episode in each of n games, and gives them. Of the options, it reads Seed, Greedy and
// Progress. Visit, if set, sees each game before its first step and after each.
func (q *Quest) Play(ctx context.Context, policy *nn.Model, n int, start func(i int) (envs.Game, error), o EvaluateOptions,
	visit func(i int, e *Episode) error) ([]*Episode, error) {
	episodes := make([]*Episode, n)
	return episodes, Play(ctx, policy, q.Rules, n, func(i int) (*Trial, error) {
		game, err := start(i)
		if err != nil {
			return nil, err
		}
		e, err := q.Begin(game)
		if err != nil {
			return nil, err
		}
		episodes[i] = e
		trial := e.Trial(o.chance(policy, i))
		if visit == nil {
			return trial, nil
		}
		if trial != nil {
			trial.After = func(action envs.Action, events []float32, over bool) (bool, error) {
				stop, err := e.After(action, events, over)
				if err != nil {
					return stop, err
				}
				return stop, visit(i, e)
			}
		}
		return trial, visit(i, e)
	}, o.Progress)
}
