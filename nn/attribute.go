package nn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"loupe/internal/suggest"
	"loupe/nn/tensor"
)

// Metric scores a run: with one value for each example along the axis batch, or
// with one for them all. If asked, it also gives the gradient of their sum, as
// GradientOptions.Metric does.
type Metric func(r *Result, differentiate bool) (value *Tensor, gradient map[string]*Tensor, err error)

// Method is a way to find what moving activations to a baseline does to a metric.
type Method string

// The methods of attribution.
const (
	// Exact patches each part in turn, for a run each.
	Exact Method = "exact"
	// Linear is attribution patching: the gradient times the change, for one run in all.
	// It misses an effect where the metric is flat, as a confident model's is.
	Linear Method = "linear"
	// Integrated averages the gradient along the line to the baseline, one site at a
	// time, by the midpoint rule. A site's effects sum to that of patching it whole.
	Integrated Method = "integrated"
)

// Defaults and limits of attribution.
const (
	DefaultSteps = 10
	MaxPatches   = 1 << 20
)

// AttributionOptions says what to attribute, and to what.
type AttributionOptions struct {
	// RunOptions hold for every run. Their Cache lists the sites that Metric reads, and At the position.
	RunOptions
	Metric Metric
	Sites  []string
	// Baseline pairs each example with another, whose activations are patched in.
	// Without one, To gives them by site, shaped as for Patch. Without either, they are 0.
	Baseline Input
	To       map[string]*Tensor
	Method   Method // Integrated by default
	Steps    int    // of Integrated; DefaultSteps by default
	// By lists the axes that tell parts apart. Nil is all, and an empty list takes
	// each site whole.
	By       []string
	Progress func(share float64)
}

// Effect is the attribution at one site.
type Effect struct {
	// Effect is the metric with a part at its baseline, less the metric as it is.
	// It has the axes in By, after batch if the metric has that.
	Effect *Tensor
	// Clean and Baseline are the two ends. Gradient is the mean between them, or for
	// Linear that at Clean, and is nil for Exact. Effects in another basis, such as an
	// autoencoder's, follow from these.
	Clean, Baseline, Gradient *Tensor
}

// Attribution is a metric, and the effects on it by site.
type Attribution struct {
	Metric  *Tensor
	Effects map[string]Effect
}

// Attribute finds what each part of some sites contributes to a metric.
func (m *Model) Attribute(ctx context.Context, in Input, o AttributionOptions) (*Attribution, error) {
	o.Method, o.Steps, o.NoOutputs = cmp.Or(o.Method, Integrated), cmp.Or(o.Steps, DefaultSteps), false
	if o.Progress == nil {
		o.Progress = func(float64) {}
	}
	a := &attributor{Model: m, in: in, o: o}
	attribute := a.bySite
	if o.Method == Linear {
		attribute = a.linear
	}
	if err := a.check(); err != nil {
		return nil, err
	}
	if err := attribute(ctx); err != nil {
		return nil, err
	}
	return &a.Attribution, nil
}

type attributor struct {
	*Model
	Attribution
	in    Input
	o     AttributionOptions
	sites []string
}

func (a *attributor) check() (err error) {
	switch o := a.o; {
	case o.Metric == nil || len(o.Sites) == 0:
		return errors.New("attribution needs a metric and at least one site")
	case !slices.Contains([]Method{Exact, Linear, Integrated}, o.Method):
		return fmt.Errorf("there is no method %q: want exact, linear or integrated", o.Method)
	case o.Steps < 1:
		return fmt.Errorf("there are %d steps: want at least 1", o.Steps)
	case o.Packed:
		return errors.New("effects are by text and position, so results cannot be packed")
	case o.Baseline.Len() > 0 && len(o.To) > 0:
		return errors.New("the baseline is either an input or activations, not both")
	case o.Baseline.Len() > 0 && len(o.From) > 0:
		return errors.New("a run that resumes takes its baseline as activations, not as an input")
	}
	if a.sites, err = a.Match(a.o.Sites...); err != nil {
		return err
	}
	for _, h := range slices.Concat(a.hooks, a.o.Hooks) {
		hooked, _ := a.Match(h.Site) // the first run reports a bad pattern
		if i := slices.IndexFunc(hooked, func(site string) bool { return slices.Contains(a.sites, site) }); i >= 0 && h.Func != nil && a.o.Method != Linear {
			return fmt.Errorf("the hook function at %s would act again on what is patched in there: give it as an edit, or use the linear method", hooked[i])
		}
	}
	return nil
}

// activations runs an input as far as the sites.
func (a *attributor) activations(ctx context.Context, in Input) (*Result, error) {
	return a.Run(ctx, in, RunOptions{Cache: a.sites, Hooks: a.o.Hooks, From: a.o.From, State: a.o.State, NoOutputs: true})
}

