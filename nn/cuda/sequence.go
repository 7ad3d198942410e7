//go:build gpu

package cuda

import (
	"fmt"
	"maps"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// schedule plans a sequence job, with a step for each node.
func (p *plan) schedule() error {
	nodes, flows, err := p.graph.Schedule(p.job)
	if p.backward = p.backward || p.job.Loss != nil; p.backward {
		p.flows = flows
	}
	for _, n := range nodes {
		s := graph.Step{Kind: graph.Input, Out: n}
		if p.flags[n.ID]&graph.Given == 0 {
			s.Kind, s.In, s.Layer = n.Kind, n.In[0], n
			if len(n.In) > 1 {
				s.Skip = n.In[1]
			}
		}
		p.steps = append(p.steps, s)
	}
	return err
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

// dense is the weight of a Dense node, as a matrix from inputs to outputs.
func (c *chunk) dense(all ptr, n *graph.Node) matrix {
	at, ins, outs := c.weights.part(all, n.Weight), n.In[0].Shape.Len(), n.Shape.Len()
	if n.InByOut {
		return matrixAt(at, ins, outs)
	}
	return matrixAt(at, outs, ins).t()
}

// picked is the rows that a Pick keeps, as lookup takes them.
func (c *chunk) picked() (rows []float32) {
	for _, row := range c.texts.Picked {
		rows = append(rows, float32(row))
	}
	return rows
}

func (c *chunk) rotate(n *graph.Node, x ptr, sign float32) ptr {
	frequencies := upload(c.session, n.Frequencies)
	defer c.free(frequencies)
	return c.fill("rotate", c.size(n), x, n.Shape.Len(), n.Shape.C, c.value(n.In[1]), frequencies, len(n.Frequencies), sign)
}

func (c *chunk) computeTokens(n *graph.Node) ptr {
	_, rows, shape := c.extent(n)
	size, width, in, last := c.size(n), shape.Len(), n.In[0], n.In[len(n.In)-1]
	x, y := c.value(in), c.value(last)
	switch n.Kind {
	case graph.Copy, graph.Pick:
		if n.Kind == graph.Pick && c.texts.Picked != nil {
			ids := upload(c.session, c.picked())
			defer c.free(ids)
			return c.fill("lookup", size, x, c.size(in)/width, width, ids, float32(1))
		}
		if use := &c.job.Sites[n.ID]; len(use.Edits) == 0 && use.Hook == nil {
			return c.share(x)
		}
		return c.copyOf(x, size)
	case graph.Mul:
		return c.multiply(x, y, size, width)
	case graph.Lookup:
		return c.fill("lookup", size, c.weights.of(n.Weight), len(n.Weight.Data)/width, width, x, n.Factor)
	case graph.Dense:
		out := c.alloc(size)
		c.product(matrixAt(out, rows, width), 1, matrixAt(x, rows, in.Shape.Len()), c.dense(c.weights.at, n), term{}, c.weights.of(n.Bias))
		return out
	case graph.Part:
		return c.fill("part", size, x, in.Shape.Len(), width/shape.C, shape.C, n.Offset, n.Stride, false)
	case graph.Deviation:
		return c.byRows("deviation", size, size, x, c.size(in)/size, n.Centred, n.Epsilon, null)
	case graph.Normalise:
		return c.byRows("normalise", size, c.size(last), x, size/c.size(last), n.Centred, y)
	case graph.Gain:
		return c.fill("gain", size, x, len(n.Weight.Data), c.weights.of(n.Weight), n.Factor, c.weights.of(n.Bias))
	case graph.Activate:
		return c.activated(activation{n.Activation, n.Cap, false}, x, null, rows, width)
	case graph.Rotate:
		return c.rotate(n, x, 1)
	case graph.Scores, graph.Softmax, graph.Mix:
		return c.attend(n)
	}
	c.fail(fmt.Errorf("op %d has no CUDA kernel: use --device cpu", n.Kind))
	return null
}

// visitTokens does what only a sequence job asks at a site, after its edits.
func (c *chunk) visitTokens(n *graph.Node) {
	use, value := &c.job.Sites[n.ID], c.value(n)
	if use.Device.Hook != nil {
		c.rewrite(value, c.size(n), use.Device.Hook)
	} else if use.Hook != nil {
		x := tensor.AllocDirty(c.size(n))
		c.download(x, value)
		c.wait()
		c.outside(func() { c.fail(use.Hook(x)) })
		c.write(value, whole(tensor.BytesOf(x)))
	}
	if n.Paired() && (use.Hook != nil || len(use.Edits) > 0) {
		c.launch("trim", each(c.size(n)), value, c.size(n), c.sight(n, false), n.Shape.W, c.texts.Keys)
	}
	if c.texts.Remembers(n) {
		c.remembered[n.ID] = make([]float32, c.size(n))
		c.download(c.remembered[n.ID], value)
	}
}

// tokensBack passes a node's gradient to its inputs and weights.
func (c *chunk) tokensBack(n *graph.Node, grad ptr) {
	size, in, last := c.size(n), n.In[0], n.In[len(n.In)-1]
	x, y, width := c.value(in), c.value(last), n.Shape.Len()
	if c.weightGrads != null && n.Weight != nil {
		c.tokenWeights(n, grad)
	}
	give := func(to *graph.Node, find func() ptr) {
		if c.flows[to.ID] {
			c.contribute(to, find())
		}
	}
	switch n.Kind {
	case graph.Copy, graph.Pick:
		give(in, func() ptr {
			if n.Kind == graph.Copy || c.texts.Picked == nil {
				return c.share(grad)
			}
			out := c.zeros(c.size(in))
			c.lookupBack(out, grad, c.picked(), width, 1)
			return out
		})
	case graph.Mul:
		give(in, func() ptr { return c.multiply(grad, y, size, width) })
		give(last, func() ptr { return c.multiply(grad, x, size, width) })
	case graph.Dense:
		give(in, func() ptr {
			out := matrixAt(c.alloc(c.size(in)), size/width, in.Shape.Len())
			c.product(out, 1, matrixAt(grad, out.rows, width), c.dense(c.weights.at, n).t(), term{}, null)
			return out.at
		})
	case graph.Part:
		give(in, func() ptr {
			out := c.zeros(c.size(in))
			c.launch("part", each(size), grad, size, out, in.Shape.Len(), width/n.Shape.C, n.Shape.C, n.Offset, n.Stride, true)
			return out
		})
	case graph.Deviation:
		give(in, func() ptr {
			return c.byRows("deviation", c.size(in), size, x, c.size(in)/size, n.Centred, n.Epsilon, grad)
		})
	case graph.Normalise:
		rows := c.size(last)
		give(in, func() ptr { return c.byRows("normalise", size, rows, grad, size/rows, n.Centred, y) })
		give(last, func() ptr { return c.byRows("normalise_back", rows, rows, x, size/rows, n.Centred, y, grad) })
	case graph.Gain:
		give(in, func() ptr {
			return c.fill("gain", size, grad, len(n.Weight.Data), c.weights.of(n.Weight), n.Factor, null)
		})
	case graph.Activate:
		give(in, func() ptr { return c.activated(activation{n.Activation, n.Cap, true}, x, grad, size/width, width) })
	case graph.Rotate:
		give(in, func() ptr { return c.rotate(n, grad, -1) })
	case graph.Scores, graph.Softmax, graph.Mix:
		c.attendBack(n, grad, give)
	}
}

func (c *chunk) tokenWeights(n *graph.Node, grad ptr) {
	size, width, x, weight := c.size(n), n.Shape.Len(), c.value(n.In[0]), c.weights.part(c.weightGrads, n.Weight)
	switch n.Kind {
	case graph.Lookup:
		ids := make([]float32, size/width)
		c.download(ids, x)
		c.wait()
		if entries := float32(len(n.Weight.Data) / width); slices.ContainsFunc(ids, func(id float32) bool { return !(id >= 0 && id < entries) }) {
			c.fail(fmt.Errorf("an id is outside %s", n.Weight.Name))
		}
		c.lookupBack(weight, grad, ids, width, n.Factor)
	case graph.Dense:
		w, a, b := c.dense(c.weightGrads, n), matrixAt(x, size/width, n.In[0].Shape.Len()), matrixAt(grad, size/width, width)
		if !n.InByOut {
			w, a, b = w.t(), b, a
		}
		c.product(w, 1, a.t(), b, term{1, weight}, null)
	case graph.Gain:
		width = len(n.Weight.Data)
		parts := c.multiply(grad, x, size, width)
		c.sumRows(weight, parts, size/width, width)
		c.free(parts)
	}
	if n.Bias != nil {
		c.sumRows(c.weights.part(c.weightGrads, n.Bias), grad, size/width, width)
	}
}

// lookupBack adds each row of grad to the table's row of its id.
func (s *session) lookupBack(table, grad ptr, ids []float32, width int, factor float32) {
	byID := map[int][]int{}
	for row, id := range ids {
		byID[int(id)] = append(byID[int(id)], row)
	}
	distinct, starts, rows := slices.Sorted(maps.Keys(byID)), []int{0}, []int{}
	for _, id := range distinct {
		rows = append(rows, byID[id]...)
		starts = append(starts, len(rows))
	}
	count, lists := len(distinct)*width, []ptr{upload(s, distinct), upload(s, starts), upload(s, rows)}
	s.launch("lookup_back", each(count), table, count, grad, lists[0], lists[1], lists[2], width, factor)
	s.free(lists...)
}
