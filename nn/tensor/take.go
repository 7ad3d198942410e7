package tensor

import "slices"

// Take copies some indices of an axis, in the order given. They count as for Select.
type Take struct {
	Axis    string
	Indices []int
}

// Pick drops an axis, taking its own index of it for each example of the batch.
type Pick struct {
	Axis    string
	Indices []int
}

func init() {
	Register("take", On(Take{"b", []int{2, 0, 2}}, "a 2, b 4, c 3"), On(Take{"b", []int{-1, 1}}, "a 2, b 4"))
	Register("pick", On(Pick{"b", []int{2, 0}}, "batch 2, b 4"), On(Pick{"b", []int{-1, 0}}, "c 3, batch 2, b 4"))
}

// Take applies the op of that name.
func (t *Tensor) Take(axis string, indices []int) (*Tensor, error) {
	return Apply(Take{axis, indices}, t)
}

// Pick applies the op of that name.
func (t *Tensor) Pick(axis string, indices []int) (*Tensor, error) {
	return Apply(Pick{axis, indices}, t)
}

// TakesPadding implements Padded.
func (Take) TakesPadding() {}

// Shape implements Op.
func (op Take) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	ShapeOf(in[0]).Find(op.Axis)
	if len(op.Indices) > 0 {
		in[0].counted(op.Axis, slices.Min(op.Indices))
		in[0].counted(op.Axis, slices.Max(op.Indices))
	}
	return ShapeOf(in[0]).With(op.Axis, len(op.Indices))
}

// Reference implements Primitive.
func (op Take) Reference(out *Tensor, in []*Tensor) {
	out.Set(func(at Index) float64 {
		return in[0].At(at.With(op.Axis, in[0].counted(op.Axis, op.Indices[at.Of(op.Axis)])))
	})
}

// Gradient implements Primitive.
func (op Take) Gradient(_ int, grad, _ *Tensor, in []*Tensor) *Tensor { return Unmove(op, grad, in[0]) }

// Compute implements Fast.
func (op Take) Compute(shape Shape, in []*Tensor) *Tensor {
	t, i := in[0].plain(), shape.Find(op.Axis)
	if !t.IsRagged() && slices.Min(op.Indices) >= 0 {
		out := t.blank(shape.Axes, shape.Sizes)
		out.gather(t, i, op.Indices)
		return out
	}
	out := t.like(shape.Axes, shape.Sizes)
	for k, index := range op.Indices {
		part := Select{op.Axis, index}.of(t)
		out.at(i, k).corner(part).fill(part)
	}
	return out.marked(op.lengths(t))
}

// lengths are those of the result.
func (op Take) lengths(t *Tensor) ragged {
	return t.mapped(func(along string, lengths []int) (taken []int) {
		if op.Axis == t.rows {
			for _, index := range op.Indices {
				taken = append(taken, lengths[t.counted(op.Axis, index)])
			}
		} else if along != op.Axis {
			taken = lengths
		}
		return taken
	})
}

// gather fills t with some indices of axis i of src, in one pass over src.
func (t *Tensor) gather(src *Tensor, i int, indices []int) {
	apart, stride := t.strides[i], src.strides[i]
	first, from := t.at(i, 0), src.at(i, 0)
	// If the indices are innermost, a band of places is one run of t, and a list says where each value comes from.
	var offsets []int
	if inner := first.loops(make([]run, 0, fewLoops), from)[0]; apart == 1 && inner.step[0] == len(indices) {
		band := min(inner.n, max(1, 256/len(indices)))
		offsets = make([]int, 0, band*len(indices))
		for place := range band {
			for _, index := range indices {
				offsets = append(offsets, place*inner.step[1]+index*stride)
			}
		}
	}
	first.walkShared(from, min(len(indices), 64), func(r run) {
		to, from := t.data[r.at[0]:], src.data[r.at[1]:]
		switch {
		case r.step[0] == 1 && r.step[1] == 1 && r.n > 1:
			for k, index := range indices {
				copy(to[k*apart:][:r.n], from[index*stride:])
			}
		case offsets != nil:
			for j, band := 0, len(offsets)/len(indices); j < r.n; j += band {
				gatherRun(to[j*len(indices):], from[j*r.step[1]:], offsets[:min(band, r.n-j)*len(indices)])
			}
		default:
			for j := range r.n {
				to, from := to[j*r.step[0]:], from[j*r.step[1]:]
				for k, index := range indices {
					to[k*apart] = from[index*stride]
				}
			}
		}
	})
}

func gatherRun(dst, src []float32, offsets []int) {
	for ; len(offsets) >= 8; dst, offsets = dst[8:], offsets[8:] {
		d, o := (*[8]float32)(dst), (*[8]int)(offsets)
		d[0], d[1], d[2], d[3] = src[o[0]], src[o[1]], src[o[2]], src[o[3]]
		d[4], d[5], d[6], d[7] = src[o[4]], src[o[5]], src[o[6]], src[o[7]]
	}
	for i, offset := range offsets {
		dst[i] = src[offset]
	}
}

// TakesPadding implements Padded.
func (Pick) TakesPadding() {}

// Shape implements Op.
func (op Pick) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	if in[0].Size("batch") != len(op.Indices) || op.Axis == "batch" || len(op.Indices) == 0 {
		Failf("there are %d indices of %q for the shape %s; want one for each example of the batch", len(op.Indices), op.Axis, in[0].Describe())
	}
	rest := ShapeOf(in[0]).Without(op.Axis)
	return rest.Only(append([]string{"batch"}, rest.Others("batch")...)...)
}

// Reference implements Primitive.
func (op Pick) Reference(out *Tensor, in []*Tensor) {
	out.Set(func(at Index) float64 {
		return in[0].At(at.With(op.Axis, in[0].counted(op.Axis, op.Indices[at.Of("batch")])))
	})
}

// Gradient implements Primitive.
func (op Pick) Gradient(_ int, grad, _ *Tensor, in []*Tensor) *Tensor { return Unmove(op, grad, in[0]) }

// Compute implements Fast.
func (op Pick) Compute(shape Shape, in []*Tensor) *Tensor {
	t := in[0].plain()
	if len(t.axes) == 2 && !t.IsRagged() && slices.Min(op.Indices) >= 0 && slices.Max(op.Indices) < t.Size(op.Axis) {
		out := New(shape.Axes, shape.Sizes)
		data, strides := t.Strided("batch", op.Axis)
		for i, index := range op.Indices {
			out.data[i] = data[i*strides[0]+index*strides[1]]
		}
		return out
	}
	rows := make([]*Tensor, len(op.Indices))
	for i, index := range op.Indices {
		rows[i] = Do(Select{op.Axis, index}, Do(Select{"batch", i}, t))
	}
	return Do(StackAlong{"batch"}, rows...)
}
