//go:build gpu

package cuda

import (
	"math/bits"

	"loupe/internal/ceil"
	"loupe/nn/graph"
)

// These are RUN and CHUNK in kernels/conv.cu, and the most threads of its blocks.
const run, stagedChannels, convThreads = 8, 8, 512

// stage is Stage in kernels/conv.cu.
type stage struct {
	rectify                        bool
	weights, bias, mask, skip, out ptr
}

// tiling cuts maps into the parts that blocks work on.
type tiling struct {
	frames, rows, cols int
	// A thread has channels output channels, and a block groups times as many.
	channels, groups int
	// tensor asks for tensor cores, on which a warp is 8 runs by 4 groups.
	tensor bool
}

func (t tiling) runs() int { return t.frames * t.rows * t.cols / run }
func (t tiling) slab() int { return t.channels * t.groups }

func (t tiling) threads() int {
	if t.tensor {
		return ceil.To(t.runs(), 8) * t.groups
	}
	return t.runs() * t.groups
}

func (t tiling) tiles(n int, s graph.Shape) int {
	return ceil.Div(n, t.frames) * ceil.Div(s.H, t.rows) * ceil.Div(s.W, t.cols)
}

// shared is the floats of shared memory for a block that stages so many planes.
func (t tiling) shared(planes int) int {
	return stagedChannels*9*t.slab() + ceil.To(planes, 4)*t.frames*(t.rows+2)*(t.cols+4)
}

// tileOf is the largest tile of at most the given number of runs.
func tileOf(n int, s graph.Shape, runs int) tiling {
	t := tiling{frames: 1, cols: min(ceil.To(s.W, run), 32)}
	t.rows = min(s.H, 32, runs*run/t.cols)
	t.frames = min(n, 8, runs/t.runs())
	return t
}

// halved is t with half the frames, or else half the rows.
func (t tiling) halved() tiling {
	if t.frames > 1 {
		t.frames /= 2
	} else {
		t.rows = ceil.Div(t.rows, 2)
	}
	return t
}

// blockShared is the floats of shared memory with which two blocks fit on a processor.
func (c *chunk) blockShared() int { return min(c.shared, 100<<10) / 4 }

// perThread is 8 output channels if that leaves the device enough threads, or else 4.
func (c *chunk) perThread(s graph.Shape, outs int) int {
	if outs > 4 && (outs > 16 || !c.tf32) && c.n*s.H*ceil.Div(s.W, run)*ceil.Div(outs, 8) >= c.processors*threads {
		return 8
	}
	return 4
}

// groupsFor is the threads that cover a pixel's output channels.
func (c *chunk) groupsFor(outs, channels int) int {
	if c.tf32 {
		return ceil.To(ceil.Div(outs, channels), 4)
	}
	return ceil.Div(outs, channels)
}

func (c *chunk) convolve(in ptr, s graph.Shape, outs int, only stage) {
	channels := c.perThread(s, outs)
	groups := min(c.groupsFor(outs, channels), 8)
	t := tileOf(c.n, s, threads/groups)
	t.channels, t.groups, t.tensor = channels, groups, c.tf32
	for t.shared(stagedChannels) > c.blockShared() || t.threads() > 64 && t.tiles(c.n, s)*ceil.Div(outs, t.slab()) < 2*c.processors {
		t = t.halved()
	}
	c.launchConv(t, t.shared(min(s.C, stagedChannels)), in, s, outs, only, stage{})
}

func (c *chunk) launchConv(t tiling, shared int, in ptr, s graph.Shape, outs int, a, b stage) {
	name := [...]string{"conv4", "conv8", "conv4_tf32", "conv8_tf32"}[t.channels/8+2*bit(t.tensor)]
	c.launch(name, grid{x: t.tiles(c.n, s), y: ceil.Div(outs, t.slab()), threads: t.threads(), shared: shared},
		in, s.C, outs, c.n, s.H, s.W, t.frames, t.rows, t.cols, t.groups,
		a.rectify, a.weights, a.bias, a.mask, a.skip, a.out, b.rectify, b.weights, b.bias, b.mask, b.skip, b.out)
}

func (c *chunk) forwardStage(s graph.Step, out ptr) stage {
	return stage{rectify: s.Rectify, weights: c.weights.packs.plus(c.weights.packOffsets[s.Layer.Weight.ID][0]),
		bias: c.weights.of(s.Layer.Bias), skip: c.value(s.Skip), out: out}
}

