package nn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"loupe/internal/suggest"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// batch is the layout of examples that all have one size.
type batch struct {
	*request
	first, n int
	alike    bool
	// uses holds what is given and what is edited in the whole run, by node ID.
	uses []graph.Use
	// last says that only one more job will be made, which may then have uses itself.
	last bool
}

func (r *request) layBatch(in Input) (layout, error) {
	b := &batch{request: r, n: in.n, alike: in.alike, uses: make([]graph.Use, len(r.graph.Nodes))}
	if err := b.give(in); err != nil {
		return nil, err
	}
	return b, r.attach(slices.Concat(r.hooks, r.Hooks), b.edit)
}

// give sets the inputs, the state, and the sites that the run resumes from.
func (b *batch) give(in Input) (err error) {
	if in.frames != nil {
		if b.uses[b.input.ID], err = in.drawn(b.input); err != nil {
			return err
		}
	} else if in.values != nil {
		in.named = map[string]*Tensor{b.input.Site: in.values}
	}
	if len(in.named) > 0 {
		b.n = 0 // a tensor's first axis may be the batch, under another name
	}
	var states []*graph.Node
	for _, s := range b.graph.States {
		states = append(states, s.In)
	}
	if err := errors.Join(b.supply("state", b.State, states), b.supply("input", in.named, slices.Concat(b.graph.Inputs, states))); err != nil {
		return err
	}
	for _, node := range b.resumedAt() {
		if b.n == 0 {
			b.n = max(1, b.given[node].Size("batch"))
		}
		b.uses[node.ID] = graph.Use{}
		values, err := b.unwrap(node, b.given[node], false)
		if err != nil {
			return err
		}
		b.uses[node.ID].Set(graph.Given, values)
	}
	if b.n <= 0 {
		return errEmpty
	}
	for _, node := range states {
		if !b.uses[node.ID].Has(graph.Given) {
			b.uses[node.ID].Given = tensor.Alloc(b.n * node.Shape.Len())
		}
	}
	return nil
}

// supply notes the values of some inputs or states, unless the run resumes from others there.
func (b *batch) supply(what string, values map[string]*Tensor, nodes []*graph.Node) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		i := slices.IndexFunc(nodes, func(n *graph.Node) bool { return n.Site == name })
		if i < 0 {
			return fmt.Errorf("the model has no %s %q%s", what, name, suggest.Hint(name, sitesOf(nodes)))
		} else if err := b.admit(values[name]); err != nil {
			return err
		} else if b.given[nodes[i]] == nil {
			b.given[nodes[i]] = labelled(values[name], nodes[i].Dims)
		}
	}
	return nil
}

func (b *batch) examples() (first, n int)              { return b.first, b.n }
func (b *batch) offset(n *graph.Node, example int) int { return (example - b.first) * n.Shape.Len() }
func (b *batch) tokens() []int                         { return nil }
func (b *batch) finish()                               {}

func (b *batch) stored(n *graph.Node) tensor.Shape { return batched(b.n, n.Stored) }

func batched(n int, s tensor.Shape) tensor.Shape {
	return tensor.Shape{Axes: slices.Concat([]string{graph.Batch}, s.Axes), Sizes: slices.Concat([]int{n}, s.Sizes)}
}

func (b *batch) wrap(n *graph.Node, x tensor.Flat, _ bool) *Tensor {
	t := pass{b.request, b}.storedTensor(n, x)
	if slices.Equal(n.Stored.Axes, n.Dims.Axes) {
		return t
	}
	return must(t.Permute(batched(b.n, n.Dims).Axes...))
}

func (b *batch) unwrap(n *graph.Node, t *Tensor, _ bool) (tensor.Flat, error) {
	shape := b.stored(n)
	if b.n == 1 && t.Size("batch") == 0 {
		shape = n.Stored
	}
	if !shape.Equal(tensor.ShapeOf(t)) {
		return tensor.Flat{}, fmt.Errorf("%s has shape %s, but got a tensor of shape %s", n.Site, batched(b.n, n.Dims), t.Describe())
	} else if t.IsRagged() {
		return tensor.Flat{}, fmt.Errorf("%s takes examples of one size, but got %s", n.Site, t.Describe())
	}
	return must(b.executor.Reachable(t.Detach()).Permute(shape.Axes...)).Flat(), nil
}

