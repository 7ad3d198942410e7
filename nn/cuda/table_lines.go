//go:build gpu

package cuda

import (
	"math/bits"

	"loupe/internal/ceil"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// alongAxis is an op on each line of a tensor, as kernels/lines.cu takes one.
type alongAxis struct {
	out             *tensor.Tensor
	to, from        tensor.Flat
	loops           encodedLoops
	count, n        int
	apart, outApart int
}

// along makes the result, which may lack the axis.
func (d *Device) along(axis string, shape tensor.Shape, x *tensor.Tensor) alongAxis {
	order := inMemoryOrder(x)
	rest := order.Without(axis)
	if shape.Size(axis) == 0 {
		order = rest
	}
	out, axes := d.blankIn(shape, order.Axes), append([]string{axis}, rest.Axes...)
	to, outStrides := out.Located(axes...)
	from, strides := x.To(d).Located(axes...)
	l := newLoops(rest, 1, outStrides[1:], strides[1:])
	return alongAxis{out, to, from, l.encoded(), rest.Len(), x.Size(axis), strides[0], outStrides[0]}
}

func (a alongAxis) launch(s *session, kernel string, g grid, args ...any) {
	s.launch(kernel, g, append([]any{described(s, a.loops), a.count, s.address(a.to), s.address(a.from), a.n, a.apart}, args...)...)
}

// lanes is how many threads share a line: one, if there are lines enough and they lie side by side.
func (a alongAxis) lanes(d *Device) (int, grid) {
	lanes := nextPower(a.n/16, 1, threads)
	if a.apart > 1 {
		lanes = nextPower(4*threads*d.processors/a.count, 1, lanes)
	}
	return lanes, grid{x: ceil.Div(a.count*lanes, threads), shared: 2 * threads}
}

func (d *Device) argmax(op tensor.Argmax, shape tensor.Shape, x *tensor.Tensor) *tensor.Tensor {
	a := d.along(op.Axis, shape, x)
	lanes, g := a.lanes(d)
	d.work(func(s *session) { a.launch(s, "argmax", g, lanes) })
	return a.out
}

func (d *Device) cumsum(op ops.Cumsum, x *tensor.Tensor) *tensor.Tensor {
	a := d.along(op.Axis, tensor.ShapeOf(x), x)
	lanes, g := a.lanes(d)
	if op.Reverse {
		a.to, a.from = a.to.From((a.n-1)*a.outApart), a.from.From((a.n-1)*a.apart)
		a.outApart, a.apart = -a.outApart, -a.apart
	}
	d.work(func(s *session) { a.launch(s, "cumsum", g, lanes, a.outApart) })
	return a.out
}

// sortTile is TILE in kernels/lines.cu.
const sortTile = 2048

func (d *Device) argsort(op ops.Argsort, shape tensor.Shape, x *tensor.Tensor) *tensor.Tensor {
	a, kept := d.along(op.Axis, shape, x), shape.Size(op.Axis)
	padded := nextPower(a.n, 2, mostWhole)
	d.work(func(s *session) {
		if a.n > threads && kept <= threads/2 {
			a.launch(s, "sort_first", grid{x: a.count, shared: 2*sortTile + 4}, op.Descending, kept, a.outApart)
			return
		}
		keys := null
		if padded > sortTile {
			keys = s.alloc(2 * a.count * padded)
		}
		tiles := func(shortest, longest int) {
			a.launch(s, "sort_tiles", grid{x: ceil.Div(a.count*padded, sortTile), shared: 2 * sortTile},
				op.Descending, kept, a.outApart, keys, bits.Len(uint(padded))-1, shortest, longest)
		}
		tiles(2, min(padded, sortTile))
		for run := 2 * sortTile; run <= padded; run *= 2 {
			for apart := run / 2; apart >= sortTile; apart /= 2 {
				s.launch("sort_step", each(a.count*padded/2), keys, a.count*padded/2, apart, run, padded)
			}
			tiles(run, run)
		}
	})
	return a.out
}