// ends pairs each site's clean activations with its baseline's.
func (a *attributor) ends(ctx context.Context, clean *Result) (err error) {
	to := map[string]*Tensor{}
	if a.o.Baseline.Len() > 0 {
		paired, err := a.activations(ctx, a.o.Baseline)
		if err != nil {
			return fmt.Errorf("the baseline: %w", err)
		}
		to = paired.Cache
	}
	for _, pattern := range slices.Sorted(maps.Keys(a.o.To)) {
		sites, err := a.Match(pattern)
		if err != nil {
			return fmt.Errorf("the baseline: %w", err)
		}
		for _, site := range sites {
			to[site] = a.o.To[pattern]
		}
	}
	a.Effects = map[string]Effect{}
	for _, site := range a.sites {
		e := Effect{Clean: clean.Cache[site], Baseline: cmp.Or(to[site], tensor.Scalar(0))}
		if len(to) > 0 && to[site] == nil {
			return fmt.Errorf("the baseline has no activations for %s", site)
		}
		for _, axis := range a.o.By {
			if axis == "batch" || e.Clean.Size(axis) == 0 {
				return fmt.Errorf("%s has no axis %q to tell parts apart by%s", site, axis, suggest.Hint(axis, e.Clean.Axes()[1:]))
			}
		}
		if e.Baseline, err = repeated(e.Baseline, e.Clean); err != nil {
			return fmt.Errorf("the baseline does not pair with the input at %s: %w", site, err)
		}
		a.Effects[site] = e
	}
	return nil
}

// repeated gives t the shape of like, repeating it as Patch does.
func repeated(t, like *Tensor) (_ *Tensor, err error) {
	given := t
	if t.Size("batch") == 1 && like.Size("batch") > 1 {
		t = must(t.Select("batch", 0))
	}
	for _, axis := range t.Axes() {
		if t.Size(axis) != like.Size(axis) || t.Size("batch") > 0 && !slices.Equal(t.Lengths(axis), like.Lengths(axis)) {
			return nil, fmt.Errorf("its shape is %s, beside %s, and paired texts must be equally long", given.Describe(), like.Describe())
		}
	}
	return t.Spread(like)
}

// score calls the metric, and checks its shape.
func (a *attributor) score(r *Result, differentiate bool) (*Tensor, map[string]*Tensor, error) {
	value, gradient, err := a.o.Metric(r, differentiate)
	switch {
	case err != nil:
	case len(value.Axes()) > 1 || len(value.Axes()) == 1 && value.Size("batch") != r.Outputs[a.graph.Outputs[0].Name].Size("batch"):
		err = fmt.Errorf("the metric has the shape %s: want one value, or one for each example along the axis batch", value.Describe())
	case a.Metric != nil && value.Len() != a.Metric.Len():
		err = fmt.Errorf("the metric had the shape %s, and then %s", a.Metric.Describe(), value.Describe())
	}
	return value, gradient, err
}

// linear takes the clean activations from the gradient's own run, and hides them from the metric.
func (a *attributor) linear(ctx context.Context) error {
	read, err := a.Match(a.o.Cache...)
	if err != nil {
		return err
	}
	o := GradientOptions{RunOptions: a.o.RunOptions, Sites: a.sites, Uncut: true, Metric: func(r *Result) (seeds map[string]*Tensor, err error) {
		seen := *r
		seen.Cache = maps.Clone(r.Cache)
		maps.DeleteFunc(seen.Cache, func(site string, _ *Tensor) bool { return !slices.Contains(read, site) })
		a.Metric, seeds, err = a.score(&seen, true)
		return seeds, err
	}}
	o.Cache = slices.Concat(read, a.sites)
	clean, grads, err := a.Gradient(ctx, a.in, o)
	if err == nil {
		err = a.ends(ctx, clean)
	}
	for i := 0; i < len(a.sites) && err == nil; i++ {
		err = a.estimate(a.sites[i], grads[a.sites[i]])
	}
	return err
}

// parts lists the axes that a site's effects keep, but for batch.
func (a *attributor) parts(clean *Tensor) []string {
	return slices.DeleteFunc(slices.Clone(clean.Axes()), func(axis string) bool {
		return axis == "batch" || a.o.By != nil && !slices.Contains(a.o.By, axis)
	})
}

