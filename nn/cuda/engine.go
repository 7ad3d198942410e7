//go:build gpu

package cuda

import (
	"context"
	"errors"
	"iter"
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// Engine is the CUDA back end for one graph. It takes the device's memory when
// it first runs, and gives that back once it is garbage.
type Engine struct {
	device  *Device
	graph   *graph.Graph
	weights weights
	// parent has the weights that the graph shares with the one it was derived from.
	parent *Engine
	// grads has the gradients of the last job that left them on the device.
	grads ptr
	loans loans
}

// NewBackend makes an engine.
func (d *Device) NewBackend(g *graph.Graph) graph.Backend {
	return &Engine{device: d, graph: g}
}

// Derive implements graph.Resident.
func (e *Engine) Derive(g *graph.Graph) graph.Backend {
	return &Engine{device: e.device, graph: g, parent: e}
}

// Device implements graph.Holder.
func (e *Engine) Device() tensor.Device { return e.device }

// Claims implements graph.Backend.
func (e *Engine) Claims(n *graph.Node) bool {
	switch n.Kind {
	case graph.General:
		return false
	case graph.Scores, graph.Mix:
		return n.In[1].Shape.C <= deepestHead && !n.Narrow
	case graph.WideConv:
		return packable(n.ConvWindow())
	}
	return true
}

// A job is cut into chunks of at most these many examples and computed values.
// The host prepares one chunk while the device runs the last.
const (
	chunkExamples = 1024
	chunkFloats   = 1 << 29
)

// plan is a job and the steps that serve it.
type plan struct {
	*Engine
	job   *graph.Job
	flags []graph.Flags
	steps []graph.Step
	// readers counts the steps that read each node.
	readers []int
	// flows marks the nodes that get a gradient. With no backward pass, none does.
	flows    []bool
	backward bool
	// seeded is how many examples Loss has been called for.
	seeded int

	// For a sequence job, rounders counts the readers that round a node to bfloat16, and past is that of its texts.
	rounders []int
	past     *past
}

func (e *Engine) newPlan(job *graph.Job) (p *plan, err error) {
	p = &plan{Engine: e, job: job, flags: graph.FlagsOf(job.Sites), readers: make([]int, len(job.Sites)), flows: make([]bool, len(job.Sites))}
	p.backward = slices.ContainsFunc(p.flags, func(f graph.Flags) bool { return f&graph.Seeded != 0 })
	if job.Texts != nil {
		err = p.schedule()
	} else {
		p.steps, err = e.graph.Plan(p.flags)
	}
	if job.Texts == nil && p.backward {
		p.flows = e.graph.Flows(p.steps, p.flags, job.Weights != nil)
	}
	for _, s := range p.steps {
		for in := range inputs(s) {
			p.readers[in.ID]++
		}
	}
	return p, err
}

// Run implements graph.Backend. If memory runs short, it starts again with smaller chunks.
func (e *Engine) Run(ctx context.Context, job *graph.Job) error {
	p, err := e.newPlan(job)
	if err != nil {
		return err
	}
	floats := 1
	for _, s := range p.steps {
		floats += s.Out.Shape.Len()
	}
	count, size, least := job.N, max(1, min(job.N, chunkExamples, chunkFloats/floats)), 1
	if job.Texts != nil {
		count, size = len(job.Texts.Ends), len(job.Texts.Ends)
		if job.Any(func(u *graph.Use) bool { return u.Hook != nil }) {
			least = size // a hook sees all the texts at once
		}
	}
	for ; ; size = ceil.Div(size, 2) {
		err := e.device.do(func(s *session) { p.run(ctx, s, count, size) })
		if size <= least || !errors.As(err, new(shortage)) {
			return err
		}
	}
}

func inputs(s graph.Step) iter.Seq[*graph.Node] {
	return func(yield func(*graph.Node) bool) { _ = s.In != nil && yield(s.In) && s.Skip != nil && yield(s.Skip) }
}

// run does the job's count examples, or texts, in chunks of the given size. It
// may be tried again.
func (p *plan) run(ctx context.Context, s *session, count, size int) {
	p.refresh(s)
	if t := p.job.Texts; t != nil {
		p.countRounders()
		if t.Past != nil {
			p.preparePast(s)
		}
	}
	grads := p.startGradients(s)
	sweep := func(then func(c *chunk)) {
		for first := 0; first < count && s.err == nil; first += size {
			if first > 0 && first%(16*size) == 0 {
				s.wait() // or an interrupt would find minutes of work on the stream
			} else if first > 0 {
				s.flush()
			}
			c := p.newChunk(ctx, s, first, min(size, count-first), grads)
			c.forward()
			then(c)
			s.freeAll(grads)
		}
	}
	if p.job.Texts != nil && p.job.Loss != nil && size < count && p.seeded == 0 { // its one call needs every text's outputs
		sweep(func(*chunk) {})
		p.callLoss(s, p.job.N)
	}
	sweep(func(c *chunk) {
		c.extendCache()
		if p.backward {
			p.callLoss(s, c.first+c.n)
			c.back()
		}
	})
	p.weights.collect(s, p.job.Weights, grads)
	if p.past != nil && s.err == nil {
		p.past.chosen, p.past.choosing = p.past.choosing, p.past.chosen
	}
}

// callLoss has the examples up to end seeded, unless they are already.
func (p *plan) callLoss(s *session, end int) {
	first, piece := p.seeded, 32
	if p.job.Loss == nil || first >= end {
		return
	}
	if p.job.Texts != nil {
		piece = end
	}
	s.wait()
	s.outside(func() {
		parallel.For(ceil.Div(end-first, piece), func(i int) { p.job.Loss(first+i*piece, min(piece, end-first-i*piece)) })
		p.seeded = end
	})
}

// startGradients gives the buffer that the weights' gradients are added to, if any.
func (p *plan) startGradients(s *session) ptr {
	switch {
	case p.job.Weights == nil:
		return null
	case len(p.job.Weights) > 0:
		return s.zeros(p.weights.size)
	}
	s.combine(p.gradientRoom(s), p.weights.size, term{}, term{}, term{}, 0)
	return p.grads
}
