package graph

import (
	"context"
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// evaluation is n examples of a job, from first on, as tensors.
type evaluation struct {
	*Executor
	ctx      context.Context
	job      *Job
	first, n int

	// By node. A value has been through its edits and functions, and is dropped once no node is left to read it.
	values  []*tensor.Tensor
	readers [][]*Node
	unread  []int
	kept    []bool   // a region wrote it straight to its Keep
	scratch *scratch // if it is a shard

	// The rest is set if there is a backward pass. Regions that owe gradients to the job itself read the anchor.
	tape    *tensor.Tape
	anchor  *tensor.Tensor
	targets []target
	weights map[*Param]*tensor.Tensor
	sums    weightSums
}

// target is a variable, and where its gradient goes.
type target struct {
	variable *tensor.Tensor
	receive  func(grad *tensor.Tensor)
}

func (e *Executor) newEvaluation(ctx context.Context, job *Job, first, n int) *evaluation {
	count := len(job.Sites)
	return &evaluation{Executor: e, ctx: ctx, job: job, first: first, n: n, weights: map[*Param]*tensor.Tensor{},
		values: make([]*tensor.Tensor, count), readers: make([][]*Node, count), unread: make([]int, count), kept: make([]bool, count)}
}

func storedTensor(stored tensor.Shape, rows int, data tensor.Flat) *tensor.Tensor {
	return data.Shaped(tensor.Shape{Axes: append([]string{Batch}, stored.Axes...), Sizes: append([]int{rows}, stored.Sizes...)})
}

// extent is how many examples n has, and the shape of each.
func (v *evaluation) extent(n *Node) (rows int, stored tensor.Shape) {
	switch t := v.job.Texts; {
	case t == nil:
		return v.n, n.Stored
	case n.Paired():
		return t.Rows(n), n.Stored.With("key", t.Keys)
	default:
		return t.Rows(n), n.Stored
	}
}

// window is this chunk's part of one of the job's arrays.
func (v *evaluation) window(n *Node, array tensor.Flat) tensor.Flat {
	rows, stored := v.extent(n)
	return array.Slice(v.first*stored.Len(), (v.first+rows)*stored.Len())
}

func (v *evaluation) wrap(n *Node, data tensor.Flat) *tensor.Tensor {
	rows, stored := v.extent(n)
	return storedTensor(stored, rows, data)
}

func (v *evaluation) tensor(n *Node, array tensor.Flat) *tensor.Tensor {
	return v.wrap(n, v.window(n, array))
}

func (v *evaluation) ordered(n *Node, x *tensor.Tensor) *tensor.Tensor {
	return tensor.Do(tensor.Permute{Axes: append([]string{Batch}, n.Stored.Axes...)}, x)
}

func (v *evaluation) flat(n *Node, x *tensor.Tensor) tensor.Flat {
	return v.ordered(n, v.Reachable(x.Detach())).Flat()
}

func (v *evaluation) given(n *Node) bool { return v.job.Sites[n.ID].Flags()&(Given|Drawn) != 0 }

// wanted reports whether the job itself reads n's value.
func (v *evaluation) wanted(n *Node) bool {
	u := &v.job.Sites[n.ID]
	return u.Has(Kept) || u.Has(Seeded) || v.job.Texts != nil && v.job.Texts.Remembers(n)
}

// schedule lists the nodes that the job needs, and marks those that must become tensors before
// their edits: for a hook function, for an edit with a gradient, or for the backward pass to stop at.
func (v *evaluation) schedule() (nodes []*Node, stops []bool) {
	flags := make([]Flags, len(v.values))
	for id, n := range v.Graph.Nodes {
		flags[id] = v.job.Sites[id].Flags()
		if v.wanted(n) || v.job.Sites[id].hooked() {
			flags[id] |= Kept
		}
	}
	stops = make([]bool, len(flags))
	flowing := v.job.Weights != nil
	for id, needed := range v.Graph.Needed(flags) {
		n, u := v.Graph.Nodes[id], &v.job.Sites[id]
		if !needed {
			continue
		} else if n.Kind == Input && !v.given(n) {
			tensor.Failf("%w", errMissing(n))
		}
		nodes = append(nodes, n)
		stops[id] = u.hooked() || u.Tracked != nil || u.Has(Derived) && (!flowing || v.given(n)) ||
			slices.ContainsFunc(u.Edits, func(e Edit) bool { return e.Tracked != nil })
		flowing = flowing || u.Has(Derived)
		for i := 0; i < len(n.In) && !v.given(n); i++ {
			v.readers[n.In[i].ID] = append(v.readers[n.In[i].ID], n)
			v.unread[n.In[i].ID]++
		}
	}
	return nodes, stops
}

func (v *evaluation) forward() {
	nodes, stops := v.schedule()
	var region []*Node
	for _, n := range nodes {
		switch {
		case n.Static: // it reads no region
			v.byTable(n)
		case v.given(n) && !stops[n.ID]: // whoever reads it loads it
			if v.wanted(n) {
				v.value(n)
			}
		case !v.given(n) && v.Backend.Claims(n):
			region = append(region, n)
			if stops[n.ID] {
				v.byBackend(region, true)
				region = nil
			}
		default:
			v.byBackend(region, false)
			region = nil
			v.byTable(n)
		}
	}
	v.byBackend(region, false)
	for _, n := range nodes {
		if t := v.job.Texts; t != nil && t.Remembers(n) {
			t.Remember(n, v.flat(n, v.values[n.ID]).Floats())
		}
	}
}

// value is that of a node which has been computed, or is given.
func (v *evaluation) value(n *Node) *tensor.Tensor {
	if v.values[n.ID] == nil {
		x := v.load(n)
		if v.lends && !x.IsTracked() {
			x = x.To(v.Device)
		}
		v.finish(n, x)
	}
	return v.values[n.ID]
}

func (v *evaluation) load(n *Node) *tensor.Tensor {
	switch u := &v.job.Sites[n.ID]; {
	case u.Tracked != nil:
		return u.Tracked
	case u.Has(Given):
		return v.tensor(n, u.Values(Given))
	}
	size := n.Shape.Len()
	values, pixels := tensor.AllocDirty(v.n*size), make([]byte, size)
	for example := range v.n {
		v.job.Sites[n.ID].Frames(v.first+example, pixels)
		for i, b := range pixels {
			values[example*size+i] = float32(b) / 255
		}
	}
	return v.wrap(n, tensor.FlatOf(values))
}

func (v *evaluation) weight(p *Param) *tensor.Tensor {
	if v.weights[p] == nil {
		v.weights[p] = v.valuesOf(p).Shaped(tensor.Shape{Axes: weightAxes[:len(p.Shape)], Sizes: p.Shape})
		if v.job.Trains(p) && !p.Fixed {
			v.weights[p] = v.track(v.weights[p], func(grad *tensor.Tensor) { v.sums.add(p.ID, grad) })
		}
	}
	return v.weights[p]
}

func (v *evaluation) valuesOf(p *Param) tensor.Flat {
	if v.lends {
		return v.Backend.(Holder).Weight(p)
	}
	return tensor.FlatOf(p.Floats())
}

func (v *evaluation) track(x *tensor.Tensor, receive func(grad *tensor.Tensor)) *tensor.Tensor {
	if v.tape != nil {
		x = v.tape.Variable(x)
		v.targets = append(v.targets, target{x, receive})
	}
	return x
}

func (v *evaluation) byTable(n *Node) {
	if err := v.ctx.Err(); err != nil {
		tensor.Failf("%w", err)
	}
	if v.given(n) {
		v.value(n)
		return
	}
	var in []*tensor.Tensor
	for _, x := range n.In {
		in = append(in, v.value(x))
	}
	for _, p := range n.Weights() {
		in = append(in, v.weight(p))
	}
	switch rows, _ := v.extent(n); {
	case n.Constant != nil:
		v.values[n.ID] = n.Constant
	case n.Op != nil && v.scratch != nil && !n.Static:
		v.inScratch(n, in)
		return
	case n.Op != nil:
		v.finish(n, v.apply(n, in, rows))
	case n.Static:
		v.values[n.ID] = ops.Label(in[0], n.Dims.Axes...)
	default:
		v.finish(n, v.job.Texts.formula(n, in))
	}
	v.release(n)
}

// apply gives the value of a node's op. Where no gradient passes, it has the bits that a shard would, so that a hook function moves nothing else.
func (v *evaluation) apply(n *Node, in []*tensor.Tensor, rows int) *tensor.Tensor {
	if backend, computes := v.Backend.(Computer); computes && !n.Static && v.job.Texts == nil && !slices.ContainsFunc(in, (*tensor.Tensor).IsTracked) {
		if value := backend.Compute(n, in, tensor.AllocDirty); value != nil {
			return value
		}
	}
	return n.lifted(n.lift, in, rows)
}

// finish takes a value through its edits and functions.
func (v *evaluation) finish(n *Node, x *tensor.Tensor) {
	u := &v.job.Sites[n.ID]
	_, stored := v.extent(n)
	x = rewritten(x, stored, u.Edits, v.first)
	if u.Hook != nil {
		values := slices.Clone(v.flat(n, x).Floats())
		x = v.wrap(n, tensor.FlatOf(tensor.Must(values, u.Hook(values))))
	}
	if u.Func != nil {
		x = tensor.Must(u.Func(v.ordered(n, x)))
	}
	if u.Has(Derived) {
		x = v.track(x, func(grad *tensor.Tensor) { v.tensor(n, u.Values(Derived)).Write(grad) })
	}
	v.values[n.ID] = x
}

// release drops the values that nothing after n reads.
func (v *evaluation) release(n *Node) {
	for _, x := range n.In {
		v.unread[x.ID]--
		if v.unread[x.ID] == 0 && !v.wanted(x) {
			v.drop(x)
		}
	}
}

func (v *evaluation) drop(n *Node) {
	v.values[n.ID] = nil
	if v.scratch != nil {
		v.scratch.reclaim(n.ID)
		v.letGo(n)
	}
}
