package graph

import "loupe/nn/tensor"

// EditKind is what an edit does.
type EditKind int

// The kinds of edit. The last two act on whole channel vectors.
const (
	Set     EditKind = iota // x = Value
	Shift                   // x += Value
	Scale                   // x *= Value
	Clamp                   // x = min(max(x, Low), High)
	Project                 // x -= ((x - Centre) Inᵀ) Out
	Call                    // x = Transform(x)
)

// Edit is an intervention on part of a site.
type Edit struct {
	Kind EditKind
	// Y, X and C list the rows, columns and channels that are edited.
	Y, X, C []int
	// Value is read with Strides for example, row, column and channel.
	Value   []float32
	Strides [4]int
	// OnDevice may stand in for Value, if the back end is a Holder. Use Values and SetValues.
	OnDevice tensor.Flat
	// Offsets, if set, replaces the first stride: it says where each example's
	// part of Value starts, or is negative for an example that is left alone.
	Offsets []int
	// Tracked, if set, is Value as a tensor of one axis, which gets a gradient.
	Tracked *tensor.Tensor

	Low, High float32
	// Centre has a value for each channel. In and Out have rows of that length,
	// as many in one as in the other.
	Centre, In, Out []float32
	Transform       Transform
	// Formula, if set, is Transform in tensor ops, along the axis values. It serves where those are on a device.
	Formula func(x *tensor.Tensor) *tensor.Tensor
}

// Transform is a function of channel vectors, which it gets end to end. It is
// called concurrently.
type Transform interface {
	// Apply works in place.
	Apply(x []float32)
	// Back turns grad into the gradient at the x that Apply was given.
	Back(x, grad []float32)
}

// Offset is where an example's part of Value starts, or negative if the
// example is left alone.
func (e *Edit) Offset(example int) int {
	if e.Offsets != nil {
		return e.Offsets[example]
	}
	return example * e.Strides[0]
}

// Values is Value, wherever it is.
func (e *Edit) Values() tensor.Flat {
	if e.OnDevice.Exists() {
		return e.OnDevice
	}
	return tensor.FlatOf(e.Value)
}

// SetValues replaces that.
func (e *Edit) SetValues(values tensor.Flat) {
	if values.Device() == nil {
		e.Value, e.OnDevice = values.Floats(), tensor.Flat{}
	} else {
		e.Value, e.OnDevice = nil, values
	}
}

// From is e for the examples from first on.
func (e Edit) From(first int) Edit {
	if e.Offsets != nil {
		e.Offsets = e.Offsets[first:]
	} else {
		e.SetValues(e.Values().From(e.Offset(first)))
	}
	return e
}

// Curved reports whether the edit's derivative depends on the value it is given.
func (e Edit) Curved() bool { return e.Kind == Clamp || e.Kind == Call }
