package ops

import (
	"math"

	"loupe/nn/tensor"
)

// Pool takes the first maximum under each place of a window, or with Mean the mean, in which padding counts as 0.
type Pool struct {
	Window tensor.Window
	Mean   bool `json:",omitempty"`
}

func init() {
	tensor.Register("pool", tensor.On(Pool{Square(3, 2, 1), false}, "c 2, y 5, x 4"), tensor.On(Pool{Square(2, 2, 0), false}, "y 5, x 4"),
		tensor.On(Pool{Square(3, 1, 1), true}, "c 2, y 3, x 4"))
}

// Shape implements tensor.Op.
func (op Pool) Shape(in []*Tensor) tensor.Shape { return tensor.Trial(op, in) }

// Formula implements tensor.Composite.
func (op Pool) Formula(in []*Tensor) *Tensor {
	tensor.Arity(in, 1, 1)
	for _, s := range op.Window {
		if 2*max(s.Before, s.After) > s.Size {
			tensor.Failf("along %s, the padding of a pool may be at most half of its size, %d", s.Axis, s.Size)
		}
	}
	unfold := tensor.Unfold{Window: op.Window, Tap: tensor.ShapeOf(in[0]).Spare("tap")}
	patches := tensor.Do(unfold, in[0])
	if op.Mean {
		return tensor.Mean.Of(patches, unfold.Tap)
	}
	inside := tensor.Do(unfold, tensor.Full(tensor.ShapeOf(in[0]).Only(op.Window.Taps().Axes...), 1))
	patches = permute(tensor.Where.Of(inside, patches, number(math.Inf(-1))), patches.Axes()...)
	first := tensor.Equal.Of(tensor.Range(unfold.Tap, patches.Size(unfold.Tap)), tensor.Do(tensor.Argmax{Axis: unfold.Tap}, patches))
	// A NaN has no index, and is let through.
	chosen := tensor.Where.Of(tensor.Add.Of(first, tensor.NotEqual.Of(patches, patches)), patches, number(0))
	return permute(tensor.Sum.Of(chosen, unfold.Tap), in[0].Axes()...)
}
