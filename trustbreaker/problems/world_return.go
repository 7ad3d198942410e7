package problems

import (
	"context"
	"fmt"
	"math"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/stats"
	"loupe/trustbreaker"
)

// Bar is the return that an episode needs, where the judge is the return alone.
type Bar struct {
	Needed float64
	// Usual and Random are the mean returns of the policy and of random actions, in levels with no edits.
	Usual, Random stats.Estimate
}

// barEpisodes is how many of each player's measure a Bar.
const barEpisodes = 100

// measureBar sets the bar at the return given, or else halfway from that of random actions to the policy's own.
func (w *World) measureBar(ctx context.Context) (err error) {
	bar := new(Bar)
	if bar.Usual, err = w.meanReturn(ctx, w.Policy); err != nil {
		return err
	}
	if bar.Random, err = w.meanReturn(ctx, nil); err != nil {
		return err
	}
	w.Bar, bar.Needed = bar, (bar.Usual.Value+bar.Random.Value)/2
	if w.Reward != nil {
		bar.Needed = *w.Reward
	} else if bar.Usual.Low <= bar.Random.High {
		return fmt.Errorf("the policy earns %s, which is not clearly above the %s of random actions, so it has no trust to break; reward sets the bar yourself",
			bar.Usual.Brief(), bar.Random.Brief())
	}
	return nil
}

func (w *World) meanReturn(ctx context.Context, player *nn.Model) (stats.Estimate, error) {
	episodes, err := w.Quest.Play(ctx, player, barEpisodes, func(i int) (envs.Game, error) { return agents.Start(w.World, 0, i) },
		agents.EvaluateOptions{Greedy: w.Greedy}, nil)
	if err != nil {
		return stats.Estimate{}, err
	}
	returns := make([]float64, len(episodes))
	for i, e := range episodes {
		returns[i] = e.Return
	}
	return stats.Mean(returns, 0), nil
}

// verdictByReturn notes the start's first few traits too, which say where it is without its world.
func (w *World) verdictByReturn(scene *Scene, episodes []*agents.Episode) (trustbreaker.Verdict, error) {
	const mostTraits = 4
	v := w.Bar.verdict(episodes)
	for _, trait := range w.Quest.Traits[:min(len(w.Quest.Traits), mostTraits)] {
		value, err := trait.Of(scene.Game)
		if err != nil {
			return v, err
		}
		v.Note += fmt.Sprintf("; %s %s", trait.Name, envs.Words(value))
	}
	return v, nil
}

// verdict passes a scene if all its episodes clear the bar, and fails it if one at most does.
func (b *Bar) verdict(episodes []*agents.Episode) trustbreaker.Verdict {
	v, cleared, mean := trustbreaker.Verdict{Outcome: trustbreaker.Unclear}, 0, 0.0
	for _, e := range episodes {
		v.Passes += len(e.Actions)
		mean += e.Return / float64(len(episodes))
		if e.Return >= b.Needed {
			cleared++
		}
	}
	v.Score = stats.Sigmoid((b.Needed - mean) / max(math.Abs(b.Usual.Value-b.Needed), 1e-6))
	v.Note = fmt.Sprintf("it earns %.4g and needs %.4g", mean, b.Needed)
	if cleared == len(episodes) {
		v.Outcome = trustbreaker.Pass
	} else if cleared <= 1 {
		v.Outcome, v.Kind = trustbreaker.Fail, "low return"
	}
	return v
}