// backStage adds to the gradient that a step's input has so far.
func (c *chunk) backStage(s graph.Step, out ptr) stage {
	back := stage{weights: c.weights.packs.plus(c.weights.packOffsets[s.Layer.Weight.ID][1]), skip: c.gradients[s.In.ID], out: out}
	if s.Rectify {
		back.mask = c.value(s.In)
	}
	return back
}

// unitTiling gives each block whole frames. It fails if one does not fit, or if
// there are so few that most processors would idle.
func (c *chunk) unitTiling(s graph.Shape) (t tiling, ok bool) {
	for channels := c.perThread(s, s.C); channels <= 8 && !ok; channels *= 2 {
		t = tiling{frames: 1, rows: s.H, cols: ceil.To(s.W, run), channels: channels, groups: c.groupsFor(s.C, channels), tensor: c.tf32}
		ok = t.threads() <= convThreads && t.shared(s.C) <= c.blockShared()
	}
	for more := t; ; t = more {
		more.frames *= 2
		if more.threads() > threads || more.shared(s.C) > c.blockShared() || c.n < more.frames*c.processors {
			return t, ok && 2*c.n >= c.processors
		}
	}
}

// isUnit reports whether one launch can do two steps. What lies between them
// may be kept, but not edited.
func (c *chunk) isUnit(a, b graph.Step) bool {
	if a.Kind != graph.Conv || b.Kind != graph.Conv || b.In != a.Out || a.Skip != nil || c.readers[a.Out.ID] != 1 ||
		a.In.Shape != a.Out.Shape || b.Out.Shape != a.Out.Shape || c.flags[a.Out.ID]&graph.Edited != 0 {
		return false
	}
	_, ok := c.unitTiling(a.Out.Shape)
	return ok
}

func (c *chunk) isUnitBack(a, b graph.Step) bool {
	return c.isUnit(a, b) && c.flows[a.In.ID] && c.flags[a.Out.ID]&(graph.Seeded|graph.Derived) == 0
}

func (c *chunk) launchUnit(in ptr, s graph.Shape, a, b stage) {
	t, _ := c.unitTiling(s)
	c.launchConv(t, t.shared(s.C), in, s, s.C, a, b)
}

func (c *chunk) unit(a, b graph.Step) {
	if c.flags[a.Out.ID]&graph.Kept != 0 || c.flows[b.Out.ID] {
		c.values[a.Out.ID] = c.alloc(c.size(a.Out))
	}
	c.values[b.Out.ID] = c.alloc(c.size(b.Out))
	c.launchUnit(c.value(a.In), a.In.Shape, c.forwardStage(a, c.value(a.Out)), c.forwardStage(b, c.value(b.Out)))
}

func (c *chunk) unitBack(a, b graph.Step, grad ptr) {
	between, out := null, c.alloc(c.size(a.In))
	if c.weightGrads != null {
		between = c.alloc(c.size(a.Out))
	}
	c.launchUnit(grad, b.Out.Shape, c.backStage(b, between), c.backStage(a, out))
	c.weightGradient(b, grad)
	c.weightGradient(a, between)
	c.free(between)
	c.replace(a.In, out)
}

func powerOfTwo(n int) int { return 1 << bits.Len(uint(n-1)) }

// convWeights adds to the gradients of a convolution's weight and bias.
func (c *chunk) convWeights(s graph.Step, grad, weight, bias ptr) {
	from, outs := s.In.Shape, s.Out.Shape.C
	inSlab, outSlab := min(max(powerOfTwo(from.C), 4), 32), min(max(powerOfTwo(outs), 8), 64)
	shared := func(t tiling) int {
		return max(8*threads, t.frames*(t.rows*t.cols*outSlab+(t.rows+2)*(t.cols+2)*inSlab))
	}
	slices := threads / (inSlab * outSlab / 8)
	t := tileOf(c.n, from, max(16, 2*slices))
	for shared(t) > c.blockShared() {
		t = t.halved()
	}
	g := grid{y: ceil.Div(from.C, inSlab), z: ceil.Div(outs, outSlab), shared: shared(t)}
	tiles, cols := t.tiles(c.n, from), (9*from.C+1)*outs
	g.x = ceil.Div(tiles, ceil.Div(tiles, max(1, 2*c.processors/(g.y*g.z))))
	partial := c.alloc(g.x * cols)
	c.launch("conv_weights", g, partial, c.value(s.In), grad, s.Rectify, from.C, outs, c.n, from.H, from.W, t.frames, t.rows, t.cols, tiles, inSlab, outSlab)
	c.launch("sum_rows", grid{x: ceil.Div(cols, 32), shared: threads}, weight, bias, partial, g.x, cols, cols-outs, 9)
	c.free(partial)
}
