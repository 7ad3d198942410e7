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
	Action        envs.Action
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
		rules.Traits = []envs.Trait{{Name: size.Name, Of: func(g envs.Game) (any, error) { return size.Of(g.(wrapper).termed().Game) }}}
	}
	if together := rules.Together; together != nil {
		rules.Together = func(turns []envs.Turn) error { return t.take(turns, together) }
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

type wrapper interface{ termed() *termedGame }

func (g *termedGame) termed() *termedGame { return g }

func (g *termedGame) TimedOut() bool { return envs.TimedOut(g.Game) }

func (g *termedGame) Step(action int, events []float32) (bool, error) {
	turns := []envs.Turn{{Game: g, Action: envs.Action{Choice: action}, Events: events}}
	err := termed{terms: g.terms}.take(turns, new(envs.Rules).Take)
	return turns[0].Over, err
}

// take has the world's own games take some turns, and then works out the terms.
func (t termed) take(turns []envs.Turn, take func([]envs.Turn) error) (err error) {
	own, before := slices.Clone(turns), make([]envs.State, len(turns))
	for i := 0; i < len(own) && err == nil; i++ {
		own[i].Game, own[i].Events = own[i].Game.(wrapper).termed().Game, own[i].Events[:len(own[i].Events)-len(t.terms)]
		before[i], err = own[i].Game.State()
	}
	if err == nil {
		err = take(own)
	}
	for i := 0; i < len(own) && err == nil; i++ {
		step := Transition{Before: before[i], Action: own[i].Action, Events: own[i].Events, Over: own[i].Over}
		turns[i].Over = step.Over
		step.After, err = own[i].Game.State()
		for k := 0; k < len(t.terms) && err == nil; k++ {
			var amount float64
			amount, err = t.terms[k].Amount(step, turns[i].Game.(wrapper).termed().rng)
			turns[i].Events[len(step.Events)+k] = float32(amount)
		}
	}
	return err
}
