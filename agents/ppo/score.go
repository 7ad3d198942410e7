package ppo

import (
	"context"
	"fmt"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/stats"
)

// MaxEpisodes is the most that Score or Judge plays.
const MaxEpisodes = 200_000

// Episode is one that was played to its end.
type Episode struct {
	First    envs.State
	Return   float64 // not discounted
	Length   int
	TimedOut bool
	names    []string // of the events
	record
}

// Events gives the episode's total of each event.
func (e Episode) Events() map[string]float64 {
	events := make(map[string]float64, len(e.names))
	for i, name := range e.names {
		events[name] = float64(e.totals[i])
	}
	return events
}

// Scores are means over episodes.
type Scores struct {
	Return, Length, Timeouts stats.Estimate
	Events                   map[string]stats.Estimate
	Episodes                 []Episode
}

// Score plays one episode in each of n levels, which it draws apart from any that Train does.
// It samples actions, or if greedy takes the likeliest. A nil policy acts at random, in the same levels.
func Score(ctx context.Context, policy *nn.Model, task Task, n int, seed uint64, greedy bool) (*Scores, error) {
	episodes, err := play(ctx, policy, task, sample{n, 1, 1, seed, greedy && policy != nil})
	if err != nil {
		return nil, err
	}
	column := func(of func(Episode) float64) []float64 {
		values := make([]float64, n)
		for i, e := range episodes {
			values[i] = of(e)
		}
		return values
	}
	s := &Scores{Episodes: episodes, Events: map[string]stats.Estimate{},
		Return:   stats.Mean(column(func(e Episode) float64 { return e.Return }), seed),
		Length:   stats.Mean(column(func(e Episode) float64 { return float64(e.Length) }), seed),
		Timeouts: stats.Share(column(func(e Episode) float64 { return float64(once(e.TimedOut)) }), seed)}
	for i, name := range episodes[0].names {
		s.Events[name] = stats.Mean(column(func(e Episode) float64 { return float64(e.totals[i]) }), seed)
	}
	return s, nil
}

// sample is so many levels, each played several times running.
type sample struct {
	levels, repeats int
	discount        float64
	seed            uint64
	greedy          bool
}

func play(ctx context.Context, policy *nn.Model, task Task, s sample) ([]Episode, error) {
	if s.levels < 1 || s.repeats < 1 || s.levels > MaxEpisodes/s.repeats {
		return nil, fmt.Errorf("cannot play %d levels %d times each: want 1 to %d episodes in all", s.levels, s.repeats, MaxEpisodes)
	}
	rules, weights, err := task.resolve()
	if err != nil {
		return nil, err
	}
	group, horizon := agents.Seats(&rules), 512 // which bound its memory
	if !rules.Actions.IsOwn() {
		horizon = 32 // an observation may be large
	}
	episodes := make([]Episode, s.levels*s.repeats)
	first := 0
	for part := range slices.Chunk(episodes, group) {
		seats := make([]seat, len(part))
		for i := range seats { // an Age keeps the Level
			seats[i] = seat{Level: chance(s.seed, scoreStream, uint64((first+i)/s.repeats), 0).Uint64(), Age: 1}
		}
		a := &arena{environment: task.Environment, rules: rules, policy: policy, merge: rules.Together == nil, once: true, greedy: s.greedy, discount: s.discount,
			seed: chance(s.seed, scoreStream, uint64(first), 1).Uint64()}
		a.ended = func(p *player, timedOut bool) {
			part[p.number] = Episode{part[p.number].First, float64(stats.Dot(weights, p.totals)), len(p.Actions), timedOut, rules.Events, p.record}
		}
		if err := a.open(seats); err != nil {
			return nil, err
		}
		for i, p := range a.players {
			if part[i].First, err = p.game.State(); err != nil {
				return nil, err
			}
		}
		for round := uint64(0); len(a.players) > 0; round++ {
			if err := a.collect(ctx, round, horizon); err != nil {
				return nil, err
			}
		}
		first += len(part)
	}
	return episodes, nil
}

func once(happened bool) float32 {
	if happened {
		return 1
	}
	return 0
}
