package tensor

import (
	"maps"
	"math"
	"slices"
)

// onDevice applies a primitive on a device, or gives nil. Views and what a Program can do are
// made here, as is all that concerns padding, so a device sees none.
func onDevice(d Device, op Op, shape Shape, in []*Tensor) *Tensor {
	switch op := op.(type) {
	case Function:
		if !d.Knows(op) {
			return nil
		}
		return op.deferred(d, shape, in...).padded(Must(joined(in...)))
	case Permute, Rename, Split, Merge, Slice, Unfold:
		return op.(Fast).Compute(shape, in)
	case Fold:
		return op.Compute(shape, []*Tensor{in[0].To(d)})
	case Broadcast:
		if lengths := Must(joined(in...)); len(lengths.lengths) > 0 {
			return constant.deferred(d, shape, in[0]).padded(lengths)
		}
		return op.Compute(shape, in)
	case Cast:
		if op.To == Float32 {
			return in[0]
		}
		return nil
	case Reduce:
		return op.onDevice(shape, in[0])
	case SoftmaxAlong:
		return op.onDevice(in[0])
	case Argmax:
		return d.Compute(op, shape, []*Tensor{in[0].paddedWith(minusInfinity)}).marked(in[0].ragged)
	case ConcatAlong:
		return joinOn(d, op.Axis, shape, in)
	case StackAlong:
		return joinOn(d, op.Axis, shape, in).marked(op.lengths(in))
	case Select, Take, Pick:
		return picksOn(op, shape, in)
	case transposed:
		return op.onDevice(d, in[0], in[1])
	}
	return d.Compute(op, shape, in)
}

var minusInfinity = float32(math.Inf(-1))

// masked is t, which is on a device, with one value past some lengths, and no marks.
func (t *Tensor) masked(r ragged, fill float32) *Tensor {
	t = t.Unmarked()
	for _, axis := range slices.Sorted(maps.Keys(r.lengths)) {
		if t.Size(axis) == 0 || t.Size(r.rows) == 0 {
			continue
		}
		lengths := r.lengths[axis]
		used := New([]string{r.rows, axis}, []int{len(lengths), t.Size(axis)})
		for row, n := range lengths {
			for i := range n {
				used.data[row*t.Size(axis)+i] = 1
			}
		}
		out := Where.deferred(t.Device(), ShapeOf(t), used, t, Scalar(fill))
		t.arrange(out) // which shares its strides with its formula
		t = out
	}
	return t
}

// padded is cleared and marked, for a tensor on a device.
func (t *Tensor) padded(r ragged) *Tensor { return t.masked(r, 0).marked(r) }

func (t *Tensor) paddedWith(fill float32) *Tensor { return t.masked(t.ragged, fill) }

func (op Reduce) onDevice(shape Shape, t *Tensor) *Tensor {
	if t.IsRagged() && op.How == Mean {
		return Div.Of(Sum.Of(t, op.Axes...), Count(t, op.Axes...))
	}
	out, lengths := t.arrange(BlankOn(t.Device(), shape)), t.ragged
	switch op.How {
	case Max:
		t = t.paddedWith(minusInfinity)
	case Min:
		t = t.paddedWith(-minusInfinity)
	}
	p := newProgram(out, t).copying(t)
	p.Reduces, p.How = true, op.How
	t.Device().Run(p)
	if op.How >= Max {
		return out.padded(lengths)
	}
	return out.marked(lengths)
}

// onDevice reads the logits for their greatest and for their total, and leaves the rest pending.
func (op SoftmaxAlong) onDevice(t *Tensor) *Tensor {
	d, shape := t.Device(), ShapeOf(t)
	t.remote.settled()
	top := Max.Of(t.paddedWith(minusInfinity), op.Axis)
	shifted := func() *Tensor { return Sub.deferred(d, shape, t.paddedWith(minusInfinity), top) }
	total := Sum.Of(Exp.deferred(d, shape, shifted()), op.Axis)
	if op.Log {
		return Sub.deferred(d, shape, shifted(), Log.Of(total)).padded(t.ragged)
	}
	return Div.deferred(d, shape, Exp.deferred(d, shape, shifted()), total).padded(t.ragged)
}

// joinOn lays parts end to end along an axis, of which they have one index if they lack it. Zeros pad those that are short.
func joinOn(d Device, axis string, shape Shape, in []*Tensor) *Tensor {
	out, filled := in[0].arrange(BlankOn(d, shape)), 0
	for _, part := range in {
		filled += part.Len()
	}
	if filled < out.Len() {
		out.Write(Scalar(0))
	}
	done := 0
	for _, part := range in {
		if n := part.Size(axis); n > 0 {
			out.slab(axis, done, n).Write(part)
			done += n
		} else {
			out.at(shape.Find(axis), done).corner(part).Write(part)
			done++
		}
	}
	return out
}

// mostWhole is how far float32 counts in ones.
const mostWhole = 1 << 24

// picks describes a Select, Take or Pick of t as a Gather. indices is nil if that cannot count so far.
func picks(op Op, t *Tensor) (_ Gather, indices *Tensor) {
	var axis string
	var listed []int
	var along Shape
	switch op := op.(type) {
	case Select:
		axis, listed = op.Axis, []int{op.Index}
	case Take:
		axis, listed, along = op.Axis, op.Indices, along.With(op.Axis, len(op.Indices))
	case Pick:
		axis, listed, along = op.Axis, op.Indices, along.With("batch", len(op.Indices))
	}
	if t.Size(axis) > mostWhole {
		return Gather{axis}, nil
	}
	indices = Blank(along)
	for i, index := range listed {
		indices.data[i] = float32(index)
	}
	if lengths := t.lengths[axis]; lengths != nil {
		ends := New([]string{t.rows}, []int{len(lengths)})
		for row, n := range lengths {
			ends.data[row] = float32(n)
		}
		indices = Where.Of(Less.Of(indices, Scalar(0)), Add.Of(indices, ends), indices)
	}
	return Gather{axis}, indices
}

func picksOn(op Op, shape Shape, in []*Tensor) *Tensor {
	t := in[0]
	lengths := t.ragged
	switch op := op.(type) {
	case Select:
		if op.Index >= 0 || t.lengths[op.Axis] == nil {
			return op.Compute(shape, in)
		}
	case Take:
		lengths = op.lengths(t)
	case Pick:
		for row, index := range op.Indices {
			Select{"batch", row}.of(t).counted(op.Axis, index)
		}
	}
	gather, indices := picks(op, t)
	if indices == nil {
		return nil
	}
	return t.Device().Compute(gather, shape, []*Tensor{t.Unmarked(), indices}).marked(lengths)
}

func (op transposed) onDevice(d Device, grad, x *Tensor) *Tensor {
	var out *Tensor
	switch move := op.move.(type) {
	case Slice:
		out = x.zerosOn(d, ShapeOf(x))
		move.of(out).corner(grad).Write(grad)
	case Select, Take, Pick:
		gather, indices := picks(move, x)
		if indices == nil {
			return nil
		}
		like := Full(ShapeOf(x), 0)
		if places := gather.Shape([]*Tensor{like, indices}); grad.Len() < places.Len() { // only short texts were taken
			short := grad
			grad = x.zerosOn(d, places)
			grad.corner(short).Write(short)
		}
		out = d.Compute(Scatter(gather), ShapeOf(x), []*Tensor{grad.Unmarked(), indices, like})
	}
	if out == nil {
		return nil
	}
	return out.marked(x.ragged)
}
