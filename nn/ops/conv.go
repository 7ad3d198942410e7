package ops

import (
	"slices"

	"loupe/nn/tensor"
)

// Conv is a convolution along the axes of a window, over the channels along Axis. Its inputs
// are x, a weight of outputs by a group's inputs by the window's sizes, and perhaps a bias.
type Conv struct {
	Axis   string
	Window tensor.Window
	Groups int
}

// Square is a window that moves alike along y and x.
func Square(size, stride, padding int) tensor.Window {
	span := tensor.Span{Size: size, Stride: stride, Dilation: 1, Before: padding, After: padding}
	y, x := span, span
	y.Axis, x.Axis = "y", "x"
	return tensor.Window{y, x}
}

func init() {
	dilated := tensor.Window{{Axis: "t", Size: 2, Stride: 1, Dilation: 2, Before: 2}}
	tensor.Register("conv", tensor.On(Conv{"c", Square(3, 2, 1), 1}, "b 2, c 2, y 5, x 4", "o 3, i 2, h 3, w 3", "o 3"),
		tensor.On(Conv{"c", dilated, 2}, "t 5, c 4", "o 6, i 2, w 2"))
}

// Shape implements tensor.Op.
func (op Conv) Shape(in []*Tensor) tensor.Shape { return tensor.Trial(op, in) }

// Formula implements tensor.Composite.
func (op Conv) Formula(in []*Tensor) *Tensor {
	tensor.Arity(in, 2, 3)
	x, taps, sizes := in[0], op.Window.Taps(), in[1].Shape()
	if len(sizes) < 2 || op.Groups < 1 || sizes[0]%op.Groups != 0 || sizes[1]*op.Groups != size(x, op.Axis) || !slices.Equal(sizes[2:], taps.Sizes) {
		tensor.Failf("a weight of shape %s does not suit %s in %d groups, under a window of %s", in[1].Describe(), x.Describe(), op.Groups, taps)
	}
	shape := tensor.ShapeOf(x)
	out, group, tap := shape.Spare("out"), shape.Spare("group"), shape.Spare("tap")
	weight := merge(Label(in[1], slices.Concat([]string{out, op.Axis}, taps.Axes)...), tap, taps.Axes...)
	weight = split(weight, out, []string{group, out}, op.Groups, sizes[0]/op.Groups)
	patches := split(tensor.Do(tensor.Unfold{Window: op.Window, Tap: tap}, x), op.Axis, []string{group, op.Axis}, op.Groups, sizes[1])
	y := merge(Dot(patches, weight, tap, op.Axis), op.Axis, group, out)
	return biased(permute(y, x.Axes()...), op.Axis, in[2:])
}
