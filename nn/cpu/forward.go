package cpu

import (
	"slices"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// compileForward emits one step, and then whatever the job does at its site.
func (c *compiler) compileForward(s graph.Step, steps []graph.Step, flows []bool) {
	var in, skip, out *value
	if s.In != nil {
		in = c.forward[s.In.ID]
	}
	if s.Skip != nil {
		skip = c.forward[s.Skip.ID]
	}
	id, flags := s.Out.ID, c.flags[s.Out.ID]
	switch s.Kind {
	case graph.Input:
		out = c.given(s.Out, steps)
	case graph.Conv:
		out = c.conv(s, in, skip)
	case graph.WideConv:
		out = c.wideConv(s, in)
	case graph.MaxPool, graph.SmallPool:
		out, c.saved[id] = c.pool(s.Out, in, flows[s.In.ID])
	case graph.Average:
		out = c.average(in, s.Out.Shape)
	case graph.BatchNorm:
		out = c.batchNorm(kernel.MulAdd, s.Layer, in)
	case graph.ReLU:
		out = c.lanes(kernel.ReLU, in, nil, nil)
	case graph.Add:
		out = c.lanes(kernel.Add, in, skip, nil)
	case graph.Flatten:
		out = c.flatten(in, s.Out.Shape)
	case graph.Linear:
		out = c.linear(in, nil, s.Out.Shape, c.pack(s.Layer, denseForward))
	}
	c.forward[id] = out
	if flags&graph.Edited != 0 {
		c.edit(out, id, flows[id])
	}
	if flags&graph.Kept != 0 {
		c.store(out, func(j *graph.Job) []float32 { return j.Sites[id].Keep })
	}
}

// given loads a node's value. An image that only convolutions read stays thin.
func (c *compiler) given(n *graph.Node, steps []graph.Step) *value {
	pixel := padded(n.Shape.C)
	if (n.Kind == graph.Input || n.Kind == graph.General) && !n.Shape.Flat() && n.Shape.C <= 4 && !slices.ContainsFunc(steps, func(s graph.Step) bool {
		return s.Skip == n || s.In == n && (s.Kind != graph.Conv && s.Kind != graph.WideConv || s.Rectify)
	}) {
		pixel = n.Shape.C
	}
	out := c.valueOf(layoutOf(n.Shape, pixel))
	if c.flags[n.ID]&graph.Drawn != 0 {
		return c.draw(out, n.ID)
	}
	return c.load(out, func(j *graph.Job) []float32 { return j.Sites[n.ID].Given })
}

// lanes emits a kernel on single lanes, with its operands x1 to x3.
func (c *compiler) lanes(op kernel.Op, x1, x2, x3 *value) *value {
	out := c.newValue(x1.Shape)
	out.group = x1.group
	return c.emit(&instruction{out: out, reads: []*value{x1, x2, x3}, over: x2, reach: func(r rect) rect { return r },
		run: func(w *worker, r region) {
			w.set.Run(op, &kernel.Call{N: [3]int{r.n, r.y1 - r.y0, 1}, Width: (r.x1 - r.x0) * out.pixel,
				X: [4]kernel.Operand{w.lines(out, r), w.lines(x1, r), w.lines(x2, r), w.lines(x3, r)}})
		}})
}