// estimate sets a site's effects from a gradient.
func (a *attributor) estimate(site string, gradient *Tensor) (err error) {
	e := a.Effects[site]
	e.Gradient = gradient
	if gradient.Len() != e.Clean.Len() {
		return fmt.Errorf("the gradient at %s has the shape %s, not %s", site, gradient.Describe(), e.Clean.Describe())
	}
	if e.Effect, err = must(e.Baseline.Sub(e.Clean)).Mul(gradient); err != nil {
		return err
	}
	kept := append(a.parts(e.Clean), a.Metric.Axes()...)
	if summed := slices.DeleteFunc(slices.Clone(e.Clean.Axes()), func(axis string) bool { return slices.Contains(kept, axis) }); len(summed) > 0 {
		e.Effect, err = e.Effect.Reduce(tensor.Sum, summed...)
	}
	a.Effects[site] = e
	return err
}

func (a *attributor) bySite(ctx context.Context) error {
	clean, err := a.activations(ctx, a.in)
	if err == nil {
		err = a.ends(ctx, clean)
	}
	if err == nil {
		clean, err = a.Run(ctx, a.in, a.o.RunOptions)
	}
	if err == nil {
		a.Metric, _, err = a.score(clean, false)
	}
	for i := 0; i < len(a.sites) && err == nil; i++ {
		progress := func(share float64) { a.o.Progress((float64(i) + share) / float64(len(a.sites))) }
		if a.o.Method == Exact {
			err = a.patch(ctx, a.sites[i], clean, progress)
		} else {
			err = a.integrate(ctx, a.sites[i], progress)
		}
	}
	return err
}

// setting is the options of a run in which a site holds x. It resumes there if nothing forbids that.
func (a *attributor) setting(site string, x *Tensor) RunOptions {
	o := a.o.RunOptions
	if len(a.hooks)+len(o.Hooks)+len(o.From) == 0 {
		o.From = map[string]*Tensor{site: x}
	} else {
		o.Hooks = append(slices.Clip(o.Hooks), Hook{Site: site, Edit: Patch(x, nil)})
	}
	return o
}

func (a *attributor) integrate(ctx context.Context, site string, progress func(float64)) error {
	e, steps := a.Effects[site], float32(a.o.Steps)
	mean, towards := tensor.Scalar(0), must(e.Baseline.Sub(e.Clean))
	metric := func(r *Result) (map[string]*Tensor, error) {
		_, seeds, err := a.score(r, true)
		return seeds, err
	}
	for step := range a.o.Steps {
		along := (float32(step) + 0.5) / steps
		x := must(e.Clean.Blend(1, towards, along))
		_, grads, err := a.Gradient(ctx, a.in, GradientOptions{RunOptions: a.setting(site, x), Sites: []string{site}, Uncut: true, Metric: metric})
		if err == nil {
			mean, err = grads[site].Blend(1/steps, mean, 1)
		}
		if err != nil {
			return err
		}
		progress(float64(step+1) / float64(steps))
	}
	return a.estimate(site, mean)
}

// patch sweeps a site's parts, as many at a time as their results fit in 256 MB.
func (a *attributor) patch(ctx context.Context, site string, clean *Result, progress func(float64)) error {
	e, parts, size := a.Effects[site], 1, 0
	axes := a.parts(e.Clean)
	shape := make([]int, len(axes))
	for i, axis := range axes {
		shape[i] = e.Clean.Size(axis)
		parts *= shape[i]
	}
	if parts > MaxPatches {
		return fmt.Errorf("%s has %d parts, and exact patching takes at most %d: tell them apart by fewer axes, or estimate", site, parts, MaxPatches)
	}
	for _, kept := range []map[string]*Tensor{clean.Outputs, clean.State, clean.Cache} {
		for _, t := range kept {
			size += t.Len()
		}
	}
	var effects []float32
	for first, group := 0, max(1, min(512, 64<<20/size)); first < parts; first += group {
		variants := make([][]Hook, min(group, parts-first))
		for i := range variants {
			where, rest := Where{}, first+i
			for k, axis := range slices.Backward(axes) {
				where[axis], rest = []int{rest % shape[k]}, rest/shape[k]
			}
			variants[i] = []Hook{{Site: site, Edit: Patch(e.Baseline, where)}}
		}
		results, err := a.Sweep(ctx, a.in, a.o.RunOptions, variants, func(share float64) {
			progress((float64(first) + share*float64(len(variants))) / float64(parts))
		})
		if err != nil {
			return err
		}
		changes := make([]*Tensor, len(results))
		for i, r := range results {
			value, _, err := a.score(r, false)
			if err != nil {
				return err
			}
			changes[i] = must(value.Sub(a.Metric))
		}
		effects = append(effects, must(tensor.Stack("variant", changes)).Floats()...) // one wait for a GPU
	}
	t := must(tensor.From(effects, slices.Concat(axes, a.Metric.Axes()), slices.Concat(shape, a.Metric.Shape())))
	var err error
	e.Effect, err = must(t.Permute(slices.Concat(a.Metric.Axes(), axes)...)).Like(e.Clean)
	a.Effects[site] = e
	return err
}
