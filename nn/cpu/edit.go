package cpu

import (
	"math"
	"slices"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// examples is a site's value for n examples of a job, from first on.
type examples struct {
	data              []float32
	first, n          int
	frame, row, pixel int // strides
	channels          int
}

func (w *worker) examples(v *value, r region) examples {
	return examples{w.at(v, r, 0, 0, 0)[:r.n*v.frame-v.origin], w.first + r.first, r.n, v.frame, v.row, v.pixel, v.C}
}

// edit applies a site's edits to v. If a gradient will pass through curved
// ones, it first saves what they were given.
func (c *compiler) edit(v *value, id int, flows bool) {
	if len(c.stages) == 1 {
		c.alike = false // the last frame's result is lost
	}
	if flows && c.flags[id]&graph.Curved != 0 {
		c.unedited[id] = c.copyOf(v)
	}
	c.emit(&instruction{reads: []*value{v}, group: c.groupFor(v), run: func(w *worker, r region) {
		w.examples(v, r).edit(w.job.Sites[id].Edits)
	}})
}

func (c *compiler) editBack(grad *value, id int) {
	x := c.unedited[id]
	c.emit(&instruction{reads: []*value{grad, x}, group: c.groupFor(grad), run: func(w *worker, r region) {
		var unedited examples
		if x != nil {
			unedited = w.examples(x, r)
		}
		w.examples(grad, r).editBack(w.job.Sites[id].Edits, unedited)
	}})
}

// vectors visits the channel vectors that e selects, each with its place in e.Value.
func (b examples) vectors(e *graph.Edit, visit func(vector []float32, at int)) {
	for f := range b.n {
		offset := e.Offset(b.first + f)
		if offset < 0 {
			continue
		}
		for _, y := range e.Y {
			for _, x := range e.X {
				visit(b.data[f*b.frame+y*b.row+x*b.pixel:][:b.channels], offset+y*e.Strides[1]+x*e.Strides[2])
			}
		}
	}
}

// gather copies the selected vectors end to end.
func (b examples) gather(e *graph.Edit) []float32 {
	all := make([]float32, 0, b.n*len(e.Y)*len(e.X)*b.channels)
	b.vectors(e, func(vector []float32, _ int) { all = append(all, vector...) })
	return all
}

// change lets f rewrite a copy of the selected vectors, and puts that back.
func (b examples) change(e *graph.Edit, f func(all []float32)) {
	if all := b.gather(e); len(all) > 0 {
		f(all)
		b.vectors(e, func(vector []float32, _ int) { all = all[copy(vector, all):] })
	}
}

func (b examples) edit(edits []graph.Edit) {
	for i := range edits {
		switch e := &edits[i]; e.Kind {
		case graph.Project:
			b.change(e, func(all []float32) { project(all, len(e.Centre), e.Centre, e.In, e.Out) })
		case graph.Call:
			b.change(e, e.Transform.Apply)
		default:
			b.vectors(e, func(vector []float32, at int) { editChannels(e, vector, at) })
		}
	}
}

func editChannels(e *graph.Edit, vector []float32, at int) {
	for _, c := range e.C {
		switch e.Kind {
		case graph.Set:
			vector[c] = e.Value[at+c*e.Strides[3]]
		case graph.Shift:
			vector[c] += e.Value[at+c*e.Strides[3]]
		case graph.Scale:
			if vector[c] >= -math.MaxFloat32 { // a hidden score stays hidden
				vector[c] *= e.Value[at+c*e.Strides[3]]
			}
		default:
			vector[c] = min(max(vector[c], e.Low), e.High)
		}
	}
}

var zero [1]float32

// editBack turns b, the gradient after the edits, into that before them. Only
// curved edits read the unedited value.
func (b examples) editBack(edits []graph.Edit, unedited examples) {
	for i, e := range slices.Backward(edits) {
		var given []float32
		if e.Curved() {
			x := unedited
			x.data = slices.Clone(x.data)
			x.edit(edits[:i])
			given = x.gather(&e)
		}
		switch e.Kind {
		case graph.Set:
			e.Value, e.Strides = zero[:], [4]int{}
			b.vectors(&e, func(vector []float32, _ int) { editChannels(&e, vector, 0) })
		case graph.Scale:
			b.edit(edits[i : i+1])
		case graph.Clamp:
			b.vectors(&e, func(vector []float32, _ int) {
				for _, c := range e.C {
					if given[c] < e.Low || given[c] > e.High {
						vector[c] = 0
					}
				}
				given = given[b.channels:]
			})
		case graph.Project:
			b.change(&e, func(all []float32) { project(all, len(e.Centre), nil, e.Out, e.In) })
		case graph.Call:
			b.change(&e, func(all []float32) { e.Transform.Back(given, all) })
		}
	}
}

// project is x -= ((x - centre) inᵀ) out, for rows of the given width.
func project(x []float32, width int, centre, in, out []float32) {
	rows, rank := MatrixOf(x, len(x)/width, width), len(in)/width
	centred, along := rows, NewMatrix(rows.Rows, rank)
	if centre != nil {
		centred = NewMatrix(rows.Rows, width)
		for i := range rows.Rows {
			Kernels().Map(kernel.Blend, [4][]float32{centred.Row(i), rows.Row(i), centre}, 1, -1)
		}
	}
	MatMul(along, centred, MatrixOf(in, rank, width).T())
	MatMulAdd(rows, -1, along, MatrixOf(out, rank, width))
}
