package circuit

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/sae"
	"loupe/stats"
)

// Behaviour is a cluster of contexts whose answers rest on the same features, and its circuit.
type Behaviour struct {
	*Circuit
	// Contexts counts the cluster, and HeldOut those of it that the circuit is tested on.
	Contexts, HeldOut int
	// Drop is the nats that their answers lose when the circuit's supporting features are ablated.
	// Random is the same for as many at each site, drawn from all that fire in its examples.
	Drop, Random stats.Estimate
	// Own is Drop for just its distinctive features: those that at most a quarter of the
	// other circuits have. Others is the same for those circuits' distinctive features.
	Own, Others stats.Estimate

	// supporting features raise the answers by firing, and not by being silent.
	supporting, distinctive, firing []sae.Node
	tested                          []sae.Example
	answers                         []int
}

func (b *Behaviour) findSupport(ctx context.Context, answers []int) error {
	zeroed, err := Attribute(ctx, b.Set, b.Examples, EffectOptions{Metric: Likelihood(answers), Method: nn.Linear})
	if err != nil {
		return err
	}
	needed := map[sae.Node]bool{}
	for _, n := range zeroed.Nodes {
		needed[n.Node] = n.Effect < 0
	}
	for _, n := range b.Nodes {
		if n.Effect < 0 && needed[n.Node] && n.Feature != sae.ErrorNode {
			b.supporting = append(b.supporting, n.Node)
		}
	}
	b.firing = NodesOf(zeroed.Nodes)
	return nil
}

// compare tests each behaviour's circuit, beside random ones and the others.
func compare(ctx context.Context, all []*Behaviour, rng *rand.Rand) error {
	circuits := map[sae.Node]int{}
	for _, b := range all {
		for _, n := range b.Nodes {
			circuits[n.Node]++
		}
	}
	for _, b := range all {
		b.distinctive = slices.DeleteFunc(slices.Clone(b.supporting), func(n sae.Node) bool { return 4*(circuits[n]-1) > len(all)-1 })
	}
	for _, b := range all {
		before, errScores := likelihoods(ctx, b.Set, b.tested, b.answers, nil)
		random, err := lookalikes(b.supporting, b.firing, b.HeldOut, rng)
		if err := cmp.Or(errScores, err); err != nil {
			return err
		}
		var others [][]sae.Node
		for _, other := range all {
			if other != b {
				others = append(others, other.distinctive)
			}
		}
		estimates := []*stats.Estimate{&b.Drop, &b.Random, &b.Own, &b.Others}
		for i, ablations := range [][][]sae.Node{{b.supporting}, random, {b.distinctive}, others} {
			if *estimates[i], err = b.loss(ctx, before, ablations); err != nil {
				return err
			}
		}
		b.Note = fmt.Sprintf("Its cluster has %d contexts. In %d that it was not found on, the answer loses %.2f nats [%.2f, %.2f] without its supporting features, "+
			"and %.2f [%.2f, %.2f] without as many random ones.", b.Contexts, b.HeldOut, b.Drop.Value, b.Drop.Low, b.Drop.High, b.Random.Value, b.Random.Low, b.Random.High)
	}
	return nil
}

// loss is the mean fall from the held-out answers' log-probabilities. The contexts take turns at the ablations.
func (b *Behaviour) loss(ctx context.Context, before []float64, ablations [][]sae.Node) (stats.Estimate, error) {
	losses := slices.Clone(before)
	for first, features := range ablations[:min(len(ablations), len(before))] {
		var turns []int
		for i := first; i < len(before); i += len(ablations) {
			turns = append(turns, i)
		}
		after, err := likelihoods(ctx, b.Set, pick.At(b.tested, turns), pick.At(b.answers, turns), features)
		if err != nil {
			return stats.Estimate{}, err
		}
		for k, i := range turns {
			losses[i] -= after[k]
		}
	}
	return stats.Mean(losses, 0), nil
}

// likelihoods gives each answer's log-probability, with some features ablated.
func likelihoods(ctx context.Context, s *sae.Set, examples []sae.Example, answers []int, ablated []sae.Node) (scores []float64, err error) {
	r, errTask := newRunner(s, Likelihood(answers), examples)
	hooks, err := s.Ablate(ablated)
	if err := cmp.Or(errTask, err); err != nil {
		return nil, err
	}
	for _, b := range r.batches() {
		values, err := b.score(ctx, nil, hooks...)
		if err != nil {
			return nil, err
		}
		for _, v := range values {
			scores = append(scores, float64(v))
		}
	}
	return scores, nil
}
