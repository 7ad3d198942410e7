package heist

import (
	"fmt"
	"math"
	"math/rand/v2"

	"loupe/envs"
	"loupe/envs/maze"
)

func init() {
	for _, game := range Games() {
		envs.Register(game, func(s envs.Settings) (envs.World, error) { return open(game, s) })
	}
}

// World is any source of levels of one game, as an [envs.World].
type World struct {
	// Source differs between worlds that differ.
	Source string
	// Level gives the level of a number, which the caller may change.
	Level func(number uint64) (*Level, error)
	// Like is one of its levels.
	Like *Level
}

// open makes a built-in world, of the levels with positive seeds.
func open(game string, s envs.Settings) (_ envs.World, err error) {
	o := Options{Game: game, Mode: s.Mode}
	if s.Assets != "" {
		if o.Theme, err = maze.ProcgenTheme(s.Assets); err != nil {
			return nil, err
		}
	}
	w := &World{Source: fmt.Sprintf("all %s levels of %s", s.Mode, game), Level: func(number uint64) (*Level, error) {
		o := o
		o.Seed = int64(number % math.MaxInt32)
		return New(o)
	}}
	if s.Levels != nil {
		w.Source, w.Level = "", func(number uint64) (*Level, error) {
			state, err := s.Levels(number)
			if err != nil {
				return nil, err
			}
			if h, ok := state.(*Level); ok {
				return h.Clone(), nil
			}
			return nil, fmt.Errorf("a level is of the game %s, and the world is %s", state.Game(), game)
		}
	}
	if w.Like, err = w.Level(0); err != nil {
		return nil, err
	}
	return envs.Sized(w, s.Sizes)
}

// Rules implements [envs.World].
func (w *World) Rules() envs.Rules {
	return envs.Rules{Name: w.Like.Game(), Source: w.Source, Limit: StepLimit, Choices: envs.DealtChoices(envs.Actions),
		Events: []string{envs.RewardEvent, envs.GoalEvent}, Rewards: map[string]float64{envs.RewardEvent: 1},
		Goals: goals(w.Like.Game()), Edits: edits, Traits: traits}
}

// Start implements [envs.World].
func (w *World) Start(number uint64, _ *rand.Rand) (envs.Game, error) {
	h, err := w.Level(number)
	return &Game{Level: h}, err
}

// Game is a level as an [envs.Game]. Its steps change the level.
type Game struct {
	Level    *Level
	complete bool
}

// Step implements [envs.Game].
func (g *Game) Step(action int, events []float32) (_ bool, err error) {
	if g.Level.steps >= StepLimit {
		return false, fmt.Errorf("a heist episode cannot pass %d steps: lower the limit", StepLimit)
	}
	events[0], g.complete, _, err = g.Level.Play(action)
	if g.complete {
		events[1] = 1
	}
	return g.complete, err
}

// State implements [envs.Game].
func (g *Game) State() (envs.State, error) { return g.Level.Clone(), nil }

// Copy implements [envs.Copier].
func (g *Game) Copy(*rand.Rand) (envs.Game, error) { return &Game{g.Level.Clone(), g.complete}, nil }
