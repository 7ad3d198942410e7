package ops

import "loupe/nn/tensor"

// Cumsum gives the running sums along an axis, from its start or with Reverse from its end.
type Cumsum struct {
	Axis    string
	Reverse bool `json:",omitempty"`
}

func init() {
	tensor.Register("cumsum", tensor.On(Cumsum{"a", false}, "a 4, b 3"), tensor.On(Cumsum{"b", true}, "a 2, b 5"))
}

// Shape implements tensor.Op.
func (op Cumsum) Shape(in []*Tensor) tensor.Shape {
	tensor.Arity(in, 1, 1)
	if size(in[0], op.Axis); op.Axis == "batch" && in[0].IsRagged() {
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
