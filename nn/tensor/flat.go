package tensor

// Flat is a run of float32 values, in the host's memory or on a device. Its zero value is none.
type Flat struct {
	host     []float32
	remote   *remote
	first, n int
}

// FlatOf wraps values, which are not copied.
func FlatOf(values []float32) Flat { return Flat{host: values, n: len(values)} }

// NewFlat is [AllocDirty] on a device, or for nil on the host.
func NewFlat(d Device, n int) Flat {
	if d == nil || n == 0 {
		return FlatOf(AllocDirty(n))
	}
	return FlatOn(d, d.Alloc(n), n)
}

// FlatOn wraps a block of n values.
func FlatOn(d Device, b Block, n int) Flat {
	return Flat{remote: &remote{device: d, size: n, block: b}, n: n}
}

// Exists reports whether f is other than the zero value.
func (f Flat) Exists() bool { return f.host != nil || f.remote != nil }

// Len is the number of values.
func (f Flat) Len() int { return f.n }

// Device is where the values are, or nil for the host.
func (f Flat) Device() Device {
	if f.remote == nil {
		return nil
	}
	return f.remote.device
}

// Block says where on its device f starts.
func (f Flat) Block() (_ Block, first int) { return f.remote.block, f.first }

// Slice is f[from:to].
func (f Flat) Slice(from, to int) Flat {
	if f.remote == nil {
		return FlatOf(f.host[from:to])
	} else if from < 0 || to < from || to > f.n {
		panic("tensor: a slice of values on a device is out of range")
	}
	return Flat{remote: f.remote, first: f.first + from, n: to - from}
}

// From is f[first:].
func (f Flat) From(first int) Flat { return f.Slice(first, f.n) }

// Floats gives the values: f's own if it is on the host, and otherwise a copy.
func (f Flat) Floats() []float32 {
	if f.remote == nil {
		return f.host
	}
	return f.Vector("values").Floats()
}

// Current is f, for values on a device that their owner changes in place. It forgets what the host has read of them.
func (f Flat) Current() Flat {
	return FlatOn(f.remote.device, f.remote.block, f.remote.size).Slice(f.first, f.first+f.n)
}

// Read copies values on a device to the host, which keeps no other copy.
func (f Flat) Read(dst []float32) { f.remote.device.Download(dst[:f.n], f.remote.block, f.first) }

// Shaped presents the first values of f in row-major order.
func (f Flat) Shaped(shape Shape) *Tensor {
	f = f.Slice(0, shape.Len())
	t := dense(f.host, shape.Axes, shape.Sizes)
	t.remote, t.first = f.remote, f.first
	return t
}

// Vector presents f along one axis.
func (f Flat) Vector(axis string) *Tensor { return f.Shaped(Shape{[]string{axis}, []int{f.n}}) }

// Write copies src to the start of f, which no tensor sees yet.
func (f Flat) Write(src Flat) {
	if f.remote == nil {
		copy(f.host, src.Floats())
	} else if src.n > 0 {
		f.Slice(0, src.n).Vector("values").Write(src.Vector("values"))
	}
}

// Clear zeroes f, which no tensor sees yet.
func (f Flat) Clear() {
	if f.remote == nil {
		clear(f.host)
	} else {
		f.Vector("values").Write(Scalar(0))
	}
}

// Flat is [Tensor.Floats] that leaves the values where they are.
func (t *Tensor) Flat() Flat {
	if !t.isRemote() {
		return FlatOf(t.Floats())
	}
	if stride, ok := t.Merged(t.axes...); !ok || stride != 1 {
		packed := BlankOn(t.Device(), ShapeOf(t))
		packed.Write(t)
		t = packed
	}
	memory, _ := t.Located()
	return memory.Slice(0, t.Len())
}

// Located is [Tensor.Strided] that leaves the values where they are.
func (t *Tensor) Located(axes ...string) (memory Flat, strides []int) {
	if !t.isRemote() {
		data, strides := t.Strided(axes...)
		return FlatOf(data), strides
	}
	t.remote.settled()
	return Flat{remote: t.remote, first: t.first, n: t.remote.size - t.first}, t.stridesOf(axes)
}

func (t *Tensor) stridesOf(axes []string) []int {
	strides := make([]int, len(axes))
	for k, axis := range axes {
		strides[k] = t.stride(axis)
	}
	return strides
}
