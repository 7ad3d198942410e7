// Package cpu runs graphs on the processor.
//
// A job is cut into shards of a few examples. One thread takes a shard through
// the whole network, forwards and back, in buffers that stay in its own cache.
// A job too small to shard has each layer split between the threads instead.
//
// An example's activations do not depend on the examples beside it (unless the
// job is Alike), and gradients are summed in an order fixed by the job's size,
// so no result depends on the number of threads.
package cpu

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

var chosen atomic.Int32

func init() { chosen.Store(int32(kernel.Best())) }

// Kernels is the instruction set in use: the best available, unless changed.
func Kernels() kernel.Set { return kernel.Set(chosen.Load()) }

// SetKernels picks the instruction set for later products and new engines.
func SetKernels(set kernel.Set) error {
	if !set.Available() {
		return fmt.Errorf("this machine cannot run %s kernels", set)
	}
	chosen.Store(int32(set))
	return nil
}

// formatFor is that of products that may be in bfloat16. Without the instruction for those, they are in float32.
func formatFor(set kernel.Set, bfloat16 bool) kernel.Format {
	if bfloat16 && set.MultipliesHalves() {
		return kernel.BothBFloat16
	}
	return kernel.Float32
}

const (
	forwardShard  = 32
	backwardShard = 16
	// waveSize is how many examples' weight gradients are held before summing.
	waveSize = 512
	// maxPrograms bounds the plans that an engine remembers.
	maxPrograms = 64
)

// Engine is the CPU back end for one graph.
type Engine struct {
	graph *graph.Graph
	set   kernel.Set
	// parent, if set, packs the weights that its own graph has.
	parent *Engine
	// heavy says that its convolutions' weights are too many for each of many small shards to fetch, and to keep sums for.
	heavy bool

	mu       sync.Mutex // held to look up, build or repack, never to run
	programs map[string]*program
	packs    map[packKey]*pack
	panels   map[panelsKey]*panels
}

// New makes an engine that uses the current instruction set.
func New(g *graph.Graph) *Engine {
	weights := 0
	for _, n := range g.Nodes {
		if (n.Kind == graph.Conv || n.Kind == graph.WideConv) && n.Owner == nil {
			weights += n.Weight.Len()
		}
	}
	return &Engine{graph: g, set: Kernels(), heavy: weights > 8<<20, programs: map[string]*program{}, packs: map[packKey]*pack{}, panels: map[panelsKey]*panels{}}
}

// Derive is New for a graph that was derived from that of parent, which may be nil.
func Derive(parent *Engine, g *graph.Graph) *Engine {
	e := New(g)
	if parent != nil {
		e.parent, e.set = parent, parent.set
	}
	return e
}

// Claims implements graph.Backend.
func (e *Engine) Claims(n *graph.Node) bool { return n.Kind != graph.General }

// Run implements graph.Backend.
func (e *Engine) Run(ctx context.Context, job *graph.Job) error {
	if job.Texts != nil {
		return e.runTexts(ctx, job)
	}
	if job.Weights == nil {
		return e.runPlain(ctx, job)
	}
	p, err := e.prepare(job, job.N)
	if err != nil {
		return err
	}
	t := p.tallies.Get().(*tally)
	defer p.tallies.Put(t)
	for _, w := range job.Weights {
		clear(w)
	}
	for first := 0; first < job.N; first += waveSize {
		n := min(waveSize, job.N-first)
		t.resize(p, n)
		if err := p.runShards(ctx, job, t, first, n); err != nil {
			return err
		}
		t.addTo(p, job.Weights, n)
	}
	return nil
}

// runPlain runs a job without weight gradients. If a small one would leave most
// threads idle while its last examples finish, they share those instead.
func (e *Engine) runPlain(ctx context.Context, job *graph.Job) error {
	first, last := 0, job.N%parallel.Threads()
	if job.Alike || job.N > 8*parallel.Threads() || 2*last > parallel.Threads() {
		last = 0
	}
	for _, n := range [...]int{job.N - last, last} {
		if n == 0 {
			continue
		}
		p, err := e.prepare(job, n)
		if err == nil {
			err = p.runShards(ctx, job, nil, first, n)
		}
		if err != nil {
			return err
		}
		first += n
	}
	return nil
}

// shardSize depends on the thread count only where the result cannot.
func (e *Engine) shardSize(job *graph.Job, n int) int {
	switch {
	case job.Weights != nil && e.heavy:
		return min(backwardShard, ceil.Div(n, 4))
	case job.Weights != nil:
		// Small shards fetch the weights too often, and few shards leave cores idle.
		return min(backwardShard, max(ceil.Div(n, 16), min(8, ceil.Div(n, 8)), min(4, ceil.Div(n, 2))))
	case job.Alike:
		return min(forwardShard, ceil.Div(n, 2))
	case 2*n <= parallel.Threads():
		return n
	}
	most := forwardShard
	if job.Loss != nil {
		most = backwardShard
	}
	return ceil.Div(n, ceil.To(ceil.Div(n, most), parallel.Threads()))
}

// prepare finds or compiles the program for n of the job's examples, and packs
// the weights it reads.
func (e *Engine) prepare(job *graph.Job, n int) (*program, error) {
	want := request{shard: e.shardSize(job, n), alike: job.Alike, loss: job.Loss != nil, weights: job.Weights != nil}
	want.format = formatFor(e.set, e.graph.BFloat16)
	want.flags = make([]graph.Flags, len(job.Sites))
	for id := range job.Sites {
		want.flags[id] = job.Sites[id].Flags()
	}
	key := want.key()

	e.mu.Lock()
	defer e.mu.Unlock()
	p := e.programs[key]
	if p == nil {
		var err error
		if p, err = e.compile(want); err != nil {
			return nil, err
		}
		if len(e.programs) == maxPrograms {
			clear(e.programs)
		}
		e.programs[key] = p
	}
	e.repack(p.packs)
	return p, nil
}

func (p *program) runShards(ctx context.Context, job *graph.Job, t *tally, first, n int) error {
	shards := ceil.Div(n, p.shard)
	parallel.For(shards, func(i int) {
		if ctx.Err() != nil {
			return
		}
		s := p.shards.Get().(*shard)
		s.job, s.tally, s.index = job, t, i
		s.first, s.n = first+i*p.shard, min(p.shard, n-i*p.shard)
		s.run(shards == 1 && !p.alike)
		s.job, s.tally = nil, nil
		p.shards.Put(s)
	})
	return ctx.Err()
}
