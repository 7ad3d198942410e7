//go:build gpu

package cuda

import (
	"fmt"

	"loupe/internal/ceil"
	"loupe/nn/graph"
)

// inPatches reports whether a sweep suits the kernels that stage patches of a map, and read each for nine taps.
func inPatches(kind graph.Kind, w sweep) bool {
	return kind == graph.Conv && w.from.C%8 == 0 && w.to.C%4 == 0 && min(w.to.H, w.to.W) > 4
}

// patches counts those of 8 columns and so many rows.
func (c *chunk) patches(s graph.Shape, rows int) int {
	return c.n * ceil.Div(s.H, rows) * ceil.Div(s.W, 8)
}

// tiling is a warp's output channels and rows, and a block's warps: so many teams, each with other channels, in each slot for a patch.
type tiling struct{ channels, rows, teams, slots int }

// tilingOf is the largest that leaves every processor enough warps. The largest of all leaves
// room for few blocks to hide each other's loads, so it needs a long sum.
func (c *chunk) tilingOf(ins int, to graph.Shape) tiling {
	tilings := []tiling{{channels: 16, rows: 8}, {channels: 16, rows: 16}, {channels: 32, rows: 8}}
	if c.tf32 && ins >= 64 {
		tilings = append(tilings, tiling{channels: 32, rows: 16})
	}
	t := tiling{channels: 16, rows: 4}
	for _, larger := range tilings {
		snug := ceil.To(to.C, larger.channels) == ceil.To(to.C, 16) && ceil.To(to.H, larger.rows) == ceil.To(to.H, 8)
		if snug && c.patches(to, larger.rows)*ceil.Div(to.C, larger.channels) >= 7*c.processors {
			t = larger
		}
	}
	t.teams = share(ceil.Div(to.C, t.channels), 2)
	t.slots = 4 / t.teams
	return t
}

func (c *chunk) slidePatches(w sweep, o convolution) {
	t := c.tilingOf(w.from.C, w.to)
	stage := t.teams*9*t.channels/16*c.stagedFragment() + t.slots*(t.rows+2)*80
	g := grid{x: ceil.Div(c.patches(w.to, t.rows), t.slots) * ceil.Div(w.to.C, t.channels) / t.teams, threads: 32 * t.teams * t.slots, shared: 2 * stage}
	name := c.inPrecision(fmt.Sprintf("conv_%dx%d", t.channels, t.rows))
	c.launch(name, g, append(o.args(), c.n, w.to.H, w.to.W, w.from.C, w.to.C, t.teams)...)
}

// patchWeights is convWeights in patches. A warp has 16 input and 16 output channels.
func (c *chunk) patchWeights(s graph.Step, grad ptr) {
	const grads, inputs, results = 64 * 20, 100 * 20, 19 * 128 // floats of a warp
	from, outs := s.In.Shape, s.Out.Shape.C
	inGroups, outGroups := ceil.Div(from.C, 16), ceil.Div(outs, 16)
	inTeams, outTeams := share(inGroups, 2), share(outGroups, 4)
	planes := 2 * (outTeams*grads + inTeams*inputs)
	// Two blocks share a processor if its registers, which hold so many warps, and its shared memory allow.
	teams, warps := inTeams*outTeams, 8<<bit(c.tf32)
	most := min(warps/teams, c.shared/4/planes)
	slots := max(1, most/2)
	g := grid{x: inGroups * outGroups / teams, threads: 32 * teams * slots, shared: slots * max(planes, teams*results)}
	g.y = evenly(ceil.Div(c.patches(from, 8), slots), min(2, most)*c.processors/g.x)
	c.sumParts(s.Layer, g.y, func(partial ptr) {
		c.launch(c.inPrecision("conv_weights"), g, partial, c.value(s.In), grad, s.Rectify, c.n, from.H, from.W, from.C, outs, inTeams, outTeams)
	})
}
