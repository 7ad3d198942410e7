package tensor

import (
	"maps"
	"slices"

	"loupe/nn/cpu/kernel"
)

// Function is an op on the matching values of one to three tensors. Axes match by name, and
// a tensor repeats along any that it lacks or has with size 1.
type Function string

// Definition is a Function's row of the op table.
type Definition struct {
	// Doc says in a sentence what it gives. One without is not offered to scripts.
	Doc    string
	Inputs int
	// Value is the reference, and Lanes an optional vector kernel for it.
	Value func(x, y, z float64) float64
	Lanes Lanes
	// Slopes has the gradient of each input that has one, given that of the result.
	Slopes []Slope
	// Positive says that it is tested on positive values only.
	Positive bool
}

// Lanes writes dst from as many inputs as the function has. Any may be dst, and all are of one length,
// except that a chain may give y or z as one period of values that repeat.
type Lanes func(dst, x, y, z []float32)

// Slope is a gradient rule of a function.
type Slope func(grad, out *Tensor, in []*Tensor) *Tensor

var (
	functions = map[Function]*Definition{}
	kernels   = kernel.Best()
)

// Define adds a function to the op table. Call it from init.
func Define(f Function, d Definition) {
	if d.Lanes == nil {
		d.Lanes = plainLanes(d.Inputs, d.Value)
	}
	c := On(f, []string{"a 3, b 19", "b 19, c 2", "a 1, b 19"}[:d.Inputs]...)
	for i := range c.In {
		c.In[i].Positive = d.Positive
	}
	functions[f] = &d
	Register(string(f), c)
}

func plainLanes(inputs int, value func(x, y, z float64) float64) Lanes {
	return func(dst, x, y, z []float32) {
		if inputs < 3 {
			z = x
		}
		if inputs < 2 {
			y = x
		}
		inY, inZ := wrapping(y), wrapping(z)
		for i := range dst {
			dst[i] = float32(value(float64(x[i]), float64(y[i&inY]), float64(z[i&inZ])))
		}
	}
}

// wrapping is the bits of an index that count in an input of Lanes.
func wrapping(input []float32) int {
	if len(input) == period {
		return period - 1
	}
	return -1
}

// Kernel is the Lanes of a vector kernel, whose operands x1 to x3 are the inputs.
func Kernel(op kernel.Op, scalars ...float32) Lanes {
	return func(dst, x, y, z []float32) {
		all := [4][]float32{dst, x, y, z}
		if len(dst) > period && (len(y) == period || len(z) == period) {
			mapPeriods(op, &all, scalars)
		}
		kernels.Map(op, all, scalars...)
	}
}

// mapPeriods runs a kernel over whole periods, and leaves the rest of each operand.
func mapPeriods(op kernel.Op, all *[4][]float32, scalars []float32) {
	c := kernel.Call{N: [3]int{1, 1, len(all[0]) / period}, Width: period}
	copy(c.Scalars[:], scalars)
	for i, values := range all {
		c.X[i].Data = values
		if len(values) > period {
			c.X[i].Step[2], all[i] = period, values[c.N[2]*period:]
		}
	}
	kernels.Run(op, &c)
}

// Functions lists those in the table.
func Functions() []Function { return slices.Sorted(maps.Keys(functions)) }

// Definition gives f's row of the table.
func (f Function) Definition() *Definition {
	d := functions[f]
	if d == nil {
		Failf("there is no function %.40q", string(f))
	}
	return d
}

func (f Function) lanes() Lanes { return f.Definition().Lanes }

// Of is [Do] of f.
func (f Function) Of(in ...*Tensor) *Tensor {
	if f == Pow && len(in) == 2 && len(in[1].axes) == 0 && !in[1].IsTracked() && in[1].At(Index{}) == 2 {
		return Do(Mul, in[0], in[0])
	}
	return Do(f, in...)
}

// TakesPadding implements Padded.
func (Function) TakesPadding() {}

// Shape implements Op.
func (f Function) Shape(in []*Tensor) Shape {
	inputs := f.Definition().Inputs
	Arity(in, inputs, inputs)
	shape := ShapeOf(in[0])
	for _, x := range in[1:] {
		shape = shape.Union(ShapeOf(x))
	}
	return shape
}

// Reference implements Primitive.
func (f Function) Reference(out *Tensor, in []*Tensor) {
	out.Set(func(at Index) float64 {
		var x [3]float64
		for i, t := range in {
			x[i] = t.At(at)
		}
		return f.Definition().Value(x[0], x[1], x[2])
	})
}

// Gradient implements Primitive.
func (f Function) Gradient(i int, grad, out *Tensor, in []*Tensor) *Tensor {
	if slopes := f.Definition().Slopes; i < len(slopes) && slopes[i] != nil {
		return slopes[i](grad, out, in)
	}
	return nil
}

// Apply applies a function of one input to every value.
func (t *Tensor) Apply(f Function) *Tensor { return Do(f, t).Settle() }

// Map applies f to every value, one at a time and with no gradient. [Tensor.Apply] is far faster.
func (t *Tensor) Map(f func(float32) float32) *Tensor {
	out := t.blank(t.axes, t.shape)
	out.computeAlone(out, single(func(dst, x, _, _ []float32) {
		for i, v := range x {
			dst[i] = f(v)
		}
	}, t.plain()), nil)
	return out.marked(t.ragged).cleared()
}

// Add is t + u.
func (t *Tensor) Add(u *Tensor) (*Tensor, error) { return Apply(Add, t, u) }

// Sub is t - u.
func (t *Tensor) Sub(u *Tensor) (*Tensor, error) { return Apply(Sub, t, u) }

// Mul is t * u.
func (t *Tensor) Mul(u *Tensor) (*Tensor, error) { return Apply(Mul, t, u) }

// Div is t / u.
func (t *Tensor) Div(u *Tensor) (*Tensor, error) { return Apply(Div, t, u) }

// Blend is a t + b u.
func (t *Tensor) Blend(a float32, u *Tensor, b float32) (*Tensor, error) {
	return Try(func() *Tensor { return Add.Of(Mul.Of(t, Scalar(a)), Mul.Of(u, Scalar(b))).Settle() })
}
