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
// The result is for play and training alone: it has no goals, edits or traits but its size.
func WithTerms(e envs.World, terms ...Term) envs.World { return termed{e, terms} }

type termed struct {
	envs.World
	terms []Term
}

func (t termed) Rules() envs.Rules {
	rules := t.World.Rules()
	size, err := rules.Trait(envs.SizeTrait)
	rules.Goals, rules.Edits, rules.Traits = nil, nil, nil
	if err == nil {
		rules.Traits = []envs.Trait{{Name: size.Name, Of: func(g envs.Game) (any, error) { return size.Of(g.(wrapper).inner()) }}}
	}
	for _, term := range t.terms {
		rules.Source += fmt.Sprintf(", with %q", term.Name)
		rules.Events = append(slices.Clip(rules.Events), term.Name)
	}
	return rules
}

func (t termed) Start(level uint64, rng *rand.Rand) (envs.Game, error) {
	game, err := t.World.Start(level, rng)
	if err != nil {
		return nil, err
	}
	g := &termedGame{game, t.terms, rng}
	if keyed, ok := game.(envs.Keyed); ok {
		return struct {
			*termedGame
			envs.Keyed
		}{g, keyed}, nil
	}
	return g, nil
}

type termedGame struct {
	envs.Game
	terms []Term
	rng   *rand.Rand
}

type wrapper interface{ inner() envs.Game }

func (g *termedGame) inner() envs.Game { return g.Game }

func (g *termedGame) Step(action int, events []float32) (bool, error) {
	own := len(events) - len(g.terms)
	before, err := g.State()
	if err != nil {
		return false, err
	}
	over, err := g.Game.Step(action, events[:own])
	if err != nil {
		return false, err
	}
	after, err := g.State()
	for i := 0; i < len(g.terms) && err == nil; i++ {
		var amount float64
		amount, err = g.terms[i].Amount(Transition{before, after, action, events[:own], over}, g.rng)
		events[own+i] = float32(amount)
	}
	return over, err
}
