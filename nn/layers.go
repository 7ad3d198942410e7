package nn

import (
	"cmp"
	"fmt"
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Module is a layer with weights, as torch.nn has them. Its site is Name + "_out", and its
// weights are named and shaped as in PyTorch's state_dict.
type Module struct {
	*Design
	Name string
	// Shares names an earlier module of the same shape, whose weights this one uses too.
	Shares string
	NoBias bool
}

// weight declares one of the module's, or finds that of the module that it shares.
func (m Module) weight(part string, start *float32, sizes ...int) *Tensor {
	name := cmp.Or(m.Shares, m.Name) + "." + part
	checkName(m.Name)
	if m.Shares != "" && m.weights[name] == nil {
		tensor.Failf("%s can share weights only with an earlier layer of its kind, and there is no %.120q", m.Name, name)
	} else if m.Shares == "" && m.weights[name] != nil {
		tensor.Failf("the name %s is taken: each layer needs its own, and may share the weights of another", m.Name)
	}
	axes := make([]string, len(sizes))
	for i := range axes {
		axes[i] = fmt.Sprint("w", i)
	}
	return m.Weight(name, tensor.Shape{Axes: axes, Sizes: sizes}, start)
}

// biased is x, a weight, and unless there is none a bias.
func (m Module) biased(x *Tensor, weight, bias string, sizes ...int) []*Tensor {
	in := []*Tensor{x, m.weight(weight, nil, sizes...)}
	if m.NoBias {
		return in
	}
	return append(in, m.weight(bias, nil, sizes[0]))
}

func (m Module) out(t *Tensor) *Tensor { return m.Site(m.Name+"_out", t) }

func sizeOf(x *Tensor, axis string) int { return tensor.ShapeOf(x).Only(axis).Len() }

// Conv is a convolution with so many output channels.
func (m Module) Conv(x *Tensor, channels int, op ops.Conv) *Tensor {
	if op.Groups < 1 || sizeOf(x, op.Axis)%op.Groups != 0 || channels%op.Groups != 0 {
		tensor.Failf("%d channels in and %d out do not divide into %d groups", x.Size(op.Axis), channels, op.Groups)
	}
	sizes := slices.Concat([]int{channels, x.Size(op.Axis) / op.Groups}, op.Window.Taps().Sizes)
	return m.out(tensor.Do(op, m.biased(x, "weight", "bias", sizes...)...))
}

// Linear is a dense layer along an axis. A vector's outputs are features, whatever its own values are.
func (m Module) Linear(x *Tensor, axis string, features int) *Tensor {
	op := ops.Linear{Axis: axis}
	if len(x.Axes()) == 1 && axis != "feature" {
		op.Into = "feature"
	}
	return m.out(tensor.Do(op, m.biased(x, "weight", "bias", features, sizeOf(x, axis))...))
}

func (m Module) dense(x *Tensor, axis string, features int, weight, bias string) *Tensor {
	return tensor.Do(ops.Linear{Axis: axis}, m.biased(x, weight, bias, features, sizeOf(x, axis))...)
}

// Embedding looks up a vector of features for each of some indices, which are below count.
func (m Module) Embedding(indices *Tensor, count, features int) *Tensor {
	entry := tensor.ShapeOf(indices).Spare("entry")
	return m.out(tensor.Do(tensor.Gather{Axis: entry}, ops.Label(m.weight("weight", nil, count, features), entry, "feature"), indices))
}

// Norm applies an op that normalises, and then a weight and a bias along some axes.
func (m Module) Norm(x *Tensor, op tensor.Op, axes ...string) *Tensor {
	sizes := tensor.ShapeOf(x).Only(axes...).Sizes
	x = tensor.Mul.Of(tensor.Do(op, x), ops.Label(m.weight("weight", new(float32(1)), sizes...), axes...))
	if !m.NoBias {
		x = tensor.Add.Of(x, ops.Label(m.weight("bias", new(float32(0)), sizes...), axes...))
	}
	return m.out(x)
}

// BatchNorm is PyTorch's in evaluation. Training changes its weight and bias, and not its statistics.
func (m Module) BatchNorm(x *Tensor, op ops.BatchNorm) *Tensor {
	in, size := []*Tensor{x}, sizeOf(x, op.Axis)
	for i, part := range []string{"weight", "bias", "running_mean", "running_var"} {
		w := m.weight(part, new([]float32{1, 0, 0, 1}[i]), size)
		if i >= 2 {
			m.Fix(w)
		}
		in = append(in, w)
	}
	return m.out(tensor.Do(op, in...))
}

// Attention is nn.MultiheadAttention of x with itself. mask may be nil. It has the
// further sites q, k, v, pattern and z, each after the module's name and a dot.
func (m Module) Attention(x *Tensor, heads int, op ops.Pattern, mask *Tensor) *Tensor {
	width := sizeOf(x, op.Feature)
	if heads < 1 || width%heads != 0 {
		tensor.Failf("%s %d does not divide into %d heads", op.Feature, width, heads)
	}
	all := m.dense(x, op.Feature, 3*width, "in_proj_weight", "in_proj_bias")
	var qkv [3]*Tensor
	for i, part := range []string{"q", "k", "v"} {
		own := tensor.Do(tensor.Slice{Axis: op.Feature, From: i * width, To: (i + 1) * width}, all)
		qkv[i] = m.Site(m.Name+"."+part, ops.Split(own, op.Feature, tensor.Shape{Axes: []string{"head", op.Feature}, Sizes: []int{heads, -1}}))
	}
	in := qkv[:2:2]
	if mask != nil {
		in = append(in, mask)
	}
	z := m.Site(m.Name+".z", ops.Attend(m.Site(m.Name+".pattern", tensor.Do(op, in...)), qkv[2], op.Axis))
	return m.out(m.dense(ops.Merge(z, op.Feature, "head", op.Feature), op.Feature, width, "out_proj.weight", "out_proj.bias"))
}

// Recurrence says how a recurrent module runs.
type Recurrence struct {
	// Axis has the features of its input and of its state, which has Size of them.
	Axis string
	Size int
	// Along, if set, is an axis to run along within each example. Otherwise a run takes one step.
	Along string
	// Suffix ends the names of the weights: "_l0" in nn.LSTM, and nothing in nn.LSTMCell.
	Suffix string
}

// LSTM has the states hidden and cell, each after the module's name and a dot. It gives the hidden state of every step.
func (m Module) LSTM(x *Tensor, r Recurrence) *Tensor {
	return m.recur(x, r, 4, []string{"hidden", "cell"}, func(fromInput, fromHidden *Tensor, state []*Tensor) []*Tensor {
		hidden, cell := ops.LSTM(fromInput, fromHidden, state[1], r.Axis)
		return []*Tensor{hidden, cell}
	})
}

// GRU is the same, with no cell.
func (m Module) GRU(x *Tensor, r Recurrence) *Tensor {
	return m.recur(x, r, 3, []string{"hidden"}, func(fromInput, fromHidden *Tensor, state []*Tensor) []*Tensor {
		return []*Tensor{ops.GRU(fromInput, fromHidden, state[0], r.Axis)}
	})
}

// recur unrolls a recurrence. The state that step t starts from is a site, with t after a further dot from 1 on.
func (m Module) recur(x *Tensor, r Recurrence, gates int, names []string, step func(fromInput, fromHidden *Tensor, state []*Tensor) []*Tensor) *Tensor {
	steps, shape := 1, tensor.ShapeOf(x).With(r.Axis, r.Size)
	if r.Along != "" {
		steps, shape = sizeOf(x, r.Along), shape.Without(r.Along)
	}
	fromInputs := m.dense(x, r.Axis, gates*r.Size, "weight_ih"+r.Suffix, "bias_ih"+r.Suffix)
	loop := m.biased(nil, "weight_hh"+r.Suffix, "bias_hh"+r.Suffix, gates*r.Size, r.Size)[1:]
	var start, hidden []*Tensor
	for _, name := range names {
		start = append(start, m.State(m.Name+"."+name, shape))
	}
	state := slices.Clone(start)
	for t := range steps {
		fromInput := fromInputs
		if r.Along != "" {
			fromInput = tensor.Do(tensor.Select{Axis: r.Along, Index: t}, fromInputs)
		}
		for i := 0; i < len(state) && t > 0; i++ {
			m.node(state[0]) // the last step's own result is as it was, whatever a hook does to what is handed on
			state[i] = m.Site(fmt.Sprintf("%s.%s.%d", m.Name, names[i], t), state[i])
		}
		state = step(fromInput, tensor.Do(ops.Linear{Axis: r.Axis}, append(state[:1:1], loop...)...), state)
		hidden = append(hidden, state[0])
	}
	for i := range start {
		m.Carry(start[i], state[i])
	}
	if r.Along == "" {
		return m.out(hidden[0])
	}
	return m.out(tensor.Do(tensor.Permute{Axes: x.Axes()}, tensor.Do(tensor.StackAlong{Axis: r.Along}, hidden...)))
}
