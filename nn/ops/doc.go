// Package ops is the part of the op table that networks and analyses are made of: products,
// convolutions, norms, attention, sorting and statistics. Package tensor has arithmetic,
// reductions and the ops that only move values.
//
// Its functions follow [tensor.Do]: they panic with a [tensor.Misuse], and their results may be pending.
// Weights have PyTorch's shapes, and are read by the order of their axes, whatever those are named.
// Products run on the vector kernels in a program that imports nn or nn/cpu, which claims them.
package ops

import "loupe/nn/tensor"

// Tensor is an array with named axes.
type Tensor = tensor.Tensor

func number(v float64) *Tensor { return tensor.Scalar(float32(v)) }

func rename(t *Tensor, from, to string) *Tensor {
	if from == to {
		return t
	}
	return tensor.Do(tensor.Rename{From: from, To: to}, t)
}

// Label renames all the axes of t, in order.
func Label(t *Tensor, axes ...string) *Tensor {
	if len(axes) != len(t.Axes()) {
		tensor.Failf("%s has %d axes, and needs %d: %q", t.Describe(), len(t.Axes()), len(axes), axes)
	}
	for i, axis := range axes {
		if t.Size(axis) > 0 && t.Axes()[i] != axis {
			t = rename(t, axis, tensor.ShapeOf(t).Spare(axis))
		}
		t = rename(t, t.Axes()[i], axis)
	}
	return t
}

func split(t *Tensor, axis string, into []string, sizes ...int) *Tensor {
	return tensor.Do(tensor.Split{Axis: axis, Into: tensor.Shape{Axes: into, Sizes: sizes}}, t)
}

func merge(t *Tensor, into string, axes ...string) *Tensor {
	return tensor.Do(tensor.Merge{Axes: axes, Into: into}, t)
}

func permute(t *Tensor, axes ...string) *Tensor { return tensor.Do(tensor.Permute{Axes: axes}, t) }

// size is the length of an axis, which t must have.
func size(t *Tensor, axis string) int { return t.Shape()[tensor.ShapeOf(t).Find(axis)] }

// along makes a weight of one value for each index of an axis of x run along that axis.
func along(weight, x *Tensor, axis string) *Tensor {
	if len(weight.Axes()) != 1 || weight.Len() != size(x, axis) {
		tensor.Failf("a weight of shape %s does not have one value for each %s of %s", weight.Describe(), axis, x.Describe())
	}
	return Label(weight, axis)
}
