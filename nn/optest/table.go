package optest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"loupe/internal/seeded"
	"loupe/nn/tensor"
)

// Draw makes a sample's values, in a random order in memory. They are spaced so that no small step reorders them.
func Draw(rng *rand.Rand, s tensor.Sample) *tensor.Tensor {
	var shape tensor.Shape
	for part := range strings.SplitSeq(s.Shape, ",") {
		var axis string
		var size int
		if n, _ := fmt.Sscan(part, &axis, &size); n == 2 {
			shape = shape.With(axis, size)
		}
	}
	order := slices.Clone(shape.Axes)
	rng.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	t, offset := tensor.Blank(shape.Only(order...)), 0.3+0.4*rng.Float32()
	for i, k := range rng.Perm(t.Len()) {
		switch share := (float32(k) + offset) / float32(t.Len()); {
		case s.Below > 0:
			t.Floats()[i] = float32(k % s.Below)
		case s.Positive:
			t.Floats()[i] = 0.5 + share
		default:
			t.Floats()[i] = 1.8*share - 0.9
		}
	}
	return tensor.Must(t.Permute(shape.Axes...))
}

// Inputs draws those of a case.
func Inputs(rng *rand.Rand, c tensor.Case) []*tensor.Tensor {
	in := make([]*tensor.Tensor, len(c.In))
	for i, s := range c.In {
		in[i] = Draw(rng, s)
	}
	return in
}

// Same compares two tensors.
func Same(what string, got, want *tensor.Tensor) error {
	if got.Describe() != want.Describe() {
		return fmt.Errorf("%s has the shape %s, want %s", what, got.Describe(), want.Describe())
	}
	return Near(what, got.Floats(), widen(want.Floats()))
}

// CheckOp holds a case's op to its own reference and shape rule, to central differences, and to its stored form.
func CheckOp(c tensor.Case, seed uint64) error {
	rng := seeded.Rand(seed, 0)
	in := Inputs(rng, c)
	got, err := tensor.Apply(c.Op, in...)
	if err != nil {
		return err
	} else if shape := c.Op.Shape(in); shape.String() != got.Describe() {
		return fmt.Errorf("the shape rule gives %s for %s", shape, got.Describe())
	}
	if op, ok := c.Op.(tensor.Primitive); ok {
		if err := Same("the result", got, tensor.ByReference(op, in...)); err != nil {
			return err
		}
	}
	settings, _ := json.Marshal(c.Op)
	if read, err := tensor.Parse(tensor.Name(c.Op), settings); err != nil || fmt.Sprint(read) != fmt.Sprint(c.Op) {
		return fmt.Errorf("%s reads back as %v, with error %w", settings, read, err)
	}
	for i, s := range c.In {
		if s.Below == 0 && c.Op != tensor.Op(tensor.Function("detach")) {
			err = cmp.Or(err, CheckGradient(in[i], func(x *tensor.Tensor) *tensor.Tensor {
				return tensor.Do(c.Op, slices.Concat(in[:i], []*tensor.Tensor{x}, in[i+1:])...)
			}))
		}
	}
	return err
}

// CheckGradient compares the gradient of a weighted sum of f with central differences. A value
// within a step of a jump or a corner of f is passed over, unless a tenth of them are.
func CheckGradient(x *tensor.Tensor, f func(*tensor.Tensor) *tensor.Tensor) error {
	y := f(x)
	weights := Draw(seeded.Rand(2, 2), tensor.Sample{Shape: strings.Trim(tensor.ShapeOf(y).String(), "[]"), Positive: true})
	_, grads, err := tensor.Grad(func(v []*tensor.Tensor) (*tensor.Tensor, error) { return f(v[0]).Mul(weights) }, x)
	if err != nil {
		return err
	}
	const step = 1.0 / 1024
	passed, noise := 0, 2e-7*tensor.Abs.Of(y).Total(tensor.Max)*math.Sqrt(float64(y.Len()))/step
	for i, got := range cmp.Or(grads[0], tensor.Full(tensor.ShapeOf(x), 0)).Floats() {
		slope := func(shift float32) float64 {
			data := slices.Clone(x.Floats())
			data[i] += shift
			moved := tensor.Must(tensor.Must(tensor.From(data, x.Axes(), x.Shape())).Like(x))
			return tensor.Mul.Of(tensor.Sub.Of(f(moved), y), weights).Total(tensor.Sum) / float64(shift)
		}
		right, left := slope(step), slope(-step)
		switch want := (right + left) / 2; {
		case math.Abs(float64(got)-want) <= 3e-3*math.Abs(want)+1e-4+noise:
		case math.Abs(right-left) > 0.1*math.Abs(want)+4*noise && passed < x.Len()/10:
			passed++
		default:
			return fmt.Errorf("value %d of %s has the gradient %g, but differences give %g", i, x.Describe(), got, want)
		}
	}
	return nil
}
