package gorgonia

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	g "gorgonia.org/gorgonia"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// functions has the elementwise ops by how Gorgonia prints them, which is all that it tells of an op.
var functions = map[string]tensor.Function{
	"+": tensor.Add, "-": tensor.Sub, "⊙": tensor.Mul, "÷": tensor.Div, "^": tensor.Pow,
	"<": tensor.Less, ">": tensor.Greater, "<=": tensor.AtMost, ">=": tensor.AtLeast, "==": tensor.Equal, "!=": tensor.NotEqual,
	"abs": tensor.Abs, "sign": tensor.Sign, "ceil": ops.Ceil, "floor": ops.Floor, "sin": ops.Sin, "cos": ops.Cos, "exp": tensor.Exp, "ln": tensor.Log,
	"neg": tensor.Neg, "sqrt": tensor.Sqrt, "tanh": tensor.Tanh, "sigmoid": tensor.Sigmoid, "log1p": ops.Log1p, "softplus": ops.Softplus,
}

var powers = map[string]float32{"square": 2, "cube": 3, "inv": -1, "invSqrt": -0.5}

var wholeNumbers = regexp.MustCompile(`-?\d+`)

// step is a node whose inputs have been converted.
type step struct {
	*g.Node
	in []value
	// text is how its op prints, and numbers those in it.
	text    string
	numbers []int
}

// apply converts an op, and holds the result to the shape that Gorgonia gives it.
func (l *loader) apply(n *g.Node, in []value) value {
	s := step{Node: n, in: in, text: fmt.Sprint(n.Op())}
	for _, digits := range wholeNumbers.FindAllString(strings.TrimPrefix(s.text, "im2col"), -1) {
		s.numbers = append(s.numbers, tensor.Must(strconv.Atoi(digits)))
	}
	if strings.HasPrefix(s.text, "SizeOf") {
		return l.size(s)
	}
	batched := slices.ContainsFunc(in, func(v value) bool { return v.batched })
	shape := l.shapeOf(n, batched)
	t := s.convert(shape)
	if t.Len() != shape.Len() {
		mixes(n)
	} else if !slices.Equal(t.Axes(), shape.Axes) || !slices.Equal(t.Shape(), shape.Sizes) {
		t = reshaped(t, shape)
	}
	return value{t, batched}
}

// size is that of an axis for one example. Gorgonia prints the size and not the axis, so it asks the op.
func (l *loader) size(s step) value {
	var children g.Nodes
	for each := s.Graph().From(s.ID()); each.Next(); {
		children = append(children, each.Node().(*g.Node))
	}
	probe := make([]int, children[0].Dims())
	for axis := range probe {
		probe[axis] = axis + 2
	}
	answer := tensor.Must(FromValue(tensor.Must(s.Op().Do(ToDense(tensor.New(positional(probe).Axes, probe))))))
	axis := int(answer.Floats()[0]) - 2
	return value{tensor.Scalar(float32(s.in[0].Shape()[axis])), axis == 0 && s.in[0].batched}
}

// along names the axes that an op works along, none of which may hold the batch.
func (s step) along(axes ...int) (names []string) {
	for _, axis := range axes {
		if axis < 0 {
			axis += len(s.in[0].Axes())
		}
		if axis == 0 && s.in[0].batched {
			mixes(s.Node)
		}
		names = append(names, numbered[axis])
	}
	return names
}

func (s step) tensors() (in []*tensor.Tensor) {
	for _, v := range s.in {
		in = append(in, v.Tensor)
	}
	return in
}

func (s step) convert(shape tensor.Shape) *tensor.Tensor {
	x, word, is := s.in[0].Tensor, strings.Fields(s.text)[0], func(prefix string) bool { return strings.HasPrefix(s.text, prefix) }
	switch {
	case functions[word] != "":
		return functions[word].Of(s.tensors()...)
	case powers[word] != 0:
		return tensor.Pow.Of(x, tensor.Scalar(powers[word]))
	case word == "log2":
		return tensor.Mul.Of(tensor.Log.Of(x), tensor.Scalar(math.Log2E))
	case strings.Contains(s.text, "×"):
		return s.product()
	case is("Reshape"):
		return x
	case is("Repeat") && x.Size(numbered[s.numbers[0]]) <= 1:
		return tensor.Do(tensor.Permute{Axes: shape.Axes}, ops.Expand(x, shape))
	case is("Aᵀ{") && (s.numbers[0] == 0 || !s.in[0].batched):
		return tensor.Do(tensor.Permute{Axes: append([]string{numbered[s.numbers[0]]}, step{in: []value{{x, false}}}.along(s.numbers[1:]...)...)}, x)
	case is("Σ"):
		return tensor.Sum.Of(x, s.along(s.numbers...)...)
	case is("MaxAlong"):
		return tensor.Max.Of(x, s.along(s.numbers...)...)
	case is("Softmax{"):
		return tensor.Do(tensor.SoftmaxAlong{Axis: s.along(s.numbers[0])[0], Log: strings.Contains(s.text, "true")}, x)
	case is("Concat"):
		return tensor.Do(tensor.ConcatAlong{Axis: s.along(s.numbers[0])[0]}, s.tensors()...)
	case is("T[") && s.numbers == nil:
		return x
	case is("T["):
		return ops.Slice(x, s.along(strings.Count(s.text, ":, "))[0], s.numbers[0], s.numbers[1], max(1, s.numbers[2]))
	case is("im2col"):
		patches := tensor.Do(tensor.Unfold{Window: window(s.numbers), Tap: "tap"}, x)
		return tensor.Do(tensor.Permute{Axes: []string{"0", "2", "3", "1", "tap"}}, patches)
	case is("MaxPool{"):
		return tensor.Do(ops.Pool{Window: window(append(s.numbers[4:], 1, 1))}, x)
	case is("GlobalAveragePool"):
		return tensor.Mean.Of(x, "2", "3")
	}
	tensor.Failf("the op %.80s is not one that loupe can load: write the network with nn.Design", s.text)
	return nil
}

// window is over the last two of four axes, from pairs of sizes, paddings, strides and dilations.
func window(n []int) tensor.Window {
	span := func(i int) tensor.Span {
		return tensor.Span{Axis: numbered[2+i], Size: n[i], Before: n[2+i], After: n[2+i], Stride: n[4+i], Dilation: n[6+i]}
	}
	return tensor.Window{span(0), span(1)}
}

// product is a matrix times a matrix or a vector, or a stack of those.
func (s step) product() *tensor.Tensor {
	left, right, stack := "i j", "j k", ""
	if strings.HasPrefix(s.text, "Aᵀ") {
		left = "j i"
	}
	if strings.HasSuffix(s.text, "ᵀ") {
		right = "k j"
	}
	switch {
	case strings.Contains(s.text, "×××"):
		stack = "b "
	case s.in[1].batched, s.in[0].batched && left != "i j":
		mixes(s.Node)
	case len(s.in[1].Axes()) == 1:
		return ops.Einsum(left+", j -> i", s.tensors()...)
	}
	return ops.Einsum(stack+left+", "+stack+right+" -> "+stack+"i k", s.tensors()...)
}
