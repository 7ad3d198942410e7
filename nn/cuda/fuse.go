//go:build gpu

package cuda

import (
	"slices"

	"loupe/internal/ceil"
	"loupe/nn/graph"
)

// This file joins the steps of a sequence job. Each function computes as many of the first steps as it returns.

func (c *chunk) forwardTokens() {
	for steps := c.steps; len(steps) > 0 && c.err == nil; {
		c.fail(c.ctx.Err())
		if c.size(steps[0].Out) == 0 { // none of these texts has a picked token
			steps = steps[1:]
			continue
		}
		done := c.fused(steps)
		if done == 0 {
			c.computeTokens(steps[0])
			done = 1
		}
		for _, s := range steps[:done] {
			if c.observed(s.Out) {
				c.value(s.Out)
			}
			c.visit(s)
		}
		steps = steps[done:]
	}
	c.makeMoves()
}

func (c *chunk) fused(steps []graph.Step) int {
	switch steps[0].Kind {
	case graph.Add:
		return c.addAndNorm(steps)
	case graph.Deviation:
		return c.norm(steps)
	case graph.Dense:
		return c.denseLayers(steps)
	case graph.Activate:
		return c.gate(steps)
	case graph.Scores:
		return c.attend(steps)
	}
	return 0
}

func begins(steps []graph.Step, kinds ...graph.Kind) bool {
	return len(steps) >= len(kinds) && slices.EqualFunc(steps[:len(kinds)], kinds, func(s graph.Step, kind graph.Kind) bool { return s.Kind == kind })
}

// changed reports whether the job rewrites a node's value, and observed whether it does anything there.
func (p *plan) changed(n *graph.Node) bool {
	return p.flags[n.ID]&graph.Edited != 0 || p.job.Sites[n.ID].Hook != nil
}

func (p *plan) observed(n *graph.Node) bool {
	return p.flags[n.ID] != 0 || p.job.Sites[n.ID].Hook != nil
}

// feedsOnly reports whether nothing but the first input of reader has to do with n's value.
func (p *plan) feedsOnly(n, reader *graph.Node) bool {
	return reader.In[0] == n && p.readers[n.ID] == 1 && !p.observed(n) && !n.Remembered
}

// mayRound reports whether a node's value could be held in bfloat16, and onlyRounded whether its readers would round it anyway.
func (p *plan) mayRound(n *graph.Node) bool {
	return !p.observed(n) && !p.flows[n.ID] && n.Shape.C%viewAlignment == 0
}

func (p *plan) onlyRounded(n *graph.Node) bool {
	return p.mayRound(n) && p.readers[n.ID] > 0 && p.rounders[n.ID] == p.readers[n.ID]
}

// isNorm reports whether the steps begin with the three of a norm, of which only the last need have a value.
func (c *chunk) isNorm(steps []graph.Step) bool {
	if !begins(steps, graph.Deviation, graph.Normalise, graph.Gain) {
		return false
	}
	scale, normalised, gain := steps[0].Out, steps[1].Out, steps[2].Out
	return normalised.In[0] == scale.In[0] && normalised.In[1] == scale && scale.Centred == normalised.Centred &&
		c.readers[scale.ID] == 1 && !c.observed(scale) && c.feedsOnly(normalised, gain) && !c.flows[gain.ID]
}

// A thread of the kernel norm holds up to heldQuads, and a block has up to normThreads.
const heldQuads, normThreads = 4, 512

func suitsNorm(s graph.Shape) bool { return s.Flat() && s.C%4 == 0 && s.C <= 4*heldQuads*normThreads }

func (c *chunk) norm(steps []graph.Step) int {
	if !c.isNorm(steps) {
		return 0
	}
	scale, gain := steps[0].Out, steps[2].Out
	x := scale.In[0]
	switch {
	case suitsNorm(x.Shape):
		c.launchNorm(scale, gain, null, c.value(x), view{})
	case !x.Shape.Flat() && !scale.Centred && gain.Bias == nil && scale.Epsilon > 0 && !c.viewOf(x).pending():
		c.refer(gain, x, deferred{view: c.viewOf(x).view, gain: gain})
	default:
		return 0
	}
	return 3
}

