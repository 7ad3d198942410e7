package nn

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/nn/tensor"
)

func (m *Model) differentiateTexts(ctx context.Context, in Input, o GradientOptions) (*Result, map[string]*Tensor, error) {
	r, err := m.newTextRun(in, o.RunOptions)
	if err != nil {
		return nil, nil, err
	} else if len(r.funcs) > 0 || o.Past != nil {
		return nil, nil, errors.New("a gradient cannot pass through a past or a hook function: give the hook as an edit, such as zero or patch")
	}
	sites, err := m.matchOps(o.Sites...)
	if err != nil {
		return nil, nil, err
	}
	p := r.pass(0, len(r.all))
	p.differentiable, p.weights = true, o.Weights
	if err := p.advance(ctx, r.wanted, len(r.ops)); err != nil {
		return nil, nil, err
	}
	result, grads := p.result(), make([][]float32, len(r.ops))
	grad := func(o *op) []float32 {
		if grads[o.id] == nil {
			grads[o.id] = tensor.Alloc(p.span(o, len(p.lengths)))
		}
		return grads[o.id]
	}
	if err := p.seed(o, result, grad); err != nil {
		return nil, nil, err
	}
	for _, g := range o.Weights {
		clear(g)
	}
	wanted := map[string]*Tensor{}
	for _, site := range slices.Backward(r.ops) {
		if slices.Contains(sites, site) {
			wanted[site.site] = p.wrap(site, slices.Clone(grad(site)), true)
		}
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		} else if len(wanted) == len(sites) && o.Weights == nil {
			break
		} else if grads[site.id] == nil || r.given[site] != nil {
			continue
		}
		for _, undo := range slices.Backward(p.undo[site]) {
			undo(grads[site.id])
		}
		for _, in := range site.in {
			grad(in)
		}
		site.backward(p, grads[site.id], p.raw[site.id], p.inputs(site, p.values), p.inputs(site, grads))
		grads[site.id], p.raw[site.id], p.values[site.id] = nil, nil, nil
	}
	return result, wanted, nil
}

func (p *textPass) seed(o GradientOptions, result *Result, grad func(*op) []float32) error {
	if o.Loss != nil {
		out, seed, n := p.values[p.logits().id], grad(p.logits()), p.Vocabulary
		eachRow(out, n, func(row, at int) { o.Loss(row, Row{Logits: out[at : at+n]}, Row{Logits: seed[at : at+n]}) })
		return nil
	}
	seeds, err := o.Metric(result)
	if err != nil {
		return err
	}
	for name, t := range seeds {
		site := p.logits()
		if at := slices.IndexFunc(p.cached, func(o *op) bool { return o.site == name }); at >= 0 {
			site = p.cached[at]
		} else if name != "logits" {
			return fmt.Errorf("the metric has a gradient at %q, which was not cached", name)
		}
		x, err := p.unwrap(site, t, true)
		if err != nil {
			return fmt.Errorf("the metric's gradient at %s: %w", name, err)
		}
		addTo(grad(site), x, 1)
	}
	return nil
}
