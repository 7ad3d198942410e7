//go:build gpu

package cuda

import (
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// mostWhole is how far float32 counts in ones.
const mostWhole = 1 << 24

// areIndices reports whether all values are whole, and within an axis from its start or its end. The host explains any that is not.
func areIndices(t *tensor.Tensor, size int) bool {
	if t.Device() == nil {
		return !slices.ContainsFunc(t.Floats(), func(v float32) bool { return float32(int(v)) != v || int(v) < -size || int(v) >= size })
	}
	nearest := tensor.Maximum.Of(tensor.Minimum.Of(ops.Floor.Of(t), tensor.Scalar(float32(size-1))), tensor.Scalar(float32(-size)))
	return size <= mostWhole && tensor.NotEqual.Of(nearest, t).Total(tensor.Max) == 0
}

// byQuads has a pass take four values, if some operands stand still along the innermost loop.
func (l loops) byQuads(still ...int) loops {
	if !slices.ContainsFunc(still, func(k int) bool { return l.all[0].strides[k] != 0 }) {
		l.width = 4
	}
	return l
}

func (d *Device) gather(op tensor.Gather, shape tensor.Shape, table, indices *tensor.Tensor) *tensor.Tensor {
	size := table.Size(op.Axis)
	if !areIndices(indices, size) {
		return nil
	}
	table, indices = table.To(d), indices.To(d)
	rest := tensor.ShapeOf(table).Without(op.Axis)
	order := inMemoryOrder(table).Replace(op.Axis, shape.Only(shape.Others(rest.Axes...)...)).Axes
	out := d.blankIn(shape, order)
	to, outStrides := out.Located(order...)
	from, strides := table.Located(append([]string{op.Axis}, order...)...)
	if i := slices.Index(order, op.Axis); i >= 0 {
		strides[1+i] = 0
	}
	at, indexStrides := indices.Located(order...)
	l := newLoops(shape.Only(order...), 1, outStrides, strides[1:], indexStrides).byQuads(2)
	d.work(func(s *session) {
		s.launch("take_at", each(l.passes()), described(s, l.encoded()), l.passes(), s.address(to), s.address(from), s.address(at), size, strides[0])
	})
	return out
}

// scatter sorts the indices, so that each place of the result can find its own values, and add them in their order.
func (d *Device) scatter(op tensor.Scatter, shape tensor.Shape, values, indices *tensor.Tensor) *tensor.Tensor {
	size, rest := shape.Size(op.Axis), shape.Without(op.Axis)
	places := tensor.Gather(op).Shape([]*tensor.Tensor{tensor.Full(shape, 0), indices})
	own := slices.DeleteFunc(slices.Clone(indices.Axes()), func(axis string) bool { return rest.Size(axis) > 1 })
	count := places.Only(own...).Len()
	if max(size, count) > mostWhole || len(own) == 0 && len(places.Axes) == tensor.MaxAxes || !areIndices(indices, size) {
		return nil
	}
	line := shape.Union(places.Without(own...)).Spare("line")
	inLines := func(t *tensor.Tensor) *tensor.Tensor { return tensor.Do(tensor.Merge{Axes: own, Into: line}, t) }
	values = inLines(tensor.Do(tensor.Broadcast{}, values.To(d), tensor.Full(places, 0))).To(d)
	sorted := inLines(tensor.Where.Of(tensor.Less.Of(indices, tensor.Scalar(0)), tensor.Add.Of(indices, tensor.Scalar(float32(size))), indices))
	lines := tensor.ShapeOf(sorted).Without(line).With(line, count)
	packed := func(t *tensor.Tensor) tensor.Flat { return tensor.Do(tensor.Permute{Axes: lines.Axes}, t).To(d).Flat() }
	var order tensor.Flat
	if count > 1 {
		var unsorted *tensor.Tensor
		sorted, unsorted = ops.Argsort{Axis: line}.Sort(sorted)
		order = packed(unsorted)
	}
	out, keys, position := tensor.BlankOn(d, shape), packed(sorted), make([]int, len(shape.Axes))
	position[shape.Find(op.Axis)] = 1
	to, outStrides := out.Located(shape.Axes...)
	from, strides := values.Located(append([]string{line}, shape.Axes...)...)
	_, keyStrides := keys.Shaped(lines).Located(shape.Axes...)
	l := newLoops(shape, 1, outStrides, strides[1:], keyStrides, position).byQuads(2, 3)
	d.work(func(s *session) {
		s.launch("add_at", each(l.passes()), described(s, l.encoded()), l.passes(), s.address(to), s.address(from), s.address(keys), s.address(order), count, strides[0])
	})
	return out
}