func (b *batch) edit(node *graph.Node, e *Edit) error {
	edit, err := e.reachableBy(b.executor).at(node, b.n)
	if err == nil && !e.Idle() { // even an idle one would end an Alike run's reuse, and move bits
		b.uses[node.ID].Edits = append(slices.Clip(b.uses[node.ID].Edits), edit)
	}
	return err
}

func (b *batch) job() (*graph.Job, error) {
	job := &graph.Job{N: b.n, Alike: b.alike, Sites: b.uses}
	if b.last {
		return job, nil
	}
	job.Sites = make([]graph.Use, len(b.uses))
	for id, n := range b.graph.Nodes {
		job.Sites[id] = b.uses[id].From(n, b.first)
	}
	return job, nil
}

// parts leaves a run whole, as back ends cut it themselves.
func (b *batch) parts(streamed bool) []layout {
	if !streamed {
		b.last = true
		return []layout{b}
	}
	return b.chunks(b.chunk(b.wanted))
}

func (b *batch) chunks(size int) (parts []layout) {
	for first := 0; first < b.n; first += size {
		parts = append(parts, &batch{b.request, first, min(size, b.n-first), b.alike, b.uses, false})
	}
	return parts
}

// chunk is how many examples of the nodes fit in the last-level cache, within
// bounds that keep every thread busy and progress frequent.
func (b *batch) chunk(nodes []*graph.Node) int {
	const floats, unit = 4 << 20, 32
	size := 1
	for _, node := range nodes {
		size += node.Shape.Len()
	}
	for node := range b.funcs {
		size += node.Shape.Len()
	}
	if b.alike { // results depend on where chunks start, so threads may not matter
		return min(b.n, unit*max(2, min(floats/size/unit, 128)))
	}
	round := unit * Threads()
	return min(b.n, round*max(1, min(floats/size/round, 32)))
}

// variant is b with more hooks. fork is the first node that it does more at than edit as b does.
func (b *batch) variant(hooks []Hook) (_ *batch, fork int, _ error) {
	own, v := *b.request, *b
	own.funcs, v.request, v.uses = maps.Clone(b.funcs), &own, slices.Clone(b.uses)
	err := own.attach(hooks, v.edit)
	for fork < len(b.uses)-1 && len(v.uses[fork].Edits) == len(b.uses[fork].Edits) && own.funcs[b.graph.Nodes[fork]] == nil {
		fork++
	}
	return &v, fork, err
}

// sweep takes a chunk at a time up to the first hook of any variant, and resumes each from there.
func (b *batch) sweep(ctx context.Context, hooks [][]Hook, progress func(float64)) (_ []*Result, err error) {
	base := pass{b.request, b}
	if err := base.fits(b.wanted, len(hooks)); err != nil {
		return nil, err
	}
	variants, outs := make([]*batch, len(hooks)), make([]buffers, len(hooks))
	fork, whole := len(b.uses)-1, false
	for i := range hooks {
		var own int
		if variants[i], own, err = b.variant(hooks[i]); err != nil {
			return nil, err
		} else if outs[i], err = base.allocate(b.wanted); err != nil {
			return nil, err
		}
		fork, whole = min(fork, own), whole || len(variants[i].funcs) > 0
	}
	shared := b.frontier(graph.FlagsOf(b.uses), fork, b.wanted)
	chunks := b.chunks(b.chunk(shared))
	if whole {
		chunks = []layout{b}
	}
	prefix, err := pass{b.request, chunks[0]}.allocateFrom(shared, 0)
	if err != nil {
		return nil, err
	}
	for _, chunk := range chunks {
		first, n := chunk.examples()
		job, _ := chunk.job() // a batch's cannot fail
		for _, node := range shared {
			job.Sites[node.ID].Set(graph.Kept, prefix[node.ID])
		}
		if err := b.executor.Run(ctx, job); err != nil {
			return nil, err
		}
		for i, v := range variants {
			job, _ := pass{v.request, &batch{v.request, first, n, b.alike, v.uses, false}}.prepare(base.within(chunk, outs[i]))
			for _, node := range shared {
				u, edits := &job.Sites[node.ID], v.uses[node.ID].From(node, first).Edits
				u.Set(graph.Given, prefix[node.ID])
				u.Edits = edits[len(b.uses[node.ID].Edits):]
			}
			if err := b.executor.Run(ctx, job); err != nil {
				return nil, err
			}
			progress(float64(first*len(variants)+(i+1)*n) / float64(b.n*len(variants)))
		}
	}
	results := make([]*Result, len(variants))
	for i := range variants {
		results[i] = base.result(outs[i])
	}
	return results, nil
}
