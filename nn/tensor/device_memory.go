package tensor

import (
	"sync"
	"sync/atomic"
)

// remote is values on a device. They do not change once a tensor that sees them is shared.
type remote struct {
	device Device
	size   int

	mu sync.Mutex
	// block is nil until the formula has run. That is then dropped, so that its inputs can be collected.
	block   Block
	formula atomic.Pointer[formula]

	// host is a copy of them all. Until there is one, parts has the views that have been read, at a cost of spent.
	host    atomic.Pointer[[]float32]
	reading sync.Mutex
	parts   map[viewKey]*Tensor
	spent   int
}

type viewKey struct {
	first          int
	shape, strides [MaxAxes]int
}

func newRemote(d Device, n int) *remote { return &remote{device: d, size: n, block: d.Alloc(n)} }

// settled gives the block, and first computes it if it is pending.
func (r *remote) settled() Block {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.formula.Load(); f != nil {
		out := f.layout.on(newRemote(r.device, r.size))
		r.device.Run(newProgram(out, out).of(f))
		r.block = out.remote.block
		r.formula.Store(nil)
	}
	return r.block
}

// on is a tensor laid out as t is, in the memory r.
func (t *Tensor) on(r *remote) *Tensor {
	return &Tensor{axes: t.axes, shape: t.shape, strides: t.strides, remote: r}
}

// BlankOn is [Blank] on a device.
func BlankOn(d Device, shape Shape) *Tensor {
	return dense(nil, shape.Axes, shape.Sizes).on(newRemote(d, shape.Len()))
}

// zerosOn makes zeros on a device, in the order of t's memory.
func (t *Tensor) zerosOn(d Device, shape Shape) *Tensor {
	out := t.arrange(BlankOn(d, shape))
	out.Write(Scalar(0))
	return out
}

// Write copies src into t, which is not yet shared. Axes match by name, and src repeats along any that it lacks.
func (t *Tensor) Write(src *Tensor) {
	if t.isRemote() {
		t.Device().Run(newProgram(t, t).copying(src))
	} else {
		t.fill(src.plain())
	}
}

// fetched is t in the host's memory. Small views are read by themselves, until that has cost as much as half of the whole.
func (t *Tensor) fetched() *Tensor {
	r := t.remote
	if r.host.Load() == nil {
		if part := r.read(t); part != nil {
			return &Tensor{axes: t.axes, shape: t.shape, strides: part.strides, data: part.data, ragged: t.ragged}
		}
	}
	return &Tensor{axes: t.axes, shape: t.shape, strides: t.strides, data: (*r.host.Load())[t.first:], ragged: t.ragged}
}

// read gives a copy of the view t, or nil once the host has all of r.
func (r *remote) read(t *Tensor) *Tensor {
	r.reading.Lock()
	defer r.reading.Unlock()
	key := viewKey{first: t.first}
	copy(key.shape[:], t.shape)
	copy(key.strides[:], t.strides)
	if part := r.parts[key]; part != nil || r.host.Load() != nil {
		return part
	}
	r.spent += t.Len() + 2*FewValues
	if 2*r.spent > r.size {
		mustCheck([]string{"values"}, []int{r.size})
		all := AllocDirty(r.size)
		r.device.Download(all, r.settled(), 0)
		r.host.Store(&all)
		r.parts = nil
		return nil
	}
	packed, part := t, t.blank(t.axes, t.shape)
	if t.extent() != t.Len() || t.distinct() != t.Len() {
		packed = part.on(newRemote(r.device, t.Len()))
		packed.Write(t)
	}
	r.device.Download(part.data, packed.remote.settled(), packed.first)
	if r.parts == nil {
		r.parts = map[viewKey]*Tensor{}
	}
	r.parts[key] = part
	return part
}
