package tensor

// Gather reads its first input at the indices of an axis that its second holds. Axes that both
// have match, and the indices' own take the place of that axis. Negative indices count from the end.
type Gather struct{ Axis string }

// Scatter is its reverse. It adds up its first input, at the indices that its second holds, in zeros like its third.
type Scatter struct{ Axis string }

func init() {
	indexed := func(c Case) Case {
		c.In[1].Below = 4
		return c
	}
	Register("gather", indexed(On(Gather{"b"}, "a 3, b 4", "a 3, b 6")), indexed(On(Gather{"b"}, "b 4, f 3", "c 2, d 5")), indexed(On(Gather{"b"}, "a 3, b 4", "a 3")))
	Register("scatter", indexed(On(Scatter{"b"}, "a 3, b 6", "a 3, b 6", "a 3, b 4")), indexed(On(Scatter{"b"}, "c 5, f 3", "c 5", "b 4, f 3")))
}

// Shape implements Op.
func (op Gather) Shape(in []*Tensor) Shape {
	Arity(in, 2, 2)
	x, indices := ShapeOf(in[0]), ShapeOf(in[1])
	rest := x.Without(op.Axis)
	return rest.Union(indices).Only(x.Replace(op.Axis, indices.Only(indices.Others(rest.Axes...)...)).Axes...)
}

// whole checks an index that a tensor holds, and counts it from the start of the axis.
func whole(axis string, index float32, size int) int {
	i := int(index)
	if float32(i) != index || i < -size || i >= size {
		Failf("%s %g is not an index: there are %d, numbered 0 to %d", axis, index, size, size-1)
	} else if i < 0 {
		return i + size
	}
	return i
}

// Reference implements Primitive.
func (op Gather) Reference(out *Tensor, in []*Tensor) {
	out.Set(func(at Index) float64 {
		return in[0].At(at.With(op.Axis, whole(op.Axis, float32(in[1].At(at)), in[0].Size(op.Axis))))
	})
}

// Gradient implements Primitive.
func (op Gather) Gradient(i int, grad, _ *Tensor, in []*Tensor) *Tensor {
	if i == 1 {
		return nil
	}
	return Do(Scatter(op), grad, in[1], in[0])
}

// move copies a run of t from the places of table that the indices pick, or with add, adds it to them. Its operands are those three.
func (t *Tensor) move(r *run, axis string, indices, table *Tensor, add bool) {
	size, stride := table.Size(axis), table.stride(axis)
	own, picked, at := t.data[r.at[0]:], table.data[r.at[1]:], indices.data[r.at[2]:]
	if r.step[0] == 1 && r.step[1] == 1 && r.step[2] == 0 && !add {
		copy(own[:r.n], picked[whole(axis, at[0], size)*stride:])
		return
	}
	for i := range r.n {
		index := at[i*r.step[2]]
		k := int(index)
		if uint(k) >= uint(size) || float32(k) != index { // a call for each value would double the time
			k = whole(axis, index, size)
		}
		place := &picked[i*r.step[1]+k*stride]
		if add {
			*place += own[i*r.step[0]]
		} else {
			own[i*r.step[0]] = *place
		}
	}
}

// Compute implements Fast.
func (op Gather) Compute(shape Shape, in []*Tensor) *Tensor {
	table, indices, out := in[0].plain(), in[1].plain(), Blank(shape)
	if indices.Len() == out.Len() {
		indices.arrange(out)
	}
	loops := out.loops(nil, table.at(ShapeOf(table).Find(op.Axis), 0), indices)
	inPieces(passes(loops[1:])*loops[0].n, func(from, to int) {
		r := loops[0]
		for pass := from / r.n; pass < to/r.n; pass++ {
			r.at = start(loops[1:], pass)
			out.move(&r, op.Axis, indices, table, false)
		}
	})
	return out
}

// Shape implements Op.
func (op Scatter) Shape(in []*Tensor) Shape {
	Arity(in, 3, 3)
	if places := Gather(op).Shape([]*Tensor{in[2], in[1]}); !places.Union(ShapeOf(in[0])).Equal(places) {
		Failf("the indices pick %s, which values of shape %s do not fit", places, in[0].Describe())
	}
	return ShapeOf(in[2])
}

// Reference implements Primitive.
func (op Scatter) Reference(out *Tensor, in []*Tensor) {
	Gather(op).Shape([]*Tensor{out, in[1]}).Each(Index{}, func(at Index) {
		out.AddAt(at.With(op.Axis, whole(op.Axis, float32(in[1].At(at)), out.Size(op.Axis))), in[0].At(at))
	})
}

// Gradient implements Primitive.
func (op Scatter) Gradient(i int, grad, _ *Tensor, in []*Tensor) *Tensor {
	if i > 0 {
		return nil
	}
	return Do(Gather(op), grad, in[1])
}

// Compute implements Fast.
func (op Scatter) Compute(shape Shape, in []*Tensor) *Tensor {
	out := New(shape.Axes, shape.Sizes)
	values := Do(Broadcast{}, in[0], Full(Gather(op).Shape([]*Tensor{out, in[1]}), 0))
	indices := in[1].plain()
	loops := values.loops(nil, out.at(shape.Find(op.Axis), 0), indices)
	for pass := range passes(loops[1:]) {
		loops[0].at = start(loops[1:], pass)
		values.move(&loops[0], op.Axis, indices, out, true)
	}
	return out
}
