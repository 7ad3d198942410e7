package graph

import (
	"cmp"
	"math"
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

func number(v float32) *tensor.Tensor { return tensor.Scalar(v) }

func rename(t *tensor.Tensor, from, to string) *tensor.Tensor {
	return tensor.Do(tensor.Rename{From: from, To: to}, t)
}

func slice(t *tensor.Tensor, axis string, from, to int) *tensor.Tensor {
	return tensor.Do(tensor.Slice{Axis: axis, From: from, To: to}, t)
}

// flat is a value of n as one vector for each token.
func flat(n *Node, x *tensor.Tensor) *tensor.Tensor {
	return tensor.Do(tensor.Merge{Axes: n.Stored.Axes, Into: "feature"}, x)
}

// shaped is its inverse.
func shaped(n *Node, x *tensor.Tensor) *tensor.Tensor {
	return tensor.Do(tensor.Split{Axis: "feature", Into: n.Stored}, x)
}

// formula defines a kind of sequence node by the op table. Back ends' kernels are held to it.
func (t *Texts) formula(n *Node, in []*tensor.Tensor) *tensor.Tensor {
	x, weights := in[0], in[len(n.In):]
	switch n.Kind {
	case General:
		return n.Formula(in)
	case Affine:
		return tensor.Add.Of(tensor.Mul.Of(x, number(n.Factor)), number(float32(n.Offset)))
	case Route:
		return n.routed(x)
	case Mixture:
		return n.mixed(x, in[1], weights)
	case Copy:
		return x
	case Add:
		return tensor.Add.Of(x, in[1])
	case Mul:
		return tensor.Mul.Of(x, in[1])
	case Lookup:
		ids := tensor.Do(tensor.Select{Axis: "feature"}, x)
		return tensor.Mul.Of(tensor.Do(tensor.Gather{Axis: "id"}, ops.Label(weights[0], "id", "feature"), ids), number(n.Factor))
	case Dense:
		if n.InByOut {
			weights = slices.Concat([]*tensor.Tensor{tensor.Do(tensor.Permute{Axes: []string{"w1", "w0"}}, weights[0])}, weights[1:])
		}
		return shaped(n, tensor.Do(ops.Linear{Axis: "feature"}, append([]*tensor.Tensor{flat(n.In[0], x)}, weights...)...))
	case Part:
		return shaped(n, tensor.Do(tensor.Take{Axis: "feature", Indices: n.PartIndices()}, flat(n.In[0], x)))
	case Deviation:
		x = n.centred(x)
		return ops.Expand(tensor.Sqrt.Of(tensor.Add.Of(tensor.Mean.Of(tensor.Mul.Of(x, x), "feature"), number(n.Epsilon))), n.Stored)
	case Normalise:
		return tensor.Div.Of(n.centred(x), in[1])
	case Gain:
		x = tensor.Mul.Of(x, tensor.Add.Of(ops.Label(weights[0], "feature"), number(n.Factor)))
		if n.Bias != nil {
			x = tensor.Add.Of(x, ops.Label(weights[1], "feature"))
		}
		return x
	case Activate:
		return activated(x, n.Activation, n.Cap)
	case Rotate:
		return t.rotated(n, x, tensor.Do(tensor.Select{Axis: "feature"}, in[1]))
	case Pick:
		if t.Picked == nil {
			return x
		}
		return tensor.Do(tensor.Take{Axis: Batch, Indices: t.Picked}, x)
	}
	texts := make([]*tensor.Tensor, len(t.Ends))
	for text := range texts {
		texts[text] = t.attention(n, in, text)
	}
	return tensor.Do(tensor.ConcatAlong{Axis: Batch}, texts...)
}

func (n *Node) centred(x *tensor.Tensor) *tensor.Tensor {
	if n.Centred {
		return tensor.Sub.Of(x, tensor.Mean.Of(x, "feature"))
	}
	return x
}

func activated(x *tensor.Tensor, f Activation, limit float32) *tensor.Tensor {
	if f == SoftCap {
		return tensor.Mul.Of(tensor.Tanh.Of(tensor.Div.Of(x, number(limit))), number(limit))
	}
	return [...]tensor.Function{ReLUActivation: tensor.ReLU, SiLU: ops.SiLU, GELU: ops.GELU, GELUTanh: ops.GELUTanh}[f].Of(x)
}

func (t *Texts) rotated(n *Node, x, positions *tensor.Tensor) *tensor.Tensor {
	half := len(n.Frequencies)
	var frequencies []float32
	for text := range t.Ends {
		frequencies = append(frequencies, slices.Repeat(t.Frequencies(n, text), t.Starts[text+1]-t.Starts[text])...)
	}
	angles := tensor.Mul.Of(positions, tensor.Must(tensor.From(frequencies, []string{Batch, "feature"}, []int{x.Size(Batch), half})))
	gain := number(cmp.Or(n.Factor, 1))
	cos, sin := tensor.Mul.Of(ops.Cos.Of(angles), gain), tensor.Mul.Of(ops.Sin.Of(angles), gain)
	first, second := slice(x, "feature", 0, half), slice(x, "feature", half, 2*half)
	parts := []*tensor.Tensor{
		tensor.Sub.Of(tensor.Mul.Of(first, cos), tensor.Mul.Of(second, sin)),
		tensor.Add.Of(tensor.Mul.Of(second, cos), tensor.Mul.Of(first, sin)),
	}
	if 2*half < n.Shape.C {
		parts = append(parts, slice(x, "feature", 2*half, n.Shape.C))
	}
	return tensor.Do(tensor.ConcatAlong{Axis: "feature"}, parts...)
}

// attention is one text's part of a Scores, a Softmax or a Mix.
func (t *Texts) attention(n *Node, in []*tensor.Tensor, text int) *tensor.Tensor {
	x, keys, hidden := slice(in[0], Batch, t.Starts[text], t.Starts[text+1]), t.Ends[text], number(float32(math.Inf(-1)))
	switch n.Kind {
	case Mix:
		return ops.Dot(slice(x, "key", 0, keys), t.remembered(n, in[1], text), "key")
	case Softmax:
		x = slice(x, "key", 0, keys)
		pattern := tensor.Do(tensor.SoftmaxAlong{Axis: "key"}, tensor.Maximum.Of(x, number(-math.MaxFloat32)))
		x = tensor.Mul.Of(pattern, tensor.NotEqual.Of(x, hidden))
	default:
		x = tensor.Mul.Of(ops.Dot(x, t.remembered(n, in[1], text), "feature"), number(n.Factor))
		if n.Cap != 0 {
			x = activated(x, SoftCap, n.Cap)
		}
		if n.Bidirectional {
			break
		}
		back := tensor.Sub.Of(tensor.Add.Of(tensor.Range(Batch, x.Size(Batch)), number(float32(keys-x.Size(Batch)))), tensor.Range("key", keys))
		x = tensor.Where.Of(tensor.Less.Of(back, number(0)), hidden, x)
		if n.Window > 0 {
			x = tensor.Where.Of(tensor.Less.Of(back, number(float32(n.Window))), x, hidden)
		}
	}
	return tensor.Do(ops.Pad{Axis: "key", After: t.Keys - keys}, x)
}

// remembered is the text's keys or values that n reads, after any in the cache, with one for each of n's heads.
func (t *Texts) remembered(n *Node, values *tensor.Tensor, text int) *tensor.Tensor {
	source := n.In[1]
	values = slice(values, Batch, t.Starts[text], t.Starts[text+1])
	if earlier := t.Ends[text] - values.Size(Batch); earlier > 0 {
		values = tensor.Do(tensor.ConcatAlong{Axis: Batch}, storedTensor(source.Stored, earlier, tensor.FlatOf(t.KVCache[source.ID][text])), values)
	}
	heads := make([]int, n.Shape.W)
	for head := range heads {
		heads[head] = head * source.Shape.W / n.Shape.W
	}
	return tensor.Do(tensor.Take{Axis: "head", Indices: heads}, rename(values, Batch, "key"))
}
