package onnx

import (
	"slices"

	"loupe/internal/pick"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

func init() {
	define("Concat", func(c *call) *value {
		c.spend(len(c.in))
		dim := c.int("axis", 1) // which is required since opset 4
		parts := slices.DeleteFunc(slices.Clone(c.in), func(v *value) bool { return v == nil || v.t == nil })
		if len(parts) == 0 {
			return c.any(0)
		}
		return c.joined(parts[0].dim(dim), parts...)
	})
	operators["Split"] = split
	define("Slice", slice)
	define("Pad", pad)
	define("Gather", gather)
	define("GatherElements", gatherElements)
	define("GatherND", func(c *call) *value {
		shared := c.int("batch_dims", 0)
		x, indices := flatIndices(c.input(0), c.ranked(1, 1), shared)
		return x.gathered(shared, indices, shared, nil)
	})
	define("ScatterND", scatterND)
	define("OneHot", oneHot)
	define("Trilu", triangle)
}

func (c *call) joined(dim int, parts ...*value) *value {
	total := slices.Clone(parts[0].sizes)
	total[dim] = 0
	for _, part := range parts {
		total[dim] += sameLength("axes", part.sizes, len(total))[dim]
	}
	product(total)
	_, axes := aligned(parts...)
	var needed []int
	for i, axis := range axes {
		if axis != "" || i == dim {
			needed = append(needed, i)
		}
	}
	full := make([]*value, len(parts))
	for i, part := range parts {
		full[i] = part.along(needed...)
	}
	if len(parts) == 1 {
		return parts[0]
	}
	ts, axes := aligned(full...)
	return valueOf(parts[0].kind, tensor.Do(tensor.ConcatAlong{Axis: axes[dim]}, c.withWeights(ts, parts, 0)...), axes)
}

// sliced keeps a dimension's indices from one up to another.
func (v *value) sliced(dim, from, to int) *value {
	switch {
	case from == 0 && to == v.sizes[dim]:
		return v
	case from >= to || v.t == nil:
		sizes := slices.Clone(v.sizes)
		sizes[dim] = 0
		return constant(v.kind, nil, sizes...)
	}
	return v.like(tensor.Do(tensor.Slice{Axis: v.along(dim).axes[dim], From: from, To: to}, v.along(dim).t))
}

// taken keeps some indices of a dimension.
func (v *value) taken(dim int, indices []int) *value {
	if len(indices) == 0 {
		return v.sliced(dim, 0, 0)
	}
	sizes := slices.Clone(v.sizes)
	sizes[dim] = len(indices)
	product(sizes)
	v = v.along(dim)
	return v.like(tensor.Do(tensor.Take{Axis: v.axes[dim], Indices: indices}, v.t))
}

// at picks one index of a dimension, and drops that.
func (v *value) at(dim, index int) *value {
	if v.sizes[dim] == 1 && (index == 0 || index == -1) {
		return v.squeezed(dim)
	}
	v = v.along(dim)
	return v.without(tensor.Do(tensor.Select{Axis: v.axes[dim], Index: index}, v.t), dim)
}

func split(c *call) (parts []*value) {
	x := c.input(0)
	dim, sizes, count := x.dim(c.int("axis", 0)), c.integers(1, "split"), len(c.outputs)
	c.ignore("num_outputs")
	c.spend(count)
	each, from := (x.sizes[dim]+count-1)/max(1, count), 0
	for i := range count {
		to := min(from+each, x.sizes[dim])
		if len(sizes) > 0 {
			to = from + sameLength("sizes", sizes, count)[i]
		}
		parts, from = append(parts, x.sliced(dim, from, to)), to
	}
	return parts
}

func slice(c *call) *value {
	x, starts := c.input(0), c.integers(1, "starts")
	ends, dims, steps := sameLength("ends", c.integers(2, "ends"), len(starts)), c.integers(3, "axes"), c.integers(4, "")
	if len(dims) == 0 {
		dims = pick.Range(len(starts))
	}
	if len(steps) == 0 {
		steps = slices.Repeat([]int{1}, len(starts))
	}
	for i, dim := range distinct(sameLength("axes", dims, len(starts)), x.rank()) {
		size, step := x.sizes[dim], sameLength("steps", steps, len(starts))[i]
		from, to := clamped(starts[i], size, 0, size), clamped(ends[i], size, 0, size)
		if step == 1 || x.t == nil {
			x = x.sliced(dim, from, to)
			continue
		} else if step < 0 {
			from, to = clamped(starts[i], size, 0, size-1), clamped(ends[i], size, -1, size-1)
		}
		c.afford(size)
		var indices []int
		for at := from; step > 0 && at < to || step < 0 && at > to; at += step {
			indices = append(indices, at)
		}
		x = x.taken(dim, indices)
	}
	return x
}

// padded lengthens a dimension with a value, or with nil zeros. Negative padding shortens it.
func (v *value) padded(dim, before, after int, with *tensor.Tensor) *value {
	size, grown := v.sizes[dim], slices.Clone(v.sizes)
	op := ops.Pad{Before: max(0, before), After: max(0, after)}
	grown[dim] += op.Before + op.After
	product(grown)
	if grown[dim] > size {
		v = v.along(dim)
		op.Axis = v.axes[dim]
		t := tensor.Do(op, v.t)
		if with != nil && !isNumber(with, 0) {
			t = where(tensor.Do(op, tensor.Full(tensor.Shape{}.With(op.Axis, size), 1)), t, with)
		}
		v = v.like(t)
	}
	if v = v.sliced(dim, max(0, -before), grown[dim]-max(0, -after)); v.t == nil {
		tensor.Failf("%w", errEmpty)
	}
	return v
}

func pad(c *call) *value {
	x, mode, with := c.input(0), c.choice("mode", "constant", "reflect", "edge", "wrap"), c.setting("value", 0)
	dims := distinct(c.integers(3, ""), x.rank())
	if !c.has(3) {
		dims = pick.Range(x.rank())
	}
	if c.has(2) {
		with = c.input(2).reshaped().t
	}
	pads := sameLength("pads", c.integers(1, "pads"), 2*len(dims))
	for i, dim := range dims {
		before, after := pads[i], pads[len(dims)+i]
		if mode == "constant" || before <= 0 && after <= 0 {
			x = x.padded(dim, before, after, with)
			continue
		}
		x = x.padded(dim, min(0, before), min(0, after), nil)
		size, before, after := x.sizes[dim], max(0, before), max(0, after)
		c.afford(product([]int{before + size + after}))
		var indices []int
		for at := -before; at < size+after; at++ {
			indices = append(indices, extended(mode, at, size))
		}
		x = x.taken(dim, indices)
	}
	return x
}

// extended gives the index within an axis that one outside it reads.
func extended(mode string, at, size int) int {
	switch period := max(1, 2*size-2); mode {
	case "wrap":
		return (at%size + size) % size
	case "reflect":
		at = (at%period + period) % period
		return min(at, period-at)
	}
	return max(0, min(size-1, at))
}

func gather(c *call) *value {
	x, indices := c.input(0), c.input(1)
	dim := x.dim(c.int("axis", 0))
	if x.learned() && dim == 0 && x.rank() == 2 && indices.rank() > 0 && c.symbolic { // an embedding
		return x.gathered(0, indices.upon(c.first), 0, func(table *tensor.Tensor) *tensor.Tensor { return c.train(table, x, "weight", nil) })
	}
	switch {
	case indices.varies() || indices.rank() > 1:
		return x.gathered(dim, indices, 0, nil)
	case indices.rank() == 0:
		return x.at(dim, c.integers(1, "")[0])
	}
	return x.taken(dim, c.integers(1, ""))
}

// gathered reads a dimension at some indices, whose dimensions take its place. The first few of those are shared with v.
func (v *value) gathered(dim int, indices *value, shared int, trained func(*tensor.Tensor) *tensor.Tensor) *value {
	product(slices.Concat(v.sizes[:dim], indices.sizes[shared:], v.sizes[dim+1:]))
	v = v.along(append(pick.Range(shared), dim)...)
	if !v.varies() {
		v = v.named(fresh(v.rank(), indices.axes)...)
	}
	names := slices.Clone(indices.axes)
	copy(names, v.axes[:shared])
	for i := shared; i < len(names); i++ {
		if name := names[i]; name != "" {
			names[i] = ""
			if !indices.varies() || name[0] == 'f' && v.rank() > dim+1 {
				name = "position"
			}
			names[i] = spare(name, v.axes, names)
		}
	}
	table := v.t
	if trained != nil {
		table = trained(ordered(table, present(v.axes)))
	}
	return valueOf(v.kind, tensor.Do(tensor.Gather{Axis: v.axes[dim]}, table, indices.named(names...).t), slices.Concat(v.axes[:dim], names[shared:], v.axes[dim+1:]))
}

// fresh gives the usual names to some dimensions.
func fresh(rank int, taken []string) (names []string) {
	for dim := range rank {
		names = append(names, spare(usual(dim, rank), names, slices.DeleteFunc(slices.Clone(taken), func(axis string) bool { return axis == "feature" })))
	}
	return names
}

func gatherElements(c *call) *value {
	x, indices := c.input(0), c.input(1)
	dim := x.dim(c.int("axis", 0))
	for i, size := range sameLength("axes", indices.sizes, x.rank()) {
		if i != dim {
			x = x.sliced(i, 0, size)
		}
	}
	ts, axes := aligned(x.along(dim), indices)
	return valueOf(x.kind, tensor.Do(tensor.Gather{Axis: axes[dim]}, ts...), axes)
}

// flatIndices merges the dimensions of x that a list of indices reads, after some shared ones, and makes each list one index of the result.
func flatIndices(x, lists *value, shared int) (merged, indices *value) {
	last := lists.rank() - 1
	end := shared + lists.sizes[last]
	if shared < 0 || shared > last || end > x.rank() || product(x.sizes[shared:end]) > 1<<24 {
		tensor.Failf("indices of the shape %v do not suit a tensor of the shape %v", lists.sizes, x.sizes)
	}
	for i, size := range x.sizes[shared:end] {
		own := lists.at(last, i)
		own = own.like(tensor.Do(tensor.Gather{Axis: "index"}, tensor.Range("index", size), own.t)) // which checks it, and counts it from the start
		if i > 0 {
			own = combined(own.kind, add, indices.like(scaled(indices.t, float32(size))), own)
		}
		indices = own
	}
	return x.reshaped(slices.Concat(x.sizes[:shared], []int{product(x.sizes[shared:end])}, x.sizes[end:])...), indices
}

func scatterND(c *call) *value {
	x, indices := flatIndices(c.input(0), c.ranked(1, 1), 0)
	count := product(indices.sizes)
	updates := c.input(2).reshaped(append([]int{count}, x.sizes[1:]...)...).along(0)
	x = x.along(pick.Range(x.rank())...)
	list := spare("update", x.axes)
	put := ops.Put(x.t, x.axes[0], indices.reshaped(count).along(0).named(list).t, updates.named(append([]string{list}, x.axes[1:]...)...).t,
		c.choice("reduction", "none", "add") == "add")
	return x.like(put).reshaped(c.input(0).sizes...)
}

func oneHot(c *call) *value {
	depth, levels := product(sameLength("depths", c.integers(1, ""), 1)), c.input(2).reshaped(2)
	dim := counted(c.int("axis", -1), c.input(0).rank()+1)
	indices := c.input(0).unsqueezed(dim)
	if depth == 0 {
		tensor.Failf("%w", errEmpty)
	}
	c.afford(depth)
	classes := valueOf(int64Type, tensor.Range("class", depth), append([]string{"class"}, make([]string, indices.rank()-1-dim)...))
	return combined(levels.kind, func(in ...*tensor.Tensor) *tensor.Tensor {
		index := truncated(in[0])
		return where(tensor.Equal.Of(where(tensor.Less.Of(index, zero), add(index, number(float32(depth))), index), in[1]), in[3], in[2])
	}, indices, classes, levels.at(0, 0), levels.at(0, 1))
}

// offsets has each column's number less each row's.
func offsets(rows, columns int) *value {
	product([]int{rows, columns})
	return valueOf(int64Type, sub(tensor.Range("column", columns), tensor.Range("row", rows)), []string{"row", "column"})
}

func triangle(c *call) *value {
	x, diagonal, within := c.ranked(0, 2), filled(int64Type, 0), tensor.AtMost
	if c.has(1) {
		diagonal = c.input(1).reshaped()
	}
	if c.flag("upper", true) {
		within = tensor.AtLeast
	}
	return combined(x.kind, func(in ...*tensor.Tensor) *tensor.Tensor { return where(within.Of(in[1], in[2]), in[0], zero) },
		x, offsets(x.sizes[x.rank()-2], x.sizes[x.rank()-1]), diagonal)
}
