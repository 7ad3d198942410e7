package ops

import (
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/tensor"
)

// Cumsum gives the running sums along an axis, from its start or with Reverse from its end.
type Cumsum struct {
	Axis    string
	Reverse bool `json:",omitempty"`
}

func init() {
	tensor.Register("cumsum", tensor.On(Cumsum{"a", false}, "a 4, b 3"), tensor.On(Cumsum{"b", false}, "a 17, b 3, c 16"), tensor.On(Cumsum{"b", true}, "a 2, b 5"))
}

// Shape implements tensor.Op.
func (op Cumsum) Shape(in []*Tensor) tensor.Shape {
	tensor.Arity(in, 1, 1)
	size(in[0], op.Axis)
	if op.Axis == "batch" && in[0].IsRagged() {
		tensor.Failf("the texts in %s differ in length, so they cannot be summed in turn; select a position first", in[0].Describe())
	}
	return tensor.ShapeOf(in[0])
}

// Reference implements tensor.Primitive.
func (op Cumsum) Reference(out *Tensor, in []*Tensor) {
	out.SetLines(op.Axis, in[0], func(dst, src []float32) {
		sum := 0.0
		for i := range src {
			if op.Reverse {
				i = len(src) - 1 - i
			}
			sum += float64(src[i])
			dst[i] = float32(sum)
		}
	})
}

// Gradient implements tensor.Primitive.
func (op Cumsum) Gradient(_ int, grad, _ *Tensor, _ []*Tensor) *Tensor {
	return tensor.Do(Cumsum{op.Axis, !op.Reverse}, grad)
}

// Compute implements tensor.Fast. Along a short axis that is not the innermost, it adds whole runs in float32, as NumPy does.
func (op Cumsum) Compute(shape tensor.Shape, in []*Tensor) *Tensor {
	stored, n := shape.Only(in[0].MemoryOrder()...), shape.Size(op.Axis)
	run := tensor.Shape{Sizes: stored.Sizes[stored.Find(op.Axis)+1:]}.Len()
	if run < 16 || n > 64 || op.Reverse {
		return nil
	}
	out, set, size := tensor.Blank(stored), kernel.Best(), n*run
	dst, src := out.Floats(), permute(in[0], stored.Axes...).Floats()
	parallel.Evenly(len(dst)/size, func(block int) {
		dst, src := dst[block*size:][:size], src[block*size:][:size]
		copy(dst[:run], src)
		if run%kernel.Align == 0 { // the kernel goes through its lanes in order, so it reads the sums that it has written
			set.Map(kernel.Add, [4][]float32{dst[run:], dst, src[run:]})
			return
		}
		for at := run; at < size; at += run {
			set.Map(kernel.Add, [4][]float32{dst[at:][:run], dst[at-run:], src[at:]})
		}
	})
	return permute(out, shape.Axes...)
}
