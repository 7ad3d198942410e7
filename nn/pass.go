package nn

import (
	"context"
	"fmt"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// layout is how some examples of a run lie in memory: each at one size, or as texts packed end to end.
type layout interface {
	// examples says which of the run's it covers.
	examples() (first, n int)
	// stored is the shape in memory of a node's values, and offset is where an example's start.
	stored(n *graph.Node) tensor.Shape
	offset(n *graph.Node, example int) int
	// parts cuts it into pieces that suit the cache: of one result, or each with its own if streamed.
	parts(streamed bool) []layout
	// job holds what is given and edited. finish is told that it has succeeded.
	job() (*graph.Job, error)
	finish()
	// wrap presents a node's values, and unwrap is its inverse and its adjoint. A result is cut down as the options ask.
	wrap(n *graph.Node, x tensor.Flat, result bool) *Tensor
	unwrap(n *graph.Node, t *Tensor, result bool) (tensor.Flat, error)
	// tokens counts those of each text.
	tokens() []int
	sweep(ctx context.Context, variants [][]Hook, progress func(float64)) ([]*Result, error)
}

// pass is a checked request, on some of its examples.
type pass struct {
	*request
	layout
}

func (m *Model) newPass(in Input, o RunOptions) (pass, error) {
	m, err := m.sizedFor(in)
	if err != nil {
		return pass{}, err
	}
	r, err := m.newRequest(o)
	if err != nil {
		return pass{}, err
	}
	lay := r.layBatch
	if m.graph.Sequence {
		lay = r.layTexts
	}
	l, err := lay(in)
	return pass{r, l}, err
}

// fits refuses the values of some nodes, so many times over, if the machine cannot hold them.
func (p pass) fits(nodes []*graph.Node, times int) error {
	total := 0.0
	for _, n := range nodes {
		total += float64(times) * float64(p.stored(n).Len())
	}
	if err := tensor.Fits(total); err != nil {
		_, n := p.examples()
		return fmt.Errorf("keeping %d sites for %d examples %w: ask for fewer, or for one position of a text", len(nodes), n, err)
	}
	return nil
}

// allocate makes room for the results at some nodes, and does not clear it. Large ones stay on the model's device.
// The rest come to the host with the run, which is quicker than fetching them one by one.
func (p pass) allocate(nodes []*graph.Node) (buffers, error) {
	return p.allocateFrom(nodes, tensor.FewValues)
}

// allocateFrom has those of at least so many values on the model's device, if that can hold them.
func (p pass) allocateFrom(nodes []*graph.Node, least int) (buffers, error) {
	return p.allocateCopies(nodes, 1, least)
}

// allocateCopies has room for so many of each, end to end.
func (p pass) allocateCopies(nodes []*graph.Node, copies, least int) (buffers, error) {
	if err := p.fits(nodes, copies); err != nil {
		return nil, err
	}
	return tensor.Try(func() buffers {
		b, device, large := make(buffers, len(p.graph.Nodes)), p.executor.Device, 0
		for i := 0; device != nil && i < len(nodes); i++ {
			if size := copies * p.stored(nodes[i]).Len(); size >= least {
				large += size
			}
		}
		if large > 0 && !device.Holds(large) {
			device = nil
		}
		for _, n := range nodes {
			if size := copies * p.stored(n).Len(); !b[n.ID].Exists() && size >= least {
				b[n.ID] = tensor.NewFlat(device, size)
			} else if !b[n.ID].Exists() {
				b[n.ID] = tensor.NewFlat(nil, size)
			}
		}
		return b
	})
}

// within gives the pieces of b that belong to a part of p.
func (p pass) within(part layout, b buffers) buffers {
	first, _ := part.examples()
	b = slices.Clone(b)
	for id, x := range b {
		if x.Exists() {
			b[id] = x.From(p.offset(p.graph.Nodes[id], first))
		}
	}
	return b
}

// prepare makes the job that fills keep.
func (p pass) prepare(keep buffers) (*graph.Job, error) {
	job, err := p.job()
	if err != nil {
		return nil, err
	}
	for id, x := range keep {
		if x.Exists() {
			job.Sites[id].Set(graph.Kept, x)
		}
	}
	for n := range p.funcs {
		job.Sites[n.ID].Func = func(x *Tensor) (*Tensor, error) { return p.call(n, x) }
	}
	return job, nil
}

// execute fills keep.
func (p pass) execute(ctx context.Context, keep buffers) error {
	job, err := p.prepare(keep)
	if err == nil {
		err = p.executor.Run(ctx, job)
	}
	if err == nil {
		p.finish()
	}
	return err
}

// call passes a stored value through a node's hook functions.
func (p pass) call(n *graph.Node, x *Tensor) (*Tensor, error) {
	for _, f := range p.funcs[n] {
		y, err := f(n.Site, p.presented(n, x, false))
		if err == nil && y != nil && y.IsTracked() && !p.differentiable {
			err = errUntracked
		} else if err == nil && y != nil {
			x, err = p.received(n, y)
		}
		if err != nil {
			return nil, fmt.Errorf("hook at %s: %w", n.Site, err)
		}
	}
	return x, nil
}

func (p pass) storedTensor(n *graph.Node, x tensor.Flat) *Tensor { return x.Shaped(p.stored(n)) }

func (p pass) flat(n *graph.Node, stored *Tensor) tensor.Flat {
	return must(stored.Detach().Permute(p.stored(n).Axes...)).Flat()
}

// presented is wrap, and received is unwrap, with a gradient.
func (p pass) presented(n *graph.Node, x *Tensor, result bool) *Tensor {
	return tensor.Record([]*Tensor{p.wrap(n, p.flat(n, x), result)}, []*Tensor{x}, func(grads []*Tensor, _ []bool) []*Tensor {
		return []*Tensor{p.storedTensor(n, tensor.Must(p.unwrap(n, grads[0], result)))}
	})[0]
}

func (p pass) received(n *graph.Node, t *Tensor) (*Tensor, error) {
	x, err := p.unwrap(n, t.Detach(), false)
	if err != nil {
		return nil, err
	}
	return tensor.Record([]*Tensor{p.storedTensor(n, x)}, []*Tensor{t}, func(grads []*Tensor, _ []bool) []*Tensor {
		if t.Size("row") > 0 && n.Dims.Size("row") == 0 {
			return []*Tensor{must(grads[0].Rename(graph.Batch, "row"))}
		}
		grad := p.wrap(n, p.flat(n, grads[0]), false)
		if !t.IsRagged() {
			grad = grad.Unmarked()
		}
		return []*Tensor{grad}
	})[0], nil
}

// result presents what a run kept.
func (p pass) result(keep buffers) *Result {
	return p.resultOf(func(n *graph.Node) *Tensor { return p.wrap(n, keep[n.ID], true) })
}

func (p pass) resultOf(value func(*graph.Node) *Tensor) *Result {
	r := &Result{Cache: make(map[string]*Tensor, len(p.cached)), Lengths: p.tokens()}
	for _, n := range p.cached {
		r.Cache[n.Site] = value(n)
	}
	if p.NoOutputs {
		return r
	}
	r.Outputs = make(map[string]*Tensor, len(p.graph.Outputs))
	for _, out := range p.graph.Outputs {
		if !slices.Contains(p.Without, out.Name) {
			r.Outputs[out.Name] = p.asOutput(out, value(out.Node))
		}
	}
	r.Logits, r.Value = r.Outputs["logits"], r.Outputs["value"]
	if len(p.graph.States) > 0 {
		r.State = map[string]*Tensor{}
	}
	for _, s := range p.graph.States {
		r.State[s.In.Site] = value(s.Next)
	}
	return r
}

// asOutput calls the features of a policy's logits actions, and drops those of a single value.
func (m *Model) asOutput(out graph.Output, t *Tensor) *Tensor {
	switch {
	case m.value != nil && out.Name == "logits":
		return must(t.Rename(out.Node.Dims.Axes[0], "action"))
	case m.value != nil && out.Name == "value" && out.Node.Shape.C == 1:
		return must(t.Select(out.Node.Dims.Axes[0], 0))
	}
	return t
}

// fromOutput undoes that.
func (m *Model) fromOutput(n *graph.Node, t *Tensor) (*Tensor, error) {
	switch {
	case m.value != nil && n == m.logits && t.Size("action") > 0:
		return t.Rename("action", n.Dims.Axes[0])
	case n == m.value && t.Size(n.Dims.Axes[0]) == 0:
		return t.Spread(tensor.Full(n.Dims, 0))
	}
	return t, nil
}
