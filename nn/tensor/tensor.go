// Package tensor holds loupe's one array type, the op table and its gradients.
//
// A Tensor has named axes, strides and an element type. It is never changed once it
// is shared: every operation returns a new one, and views (Permute, Slice, Select)
// share memory only for that reason. Indices count from 0. The order of the axes is
// how a tensor prints and flattens; its order in memory may differ, and operations
// keep that order. A batch of texts of mixed length is padded with zeros, and marked by Ragged.
//
// Its values may be on a [Device], where ops then run. The host reads them when it must, and once.
//
// Every operation is an [Op]: a shape rule, a plain reference, a gradient written with
// other ops, and test cases. Methods such as Add return errors, and compute at once. [Do]
// and the Of methods suit longer formulas: they panic with a [Misuse], which [Try] recovers,
// and they let elementwise functions wait, to run as one loop. A [Tape] records either kind.
package tensor

import (
	"fmt"
	"slices"
	"strings"
)

// MaxAxes is the most axes that a tensor may have.
const MaxAxes = 8

// Tensor is a strided view of some values.
type Tensor struct {
	axes           []string
	shape, strides []int
	// At most one of these is set, and none for a placeholder.
	data    []float32
	buffer  Buffer
	pending *pending
	remote  *remote
	first   int // where it starts in remote

	origin *origin
	ragged
}

// New makes a tensor of zeros. It panics on a shape that Check refuses.
func New(axes []string, shape []int) *Tensor {
	return dense(Alloc(mustCheck(axes, shape)), axes, shape)
}

func mustCheck(axes []string, shape []int) int { return Must(Check(axes, shape)) }

// From wraps data, which is in row-major order and is not copied.
func From(data []float32, axes []string, shape []int) (*Tensor, error) {
	if err := checkLen(axes, shape, len(data)); err != nil {
		return nil, err
	}
	return dense(data, axes, shape), nil
}

func checkLen(axes []string, shape []int, values int) error {
	n, err := Check(axes, shape)
	if err == nil && n != values {
		err = fmt.Errorf("a tensor of shape %s holds %d values, but got %d", Describe(axes, shape), n, values)
	}
	return err
}

// Blank is New for a kernel that will write every value.
func Blank(shape Shape) *Tensor {
	return dense(AllocDirty(mustCheck(shape.Axes, shape.Sizes)), shape.Axes, shape.Sizes)
}

// Full has one value everywhere, and takes no memory.
func Full(shape Shape, v float32) *Tensor {
	mustCheck(shape.Axes, shape.Sizes)
	t := dense([]float32{v}, shape.Axes, shape.Sizes)
	clear(t.strides)
	return t
}

// Range counts from 0 along one axis.
func Range(axis string, n int) *Tensor {
	t := New([]string{axis}, []int{n})
	for i := range t.data {
		t.data[i] = float32(i)
	}
	return t
}

// Scalar is a tensor with no axes.
func Scalar(v float32) *Tensor { return &Tensor{data: []float32{v}} }

// Check validates a shape and returns the number of values in it.
func Check(axes []string, shape []int) (int, error) {
	if len(axes) != len(shape) || len(axes) > MaxAxes {
		return 0, fmt.Errorf("a tensor needs one name for each of at most %d axes, but got %d names for %d axes", MaxAxes, len(axes), len(shape))
	}
	n := 1.0
	for i, size := range shape {
		if axes[i] == "" || slices.Contains(axes[:i], axes[i]) {
			return 0, fmt.Errorf("axis names must be distinct and not empty, but got %q", axes)
		}
		if size < 1 {
			return 0, fmt.Errorf("axis %q has size %d, and needs at least 1", axes[i], size)
		}
		n *= float64(size)
	}
	if err := Fits(n); err != nil {
		return 0, fmt.Errorf("a tensor of shape %s %w", Describe(axes, shape), err)
	}
	return int(n), nil
}