// addAndNorm is for a sum, any copies of it, and a norm of the last of those.
func (c *chunk) addAndNorm(steps []graph.Step) int {
	sum, copies := steps[0].Out, 0
	for begins(steps[copies+1:], graph.Copy) && steps[copies+1].In == steps[copies].Out {
		copies++
	}
	norm := steps[copies+1:]
	if !suitsNorm(sum.Shape) || !c.isNorm(norm) || norm[0].In != steps[copies].Out ||
		slices.ContainsFunc(steps[:copies+1], func(s graph.Step) bool { return c.changed(s.Out) }) {
		return 0
	}
	x, y := c.value(sum.In[0]), c.rowsOf(sum.In[1])
	c.launchNorm(norm[0].Out, norm[2].Out, c.output(sum, false).at, x, y)
	for _, s := range steps[1:][:copies] {
		c.refer(s.Out, sum, deferred{})
	}
	return copies + 4
}

func (c *chunk) launchNorm(scale, gain *graph.Node, sum, x ptr, y view) {
	rows, width, held := c.rows(gain), gain.Shape.C, 2
	if rows <= c.processors {
		held = 1
	}
	c.launch("norm", grid{x: rows, threads: min(normThreads, ceil.To(ceil.Div(width, 4*held), 32)), shared: 64}, c.output(gain, c.onlyRounded(gain)),
		sum, x, y, width, scale.Centred, scale.Epsilon, c.weights.of(gain.Weight), gain.Factor, c.weights.of(gain.Bias))
}

// gate is for an activation function, and any product that it is the first factor of.
func (c *chunk) gate(steps []graph.Step) int {
	n, out, done, by := steps[0].Out, steps[0].Out, 1, view{}
	if begins(steps[1:], graph.Mul) && c.feedsOnly(n, steps[1].Out) && !c.flows[steps[1].Out.ID] {
		out, done, by = steps[1].Out, 2, c.rowsOf(steps[1].Skip)
	}
	x := c.rowsOf(n.In[0])
	c.activate(c.output(out, c.onlyRounded(out)), c.rows(n), n.Shape.Len(), activation{kind: n.Activation, cap: n.Cap}, x, by)
	return done
}

// denseLayers is for those of one input whose weights lie end to end, or for one and the GELU after it.
func (c *chunk) denseLayers(steps []graph.Step) int {
	first := steps[0].Out
	l, packed := c.weights.packedLayer(first.Weight)
	if !packed {
		return 0
	}
	x, rows, count := c.rowsOf(first.In[0]), c.rows(first), 1
	joins := func(n *graph.Node) bool { return !c.observed(n) && n.Shape.C%viewAlignment == 0 }
	for ; joins(first) && begins(steps[count:], graph.Dense) && steps[count].In == first.In[0] && joins(steps[count].Out); count++ {
		next, _ := c.weights.packedLayer(steps[count].Out.Weight)
		if !next.follows(l) {
			break
		}
		l.outs += next.outs
	}
	half := !l.exact && !first.Narrow && !slices.ContainsFunc(steps[:count], func(s graph.Step) bool { return !c.mayRound(s.Out) })
	switch {
	case count > 1:
		all, offset := c.newRows(rows, l.outs, half), 0
		c.apply(all, l, x, rows)
		for _, s := range steps[:count] {
			part := all.from(offset)
			part.head, offset = s.Out.Shape.C, offset+s.Out.Shape.Len()
			c.values[s.Out.ID], c.deferred[s.Out.ID] = c.share(all.at), deferred{view: part}
		}
		c.free(all.at)
	case half && begins(steps[1:], graph.Activate) && steps[1].Out.Activation == graph.GELUTanh && c.feedsOnly(first, steps[1].Out):
		l.gelu, count = true, 2
		c.apply(c.output(steps[1].Out, c.onlyRounded(steps[1].Out)), l, x, rows)
	default:
		c.apply(c.output(first, half), l, x, rows)
	}
	return count
}
