package circuit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// runner runs a set's model, or any part of it, and scores the runs.
type runner struct {
	*sae.Set
	metric   Metric
	examples []sae.Example
	sites    map[string]nn.Site
}

func newRunner(s *sae.Set, metric Metric, examples []sae.Example) (*runner, error) {
	r, err := newReader(s, examples)
	switch {
	case err != nil:
		return nil, err
	case metric.Score == nil:
		return nil, errors.New("there is no metric to judge nodes by")
	case metric.Examples != 0 && metric.Examples != len(examples):
		return nil, fmt.Errorf("there are %d examples, but the metric has answers for %d", len(examples), metric.Examples)
	}
	r.metric = metric
	r.metric.Cache, err = s.Model.Match(metric.Cache...)
	return r, err
}

// newReader makes a runner with no metric.
func newReader(s *sae.Set, examples []sae.Example) (*runner, error) {
	if len(examples) == 0 {
		return nil, errors.New("there are no examples")
	} else if _, err := sae.Input(s.Model, examples); err != nil {
		return nil, err
	}
	r := &runner{Set: s, examples: examples, sites: map[string]nn.Site{}}
	for _, site := range s.Model.Sites() {
		r.sites[site.Name] = site
	}
	return r, nil
}

// batch is some of a runner's examples, which may repeat, and their vectors at some
// sites. Texts are packed with no padding, and here their first tokens have rows too.
type batch struct {
	*runner
	ids []int
	x   map[string]nn.Matrix
}

// A batch has about this many tokens, or frames: enough to hide the fetching of weights.
const batchTokens, batchFrames = 768, 64

// size is the tokens in some examples, or as many as their frames count for.
func (r *runner) size(ids ...int) (tokens int) {
	for _, id := range ids {
		if e := r.examples[id]; e.IsText() {
			tokens += len(e.Tokens)
		} else {
			tokens += batchTokens / batchFrames
		}
	}
	return tokens
}

// cut divides a list of examples' numbers into runs, from ends[i-1] up to ends[i].
func (r *runner) cut(ids []int) (ends []int) {
	size := 0
	for i, id := range ids {
		if size += r.size(id); size >= batchTokens || i == len(ids)-1 {
			ends, size = append(ends, i+1), 0
		}
	}
	return ends
}

// batches covers all the examples. They have no vectors yet.
func (r *runner) batches() (all []*batch) {
	ids, first := pick.Range(len(r.examples)), 0
	for _, end := range r.cut(ids) {
		all, first = append(all, &batch{runner: r, ids: ids[first:end]}), end
	}
	return all
}

// starts gives each example's first row at a site, and then the number of rows.
func (b *batch) starts(site string) []int {
	starts := make([]int, 1, len(b.ids)+1)
	places, _ := sae.Layout(b.sites[site])
	for i, id := range b.ids {
		if e := b.examples[id]; e.IsText() {
			starts = append(starts, starts[i]+max(1, len(e.Tokens)))
		} else {
			starts = append(starts, starts[i]+places.Len())
		}
	}
	return starts
}

// read runs the model on the batch's share of some examples, and gives the vectors of the sites.
func (b *batch) read(ctx context.Context, examples []sae.Example, sites []string) (map[string]nn.Matrix, error) {
	in, err := sae.Input(b.Model, pick.At(examples, b.ids))
	if err != nil {
		return nil, err
	}
	result, err := b.Model.Run(ctx, in, nn.RunOptions{Cache: sites, NoOutputs: true, Packed: true})
	if err != nil {
		return nil, err
	}
	return rowsBySite(result.Cache)
}

func rowsBySite(tensors map[string]*nn.Tensor) (x map[string]nn.Matrix, err error) {
	x = map[string]nn.Matrix{}
	for site, t := range tensors {
		if x[site], err = (sae.Place{}).Rows(t); err != nil {
			return nil, err
		}
	}
	return x, nil
}

// take is a batch of some of b's examples, with copies of their vectors at the sites.
func (b *batch) take(which []int, sites []string) *batch {
	part := &batch{b.runner, pick.At(b.ids, which), map[string]nn.Matrix{}}
	for _, site := range sites {
		from, to := b.starts(site), part.starts(site)
		x := nn.NewMatrix(to[len(which)], b.x[site].Cols)
		for i, k := range which {
			vec.Span(x, to[i], to[i+1]).CopyFrom(vec.Span(b.x[site], from[k], from[k+1]))
		}
		part.x[site] = x
	}
	return part
}

// with is b with other vectors at one site.
func (b *batch) with(site string, x nn.Matrix) *batch {
	changed := &batch{b.runner, b.ids, maps.Clone(b.x)}
	changed.x[site] = x
	return changed
}