// described is a tensor with room to describe n axes, which for a few is one allocation. Others may come to
// share that, so it is apart from the tensor, whose values it would keep from being collected.
func described(n int) *Tensor {
	const few = 4
	if n == 0 {
		return new(Tensor)
	} else if n > few {
		return &Tensor{axes: make([]string, n), shape: make([]int, n), strides: make([]int, n)}
	}
	room := new(struct {
		axes           [few]string
		shape, strides [few]int
	})
	return &Tensor{axes: room.axes[:n:n], shape: room.shape[:n:n], strides: room.strides[:n:n]}
}

func dense(data []float32, axes []string, shape []int) *Tensor {
	t := described(len(shape))
	t.data = data
	copy(t.axes, axes)
	copy(t.shape, shape)
	for i, stride := len(shape)-1, 1; i >= 0; i-- {
		t.strides[i] = stride
		stride *= shape[i]
	}
	return t
}

// Describe writes a shape as "[batch 2, feature 15]".
func Describe(axes []string, shape []int) string { return ragged{}.describe(axes, shape) }

func (r ragged) describe(axes []string, shape []int) string {
	parts := make([]string, len(axes))
	for i, axis := range axes {
		if lengths := r.lengths[axis]; lengths != nil {
			axis = fmt.Sprintf("%s %d to", axis, slices.Min(lengths))
		}
		parts[i] = fmt.Sprintf("%s %d", axis, shape[i])
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

// Describe writes the shape of t.
func (t *Tensor) Describe() string { return t.describe(t.axes, t.shape) }

// Axes lists the names of the axes. The caller must not change it.
func (t *Tensor) Axes() []string { return t.axes }

// Shape lists the sizes of the axes. The caller must not change it.
func (t *Tensor) Shape() []int { return t.shape }

// Len is the number of values, padding included.
func (t *Tensor) Len() int { return ShapeOf(t).Len() }

// Size is the length of an axis, or 0 if t lacks it.
func (t *Tensor) Size(axis string) int { return ShapeOf(t).Size(axis) }

// Strided gives the memory of t, and the stride of each of the axes named. One
// that t lacks, or has only once, has stride 0, which repeats t along it.
func (t *Tensor) Strided(axes ...string) (data []float32, strides []int) {
	t = t.plain()
	return t.data, t.stridesOf(axes)
}

func (t *Tensor) stride(axis string) int {
	if i := slices.Index(t.axes, axis); i >= 0 && t.shape[i] > 1 {
		return t.strides[i]
	}
	return 0
}

// find is the place of an axis, or -1. It looks first at a likely one, since tensors that meet mostly have the same axes.
func (t *Tensor) find(axis string, likely int) int {
	if likely < len(t.axes) && t.axes[likely] == axis {
		return likely
	}
	return slices.Index(t.axes, axis)
}

// Floats gives the values in row-major order. They are t's own if it is
// stored that way, and otherwise a copy.
func (t *Tensor) Floats() []float32 {
	t = t.plain()
	stride := 1
	for i := len(t.shape) - 1; i >= 0; i-- {
		if t.shape[i] > 1 && t.strides[i] != stride {
			return dense(AllocDirty(t.Len()), t.axes, t.shape).compute(single(copied, t)).data
		}
		stride *= t.shape[i]
	}
	return t.data[:stride:stride]
}

// Clone copies t into memory of its own. A gradient passes through it.
func (t *Tensor) Clone() *Tensor {
	var out *Tensor
	if t.isRemote() {
		out = t.arrange(BlankOn(t.Device(), ShapeOf(t)))
		out.Write(t)
	} else {
		out = t.blank(t.axes, t.shape).compute(single(copied, t.plain()))
	}
	out.ragged = t.ragged
	return out.recorded(Permute{t.axes}, []*Tensor{t})
}

// MemoryOrder lists the axes from the slowest in memory to the fastest.
func (t *Tensor) MemoryOrder() []string {
	axes := make([]string, len(t.axes))
	for k, i := range t.memoryOrder(new([MaxAxes]int), t.axes) {
		axes[k] = t.axes[i]
	}
	return axes
}
