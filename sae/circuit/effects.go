package circuit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// EffectOptions says how nodes' effects are found.
type EffectOptions struct {
	Metric Metric
	// Pairs gives each example another, as long, whose nodes' values are patched in.
	// Without them, those are 0.
	Pairs []sae.Example
	// Method is nn.Integrated by default. That moves all of one site's nodes together,
	// and averages the gradient at 0, 1/Steps, ... of the way, as Marks et al. do.
	Method nn.Method
	Steps  int // nn.DefaultSteps
	// Apart keeps positions apart, for examples made from one template. By default a
	// node covers them all.
	Apart bool
	// Each, if set, is given each example's own effects, in order. It may keep them.
	Each     func(example int, nodes []Scored)
	Progress func(share float64)
}

// Scored is a node and its effect: the metric with the node patched, less the metric as it is.
type Scored struct {
	sae.Node
	Effect float32
}

// Effects is what a set's nodes do to a metric.
type Effects struct {
	// Metric has each example's own.
	Metric []float32
	// Nodes has the mean over the examples of each effect that is not 0, the largest
	// in magnitude first.
	Nodes []Scored
}

// Attribute finds what each feature and error node contributes to a metric.
func Attribute(ctx context.Context, s *sae.Set, examples []sae.Example, o EffectOptions) (*Effects, error) {
	a, err := newAttributor(s, examples, o)
	if err != nil {
		return nil, err
	}
	return a.run(ctx, func(*trace) {})
}

type attributor struct {
	*runner
	EffectOptions
	// branches has runner.branch of each of the set's sites, and wanted all that those and the set name.
	branches [][]string
	wanted   []string
}

// trace is what attribution has found in one batch.
type trace struct {
	*batch
	moves []move // for each of the set's sites
}

func newAttributor(s *sae.Set, examples []sae.Example, o EffectOptions) (*attributor, error) {
	o.Method, o.Steps = cmp.Or(o.Method, nn.Integrated), cmp.Or(o.Steps, nn.DefaultSteps)
	switch {
	case !slices.Contains([]nn.Method{nn.Exact, nn.Linear, nn.Integrated}, o.Method):
		return nil, fmt.Errorf("there is no method %q: want exact, linear or integrated", o.Method)
	case o.Steps < 1:
		return nil, fmt.Errorf("there are %d steps: want at least 1", o.Steps)
	case o.Pairs != nil && len(o.Pairs) != len(examples):
		return nil, fmt.Errorf("there are %d examples and %d pairs", len(examples), len(o.Pairs))
	}
	for i, pair := range o.Pairs {
		if len(pair.Tokens) != len(examples[i].Tokens) {
			return nil, fmt.Errorf("text %d has %d tokens and its pair %d, but they must be equally long", i+1, len(examples[i].Tokens), len(pair.Tokens))
		} else if s.SparesFirst() && len(pair.Tokens) > 0 && pair.Tokens[0] != examples[i].Tokens[0] {
			return nil, fmt.Errorf("text %d and its pair differ in their first token, which has no nodes: start them with BOS", i+1)
		}
	}
	if o.Apart {
		if err := checkAligned(examples); err != nil {
			return nil, err
		}
	}
	r, err := newRunner(s, o.Metric, examples)
	if err != nil {
		return nil, err
	}
	a := &attributor{runner: r, EffectOptions: o, wanted: s.Sites()}
	for _, site := range s.Sites() {
		from, err := r.branch(site)
		if err != nil {
			return nil, err
		}
		a.branches, a.wanted = append(a.branches, from), append(a.wanted, from...)
	}
	a.wanted = slices.Compact(slices.Sorted(slices.Values(a.wanted)))
	return a, nil
}

func checkAligned(examples []sae.Example) error {
	for i, e := range examples {
		if len(e.Tokens) != len(examples[0].Tokens) {
			return fmt.Errorf("positions can be kept apart only in texts of one length, but text 1 has %d tokens and text %d has %d", len(examples[0].Tokens), i+1, len(e.Tokens))
		}
	}
	return nil
}

// run attributes each batch, and passes its trace to keep.
func (a *attributor) run(ctx context.Context, keep func(*trace)) (*Effects, error) {
	found, totals := &Effects{}, make([]map[spot]float64, len(a.SAEs))
	for i := range totals {
		totals[i] = map[spot]float64{}
	}
	for _, b := range a.batches() {
		t, values, err := a.trace(ctx, b)
		if err != nil {
			return nil, err
		}
		own := make([][]Scored, len(b.ids))
		for i, s := range a.SAEs {
			effects, err := a.atSite(ctx, t, i, values)
			if err != nil {
				return nil, err
			}
			for k, list := range effects {
				for _, e := range list {
					totals[i][e.spot] += float64(e.value)
					if a.Each != nil && e.value != 0 {
						own[k] = append(own[k], Scored{e.node(s.Site), e.value})
					}
				}
			}
			if a.Progress != nil {
				a.Progress((float64(b.ids[0]) + float64(len(b.ids)*(i+1))/float64(len(a.SAEs))) / float64(len(a.examples)))
			}
		}
		for k := 0; a.Each != nil && k < len(own); k++ {
			a.Each(b.ids[k], own[k])
		}
		keep(t)
		found.Metric = append(found.Metric, values...)
	}
	for i, s := range a.SAEs {
		first := len(found.Nodes)
		for at, total := range totals[i] {
			if math.IsNaN(total) || math.IsInf(total, 0) {
				return nil, fmt.Errorf("the effect of %s is NaN or infinite", at.node(s.Site))
			} else if total != 0 {
				found.Nodes = append(found.Nodes, Scored{at.node(s.Site), float32(total / float64(len(a.examples)))})
			}
		}
		slices.SortFunc(found.Nodes[first:], func(a, b Scored) int { return cmp.Or(a.Position-b.Position, a.Feature-b.Feature) })
	}
	found.Nodes = Largest(found.Nodes, len(found.Nodes), 0)
	return found, nil
}

