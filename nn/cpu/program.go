package cpu

import (
	"cmp"
	"slices"
	"sync"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// request is all that a program depends on.
type request struct {
	flags                []graph.Flags
	shard                int
	alike, loss, weights bool
	// format is that of the products that have a choice.
	format kernel.Format
}

func (r *request) key() string {
	key := make([]byte, 0, 256)
	for _, f := range r.flags {
		key = append(key, byte(f))
	}
	for _, set := range [...]bool{r.alike, r.loss, r.weights} {
		key = append(key, 0)
		if set {
			key[len(key)-1] = 1
		}
	}
	return string(append(key, byte(r.format), byte(r.shard), byte(r.shard>>8)))
}

// split is how the threads may share one instruction.
type split int

const (
	unsplit split = iota
	byRows
	byChannels
)

// instruction computes a region of out.
type instruction struct {
	run   func(w *worker, r region)
	out   *value
	reads []*value // nil entries are ignored
	// also is a second result, and over an input that out may overwrite.
	also, over *value
	// group is how many frames one pass takes.
	group int
	split split
	// reach, if set, tells which part of out can change when the given part of
	// the first input does. Other inputs reach only the same part.
	reach func(changed rect) rect
	// cold, if set, is where an instruction that multiplies is told what to fetch meanwhile.
	cold *[]*value
}

// stage is a run of instructions with one group size. A few frames pass through
// all of them while those frames, and the stage's weights, are in cache.
type stage struct {
	group int
	code  []*instruction
}

// program is a compiled plan for one shard.
type program struct {
	request
	set     kernel.Set
	stages  []stage
	values  []*value
	buffers []int // sizes
	packs   []*pack
	// linears and the other layers are those whose weights get a gradient.
	layers  []layerGradient
	linears []*graph.Node

	shards, tallies sync.Pool
}

// compiler builds a program.
type compiler struct {
	*program
	engine *Engine
	// forward and backward hold each node's value and its gradient so far, and
	// saved what else its backward pass reads: a pool's choices, or a convolution's padded input.
	forward, backward, saved []*value
	// unedited holds what a node's curved edits were given.
	unedited []*value
	// sums are buffers for weight gradients that layers can take turns with, by size.
	sums map[int]int
}

func (e *Engine) compile(want request) (*program, error) {
	steps, err := e.graph.Plan(want.flags)
	if err != nil {
		return nil, err
	}
	n := len(e.graph.Nodes)
	p := &program{request: want, set: e.set}
	c := compiler{p, e, make([]*value, n), make([]*value, n), make([]*value, n), make([]*value, n), map[int]int{}}
	flows := e.graph.Flows(steps, want.flags, want.weights)
	for _, s := range steps {
		c.compileForward(s, steps, flows)
	}
	if want.loss {
		c.emit(&instruction{group: p.shard, run: func(w *worker, _ region) { w.job.Loss(w.first, w.n) }})
	}
	for _, s := range slices.Backward(steps) {
		if flows[s.Out.ID] {
			c.compileBackward(s, flows)
		}
	}
	c.allocate()
	c.planFetches()
	p.shards.New = func() any { return newShard(p) }
	p.tallies.New = func() any { return new(tally) }
	return p, nil
}

func (c *compiler) newValue(shape graph.Shape) *value {
	return c.valueOf(layoutOf(shape, padded(shape.C)))
}

func (c *compiler) valueOf(l layout) *value {
	v := &value{layout: l, id: len(c.values)}
	c.values = append(c.values, v)
	return v
}

// groupFor gives each pass about 64 Winograd tiles, or one frame if it may need
// only part of that.
func (c *compiler) groupFor(v *value) int {
	if c.alike && v.h*v.w >= 256 {
		return 1
	}
	pixels := 1024
	if !c.weights && v.pixel == 2*kernel.Align { // with half as many, a stage's maps and weights all stay in L2
		pixels /= 2
	}
	return min(c.shard, cmp.Or(v.group, max(1, pixels/(v.h*v.w))))
}

// emit appends an instruction, and returns its result.
func (c *compiler) emit(in *instruction) *value {
	if in.group == 0 {
		in.group = c.groupFor(in.out)
	}
	if len(c.stages) == 0 || c.stages[len(c.stages)-1].group != in.group {
		c.stages = append(c.stages, stage{group: in.group})
	}
	last := &c.stages[len(c.stages)-1]
	last.code = append(last.code, in)
	return in.out
}

func (c *compiler) newBuffer(size int) int {
	c.buffers = append(c.buffers, size)
	return len(c.buffers) - 1
}

// allocate gives each value a buffer, reusing those of dead values. Only equal
// layouts share, so padding stays zero.
func (c *compiler) allocate() {
	type span struct {
		first, last *instruction
		stage       int
	}
	spans := map[*value]*span{}
	touched := func(in *instruction) []*value {
		return slices.DeleteFunc(append([]*value{in.out, in.also}, in.reads...), func(v *value) bool { return v == nil })
	}
	for i, s := range c.stages {
		for _, in := range s.code {
			for _, v := range touched(in) {
				if spans[v] == nil {
					spans[v] = &span{first: in, stage: i}
				}
				spans[v].last, v.local = in, spans[v].stage == i
			}
		}
	}

	type kind struct {
		layout
		frames int
		local  bool
	}
	kindOf := func(v *value) kind {
		if v.local {
			return kind{v.layout, c.stages[spans[v].stage].group, true}
		}
		return kind{v.layout, c.shard, false}
	}
	free := map[kind][]int{}
	for i, s := range c.stages {
		for _, in := range s.code {
			release := func(v *value) {
				// An incremental stage reads what it wrote for the last frame.
				if spans[v].last == in && (i > 0 || !c.alike) {
					spans[v].last = nil
					free[kindOf(v)] = append(free[kindOf(v)], v.buffer)
				}
			}
			if in.over != nil && in.over != in.reads[0] {
				release(in.over)
			}
			for _, v := range touched(in) {
				if spans[v].first != in {
					continue
				}
				spans[v].first = nil
				if k := kindOf(v); len(free[k]) > 0 {
					v.buffer, free[k] = free[k][len(free[k])-1], free[k][:len(free[k])-1]
				} else {
					v.buffer = c.newBuffer((k.frames + v.extraFrames) * v.frame)
				}
			}
			for _, v := range touched(in) {
				release(v)
			}
		}
	}
}

func (p *program) newBuffers() [][]float32 {
	total := 0
	for _, size := range p.buffers {
		total += padded(size) + kernel.Align
	}
	rest, buffers := tensor.Alloc(total), make([][]float32, len(p.buffers))
	for i, size := range p.buffers {
		buffers[i], rest = rest[:size:size], rest[padded(size)+kernel.Align:]
	}
	return buffers
}
