package graph

import (
	"slices"

	"loupe/nn/tensor"
)

// region is a run of nodes that the back end computes in one job. Its backward pass is a
// second job, which repeats the first, so that a tape holds only what crosses its border.
type region struct {
	*evaluation
	nodes []*Node
	// stop is its last node, if that must leave before its edits.
	stop *Node
	// in are the tensors that it reads, and out the nodes that are read outside it.
	in, out []*Node
	uses    []Use
}

// byBackend computes some claimed nodes. If the last is a stop, it then finishes that.
func (v *evaluation) byBackend(nodes []*Node, stopped bool) {
	convolves := func(n *Node) bool { return n.Kind == Conv || n.Kind == WideConv }
	if len(nodes) == 0 || !v.claimed && v.job.Texts == nil && !slices.ContainsFunc(nodes, convolves) { // the copies would cost more than they save
		for _, n := range nodes {
			v.byTable(n)
		}
		return
	}
	r := &region{evaluation: v, nodes: nodes, uses: make([]Use, len(v.values))}
	if stopped {
		r.stop = nodes[len(nodes)-1]
	}
	r.findBorder()
	for i, x := range r.forward() {
		if n := r.out[i]; n == r.stop {
			v.finish(n, x)
		} else {
			v.values[n.ID] = x
		}
	}
	for _, n := range nodes {
		v.release(n)
	}
}

func (r *region) findBorder() {
	inside := make([]bool, len(r.uses))
	for _, n := range r.nodes {
		inside[n.ID] = true
	}
	for _, n := range r.nodes {
		if n != r.stop {
			r.uses[n.ID].Edits = r.job.Sites[n.ID].From(n, r.first).Edits
		}
		if n == r.stop || r.wanted(n) || slices.ContainsFunc(r.readers[n.ID], func(reader *Node) bool { return !inside[reader.ID] }) {
			r.out = append(r.out, n)
		}
		for _, x := range n.In {
			switch u := r.job.Sites[x.ID]; {
			case inside[x.ID] || slices.Contains(r.in, x):
			case r.values[x.ID] == nil:
				u = u.From(x, r.first)
				r.uses[x.ID] = Use{Given: u.Given, Frames: u.Frames, Scenes: u.Scenes, Edits: u.Edits, Device: DeviceUse{Given: u.Device.Given}}
			default:
				r.in = append(r.in, x)
				r.settle(x)
				r.uses[x.ID].Set(Given, r.flat(x, r.values[x.ID]))
			}
		}
	}
}

// newJob reads the cache of keys and values, but leaves adding to it to the evaluation.
func (r *region) newJob() *Job {
	job := &Job{N: r.n, Sites: slices.Clone(r.uses), Alike: r.job.Alike}
	if r.job.Texts == nil {
		return job
	}
	texts := *r.job.Texts
	if texts.KVCache != nil {
		texts.KVCache = make([][][]float32, len(r.uses))
		for _, n := range r.nodes {
			if n.Kind == Scores || n.Kind == Mix {
				texts.KVCache[n.In[1].ID] = slices.Clone(r.job.Texts.KVCache[n.In[1].ID])
			}
		}
	}
	job.Texts = &texts
	return job
}

func (r *region) run(job *Job) {
	if err := r.Backend.Run(r.ctx, job); err != nil {
		tensor.Failf("%w", err)
	}
}

func (r *region) size(n *Node) int {
	rows, stored := r.extent(n)
	return rows * stored.Len()
}

// room is for a value that leaves the region, or its gradient.
func (r *region) room(n *Node) tensor.Flat {
	if r.scratch != nil {
		return tensor.FlatOf(r.scratch.lend(n.ID, r.size(n)))
	} else if !r.lends {
		return tensor.NewFlat(nil, r.size(n))
	}
	return tensor.NewFlat(r.Device, r.size(n))
}

func (r *region) forward() []*tensor.Tensor {
	job, total := r.newJob(), 0.0
	for _, n := range r.out {
		total += float64(r.size(n))
	}
	if err := tensor.Fits(total); err != nil {
		tensor.Failf("a run of %d examples at once %w", r.n, err)
	}
	var in, out []*tensor.Tensor
	for _, n := range r.out {
		keep := r.job.Sites[n.ID].Values(Kept)
		if r.kept[n.ID] = keep.Len() > 0 && n != r.stop; r.kept[n.ID] {
			keep = r.window(n, keep)
		} else {
			keep = r.room(n)
		}
		job.Sites[n.ID].Set(Kept, keep)
		out = append(out, r.wrap(n, keep))
	}
	r.run(job)
	for _, n := range r.in {
		in = append(in, r.values[n.ID])
	}
	owes := func(n *Node) bool {
		return r.job.TrainsAt(n) || r.job.Sites[n.ID].Has(Derived) && n != r.stop
	}
	if r.tape != nil && slices.ContainsFunc(r.nodes, owes) {
		in = append(in, r.anchor)
	}
	return tensor.Record(out, in, r.backward)
}

func (r *region) backward(grads []*tensor.Tensor, wanted []bool) []*tensor.Tensor {
	job, back := r.newJob(), make([]*tensor.Tensor, len(wanted))
	job.Alike, job.Loss = false, func(int, int) {}
	for i, n := range r.out {
		if grads[i] != nil {
			job.Sites[n.ID].Set(Seeded, r.flat(n, grads[i]))
		}
	}
	for _, n := range r.nodes {
		if grad := r.job.Sites[n.ID].Values(Derived); grad.Exists() && n != r.stop {
			job.Sites[n.ID].Set(Derived, r.window(n, grad))
		}
	}
	for i, n := range r.in {
		if wanted[i] {
			grad := r.room(n)
			grad.Clear()
			job.Sites[n.ID].Set(Derived, grad)
			back[i] = r.wrap(n, grad)
		}
	}
	if r.job.Weights != nil {
		r.sums.collect(job, r.run)
	} else {
		r.run(job)
	}
	return back
}
