//go:build gpu

package cuda

import (
	"math"
	"math/bits"
	"slices"

	"loupe/internal/ceil"
	"loupe/nn/tensor"
)

// operands is OPERANDS in kernels/loops.h.
const operands = 8

type loop struct {
	size    int
	strides [operands]int
}

// loops cover some tensors, from the innermost out. A pass of the first takes width values.
type loops struct {
	all   []loop
	width int
}

// newLoops covers a shape, whose last axis is the fastest. Each operand has a stride for each axis.
// Neighbours are merged where memory allows.
func newLoops(shape tensor.Shape, width int, strides ...[]int) loops {
	l := loops{width: width}
	for i, size := range slices.Backward(shape.Sizes) {
		if size == 1 {
			continue
		}
		next := loop{size: size}
		for k := range strides {
			next.strides[k] = strides[k][i]
		}
		if last := len(l.all) - 1; last >= 0 && l.all[last].leadsTo(next) {
			l.all[last].size *= size
		} else {
			l.all = append(l.all, next)
		}
	}
	if len(l.all) == 0 {
		l.all = []loop{{size: 1}}
	}
	return l
}

func (l loop) leadsTo(next loop) bool {
	for k, stride := range l.strides {
		if next.strides[k] != stride*l.size {
			return false
		}
	}
	return l.size*next.size <= math.MaxInt32
}

// turns is how many passes a loop has.
func (l loops) turns(level int) int {
	if level == 0 {
		return ceil.Div(l.all[0].size, l.width)
	}
	return l.all[level].size
}

// passes counts them all. Too many fail at the launch, whose parameter has 32 bits.
func (l loops) passes() int {
	n := 1
	for level := range l.all {
		n *= l.turns(level)
	}
	return n
}

// encodedLoops is Loops in kernels/loops.h.
type encodedLoops struct {
	count, width, length, _ uint32
	loop                    [tensor.MaxAxes]struct {
		size, magic, shift, _ uint32
		strides               [operands]uint32
	}
}

func (l loops) encoded() encodedLoops {
	e := encodedLoops{count: uint32(len(l.all)), width: uint32(l.width), length: word32(l.all[0].size)}
	for level, own := range l.all {
		turns, to := l.turns(level), &e.loop[level]
		shift := 31 + bits.Len(uint(turns-1))
		to.size, to.magic, to.shift = word32(turns), uint32(ceil.Div(1<<shift, turns)), uint32(shift)
		for k, stride := range own.strides {
			to.strides[k] = word32(stride)
		}
	}
	return e
}

func word32(n int) uint32 {
	if n > math.MaxUint32 {
		tensor.Failf("a tensor on the GPU may have at most %d values along an axis or between its indices: use it in parts", uint32(math.MaxUint32))
	}
	return uint32(n)
}

// nextPower rounds n up to one, within some bounds.
func nextPower(n, least, most int) int { return min(most, max(least, 1<<bits.Len(uint(max(n, 1)-1)))) }

// inMemoryOrder is the shape of t, from its slowest axis to its fastest.
func inMemoryOrder(t *tensor.Tensor) tensor.Shape { return tensor.ShapeOf(t).Only(t.MemoryOrder()...) }

// blankIn makes a result of some shape, whose axes lie in memory in the given order.
func (d *Device) blankIn(shape tensor.Shape, order []string) *tensor.Tensor {
	return tensor.Do(tensor.Permute{Axes: shape.Axes}, tensor.BlankOn(d, shape.Only(order...)))
}
