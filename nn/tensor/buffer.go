package tensor

import (
	"fmt"
	"math"
	"slices"

	"github.com/x448/float16"
)

// Type is how a tensor's values are stored. Arithmetic widens every type to Float32.
type Type string

// The element types.
const (
	Float32  Type = "float32"
	Float16  Type = "float16"
	BFloat16 Type = "bfloat16"
	Int32    Type = "int32"
	Uint8    Type = "uint8"
)

// Types lists the element types.
var Types = []Type{Float32, Float16, BFloat16, Int32, Uint8}

// Buffer holds values that are not float32 in the host's memory, in row-major order. It never changes.
type Buffer interface {
	Type() Type
	Len() int
	// Read widens the values from first on into dst.
	Read(dst []float32, first int)
}

// FromBuffer wraps a buffer, which is not copied.
func FromBuffer(b Buffer, axes []string, shape []int) (*Tensor, error) {
	if err := checkLen(axes, shape, b.Len()); err != nil {
		return nil, err
	}
	t := dense(nil, axes, shape)
	t.buffer = b
	return t, nil
}

// Type is that of t's values as they are stored.
func (t *Tensor) Type() Type {
	if t.buffer == nil {
		return Float32
	}
	return t.buffer.Type()
}

// Buffer is where t's values are stored, or nil if they are float32.
func (t *Tensor) Buffer() Buffer { return t.buffer }

// widened is not remembered, as that would undo the saving.
func (t *Tensor) widened() *Tensor {
	out := dense(AllocDirty(t.Len()), t.axes, t.shape)
	t.buffer.Read(out.data, 0)
	out.ragged = t.ragged
	return out
}

// packed is a Buffer in the host's memory.
type packed[T uint8 | uint16 | int32] struct {
	of     Type
	values []T
	widen  func(T) float32
}

func (p packed[T]) Type() Type { return p.of }
func (p packed[T]) Len() int   { return len(p.values) }

func (p packed[T]) Read(dst []float32, first int) {
	for i, v := range p.values[first:][:len(dst)] {
		dst[i] = p.widen(v)
	}
}

func pack[T uint8 | uint16 | int32](of Type, values []float32, narrow func(float32) T, widen func(T) float32) Buffer {
	p := packed[T]{of, make([]T, len(values)), widen}
	for i, v := range values {
		p.values[i] = narrow(v)
	}
	return p
}

func packWhole[T uint8 | int32](of Type, values []float32, least, most float64) Buffer {
	return pack(of, values, func(v float32) T {
		if !(float64(v) > least-1 && float64(v) < most+1) {
			Failf("%g does not fit %s, which holds %.0f to %.0f", v, of, least, most)
		}
		return T(v)
	}, func(v T) float32 { return float32(v) })
}

// toBFloat16 rounds to the nearest, and ties to even.
func toBFloat16(v float32) uint16 {
	bits := math.Float32bits(v)
	if math.IsNaN(float64(v)) {
		return uint16(bits>>16) | 0x40
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Cast stores values as another type. Floats are rounded, and pass a gradient as if they were
// not. Whole numbers are cut towards 0, and pass none.
type Cast struct{ To Type }

func init() { Register("cast", On(Cast{Float32}, "a 3, b 5"), On(Cast{Int32}, "a 7")) }

// TakesPadding implements Padded.
func (Cast) TakesPadding() {}

// Shape implements Op.
func (op Cast) Shape(in []*Tensor) Shape {
	Arity(in, 1, 1)
	if !slices.Contains(Types, op.To) {
		check(fmt.Errorf("there is no type %.20q: want one of %q", op.To, Types))
	}
	return ShapeOf(in[0])
}

func (op Cast) pack(values []float32) Buffer {
	switch op.To {
	case Float16:
		return pack(op.To, values, func(v float32) uint16 { return float16.Fromfloat32(v).Bits() }, func(v uint16) float32 { return float16.Frombits(v).Float32() })
	case BFloat16:
		return pack(op.To, values, toBFloat16, func(v uint16) float32 { return math.Float32frombits(uint32(v) << 16) })
	case Int32:
		return packWhole[int32](op.To, values, math.MinInt32, math.MaxInt32)
	case Uint8:
		return packWhole[uint8](op.To, values, 0, math.MaxUint8)
	}
	return nil
}

// Reference implements Primitive.
func (op Cast) Reference(out *Tensor, in []*Tensor) {
	copy(out.data, in[0].Floats())
	if b := op.pack(out.data); b != nil {
		b.Read(out.data, 0)
	}
}

// Compute implements Fast.
func (op Cast) Compute(shape Shape, in []*Tensor) *Tensor {
	if op.To == Float32 {
		return in[0].plain()
	}
	out := Must(FromBuffer(op.pack(in[0].Floats()), shape.Axes, shape.Sizes))
	out.ragged = in[0].ragged
	return out
}

// Gradient implements Primitive.
func (op Cast) Gradient(_ int, grad, _ *Tensor, _ []*Tensor) *Tensor {
	if op.To == Int32 || op.To == Uint8 {
		return nil
	}
	return grad
}
