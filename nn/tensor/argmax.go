package tensor

import (
	"slices"

	"loupe/nn/cpu/kernel"
)

// Argmax gives the index of the first maximum along an axis, and drops it. It is NaN if a value is.
type Argmax struct{ Axis string }

func init() { Register("argmax", On(Argmax{"a"}, "a 3, b 19"), On(Argmax{"b"}, "a 3, b 32")) }

// Argmax applies the op of that name.
func (t *Tensor) Argmax(axis string) (*Tensor, error) { return Apply(Argmax{axis}, t) }

// TakesPadding implements Padded.
func (Argmax) TakesPadding() {}

// Shape implements Op.
func (op Argmax) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	check(in[0].comparable(op.Axis))
	return ShapeOf(in[0]).Without(op.Axis)
}

// Reference implements Primitive.
func (op Argmax) Reference(out *Tensor, in []*Tensor) {
	out.Set(func(at Index) float64 {
		best := 0
		for i := range in[0].Size(op.Axis) {
			if in[0].At(at.With(op.Axis, i)) > in[0].At(at.With(op.Axis, best)) {
				best = i
			}
		}
		return float64(best)
	})
}

// Gradient implements Primitive.
func (Argmax) Gradient(int, *Tensor, *Tensor, []*Tensor) *Tensor { return nil }

// Compute implements Fast.
func (op Argmax) Compute(shape Shape, in []*Tensor) *Tensor {
	t := in[0].plain()
	long := t.stride(op.Axis) == 1 && t.Size(op.Axis) >= 2*argmaxBlock && !t.IsRagged()
	var out *Tensor
	if long {
		out = t.blank(shape.Axes, shape.Sizes)
	} else {
		out = Max.Of(t, op.Axis)
	}
	t.pieces(out, func(piece, into *Tensor, _ int) {
		i := slices.Index(piece.axes, op.Axis)
		n, stride := piece.shape[i], piece.strides[i]
		piece.at(i, 0).walkShared(into, n, func(r run) {
			for k := range r.n {
				top, line := &into.data[r.at[1]+k*r.step[1]], piece.data[r.at[0]+k*r.step[0]:]
				if long {
					*top = firstGreatest(line[:n])
				} else {
					*top = firstIndex(line, 0, n, stride, *top)
				}
			}
		})
	})
	return out
}

const argmaxBlock = 64 * kernel.Align

// firstGreatest reads a long line once, for the greatest of each block, and then only the block that has the greatest of all.
func firstGreatest(line []float32) float32 {
	blocks := len(line) / argmaxBlock
	tops := newTotals(Max, blocks+1)
	tops.addBlock(block{values: line, cols: argmaxBlock, rows: blocks, step: 1, rowStep: argmaxBlock, toRowStep: 1})
	tops.addBlock(block{values: line[blocks*argmaxBlock:], cols: len(line) % argmaxBlock, rows: 1, step: 1, at: blocks})
	top := slices.Max(tops.extremes)
	return firstIndex(line, argmaxBlock*max(0, slices.Index(tops.extremes, top)), len(line), 1, top)
}

// firstIndex finds top among the values from one up to n. It is NaN if that is.
func firstIndex(line []float32, from, n, stride int, top float32) float32 {
	for j := from; j < n; j++ {
		if line[j*stride] == top {
			return float32(j)
		}
	}
	return top
}
