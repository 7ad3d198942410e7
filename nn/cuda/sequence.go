//go:build gpu

package cuda

import (
	"fmt"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// schedule plans a sequence job, with a step for each node.
func (p *plan) schedule() error {
	nodes, flows, err := p.graph.Schedule(p.job)
	p.backward = p.backward || p.job.Loss != nil
	if p.backward {
		p.flows = flows
	}
	p.steps = make([]graph.Step, len(nodes))
	for i, n := range nodes {
		s := graph.Step{Kind: graph.Input, Out: n}
		if p.flags[n.ID]&graph.Given == 0 {
			s.Kind, s.In, s.Layer = n.Kind, n.In[0], n
			if len(n.In) > 1 {
				s.Skip = n.In[1]
			}
		}
		if s.Kind == graph.Mix && p.flows[n.ID] && s.In.Kind == graph.Softmax && p.flags[s.In.ID]&graph.Given == 0 {
			p.flows[s.In.ID], p.flows[s.In.In[0].ID] = true, true // so that the queries and keys last
		}
		p.steps[i] = s
	}
	return err
}

// countRounders needs the weights to be on the device.
func (p *plan) countRounders() {
	p.rounders = make([]int, len(p.flags))
	for _, s := range p.steps {
		if s.Kind != graph.Dense {
			continue
		} else if l, packed := p.weights.packedLayer(s.Out.Weight); packed && !l.exact {
			p.rounders[s.In.ID]++
		}
	}
}

// fill gives a new buffer from a kernel with a thread for each value.
func (s *session) fill(kernel string, count int, args ...any) ptr {
	out := s.alloc(count)
	s.launch(kernel, each(count), append([]any{out, count}, args...)...)
	return out
}

// byRows gives a new buffer from a kernel with a block for each row.
func (s *session) byRows(kernel string, count, rows int, args ...any) ptr {
	out := s.alloc(count)
	s.launch(kernel, grid{x: rows, shared: threads}, append([]any{out}, args...)...)
	return out
}

// activated gives a new buffer of f(x) by, where by may be null.
func (s *session) activated(f activation, x, by ptr, rows, width int) ptr {
	out := s.newRows(rows, width, false)
	s.activate(out, rows, width, f, rowsAt(x, width), rowsAt(by, width))
	return out.at
}

func (s *session) multiply(x, y ptr, count, width int) ptr {
	return s.activated(activation{kind: identity}, x, y, count/width, width)
}

// asIDs gives rows as lookup takes them.
func asIDs(rows []int) []float32 {
	ids := make([]float32, len(rows))
	for i, row := range rows {
		ids[i] = float32(row)
	}
	return ids
}

// computeTokens does one step by itself. Those that only rearrange a value wait for a reader.
func (c *chunk) computeTokens(s graph.Step) {
	n, in := s.Out, s.In
	switch {
	case s.Kind == graph.Input:
		c.values[n.ID] = c.givenTokens(n)
	case s.Kind == graph.Copy || s.Kind == graph.Pick && (c.texts.Picked == nil || len(c.texts.Picked) == c.n):
		if c.changed(n) {
			c.refer(n, in, c.viewOf(in))
		} else {
			c.refer(n, in, c.deferred[in.ID])
		}
	case s.Kind == graph.Part && (n.Offset|n.Stride|n.Shape.C|in.Shape.Len())%viewAlignment == 0:
		part := c.rowsOf(in).from(n.Offset)
		part.head = n.Stride
		c.refer(n, in, deferred{view: part})
	case s.Kind == graph.Rotate:
		if c.viewOf(in).turns.at != null {
			c.value(in)
		}
		turned := c.viewOf(in)
		turned.turns = c.turnsOf(n)
		c.refer(n, in, turned)
	case s.Kind == graph.Dense:
		x := c.rowsOf(in)
		c.apply(c.output(n, false), c.weights.layerOf(n.Weight, n.Bias, n.InByOut, false), x, c.rows(n))
	case s.Kind == graph.Add:
		x, y := c.value(in), c.value(s.Skip)
		c.combine(c.output(n, false).at, c.size(n), term{1, x}, term{1, y}, term{}, 0)
	default:
		c.values[n.ID] = c.plainStep(n)
	}
}

func (c *chunk) givenTokens(n *graph.Node) ptr {
	given := c.window(graph.Given, n)
	switch {
	case c.past != nil && c.job.Texts.Past.Follows && n == c.graph.Inputs[0]:
		return c.past.chosen.plus(c.firstText)
	case c.changed(n):
		return c.copyIn(given)
	case given.Device() == nil:
		return constant(c.session, given.Floats())
	case c.address(given)%16 == 0:
		return c.address(given)
	}
	return c.copyIn(given)
}

func (c *chunk) plainStep(n *graph.Node) ptr {
	if n.Paired() || n.Kind == graph.Mix {
		return c.patternStep(n)
	}
	size, width, in, last := c.size(n), n.Shape.Len(), n.In[0], n.In[len(n.In)-1]
	x, y := c.value(in), c.value(last)
	switch n.Kind {
	case graph.Pick:
		return c.fill("lookup", size, rowsAt(x, width), c.rows(in), width, constant(c.session, asIDs(c.texts.Picked)), float32(1))
	case graph.Mul:
		return c.multiply(x, y, size, width)
	case graph.Lookup:
		table := c.weights.layerOf(n.Weight, nil, false, false)
		return c.fill("lookup", size, table.weights, table.outs, width, x, n.Factor)
	case graph.Part:
		return c.fill("part", size, x, in.Shape.Len(), width/n.Shape.C, n.Shape.C, n.Offset, n.Stride, false)
	case graph.Deviation:
		return c.byRows("deviation", size, size, x, c.size(in)/size, n.Centred, n.Epsilon, null)
	case graph.Normalise:
		return c.byRows("normalise", size, c.size(last), x, size/c.size(last), n.Centred, y)
	case graph.Gain:
		return c.fill("gain", size, x, n.Weight.Len(), c.weights.of(n.Weight), n.Factor, c.weights.of(n.Bias))
	case graph.Affine:
		return c.fill("affine", size, x, n.Factor, float32(n.Offset))
	case graph.Route:
		return c.route(n, null)
	case graph.Mixture:
		return c.mixture(n)
	}
	c.fail(fmt.Errorf("op %d has no CUDA kernel: use --device cpu", n.Kind))
	return null
}

// visitTokens does what only a sequence job asks at a site, after its edits.
func (c *chunk) visitTokens(n *graph.Node) {
	use, value := &c.job.Sites[n.ID], c.values[n.ID]
	if use.Device.Hook != nil {
		c.rewrite(value, c.size(n), use.Device.Hook)
	} else if use.Hook != nil {
		x := tensor.AllocDirty(c.size(n))
		c.download(x, value)
		c.wait()
		c.outside(func() { c.fail(use.Hook(x)) })
		c.write(value, whole(tensor.BytesOf(x)))
	}
	if n.Paired() && c.changed(n) {
		c.launch("trim", each(c.size(n)), value, c.size(n), c.ends(), n.Shape.W, c.texts.Keys)
	}
	if c.texts.Remembers(n) {
		c.remember(n)
	}
	if c.job.Texts.Chooses(c.graph, n) {
		c.choose(n)
	}
}