// tensor presents rows of a site as the model takes them.
func (b *batch) tensor(site string, x nn.Matrix) (*nn.Tensor, error) {
	s, data := b.sites[site], x.Data[:x.Rows*x.Cols]
	if b.examples[0].IsText() {
		return tensor.From(data, append([]string{"row"}, s.Axes[1:]...), append([]int{x.Rows}, s.Shape[1:]...))
	}
	places, vector := sae.Layout(s)
	return tensor.From(data, slices.Concat([]string{"batch"}, places.Axes, vector.Axes), slices.Concat([]int{len(b.ids)}, places.Sizes, vector.Sizes))
}

// resume prepares a run that the metric can score, from the batch's vectors at some sites.
func (b *batch) resume(from []string) (m *nn.Model, in nn.Input, o nn.RunOptions, err error) {
	o = nn.RunOptions{Cache: b.metric.Cache, NoOutputs: !b.metric.Outputs, From: map[string]*nn.Tensor{}}
	if b.metric.Last {
		o.At = []int{-1}
	}
	for _, site := range from {
		if o.From[site], err = b.tensor(site, b.x[site]); err != nil {
			return nil, in, o, err
		}
	}
	if in, err = sae.Input(b.Model, pick.At(b.examples, b.ids)); err == nil {
		m, err = b.Model.Resuming(from...)
	}
	return m, in, o, err
}

func (b *batch) judge(r *nn.Result, differentiate bool) ([]float32, map[string]*nn.Tensor, error) {
	value, gradient, err := b.metric.Score(b.ids, r, differentiate)
	switch {
	case err != nil:
		return nil, nil, err
	case len(value.Axes()) != 1 || value.Size("batch") != len(b.ids):
		return nil, nil, fmt.Errorf("the metric has the shape %s: want one value for each of %d examples, along the axis batch", value.Describe(), len(b.ids))
	case !nn.Finite(value.Floats()):
		return nil, nil, errors.New("the metric is NaN or infinite")
	}
	return value.Floats(), gradient, nil
}

// score gives the metric of a run that resumes from some sites, with more hooks.
func (b *batch) score(ctx context.Context, from []string, hooks ...nn.Hook) ([]float32, error) {
	m, in, o, err := b.resume(from)
	if err != nil {
		return nil, err
	}
	o.Hooks = hooks
	result, err := m.Run(ctx, in, o)
	if err != nil {
		return nil, err
	}
	values, _, err := b.judge(result, false)
	return slices.Clone(values), err
}

// gradient gives the metric of a run that resumes from some sites, and its gradient at others.
func (b *batch) gradient(ctx context.Context, from []string, at ...string) (values []float32, grads map[string]nn.Matrix, err error) {
	m, in, o, err := b.resume(from)
	if err != nil {
		return nil, nil, err
	}
	_, tensors, err := m.Gradient(ctx, in, nn.GradientOptions{RunOptions: o, Sites: at, EveryToken: true,
		Metric: func(r *nn.Result) (seeds map[string]*nn.Tensor, err error) {
			values, seeds, err = b.judge(r, true)
			return seeds, err
		}})
	if err != nil {
		return nil, nil, err
	}
	grads, err = rowsBySite(tensors)
	return slices.Clone(values), grads, err
}

// back takes a gradient at one site to the earlier ones that the run resumes from.
func (b *batch) back(ctx context.Context, site string, seeds nn.Matrix, from []string) (map[string]nn.Matrix, error) {
	m, in, o, err := b.resume(from)
	if err != nil {
		return nil, err
	}
	o.Cache, o.NoOutputs, o.At, o.Packed = []string{site}, true, nil, true
	_, grads, err := m.Gradient(ctx, in, nn.GradientOptions{RunOptions: o, Sites: from, Metric: func(*nn.Result) (map[string]*nn.Tensor, error) {
		seed, err := b.tensor(site, seeds)
		return map[string]*nn.Tensor{site: seed}, err
	}})
	if err != nil {
		return nil, err
	}
	return rowsBySite(grads)
}

// branch lists the sites that a run resumes from when one site changes. It is empty
// if the change cannot reach the metric.
func (r *runner) branch(site string) ([]string, error) {
	b, err := r.Model.Branch(site)
	from, reaches := append(b.Inputs, site), r.metric.Outputs
	for _, read := range r.metric.Cache {
		if slices.Contains(b.Sites, read) {
			reaches = true
		} else if !slices.Contains(from, read) && !slices.Contains(r.sites[read].Axes, "key") {
			from = append(from, read)
		}
	}
	if !reaches {
		return nil, err
	}
	return from, err
}