// Largest lists at most n of the nodes whose effects pass a threshold in magnitude, the largest first.
func Largest(nodes []Scored, n int, threshold float32) []Scored {
	kept := slices.DeleteFunc(slices.Clone(nodes), func(s Scored) bool { return vec.Abs(s.Effect) <= threshold })
	slices.SortStableFunc(kept, func(a, b Scored) int { return cmp.Compare(vec.Abs(b.Effect), vec.Abs(a.Effect)) })
	return kept[:min(n, len(kept))]
}

// trace runs a batch and its pairs, and finds the gradients at the start of every site's move.
func (a *attributor) trace(ctx context.Context, b *batch) (t *trace, values []float32, err error) {
	t = &trace{batch: &batch{runner: b.runner, ids: b.ids}}
	if t.x, err = t.read(ctx, a.examples, a.wanted); err != nil {
		return nil, nil, err
	}
	var paired, grads map[string]nn.Matrix
	if a.Pairs != nil {
		if paired, err = t.read(ctx, a.Pairs, a.Sites()); err != nil {
			return nil, nil, fmt.Errorf("the pairs: %w", err)
		}
	}
	if values, grads, err = t.gradient(ctx, nil, a.Sites()...); err != nil {
		return nil, nil, err
	}
	for _, s := range a.SAEs {
		var spared []int
		if a.SparesFirst() {
			spared = t.starts(s.Site)[:len(t.ids)]
		}
		m := newMove(s, t.x[s.Site], paired[s.Site], spared)
		m.grad = grads[s.Site]
		t.moves = append(t.moves, m)
	}
	return t, values, nil
}

// atSite lists each example's effects at the set's site i.
func (a *attributor) atSite(ctx context.Context, t *trace, i int, values []float32) (effects [][]spotEffect, err error) {
	m, from := &t.moves[i], a.branches[i]
	if from == nil {
		return nil, nil
	}
	if a.Method == nn.Integrated {
		if err := a.integrate(ctx, t.batch, m, from); err != nil {
			return nil, err
		}
	}
	effects = m.effects(m.grad, t.starts(m.Site), a.Apart)
	if a.Method == nn.Exact {
		err = t.patch(ctx, m, from, effects, values)
	}
	return effects, err
}

// integrate turns the gradient at the start of a move into the mean along it. Small
// batches take several steps in one run.
func (a *attributor) integrate(ctx context.Context, b *batch, m *move, from []string) error {
	x := b.x[m.Site]
	for steps := range slices.Chunk(pick.Range(a.Steps)[1:], max(1, batchTokens/b.size(b.ids...))) {
		stacked := b.with(m.Site, nn.NewMatrix(x.Rows, x.Cols))
		if len(steps) > 1 {
			stacked = b.take(slices.Repeat(pick.Range(len(b.ids)), len(steps)), from)
		}
		for k, step := range steps {
			vec.Blend(vec.Flat(vec.Span(stacked.x[m.Site], k*x.Rows, (k+1)*x.Rows)), 1, vec.Flat(x), float32(step)/float32(a.Steps), vec.Flat(m.step))
		}
		_, grads, err := stacked.gradient(ctx, from, m.Site)
		if err != nil {
			return err
		}
		for k := range steps {
			vec.Blend(vec.Flat(m.grad), 1, vec.Flat(m.grad), 1, vec.Flat(vec.Span(grads[m.Site], k*x.Rows, (k+1)*x.Rows)))
		}
	}
	vec.Scale(vec.Flat(m.grad), 1/float32(a.Steps))
	return nil
}

// patch replaces estimates by exact effects, with a copy of an example for each of its nodes.
func (t *trace) patch(ctx context.Context, m *move, from []string, effects [][]spotEffect, values []float32) error {
	var which []int
	var nodes []*spotEffect
	for k, list := range effects {
		for j := range list {
			which, nodes = append(which, k), append(nodes, &list[j])
		}
	}
	if total := len(nodes) * len(t.examples) / len(t.ids); total > nn.MaxPatches {
		return fmt.Errorf("exact effects at %s would take about %d runs, and the most is %d: estimate them instead", m.Site, total, nn.MaxPatches)
	}
	starts, first := t.starts(m.Site), 0
	for _, end := range t.cut(pick.At(t.ids, which)) {
		copies := t.take(which[first:end], from)
		into := copies.starts(m.Site)
		for j, k := range which[first:end] {
			m.apply(vec.Span(copies.x[m.Site], into[j], into[j+1]), starts[k], nodes[first+j].spot)
		}
		patched, err := copies.score(ctx, from)
		if err != nil {
			return err
		}
		for j, k := range which[first:end] {
			nodes[first+j].value = patched[j] - values[k]
		}
		first = end
	}
	return nil
}
