package ops

import (
	"math"
	"slices"

	"loupe/nn/tensor"
)

// End is the end of any axis, for Slice.
const End = math.MaxInt

// Slice keeps every step-th index from from up to to. Negative bounds count from the end, which for a text is its own.
func Slice(x *Tensor, axis string, from, to, step int) *Tensor {
	if x.Lengths(axis) != nil && (from < 0 || to < 0 || step > 1) {
		return tensor.Do(stride{axis, from, to, step}, x)
	}
	n := size(x, axis)
	if from < 0 {
		from += n
	}
	if to < 0 {
		to += n
	} else if to == End {
		to = n
	}
	x = tensor.Do(tensor.Slice{Axis: axis, From: from, To: to}, x)
	if step == 1 {
		return x
	}
	var indices []int
	for i := 0; i < to-from; i += min(step, n) {
		indices = append(indices, i)
	}
	return tensor.Do(tensor.Take{Axis: axis, Indices: indices}, x)
}

// stride is Slice as a primitive, which therefore takes one text at a time.
type stride struct {
	axis           string
	from, to, step int
}

func (op stride) Shape(in []*Tensor) tensor.Shape { return tensor.ShapeOf(op.of(in[0].Unmarked())) }
func (op stride) of(x *Tensor) *Tensor {
	return Slice(x, op.axis, op.from, min(op.to, size(x, op.axis)), op.step)
}

func (op stride) Reference(out *Tensor, in []*Tensor) { copy(out.Floats(), op.of(in[0]).Floats()) }

func (op stride) Gradient(_ int, grad, _ *Tensor, in []*Tensor) *Tensor {
	return tensor.Unmove(op, grad, in[0])
}

// Split is tensor.Split, where one size may be -1 for whatever is left.
func Split(x *Tensor, axis string, into tensor.Shape) *Tensor {
	if i := slices.Index(into.Sizes, -1); i >= 0 {
		rest := into.With(into.Axes[i], 1)
		into = into.With(into.Axes[i], max(1, size(x, axis)/tensor.Must(tensor.Check(rest.Axes, rest.Sizes))))
	}
	return split(x, axis, into.Axes, into.Sizes...)
}

// Merge is tensor.Merge. If it merges the batch with the texts' positions, their padding is left out.
func Merge(x *Tensor, into string, axes ...string) *Tensor {
	if len(axes) == 0 || axes[0] != "batch" || !x.IsRagged() {
		return merge(x, into, axes...)
	}
	texts := make([]*Tensor, x.Size("batch"))
	for i := range texts {
		texts[i] = merge(tensor.Do(tensor.Select{Axis: "batch", Index: i}, x), into, axes[1:]...)
	}
	return tensor.Do(tensor.ConcatAlong{Axis: into}, texts...)
}

// Expand repeats x along the axes of shape. Those that it lacks come first.
func Expand(x *Tensor, shape tensor.Shape) *Tensor {
	return permute(tensor.Do(tensor.Broadcast{}, x, tensor.Full(shape, 0)), append(shape.Others(x.Axes()...), x.Axes()...)...)
}

// Put is x with values at the places that Gather would read, or with add, added there. Values for one place are summed.
func Put(x *Tensor, axis string, indices, values *Tensor, add bool) *Tensor {
	scatter := tensor.Scatter{Axis: axis}
	if add {
		return tensor.Add.Of(x, tensor.Do(scatter, values, indices, x))
	}
	return tensor.Where.Of(tensor.Do(scatter, number(1), indices, x), tensor.Do(scatter, values, indices, x), x)
}

// Filter keeps the indices of the mask's one axis where that is not 0.
func Filter(x, mask *Tensor) *Tensor {
	if len(mask.Axes()) != 1 || mask.Len() != x.Size(mask.Axes()[0]) {
		tensor.Failf("a mask must be one of the axes of %s, but has the shape %s: merge axes first", x.Describe(), mask.Describe())
	}
	var kept []int
	for i, v := range mask.Floats() {
		if v != 0 {
			kept = append(kept, i)
		}
	}
	if len(kept) == 0 {
		tensor.Failf("the mask is 0 everywhere, and a tensor cannot be empty: test mask:sum() first")
	}
	return tensor.Do(tensor.Take{Axis: mask.Axes()[0], Indices: kept}, x)
}
