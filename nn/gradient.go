package nn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// Row is one example's outputs, or the gradient of a loss with respect to them.
type Row struct{ Logits, Value []float32 }

// Loss writes to grad, which starts as zeros, the gradient of one example's
// loss. It is called from many goroutines, once for each example.
type Loss func(example int, out, grad Row)

// Gradients holds a gradient for each of a model's Params, by its ID.
type Gradients [][]float32

// NewGradients makes room for the gradients of m's weights.
func (m *Model) NewGradients() Gradients {
	grads := make(Gradients, len(m.graph.Params))
	for _, p := range m.graph.Trained() {
		grads[p.ID] = tensor.Alloc(p.Len())
	}
	return grads
}

// GradientOptions says what to differentiate, and with respect to what.
type GradientOptions struct {
	RunOptions
	Loss Loss
	// Metric may stand in for Loss. It is called once, on the caller's goroutine, with the
	// whole result. It returns gradients by the name of an output, a state or a cached site.
	Metric func(r *Result) (map[string]*Tensor, error)
	// SiteLoss may stand in for Loss. The run then stops at its last cached site.
	SiteLoss SiteLoss
	// Heads, if set, has SiteLoss take these in place of the cached sites: outputs, or a [NextState].
	Heads []string
	// Sites lists patterns for the activations whose gradients are wanted.
	Sites []string
	// EveryToken packs a language model's gradients at Sites, and gives them at all
	// positions even if At keeps one for the metric.
	EveryToken bool
	// Weights, if set, is overwritten with the gradients of the summed loss.
	Weights Gradients
	// Uncut gives the gradients and cached values of Sites at all positions, whatever At keeps for the metric. With EveryToken, both are packed.
	Uncut bool
}

// SiteLoss is a Loss on the cached sites, in the order they run. A map's values
// and gradients are by row, column and channel.
type SiteLoss func(example int, values, grads [][]float32)

// Gradient runs the model forwards and back. Beside the run's result it gives,
// by site, the gradient with respect to what the next layer received.
func (m *Model) Gradient(ctx context.Context, in Input, o GradientOptions) (*Result, map[string]*Tensor, error) {
	m = m.Reaching(append(o.patterns(), o.Sites...)...)
	onSites := o.SiteLoss != nil && o.Loss == nil && o.Metric == nil
	switch {
	case !onSites && (o.Loss == nil) == (o.Metric == nil):
		return nil, nil, errors.New("a gradient needs either a loss or a metric")
	case o.Loss != nil && m.logits == nil:
		return nil, nil, errors.New("the model has no logits: give a metric of its outputs")
	case o.Weights != nil && m.network != m.plain:
		return nil, nil, errors.New("weights cannot be trained through a site that exists only on demand: hook hook_q, hook_k, hook_v or hook_z instead")
	case o.Track:
		return nil, nil, errOnlyRunTracks
	case o.KVCache != nil:
		return nil, nil, errKVCache
	}
	o.NoOutputs = onSites && o.Heads == nil || o.NoOutputs && o.Metric != nil
	p, err := m.newPass(in, o.RunOptions)
	if err != nil {
		return nil, nil, err
	}
	trained := m.executor
	m, p.differentiable = p.Model, true
	sites, err := m.match(o.Sites...)
	if err != nil {
		return nil, nil, err
	} else if err := p.fits(slices.Concat(p.wanted, p.wanted, sites, p.held(o)), 1); err != nil {
		return nil, nil, fmt.Errorf("a gradient on all the examples at once: %w", err)
	}
	least := tensor.FewValues
	if o.Metric == nil { // a loss reads rows on the host
		least = math.MaxInt
	}
	keep, err := p.allocateFrom(p.wanted, least)
	if err != nil {
		return nil, nil, err
	}
	grads, err := p.allocate(sites)
	if err != nil {
		return nil, nil, err
	}
	job, err := p.prepare(keep)
	if err != nil {
		return nil, nil, err
	}
	for _, n := range sites {
		grads[n.ID].Clear()
		job.Sites[n.ID].Set(graph.Derived, grads[n.ID])
	}
	var result *Result
	var failure error
	job.Weights = o.Weights
	switch {
	case onSites && o.Heads != nil:
		nodes := make([]*graph.Node, len(o.Heads))
		for i, name := range o.Heads {
			if nodes[i] = p.named(name); nodes[i] == nil {
				return nil, nil, fmt.Errorf("the model has no output %q", name)
			}
		}
		p.seedByLoss(job, nodes, o.SiteLoss)
	case onSites:
		p.seedByLoss(job, p.cached, o.SiteLoss)
	case o.Loss != nil:
		p.seedByRows(job, o.Loss)
	default:
		if job.Texts == nil && job.N == 1 { // a back end plans its backward pass before the metric has named the seeds
			p.seedByLoss(job, p.wanted, nil)
			for _, n := range p.wanted {
				clear(job.Sites[n.ID].Seed)
			}
		}
		job.Together, job.Loss = true, func(int, int) {
			result = p.result(keep)
			failure = p.seedByMetric(job, result, o.Metric)
		}
	}
	if err := cmp.Or(m.executor.Run(ctx, job), failure); err != nil {
		return nil, nil, err
	} else if result == nil {
		result = p.result(keep)
	}
	if err := trained.TakeGradients(m.executor, job); err != nil {
		return nil, nil, err
	}
	bySite := make(map[string]*Tensor, len(sites))
	for _, n := range sites {
		if o.EveryToken && !n.Paired() && !n.Narrow {
			bySite[n.Site] = must(p.storedTensor(n, grads[n.ID]).Rename(graph.Batch, "row"))
		} else {
			bySite[n.Site] = p.wrap(n, grads[n.ID], !o.Uncut)
		}
		if o.Uncut && o.EveryToken && keep[n.ID].Exists() {
			result.Cache[n.Site] = must(p.storedTensor(n, keep[n.ID]).Rename(graph.Batch, "row"))
		} else if o.Uncut && len(o.At) > 0 && keep[n.ID].Exists() {
			result.Cache[n.Site] = p.wrap(n, keep[n.ID], false)
		}
	}
	return result, bySite, nil
}

