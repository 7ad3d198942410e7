package ops

import (
	"math"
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
	tensor.Register("argsort", tensor.On(Argsort{"a", false, 0}, "a 9, b 2"), tensor.On(Argsort{"b", true, 3}, "a 2, b 40"))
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
	bits := math.Float32bits(v + 0) // -0 + 0 is 0
	switch {
	case math.IsNaN(float64(v)):
		bits = math.MaxUint32
	case v < 0:
		bits = ^bits
	default:
		bits |= 1 << 31
	}
	if op.Descending {
		bits = ^bits
	}
	return uint64(bits)<<32 | uint64(index)
}

// Reference implements tensor.Primitive. It prunes the candidates each time that they double.
func (op Argsort) Reference(out *Tensor, in []*Tensor) {
	out.SetLines(op.Axis, in[0], func(dst, src []float32) {
		keys, bound := make([]uint64, 0, min(len(src), 2*len(dst))), uint64(math.MaxUint64)
		for i, v := range src {
			if key := op.key(v, i); key < bound {
				keys = append(keys, key)
			}
			if len(keys) == 2*len(dst) {
				slices.Sort(keys)
				keys, bound = keys[:len(dst)], keys[len(dst)-1]
			}
		}
		slices.Sort(keys)
		for i := range dst {
			dst[i] = float32(uint32(keys[i]))
		}
	})
}

// Gradient implements tensor.Primitive.
func (Argsort) Gradient(int, *Tensor, *Tensor, []*Tensor) *Tensor { return nil }

// Sort gives the values in the order of op, and their indices.
func (op Argsort) Sort(x *Tensor) (values, indices *Tensor) {
	indices = tensor.Do(op, x)
	return tensor.Do(tensor.Gather{Axis: op.Axis}, x, indices), indices
}
