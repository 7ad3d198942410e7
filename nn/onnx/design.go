package onnx

import (
	"maps"
	"slices"

	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/tensor"
)

// port is an input or an output of the network.
type port struct {
	name string
	t    *tensor.Tensor
}

// replay repeats on a design those of a translation's ops that its outputs need.
type replay struct {
	*nn.Design
	*translation
	twins   map[*tensor.Tensor]*tensor.Tensor
	trained map[string]checkpoint.Tensor
	// versions lists the weights that have each name in the file. They differ if it was cut in parts.
	versions map[string][]string
	names    namer
}

// network builds the model. next has the output that each state is carried from.
func (tr *translation) network(inputs, outputs []port, next map[string]string) *nn.Model {
	r := &replay{nn.NewNetwork(), tr, map[*tensor.Tensor]*tensor.Tensor{}, map[string]checkpoint.Tensor{}, map[string][]string{}, namer{}}
	taken, live := namer{}, map[*tensor.Tensor]bool{}
	for _, p := range slices.Concat(inputs, outputs) {
		taken[p.name]++
	}
	for _, t := range needed(outputs) {
		live[t] = true
	}
	for _, in := range inputs {
		if !live[in.t] { // it counts only by its shape, and a network must read all its inputs
			outputs[0].t = ordered(broadcast(outputs[0].t, filled(float32Type, 0).upon(valueOf(float32Type, in.t, in.t.Axes())).t), outputs[0].t.Axes())
		}
		if next[in.name] != "" {
			r.twins[in.t] = r.State(in.name, tensor.ShapeOf(in.t))
		} else {
			r.twins[in.t] = r.Input(in.name, tensor.ShapeOf(in.t))
		}
	}
	for _, s := range tr.sites(live, taken) {
		if twin := r.twin(s.t); r.Name(twin) == "" {
			r.twins[s.t] = r.Site(s.name, twin)
		}
	}
	results := map[string]*tensor.Tensor{}
	for _, out := range outputs {
		results[out.name] = r.twin(out.t)
	}
	for _, in := range inputs {
		if name := next[in.name]; name != "" {
			r.Carry(r.twins[in.t], results[name])
		}
	}
	maps.DeleteFunc(results, func(name string, _ *tensor.Tensor) bool {
		return slices.Contains(slices.Collect(maps.Values(next)), name)
	})
	return tensor.Must(r.Trained(results, r.trained))
}

func needed(outputs []port) []*tensor.Tensor {
	var ends []*tensor.Tensor
	for _, out := range outputs {
		ends = append(ends, out.t)
	}
	return tensor.Walk(ends, func(*tensor.Tensor) bool { return false })
}

// twin is the design's tensor for one of the translation's.
func (r *replay) twin(t *tensor.Tensor) *tensor.Tensor {
	for _, x := range tensor.Walk([]*tensor.Tensor{t}, func(x *tensor.Tensor) bool { return r.twins[x] != nil }) {
		if r.twins[x] == nil {
			r.twins[x] = r.repeated(x)
		}
	}
	return r.twins[t]
}

func (r *replay) repeated(t *tensor.Tensor) *tensor.Tensor {
	if w, trained := r.weights[t]; trained {
		return r.declare(t, w)
	} else if !t.IsPlaceholder() {
		return t
	}
	op, in := t.Origin()
	operands := make([]*tensor.Tensor, len(in))
	for i, x := range in {
		operands[i] = r.twins[x]
	}
	if order, permutes := op.(tensor.Permute); permutes && slices.Equal(order.Axes, in[0].Axes()) {
		return operands[0]
	}
	return tensor.Do(op, operands...)
}

// declare adds a weight, or shares an earlier one that has its name and values.
func (r *replay) declare(t *tensor.Tensor, w weight) *tensor.Tensor {
	data := t.Floats()
	i := slices.IndexFunc(r.versions[w.name], func(name string) bool {
		return slices.Equal(r.trained[name].Shape, t.Shape()) && slices.Equal(r.trained[name].Data, data)
	})
	if i < 0 {
		name := r.names.fresh(cleaned(w.name), "")
		r.trained[name] = checkpoint.Tensor{Shape: t.Shape(), Data: data}
		i, r.versions[w.name] = len(r.versions[w.name]), append(r.versions[w.name], name)
	}
	declared := r.Weight(r.versions[w.name][i], tensor.ShapeOf(t), w.start)
	if w.fixed {
		r.Fix(declared)
	}
	return declared
}
