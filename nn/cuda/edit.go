//go:build gpu

package cuda

import (
	"cmp"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// pass is PASS in kernels/maps.cu.
const pass = int(graph.Clamp) + 1

// selection is the vectors of a chunk that an edit acts on, as the kernels take them.
type selection struct {
	*chunk
	edit             *graph.Edit
	examples, places ptr
	placeCount       int
	vectors, width   int
	// value is the part of the edit's Value that these examples read.
	value tensor.Flat
}

// selecting calls visit unless the edit leaves the whole chunk alone.
func (c *chunk) selecting(n *graph.Node, e *graph.Edit, visit func(s selection)) {
	var examples, places []int // pairs: where each starts in the site, and in Value
	low, high, reach := e.Values().Len(), 0, 0
	first, rows, shape := c.extent(n)
	for i := range rows {
		if offset := e.Offset(first + i); offset >= 0 {
			examples, low, high = append(examples, i*shape.Len(), offset), min(low, offset), max(high, offset)
		}
	}
	for _, y := range e.Y {
		for _, x := range e.X {
			offset := y*e.Strides[1] + x*e.Strides[2]
			places, reach = append(places, (y*shape.W+x)*shape.C, offset), max(reach, offset)
		}
	}
	if len(examples) == 0 || len(places) == 0 || e.Kind <= graph.Clamp && len(e.C) == 0 {
		return
	}
	s := selection{chunk: c, edit: e, placeCount: len(places) / 2, vectors: len(examples) * len(places) / 4, width: shape.C}
	if e.Kind < graph.Clamp {
		s.value = e.Values().Slice(low, high+reach+slices.Max(e.C)*e.Strides[3]+1)
		for i := 1; i < len(examples); i += 2 {
			examples[i] -= low
		}
	}
	s.examples, s.places = constant(c.session, examples), constant(c.session, places)
	visit(s)
	c.free(s.examples, s.places)
}

// apply acts on the chosen channels, one value at a time.
func (s selection) apply(site ptr, kind int, value ptr) {
	count, channels := s.vectors*len(s.edit.C), constant(s.session, s.edit.C)
	s.launch("edit", each(count), site, count, s.examples, s.places, s.placeCount, channels, len(s.edit.C),
		kind, value, s.edit.Strides[3], s.edit.Low, s.edit.High)
	s.free(channels)
}

func (s selection) applyValue(site ptr) {
	value := s.reach(s.value)
	s.apply(site, int(s.edit.Kind), value)
	s.free(value)
}

func (s selection) size() int { return s.vectors * s.width }

// gather gives a new buffer of the selected vectors.
func (s selection) gather(site ptr) ptr {
	vectors := s.alloc(s.size())
	s.launch("gather", each(s.size()), site, s.size(), s.examples, s.places, s.placeCount, s.width, vectors, false)
	return vectors
}

// putBack is the inverse of gather, and frees the buffer.
func (s selection) putBack(site, vectors ptr) {
	s.launch("gather", each(s.size()), site, s.size(), s.examples, s.places, s.placeCount, s.width, vectors, true)
	s.free(vectors)
}

// project is x -= ((x - centre) inᵀ) out.
func (s selection) project(site ptr, centre, in, out []float32) {
	width := cmp.Or(len(s.edit.Centre), s.width) // which may span heads
	rows, rank := s.size()/width, len(in)/width
	if rank == 0 {
		return
	}
	x := matrixAt(s.gather(site), rows, width)
	centred, along := matrixAt(s.alloc(s.size()), rows, width), matrixAt(s.alloc(rows*rank), rows, rank)
	middle, down, up := constant(s.session, centre), constant(s.session, in), constant(s.session, out)
	s.combine(centred.at, s.size(), term{1, x.at}, term{}, term{-1, middle}, width)
	s.product(along, 1, centred, matrixAt(down, rank, width).t(), term{}, null)
	s.product(x, -1, along, matrixAt(up, rank, width), term{1, x.at}, null)
	s.free(centred.at, along.at, middle, down, up)
	s.putBack(site, x.at)
}

// fetch gives the selected vectors, which have arrived by the end of the next wait.
func (s selection) fetch(site ptr) []float32 {
	x, vectors := tensor.AllocDirty(s.size()), s.gather(site)
	s.download(x, vectors)
	s.free(vectors)
	return x
}

// onHost lets f rewrite the selected vectors.
func (s selection) onHost(site ptr, f func(x []float32)) {
	x := s.fetch(site)
	s.wait()
	s.outside(func() { f(x) })
	s.putBack(site, upload(s.session, x))
}

// byFormula lets f rewrite the selected vectors, as a tensor on the device.
func (s selection) byFormula(site ptr, f func(x *tensor.Tensor) *tensor.Tensor) {
	vectors := s.gather(site)
	s.rewrite(vectors, s.size(), func(x tensor.Flat) (tensor.Flat, error) {
		return tensor.Try(func() tensor.Flat { return f(x.Vector("values")).Flat() })
	})
	s.putBack(site, vectors)
}

func (s selection) transform(site ptr) {
	if s.edit.Formula == nil {
		s.onHost(site, s.edit.Transform.Apply)
	} else {
		s.byFormula(site, s.edit.Formula)
	}
}

func (s selection) transformBack(given, grad ptr) {
	if s.edit.Formula == nil {
		x := s.fetch(given)
		s.onHost(grad, func(after []float32) { s.edit.Transform.Back(x, after) })
		return
	}
	x, vectors := s.newFlat(s.size()), s.gather(given)
	s.copyOut(x, vectors)
	s.free(vectors)
	s.byFormula(grad, func(after *tensor.Tensor) *tensor.Tensor {
		tape := tensor.NewTape()
		in := tape.Variable(x.Vector("values"))
		return tensor.Must(tape.Gradients([]*tensor.Tensor{s.edit.Formula(in)}, []*tensor.Tensor{after}, []*tensor.Tensor{in}))[0]
	})
}

func (c *chunk) edit(n *graph.Node, site ptr, edits []graph.Edit) {
	for i := range edits {
		e := &edits[i]
		c.selecting(n, e, func(s selection) {
			switch e.Kind {
			case graph.Project:
				s.project(site, e.Centre, e.In, e.Out)
			case graph.Call:
				s.transform(site)
			default:
				s.applyValue(site)
			}
		})
	}
}

// editBack turns the gradient after the edits into that before them.
func (c *chunk) editBack(n *graph.Node, grad ptr, edits []graph.Edit) {
	for i, e := range slices.Backward(edits) {
		if e.Kind == graph.Shift {
			continue
		}
		given := null
		if e.Curved() {
			given = c.copyOf(c.unedited[n.ID], c.size(n))
			c.edit(n, given, edits[:i])
		}
		c.selecting(n, &e, func(s selection) {
			switch e.Kind {
			case graph.Set:
				s.apply(grad, int(graph.Set), null)
			case graph.Scale:
				s.applyValue(grad)
			case graph.Clamp:
				s.apply(grad, pass, given)
			case graph.Project:
				s.project(grad, nil, e.Out, e.In)
			case graph.Call:
				s.transformBack(given, grad)
			}
		})
		c.free(given)
	}
}
