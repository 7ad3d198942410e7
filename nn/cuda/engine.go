//go:build gpu

package cuda

import (
	"context"
	"errors"
	"slices"

	"loupe/nn/cpu"
	"loupe/nn/graph"
)

// Engine is the CUDA back end for one graph. It takes the device's memory when
// it first runs, and gives that back once it is garbage.
type Engine struct {
	device  *Device
	graph   *graph.Graph
	weights weights
	// grads has the gradients of the last job that left them on the device.
	grads ptr
}

// NewBackend makes an engine.
func (d *Device) NewBackend(g *graph.Graph) graph.Backend {
	return &Engine{device: d, graph: g, weights: layOut(g)}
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
}

// Run implements graph.Backend.
func (e *Engine) Run(ctx context.Context, job *graph.Job) (err error) {
	p := &plan{Engine: e, job: job, readers: make([]int, len(job.Sites)), flows: make([]bool, len(job.Sites))}
	for id := range job.Sites {
		p.flags = append(p.flags, job.Sites[id].Flags())
		p.backward = p.backward || p.flags[id]&graph.Seeded != 0
	}
	if job.Texts != nil {
		err = p.schedule()
	} else if p.steps, err = e.graph.Plan(p.flags); p.backward {
		p.flows = e.graph.Flows(p.steps, p.flags, job.Weights != nil)
	}
	if err != nil {
		return err
	}
	floats := 1
	for _, s := range p.steps {
		floats += s.Out.Shape.Len()
		for _, in := range inputs(s) {
			p.readers[in.ID]++
		}
	}
	if job.Texts != nil {
		return e.device.do(func(s *session) { p.run(ctx, s, job.N) })
	}
	size := max(1, min(job.N, chunkExamples, chunkFloats/floats))
	for {
		err := e.device.do(func(s *session) { p.run(ctx, s, size) })
		if size == 1 || !errors.As(err, new(shortage)) {
			return err
		}
		size = ceilDiv(size, 2)
	}
}

func inputs(s graph.Step) []*graph.Node {
	return slices.DeleteFunc([]*graph.Node{s.In, s.Skip}, func(n *graph.Node) bool { return n == nil })
}

// run does the whole job in chunks of the given size. It may be tried again.
func (p *plan) run(ctx context.Context, s *session, size int) {
	p.refresh(s)
	grads := p.startGradients(s)
	for first := 0; first < p.job.N && s.err == nil; first += size {
		if first > 0 {
			s.flush()
		}
		if first > 0 && first%(4*size) == 0 {
			s.wait() // or an interrupt would find minutes of work on the stream
		}
		c := p.newChunk(ctx, s, first, min(size, p.job.N-first), grads)
		if c.forward(); p.backward {
			c.callLoss()
			c.back()
		}
		c.extendPast()
		s.freeAll(grads)
	}
	p.weights.collect(s, p.job.Weights, grads)
}

// startGradients gives the buffer that the weights' gradients are added to, if any.
func (p *plan) startGradients(s *session) ptr {
	switch {
	case p.job.Weights == nil:
		return null
	case len(p.job.Weights) > 0:
		return s.zeros(p.weights.size)
	case p.grads == null:
		p.grads = s.alloc(p.weights.size)
		bequeath(s, p.Engine, p.grads)
	}
	s.combine(p.grads, p.weights.size, term{}, term{}, term{}, 0)
	return p.grads
}

// chunk is n of a job's examples, from first on, as they go through the device.
type chunk struct {
	*session
	*plan
	first, n    int
	weightGrads ptr
	// By node: its value and gradient, its value before curved edits, and what
	// else its op saves for the backward pass.
	values, gradients, unedited, saved []ptr
	// unread counts the steps that have yet to read each value.
	unread []int

	ctx context.Context
	// sights caches the tables of attention, and remembered holds by node the keys
	// or values that will join the past.
	sights     map[sightKey]ptr
	remembered map[int][]float32
}

func (p *plan) newChunk(ctx context.Context, s *session, first, n int, grads ptr) *chunk {
	byNode := func() []ptr { return make([]ptr, len(p.flags)) }
	return &chunk{s, p, first, n, grads, byNode(), byNode(), byNode(), byNode(), slices.Clone(p.readers),
		ctx, map[sightKey]ptr{}, map[int][]float32{}}
}

// extent is how many examples a node has in the chunk, and the shape of each.
func (c *chunk) extent(n *graph.Node) (int, graph.Shape) {
	if t := c.job.Texts; t != nil {
		return t.Rows(n), t.Shape(n)
	}
	return c.n, n.Shape
}

// size is the floats in the chunk's value of a node.
func (c *chunk) size(n *graph.Node) int {
	rows, shape := c.extent(n)
	return rows * shape.Len()
}

// window is the chunk's part of one of the job's arrays.
func (c *chunk) window(array []float32, n *graph.Node) []float32 {
	return array[c.first*n.Shape.Len():][:c.size(n)]
}

func (c *chunk) callLoss() {
	first, end := max(c.first, c.seeded), c.first+c.n
	if c.job.Loss == nil || first >= end {
		return
	}
	c.wait()
	c.outside(func() {
		piece := 32
		if c.job.Texts != nil {
			piece = c.n
		}
		cpu.Parallel(ceilDiv(end-first, piece), func(i int) { c.job.Loss(first+i*piece, min(piece, end-first-i*piece)) })
		c.seeded = end
	})
}
