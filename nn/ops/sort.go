package ops

import (
	"math"
	"math/bits"
	"slices"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/tensor"
)

// Argsort gives the indices that put an axis in order, or the First few of them. Equal values
// keep their order, and NaN counts as the greatest.
type Argsort struct {
	Axis       string
	Descending bool `json:",omitempty"`
	First      int  `json:",omitempty"` // 0 for all
}

func init() {
	ties := tensor.On(Argsort{"a", false, 0}, "a 5, b 130")
	ties.In[0].Below = 3
	tensor.Register("argsort", tensor.On(Argsort{"a", false, 0}, "a 9, b 2"), tensor.On(Argsort{"b", true, 3}, "a 2, b 70"),
		tensor.On(Argsort{"b", true, 2}, "a 10, b 3, c 13"), ties)
}

// mostIndices is how far float32 counts in ones.
const mostIndices = 1 << 24

// Shape implements tensor.Op.
func (op Argsort) Shape(in []*Tensor) tensor.Shape {
	tensor.Arity(in, 1, 1)
	switch n := size(in[0], op.Axis); {
	case op.Axis == "batch" && in[0].IsRagged():
		tensor.Failf("the texts in %s differ in length, so they cannot be sorted; select a position first", in[0].Describe())
	case n > mostIndices:
		tensor.Failf("%s has %d values, and at most %d can be sorted", op.Axis, n, mostIndices)
	case op.First < 0 || op.First > n:
		tensor.Failf("cannot keep %d of %s %d", op.First, op.Axis, n)
	case op.First > 0:
		return tensor.ShapeOf(in[0]).With(op.Axis, op.First)
	}
	return tensor.ShapeOf(in[0])
}

// key is a whole number that sorts as the value does, and then as its index.
func (op Argsort) key(v float32, index int) uint64 {
	word := math.Float32bits(v + 0) // -0 + 0 is 0
	word ^= uint32(int32(word)>>31) | 1<<31
	if math.IsNaN(float64(v)) {
		word = math.MaxUint32
	}
	if op.Descending {
		word = ^word
	}
	return uint64(word)<<32 | uint64(index)
}

// Reference implements tensor.Primitive.
func (op Argsort) Reference(out *Tensor, in []*Tensor) {
	out.SetLines(op.Axis, in[0], func(dst, src []float32) {
		if len(src) <= shortLine {
			op.byCounting(dst, src)
			return
		}
		for i, key := range op.least(len(dst), src) {
			dst[i] = float32(uint32(key))
		}
	})
}

const shortLine = 48

// byCounting gives each value the place after all that precede it, which takes no branch that a processor could mispredict.
func (op Argsort) byCounting(dst, src []float32) {
	var room [shortLine]uint64
	keys := room[:len(src)]
	for i, v := range src {
		keys[i] = op.key(v, i)
	}
	for i, key := range keys {
		var place uint64
		for _, other := range keys {
			_, precedes := bits.Sub64(other, key, 0)
			place += precedes
		}
		if place < uint64(len(dst)) {
			dst[place] = float32(i)
		}
	}
}

// Compute implements tensor.Fast. It counts as byCounting does, for many short lines at once.
func (op Argsort) Compute(shape tensor.Shape, in []*Tensor) *Tensor {
	const lanes, share = 8 * kernel.Align, 2048 // the lines for a kernel, and for a thread
	x, n := in[0], in[0].Size(op.Axis)
	lines := x.Len() / n
	if n > shortLine || lines < lanes || x.IsRagged() || math.IsNaN(x.Total(tensor.Max)) {
		return nil
	}
	stored, kept := shape.Only(x.MemoryOrder()...), shape.Size(op.Axis)
	step := tensor.Shape{Sizes: stored.Sizes[stored.Find(op.Axis)+1:]}.Len()
	out := tensor.Blank(stored)
	values, indices := permute(x, stored.Axes...).Floats(), out.Floats()
	parallel.Evenly(ceil.Div(lines, share), func(task int) {
		block, marks, places := make([]float32, n*lanes), make([]float32, n*lanes), make([]float32, lanes)
		var from, to [lanes]int // where each line starts
		for first := task * share; first < min(lines, (task+1)*share); first += lanes {
			width := min(lanes, lines-first)
			for line := range width {
				outer, inner := (first+line)/step, (first+line)%step
				from[line], to[line] = outer*n*step+inner, outer*kept*step+inner
			}
			for i := range n {
				row, source := block[i*lanes:][:width], values[i*step:]
				for line := range row {
					row[line] = source[from[line]]
				}
			}
			for i := range n {
				op.count(places, marks, block, i)
				for line, place := range places[:width] {
					if int(place) < kept {
						indices[to[line]+int(place)*step] = float32(i)
					}
				}
			}
		}
	})
	return permute(out, shape.Axes...)
}

// count sets each of places to how many values in its column of block precede that of a row. It overwrites marks.
func (op Argsort) count(places, marks, block []float32, row int) {
	set, lanes := kernel.Best(), len(places)
	rows, down := len(block)/lanes, [4]int{2: lanes}
	compare := func(from, to int, tie float32) {
		outcomes := [6]float32{0, tie, 1}
		if op.Descending {
			outcomes = [6]float32{1, tie, 0}
		}
		set.Run(kernel.Compare, &kernel.Call{N: [3]int{1, 1, to - from}, Width: lanes, Scalars: outcomes,
			X: [4]kernel.Operand{{Data: marks[from*lanes:], Step: down}, {Data: block[from*lanes:], Step: down}, {Data: block[row*lanes:]}}})
	}
	compare(0, row, 1)
	compare(row, rows, 0)
	clear(places)
	set.Run(kernel.Add, &kernel.Call{N: [3]int{1, 1, rows}, Width: lanes, X: [4]kernel.Operand{{Data: places}, {Data: places}, {Data: marks, Step: down}}})
}

// least gives the first n keys in order. It prunes the candidates each time that they double, and passes over values beyond the last kept.
func (op Argsort) least(n int, src []float32) []uint64 {
	keys, bound := make([]uint64, 0, min(len(src), 2*n)), float32(math.NaN())
	for i, v := range src {
		if op.Descending && v <= bound || !op.Descending && v >= bound {
			continue
		}
		if keys = append(keys, op.key(v, i)); len(keys) == 2*n {
			slices.Sort(keys)
			keys, bound = keys[:n], src[uint32(keys[n-1])]
		}
	}
	slices.Sort(keys)
	return keys[:n]
}

// Gradient implements tensor.Primitive.
func (Argsort) Gradient(int, *Tensor, *Tensor, []*Tensor) *Tensor { return nil }

// Sort gives the values in the order of op, and their indices.
func (op Argsort) Sort(x *Tensor) (values, indices *Tensor) {
	indices = tensor.Do(op, x)
	return tensor.Do(tensor.Gather{Axis: op.Axis}, x, indices), indices
}
