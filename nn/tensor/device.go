package tensor

import (
	"slices"
	"sync/atomic"
)

// Device is an accelerator that holds tensors and computes on them. An op runs there if an input is
// there, and its result stays there until the host reads it. Its methods fail through [Failf].
type Device interface {
	// Alloc gives room for n values, which is not cleared, and Upload a copy of some.
	Alloc(n int) Block
	Upload(values []float32) Block
	// Download reads values of a block, from first on.
	Download(dst []float32, from Block, first int)
	// Holds reports whether so many more values would leave room for work.
	Holds(values int) bool

	// Knows reports whether a function may be a step of a Program.
	Knows(f Function) bool
	Run(p *Program)
	// Compute applies an op that no Program can. It may decline by giving nil.
	Compute(op Op, out Shape, in []*Tensor) *Tensor
	// Repays reports whether an op is worth copying its inputs for.
	Repays(op Op, in []*Tensor) bool
}

// Block is some of a Device's memory, which that takes back once the Block is garbage.
type Block any

var picked atomic.Pointer[Device]

// UseDevice has d, unless it is nil, offered the large ops of tensors in the host's memory.
func UseDevice(d Device) {
	if d == nil {
		picked.Store(nil)
	} else {
		picked.Store(&d)
	}
}

// Picked is the device that UseDevice was given.
func Picked() Device {
	if d := picked.Load(); d != nil {
		return *d
	}
	return nil
}

// Device is where t's values are, or nil for the host.
func (t *Tensor) Device() Device {
	if t.remote == nil {
		return nil
	}
	return t.remote.device
}

func (t *Tensor) isRemote() bool { return t.remote != nil }

// To is t on a device, or for nil in the host's memory, with no history.
func (t *Tensor) To(d Device) *Tensor {
	if d == nil {
		return t.plain()
	} else if t.isRemote() {
		return t.Detach()
	}
	t = t.plain()
	if t.extent() > t.distinct() {
		t = t.Clone()
	}
	out := &Tensor{axes: t.axes, shape: t.shape, strides: t.strides, ragged: t.ragged}
	out.remote = &remote{device: d, size: t.extent(), block: d.Upload(t.data[:t.extent()])}
	return out
}

// extent is the length of the memory that t spans.
func (t *Tensor) extent() int {
	n := 1
	for i, size := range t.shape {
		n += (size - 1) * t.strides[i]
	}
	return n
}

// stored is t as float32 values, wherever they are, with no history. It suits a view.
func (t *Tensor) stored() *Tensor {
	if t.isRemote() {
		return t.Detach()
	}
	return t.plain()
}

// view is another way to see the memory of t, from so many values after its start.
func (t *Tensor) view(axes []string, shape, strides []int, skip int) *Tensor {
	return t.seenBy(&Tensor{axes: axes, shape: shape, strides: strides}, skip)
}

func (t *Tensor) seenBy(out *Tensor, skip int) *Tensor {
	out.remote, out.first = t.remote, t.first+skip
	if t.data != nil {
		out.data, out.first = t.data[skip:], 0
	}
	return out
}

// FewValues is how many take the host about as long as a launch, or a wait for one. Tests lower it.
var FewValues = 1 << 15

// deviceFor picks where an op runs: on the device if an input is there, unless that is cheap
// to read, or the others would take far longer to copy.
func deviceFor(op Op, in []*Tensor) Device {
	var d Device
	there, here := 0, 0
	if slices.ContainsFunc(in, (*Tensor).isRemote) {
		for _, x := range in {
			if !x.isRemote() {
				here += x.distinct()
			} else if x.Len() > FewValues || x.remote.host.Load() == nil {
				d, there = x.Device(), there+x.Len()
			}
		}
	}
	if d != nil && here <= max(FewValues, 16*there) {
		return d
	} else if large := Picked(); large != nil && large.Repays(op, in) {
		return large
	}
	return nil
}

// anywhere applies a primitive on a device if it belongs there, and otherwise on the host.
func anywhere(op Op, shape Shape, in []*Tensor) *Tensor {
	if d := deviceFor(op, in); d != nil {
		if out := onDevice(d, op, shape, untracked(in)); out != nil {
			return out
		}
	}
	if slices.ContainsFunc(in, (*Tensor).isRemote) {
		in = slices.Clone(in)
		for i, x := range in {
			if x.isRemote() {
				in[i] = x.plain()
			}
		}
	}
	if f, elementwise := op.(Function); elementwise {
		return f.chained(shape, in)
	}
	return compute(op, shape, in)
}

// Finite reports whether no value is NaN or infinite.
func (t *Tensor) Finite() bool { return Mul.Of(t.Detach(), Scalar(0)).Total(Sum) == 0 }
