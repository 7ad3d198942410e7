package nn

import (
	"fmt"
	"maps"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// textEdit is an edit that fits a site. axes are the site's, with "head" even where it has none.
type textEdit struct {
	*Edit
	axes    [3]string
	strides []int // of the value: batch, then axes
	values  []float32
}

func (r *textRun) fit(e *Edit, o *op) (textEdit, error) {
	site, out := o.described(slices.Max(r.allEnds)), textEdit{Edit: e, axes: [3]string{"position", "head", "feature"}}
	width := o.row()
	if o.paired {
		out.axes = [3]string(site.Axes)
	} else if _, some := e.where["head"]; some || e.width == o.width {
		width = o.width
	}
	if err := e.fitsVectors(o.described(r.Context), "feature", width); err != nil {
		return out, err
	}
	for i, axis := range e.value.Axes() {
		size, k, lengths := e.value.Shape()[i], slices.Index(site.Axes, axis), e.value.Lengths(axis)
		if axis == "batch" && size != 1 && size != len(r.all) || axis != "batch" && (k < 0 || size != site.Shape[k]) {
			return out, fmt.Errorf("its value has shape %s, which does not fit the site's %s", e.value.Describe(),
				tensor.Describe(append([]string{"batch"}, site.Axes...), append([]int{len(r.all)}, site.Shape...)))
		} else if lengths != nil && !slices.Equal(lengths, r.allEnds) {
			return out, fmt.Errorf("its value comes from texts of other lengths, along %q", axis)
		}
	}
	for _, axis := range slices.Sorted(maps.Keys(e.where)) {
		k := slices.Index(site.Axes, axis)
		if k < 0 {
			return out, fmt.Errorf("it selects by %q, but the site's shape is %s", axis, tensor.Describe(site.Axes, site.Shape))
		}
		size, along := site.Shape[k], slices.Contains(tensor.TextAxes, axis)
		if along && r.Past != nil {
			size = r.Context
		}
		for _, index := range e.where[axis] {
			if index >= 0 || !along || -index > size {
				if err := tensor.CheckIndex(axis, index, size); err != nil {
					return out, err
				}
			}
		}
	}
	out.values, out.strides = e.value.Strided("batch", out.axes[0], out.axes[1], out.axes[2])
	return out, nil
}

// chosen lists the selected indices from low up to high.
func (e textEdit) chosen(axis string, low, high int) (indices []int) {
	listed, named := e.where[axis]
	for index := low; !named && index < high; index++ {
		indices = append(indices, index)
	}
	for _, index := range listed {
		if index < 0 {
			index += high
		}
		if index >= low && index < high {
			indices = append(indices, index)
		}
	}
	slices.Sort(indices)
	return slices.Compact(indices)
}

// lines visits each selected line of the last axis: where it starts in the site and in the value, and what is selected in it.
func (p *textPass) lines(e textEdit, o *op, visit func(at, from int, indices []int)) {
	for text, end := range p.ends {
		low, high := [3]int{end - p.lengths[text], 0, 0}, [3]int{end, max(1, o.heads), o.width}
		if o.paired {
			low, high = [3]int{0, low[0], 0}, [3]int{o.heads, end, end}
		}
		middle, inner := e.chosen(e.axes[1], low[1], high[1]), e.chosen(e.axes[2], 0, high[2])
		for _, a := range e.chosen(e.axes[0], low[0], high[0]) {
			for _, b := range middle {
				visit(p.span(o, text)+((a-low[0])*(high[1]-low[1])+b-low[1])*high[2], (p.first+text)*e.strides[0]+a*e.strides[1]+b*e.strides[2], inner)
			}
		}
	}
}

// edit changes x, and gives the function that takes a gradient back through the change.
func (p *textPass) edit(e textEdit, o *op, x []float32) (undo func(grad []float32)) {
	if e.width > 0 {
		return p.editVectors(e, o, x)
	}
	var before []float32
	if p.differentiable && e.base.Kind == graph.Clamp {
		before = slices.Clone(x)
	}
	each := func(visit func(at int, value float32)) {
		p.lines(e, o, func(at, from int, indices []int) {
			for _, i := range indices {
				visit(at+i, e.values[from+i*e.strides[3]])
			}
		})
	}
	each(func(at int, value float32) {
		switch e.base.Kind {
		case graph.Set:
			x[at] = value
		case graph.Shift:
			x[at] += value
		case graph.Scale:
			if x[at] >= -3e38 { // a masked score stays masked
				x[at] *= value
			}
		default:
			x[at] = min(max(x[at], e.base.Low), e.base.High)
		}
	})
	return func(grad []float32) {
		each(func(at int, value float32) {
			if e.base.Kind == graph.Set || before != nil && (before[at] < e.base.Low || before[at] > e.base.High) {
				grad[at] = 0
			} else if e.base.Kind == graph.Scale {
				grad[at] *= value
			}
		})
	}
}

func (p *textPass) editVectors(e textEdit, o *op, x []float32) (undo func(grad []float32)) {
	var places []int
	p.lines(e, o, func(at, _ int, _ []int) { places = append(places, at) })
	if places == nil {
		return func([]float32) {}
	}
	through := func(values []float32, change func(Matrix)) {
		packed := make([]float32, 0, len(places)*o.width)
		for _, at := range places {
			packed = append(packed, values[at:at+o.width]...)
		}
		change(rowsOf(packed, e.width))
		for i, at := range places {
			copy(values[at:at+o.width], packed[i*o.width:])
		}
	}
	project := func(v, along Matrix, in, out []float32) {
		shares := NewMatrix(v.Rows, len(in)/e.width)
		MatMul(shares, along, rowsOf(in, e.width).T())
		MatMulAdd(v, -1, shares, rowsOf(out, e.width))
	}
	var before Matrix
	through(x, func(v Matrix) {
		if before = rowsOf(slices.Clone(v.Data), e.width); e.transform != nil {
			e.transform.Apply(v)
			return
		}
		for i := range v.Rows {
			addTo(before.Row(i), e.base.Centre, -1)
		}
		project(v, before, e.base.In, e.base.Out)
	})
	return func(grad []float32) {
		through(grad, func(g Matrix) {
			if e.transform != nil {
				e.transform.Back(before, g)
			} else {
				project(g, g, e.base.Out, e.base.In)
			}
		})
	}
}
