package ops

import (
	"math"
	"math/bits"
	"slices"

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
	tensor.Register("argsort", tensor.On(Argsort{"a", false, 0}, "a 9, b 2"), tensor.On(Argsort{"b", true, 3}, "a 2, b 70"))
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
