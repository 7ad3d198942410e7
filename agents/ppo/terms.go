package ppo

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"loupe/envs"
)

// Transition is one step, as a Term sees it. A Term must not keep its Events.
type Transition struct {
	Before, After envs.State
	Action        int
	Events        []float32 // the environment's own
	Over          bool
}

// Term is an event that is worked out from each step.
type Term struct {
	Name   string
	Amount func(t Transition, rng *rand.Rand) (float64, error)
}

// WithTerms adds events to an environment. They pay nothing until Rewards names them.
func WithTerms(e Environment, terms ...Term) Environment { return termed{e, terms} }

type termed struct {
	Environment
	terms []Term
}

func (t termed) Rules() Rules {
	rules := t.Environment.Rules()
	for _, term := range t.terms {
		rules.Name += fmt.Sprintf(", with %q", term.Name)
		rules.Events = append(slices.Clip(rules.Events), term.Name)
	}
	return rules
}

func (t termed) Start(level uint64, rng *rand.Rand) (Game, error) {
	game, err := t.Environment.Start(level, rng)
	if err != nil {
		return nil, err
	}
	g := &termedGame{game, t.terms, rng}
	if keyed, ok := game.(Keyed); ok {
		return struct {
			Game
			Keyed
		}{g, keyed}, nil
	}
	return g, nil
}

type termedGame struct {
	Game
	terms []Term
	rng   *rand.Rand
}

func (g *termedGame) Step(action int, events []float32) (bool, error) {
	own, before := len(events)-len(g.terms), g.State()
	over, err := g.Game.Step(action, events[:own])
	for i := 0; i < len(g.terms) && err == nil; i++ {
		var amount float64
		amount, err = g.terms[i].Amount(Transition{before, g.State(), action, events[:own], over}, g.rng)
		events[own+i] = float32(amount)
	}
	return over, err
}
