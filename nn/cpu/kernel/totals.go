package kernel

import (
	"math"
	"unsafe"
)

// reachOfTotals is reach for the kernels from FourTotals to RoundRoot.
func (c *Call) reachOfTotals(op Op, i int) int {
	switch {
	case op >= RoundScaled:
		return [...]int{c.Width, 2 * c.Width, Align}[i]
	case i == 1:
		return 3*c.X[1].Row + c.Width
	case op <= FourSquares:
		return 8
	}
	return 4
}

func twinFour(op Op, c *Call, totals, lines []float32) {
	for row := range 4 {
		twinTotal(LineTotal+op-FourTotals, totals[row*c.reachOfTotals(op, 0)/4:], lines[row*c.X[1].Row:][:c.Width])
	}
}

func twinRound(op Op, dst, totals, scale []float32) {
	for i := range dst {
		v := *(*float64)(unsafe.Pointer(&totals[2*i]))
		if op == RoundRoot {
			dst[i] = float32(math.Sqrt(v))
		} else {
			dst[i] = float32(v * *(*float64)(unsafe.Pointer(&scale[0])))
		}
	}
}

// RoundTotals rounds totals to dst: by the op RoundScaled times a scale, or by RoundRoot.
func (s Set) RoundTotals(op Op, dst []float32, totals []float64, scale float64) {
	scales := [Align / 2]float64{scale, scale, scale, scale, scale, scale, scale, scale}
	whole := len(dst) - len(dst)%Align
	s.Run(op, &Call{N: [3]int{1, 1, 1}, Width: whole, X: [4]Operand{{Data: dst}, {Data: Doubles(totals)}, {Data: Doubles(scales[:])}}})
	twinRound(op, dst[whole:], Doubles(totals[whole:]), Doubles(scales[:]))
}

func twinTotalOdds(x []float32, shift float32) (total float64) {
	for _, v := range x {
		total += math.Exp(float64(v + shift))
	}
	return total
}

// TotalOdds is the sum of exp(x - top). It starts to fetch next, which is as long as x.
func (s Set) TotalOdds(x []float32, top float32, next []float32) float64 {
	whole := len(x) - len(x)%Align
	total := [1]float64{twinTotalOdds(x[whole:], -top)}
	s.Run(TotalOdds, &Call{N: [3]int{1, 1, 1}, Width: whole, Scalars: [6]float32{-top}, X: [4]Operand{{Data: Doubles(total[:])}, {Data: x}, {Data: next}}})
	return total[0]
}