// held lists the nodes whose values wait, for all examples, until the backward pass. A back end that takes a few at a time holds none.
func (p pass) held(o GradientOptions) []*graph.Node {
	together := o.Metric != nil || len(p.funcs) > 0
	return slices.DeleteFunc(slices.Clone(p.graph.Nodes), func(n *graph.Node) bool {
		if p.graph.Sequence {
			return n.Paired() || n.Kind == graph.Copy || n.Kind == graph.Gain
		}
		return !together || n.Static || n.Kind != graph.General
	})
}

// seedByMetric adds the metric's gradients to the job's seeds.
func (p pass) seedByMetric(job *graph.Job, result *Result, metric func(*Result) (map[string]*Tensor, error)) error {
	seeds, err := metric(result)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(seeds)) {
		node := p.named(name)
		if node == nil {
			return fmt.Errorf("the metric has a gradient at %q, which was not cached", name)
		}
		var seed tensor.Flat
		t, err := p.fromOutput(node, seeds[name])
		if err == nil {
			seed, err = p.unwrap(node, t, true)
		}
		if err != nil {
			return fmt.Errorf("the metric's gradient at %s: %w", name, err)
		}
		if before := job.Sites[node.ID].Values(graph.Seeded); before.Exists() { // an output has two names
			seed = tensor.Add.Of(seed.Vector("values"), before.Vector("values")).Flat()
		}
		job.Sites[node.ID].Set(graph.Seeded, seed)
	}
	return nil
}

// NextState is the name by which a metric gives a gradient at Result.State.
func NextState(state string) string { return "next " + state }

// named finds the node of a tensor in a Result.
func (r *request) named(name string) *graph.Node {
	for _, n := range r.cached {
		if n.Site == name {
			return n
		}
	}
	for _, out := range r.graph.Outputs {
		if out.Name == name && !r.NoOutputs {
			return out.Node
		}
	}
	for _, s := range r.graph.States {
		if NextState(s.In.Site) == name && !r.NoOutputs {
			return s.Next
		}
	}
	return nil
}

func (p pass) seedByRows(job *graph.Job, loss Loss) {
	if p.value == nil {
		p.seedByLoss(job, []*graph.Node{p.logits}, func(i int, out, grad [][]float32) { loss(i, Row{Logits: out[0]}, Row{Logits: grad[0]}) })
		return
	}
	p.seedByLoss(job, []*graph.Node{p.logits, p.value}, func(i int, out, grad [][]float32) { loss(i, Row{out[0], out[1]}, Row{grad[0], grad[1]}) })
}

// seedByLoss has the job call loss on each row of some kept nodes, between its two passes.
func (p pass) seedByLoss(job *graph.Job, nodes []*graph.Node, loss SiteLoss) {
	rows, sizes := job.N, make([]int, len(nodes))
	for k, node := range nodes {
		shape := p.stored(node)
		job.Sites[node.ID].Seed, rows, sizes[k] = tensor.AllocDirty(shape.Len()), shape.Sizes[0], shape.Len()/shape.Sizes[0]
	}
	visit := func(first, n int) {
		values, grads := make([][]float32, len(nodes)), make([][]float32, len(nodes))
		for i := first; i < first+n; i++ {
			for k, node := range nodes {
				u := &job.Sites[node.ID]
				values[k], grads[k] = u.Keep[i*sizes[k]:][:sizes[k]], u.Seed[i*sizes[k]:][:sizes[k]]
				clear(grads[k])
			}
			loss(i, values, grads)
		}
	}
	job.Loss = func(first, n int) {
		if n < job.N {
			visit(first, n)
		} else { // the one call of a sequence's job, whose rows may be those picked
			Parallel(rows, func(row int) { visit(row, 1) })
		}
	}
}
