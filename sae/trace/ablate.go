package trace

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
	"loupe/stats"
)

// Scale gives the hooks that multiply by a factor what some features or errors of this prompt write: 0 ablates them.
// Nothing is frozen, so all that follows in the model responds.
func (g *Graph) Scale(nodes []int, factor float32) (hooks []nn.Hook, _ error) {
	width := g.Layers[0].Width()
	for _, i := range slices.Compact(slices.Sorted(slices.Values(nodes))) {
		n := g.Nodes[i]
		if n.Kind != Feature && n.Kind != Error {
			return nil, fmt.Errorf("only features and errors can be scaled, and not the %s", n)
		}
		change := slices.Clone(n.writes)
		vec.Scale(change, factor-1)
		for later := range len(change) / width {
			edit := nn.Add(vector("feature", change[later*width:][:width]), nn.Where{"position": {n.Position}})
			hooks = append(hooks, nn.Hook{Site: g.Layers[n.Layer+later].Site, Edit: edit})
		}
	}
	return hooks, nil
}

// Agreement compares a graph with the model.
type Agreement struct {
	// Estimate is Spearman's correlation of Predicted with Measured. Its interval is from resampling the features.
	stats.Estimate
	// Rescaled is the same if the logits are read at the prompt's own final norm scale. That acts as a temperature on them all, and is no part of a graph.
	Rescaled stats.Estimate
	// Nodes are the features that were ablated, one at a time. Each has a change in the Target by the graph, by the model, and by the model at that scale.
	Nodes                              []int
	Predicted, Measured, AtPromptScale []float64
}

// Agreement ablates each of the n most influential features in the real model.
func (g *Graph) Agreement(ctx context.Context, n int, seed uint64) (a Agreement, _ error) {
	a.Nodes = g.Ranked(Feature)
	if a.Nodes = a.Nodes[:min(n, len(a.Nodes))]; len(a.Nodes) < 3 {
		return a, errors.New("agreement takes at least three features")
	}
	variants := [][]nn.Hook{nil}
	for _, i := range a.Nodes {
		hooks, _ := g.Scale([]int{i}, 0) // it is a feature
		variants, a.Predicted = append(variants, hooks), append(a.Predicted, g.Nodes[i].Effect)
	}
	o := atTheEnd
	o.Cache = []string{nn.FinalSite, finalScale}
	results, err := g.Model.Sweep(ctx, nn.Tokens([][]int{g.Tokens}), o, variants, nil)
	if err != nil {
		return a, err
	}
	read := func(r *nn.Result) (target, scale float64) {
		return g.target(r).Total(tensor.Sum), r.Cache[finalScale].Total(tensor.Sum)
	}
	clean, cleanScale := read(results[0])
	for _, r := range results[1:] {
		target, scale := read(r)
		a.Measured, a.AtPromptScale = append(a.Measured, target-clean), append(a.AtPromptScale, target*scale/cleanScale-clean)
	}
	correlation := func(changes []float64) stats.Estimate {
		return stats.Bootstrap(len(a.Nodes), seeded.Rand(seed, 0), func(picked []int) float64 {
			return stat.Correlation(ranks(pick.At(a.Predicted, picked)), ranks(pick.At(changes, picked)), nil)
		})
	}
	a.Estimate, a.Rescaled = correlation(a.Measured), correlation(a.AtPromptScale)
	if math.IsNaN(a.Value + a.Rescaled.Value) {
		return a, errors.New("agreement is undefined, as all the features have the same effect")
	}
	return a, nil
}

// ranks gives equal values the mean of theirs.
func ranks(values []float64) []float64 {
	sorted, out := slices.Sorted(slices.Values(values)), make([]float64, len(values))
	for i, v := range values {
		below, _ := slices.BinarySearch(sorted, v)
		through, _ := slices.BinarySearch(sorted, math.Nextafter(v, math.Inf(1)))
		out[i] = float64(below+through) / 2
	}
	return out
}
