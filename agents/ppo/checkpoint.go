package ppo

import (
	"loupe/envs"
	"loupe/stats"
)

// Checkpoint sums up the steps since the last one.
type Checkpoint struct {
	Steps int // so far
	// Frames is how many the network was shown in play. Episodes counts those that
	// ended, but only the first in each level, since easy levels are played most often.
	Frames, Episodes int
	// These are means over those episodes, or 0 if there were none.
	Return, Length, Timeouts float64
	Events                   map[string]float64
	// These are means over the steps of every epoch. KL approximates the divergence
	// from the policy that played, and Clipped is the share of ratios beyond the clip.
	PolicyLoss, ValueLoss, Entropy, KL, Clipped float64
	// Explained is the share of its targets' variance that the value explained before
	// it learned from them, and Heads is that for each head. Steady targets give 0.
	Explained float64
	Heads     map[string]float64
	// Notes is for the callback to fill with finite numbers, which a resumed run remembers.
	Notes map[string]float64
}

// tally gathers a Checkpoint.
type tally struct {
	rules   envs.Rules
	weights []float32
	critic  *critic
	sums    Checkpoint
	events  []float64
	losses  losses
	// By head, and then for the value.
	targets, misses []moments
}

func newTally(rules envs.Rules, weights []float32, c *critic) *tally {
	return &tally{rules: rules, weights: weights, critic: c, events: make([]float64, len(weights)),
		targets: make([]moments, len(c.names)+1), misses: make([]moments, len(c.names)+1)}
}

func (t *tally) episode(p *player, timedOut bool) {
	if p.Age > len(p.Actions) {
		return
	}
	t.sums.Episodes++
	t.sums.Length += float64(len(p.Actions))
	if timedOut {
		t.sums.Timeouts++
	}
	for i, total := range p.totals {
		t.events[i] += float64(total)
	}
}

func (t *tally) lesson(l *lesson) {
	t.sums.Frames += len(l.states)
	note := func(k int, target, value float32) {
		t.targets[k].add(float64(target))
		t.misses[k].add(float64(target - value))
	}
	heads := len(t.critic.names)
	for at, s := range l.steps {
		targets, values := l.targets[at*heads:], l.values[int(s.frame)*heads:]
		for k := range heads {
			note(k, targets[k], values[k])
		}
		note(heads, stats.Dot(t.critic.shares, targets), stats.Dot(t.critic.shares, values))
	}
}

func (t *tally) checkpoint(steps int) Checkpoint {
	explained := func(k int) float64 {
		if t.targets[k].variance() == 0 {
			return 0
		}
		return 1 - t.misses[k].variance()/t.targets[k].variance()
	}
	episodes, l := float64(max(t.sums.Episodes, 1)), t.losses
	c := Checkpoint{Steps: steps, Frames: t.sums.Frames, Episodes: t.sums.Episodes, Length: t.sums.Length / episodes, Timeouts: t.sums.Timeouts / episodes,
		PolicyLoss: l.policy / l.steps, ValueLoss: l.value / l.steps, Entropy: l.entropy / l.steps, KL: l.kl / l.steps, Clipped: l.clipped / l.steps,
		Explained: explained(len(t.critic.names)), Events: map[string]float64{}, Heads: map[string]float64{}, Notes: map[string]float64{}}
	for i, name := range t.rules.Events {
		c.Events[name] = t.events[i] / episodes
		c.Return += float64(t.weights[i]) * c.Events[name]
	}
	for k, name := range t.critic.names {
		c.Heads[name] = explained(k)
	}
	return c
}
