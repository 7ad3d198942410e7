package kernel

import (
	"fmt"
	"slices"
)

// The kernels of this file round their results to bfloat16, for products in BothBFloat16. They need MultipliesHalves.

// Round writes values two to each of dst. After an odd last one, it leaves what was there.
func (s Set) Round(dst, src []float32) {
	whole := len(src) - len(src)%(2*Align)
	if whole > 0 {
		s.special(roundKernel, &Call{Width: whole, X: [4]Operand{{Data: dst[:whole/2]}, {Data: src}}})
	}
	for i := whole; i < len(src); i++ {
		Halves(dst)[i] = BFloat16.Narrow(src[i])
	}
}

// shiftOrder picks, for each lane, the second half of that lane of one vector, and then the lane's place among the halves of another.
var shiftOrder = func() []float32 {
	order := make([]float32, Align)
	for lane := range uint16(Align) {
		Halves(order)[2*lane], Halves(order)[2*lane+1] = 2*lane+1, 2*Align+lane
	}
	return order
}()

// Zip makes each lane of x0 the pair of that lane of x1 and of x2.
func (s Set) Zip(c *Call) {
	if c.empty() {
		return
	}
	for i := range 3 {
		c.check(i, c.Width)
	}
	c.X[3].Data = shiftOrder
	s.special(zipKernel, c)
}

// ZipRows writes each two rows of a matrix as one row of pairs, as B has them. The rows are contiguous and even in number.
func (s Set) ZipRows(dst, src []float32, rows, cols int) {
	every := [4]int{2: 2 * cols}
	s.Zip(&Call{N: [3]int{1, 1, rows / 2}, Width: cols, X: [4]Operand{{Data: dst, Step: [4]int{2: cols}}, {Data: src, Step: every}, {Data: src[cols:], Step: every}}})
}

// Rounding is a transform whose results are paired for a product that sums over lanes, or over tiles, or for both.
type Rounding struct {
	Op           Op
	Lanes, Tiles bool
}

// Roundings lists those that have a kernel.
var Roundings = []Rounding{{Spread, true, false}, {SpreadReLU, true, false}, {Spread, true, true}, {Lift, false, true}, {LiftReLU, false, true}}

// RunRounded is Run for a transform. If x0 has data, it gets pairs of lanes, in half the width.
// If x2 has, it gets pairs of tiles, one after another, with the strides Row and Col of x0. A last odd tile is paired with zeros, which come first.
func (s Set) RunRounded(op Op, c *Call) {
	how := Rounding{op, c.X[0].Data != nil, c.X[2].Data != nil}
	index := slices.Index(Roundings, how)
	if index < 0 {
		panic(fmt.Sprintf("kernel: there is no rounding %v", how))
	} else if c.empty() {
		return
	}
	c.check(1, c.reach(op, 1))
	if how.Lanes {
		c.check(0, c.reach(op, 0)-c.Width/2)
	}
	if how.Tiles {
		tiles := c.N[0] * c.N[1] * c.N[2]
		last := (tiles - 1) / 2 * c.Width
		c.check(2, last+c.reach(op, 0))
		for point := 0; tiles%2 == 1 && point < Points; point++ {
			clear(c.X[2].Data[point/6*c.X[0].Row+point%6*c.X[0].Col+last:][:c.Width])
		}
	}
	c.X[3].Data = shiftOrder
	s.special(bothProductKernel+s.tileRows(0)+index, c)
}

// tileRows sums the rows of the tiles that are wider than cols, each of which has a kernel.
func (s Set) tileRows(cols int) (rows int) {
	for _, tile := range tiles[s] {
		if tile.Cols > cols {
			rows += tile.Rows
		}
	}
	return rows
}
