package graph

import (
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// lifting is how an op that describes one example takes a batch. Axes match by name, so most just do.
type lifting int

const (
	directly lifting = iota
	// repeatingStatics first gives the batch to operands that lack it, as joining them needs.
	repeatingStatics
	oneByOne
)

// weightAxes name those of a weight that an op reads by their order.
var weightAxes = []string{"w0", "w1", "w2", "w3", "w4", "w5", "w6", "w7"}

// placeholders stands for n's operands, with a batch of the given size unless that is 0.
func (n *Node) placeholders(batch int) (in []*tensor.Tensor) {
	tape := tensor.NewTape()
	tape.Close()
	for _, x := range n.In {
		shape := x.Dims
		if batch > 0 && !x.Static {
			shape = shape.With(Batch, batch)
		}
		in = append(in, tape.Placeholder(shape))
	}
	for _, p := range n.Weights() {
		in = append(in, tape.Placeholder(tensor.Shape{Axes: weightAxes[:len(p.Shape)], Sizes: p.Shape}))
	}
	return in
}

// lifting finds the quickest way that gives the right shape.
func (n *Node) lifting() lifting {
	const batch = 2
	for way := directly; way < oneByOne && !n.Static; way++ {
		out, err := tensor.Try(func() *tensor.Tensor { return n.lifted(way, n.placeholders(batch), batch) })
		if err == nil && tensor.ShapeOf(out).Equal(n.Dims.With(Batch, batch)) {
			return way
		}
	}
	return oneByOne
}

// lifted applies n's op to a batch.
func (n *Node) lifted(way lifting, in []*tensor.Tensor, batch int) *tensor.Tensor {
	if n.Static {
		return tensor.Do(n.Op, in...)
	}
	op := n.Op
	switch listed := op.(type) { // these list all the axes of their result
	case tensor.Permute:
		op = tensor.Permute{Axes: append([]string{Batch}, listed.Axes...)}
	case ops.Contract:
		op = ops.Contract{Keep: append([]string{Batch}, listed.Keep...)}
	}
	switch way {
	case directly:
		return tensor.Do(op, in...)
	case repeatingStatics:
		in = slices.Clone(in)
		for i := range n.In {
			in[i] = ops.Expand(in[i], tensor.Shape{}.With(Batch, batch))
		}
		return tensor.Do(op, in...)
	}
	examples := make([]*tensor.Tensor, batch)
	for example := range examples {
		own := slices.Clone(in)
		for i, x := range n.In {
			if !x.Static {
				own[i] = tensor.Do(tensor.Permute{Axes: x.Dims.Axes}, tensor.Do(tensor.Select{Axis: Batch, Index: example}, in[i]))
			}
		}
		examples[example] = tensor.Do(n.Op, own...)
	}
	return tensor.Do(tensor.StackAlong{Axis: Batch}, examples...)
}
