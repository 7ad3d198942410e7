package kernel

import (
	"math"
	"unsafe"
)

// pass gives the operands, moved to where pass i of the three loops starts.
func (c *Call) pass(i int) (x0, x1, x2, x3 []float32) {
	at := func(v *Operand) []float32 {
		if v.Data == nil {
			return nil
		}
		return v.Data[i/(c.N[1]*c.N[2])*v.Step[0]+i/c.N[2]%c.N[1]*v.Step[1]+i%c.N[2]*v.Step[2]:]
	}
	return at(&c.X[0]), at(&c.X[1]), at(&c.X[2]), at(&c.X[3])
}

func twin(op Op, c *Call) {
	for i := range c.N[0] * c.N[1] * c.N[2] {
		x0, x1, x2, x3 := c.pass(i)
		switch {
		case op >= Spread:
			twinTransform(&Transforms[op], c, x0, x1, x2, x3)
		case op >= Pool:
			twinPool(op, c, x0, x1, x2)
		case op == Fetch:
		case op == Transpose:
			twinTranspose(c, x0, x1)
		case op == Softmax:
			twinSoftmax(x0, x1[:c.Width])
		case op == TotalOdds:
			*(*float64)(unsafe.Pointer(&x0[0])) += twinTotalOdds(x1[:c.Width], c.Scalars[0])
		case op >= RoundScaled:
			twinRound(op, x0[:c.Width], x1, x2)
		case op >= FourTotals:
			twinFour(op, c, x0, x1)
		case op >= ColumnTotal:
			for row := range c.Segments {
				twinColumn(op, x0, x1[row*c.X[1].Row:][:c.Width])
			}
		case op >= Total:
			twinTotal(op, x0, x1[:c.Width])
		case op >= Mul:
			twinCurve(op, &c.Scalars, x0[:c.Width], x1, x2, x3)
		default:
			twinLanes(op, &c.Scalars, x0[:c.Width], x1, x2, x3)
		}
	}
}

func masked(v, by float32) float32 {
	if by > 0 {
		return v
	}
	return 0
}

func twinLanes(op Op, s *[6]float32, x0, x1, x2, x3 []float32) {
	for i := range x0 {
		switch op {
		case ReLU:
			x0[i] = max(x1[i], 0)
		case Add:
			x0[i] = x1[i] + x2[i]
		case Mask:
			x0[i] = masked(x1[i], x3[i])
		case MaskAdd:
			x0[i] = masked(x1[i], x3[i]) + x2[i]
		case Blend:
			x0[i] = s[0]*x1[i] + s[1]*x2[i]
		case Adam:
			x2[i] += s[0] * (x1[i] - x2[i])
			x3[i] += s[1] * (x1[i]*x1[i] - x3[i])
			x0[i] = s[2]*x0[i] - s[3]*x2[i]/(float32(math.Sqrt(float64(x3[i])))+s[4])
		case Copy, Evict:
			x0[i] = x1[i]
		case Unit:
			x0[i] = float32((*[4]byte)(unsafe.Pointer(&x1[i/4]))[i%4]) / 255
		}
	}
}

func twinTotal(op Op, totals, x []float32) {
	for i, v := range x {
		switch term := float64(v); op {
		case LineGreatest:
			totals[0] = max(totals[0], v)
		case LineLeast:
			totals[0] = min(totals[0], v)
		default:
			if op == Squares || op == LineSquares {
				term *= term
			}
			if op >= LineTotal {
				i = 0
			}
			*(*float64)(unsafe.Pointer(&totals[2*i])) += term
		}
	}
}

func twinColumn(op Op, totals, row []float32) {
	if op <= ColumnSquares {
		twinTotal(Total+op-ColumnTotal, totals, row)
	} else {
		twinCurve(Greater+op-ColumnGreatest, new([6]float32), totals[:len(row)], totals, row, nil)
	}
}

func twinPool(op Op, c *Call, out, window, which []float32) {
	rows, cols := [3]int{0, c.X[1].Row, c.LastRow}, [3]int{0, c.X[1].Col, c.LastCol}
	at := func(k int) int { return rows[k/3] + cols[k%3] }
	for i := range c.Width {
		if op == PoolBack {
			window[i+at(int(which[i]))] += out[i]
			continue
		}
		best := 0
		for k := 1; k < 9; k++ {
			if v := window[i+at(k)]; v > window[i+at(best)] || math.IsNaN(float64(v)) {
				best = k
			}
		}
		out[i] = window[i+at(best)]
		if op == PoolWhich {
			which[i] = float32(best)
		}
	}
}

func twinTransform(t *Transform, c *Call, dst, src, add, other []float32) {
	m, to, from := t.Matrix, &c.X[0], &c.X[1]
	for lane := range c.Width {
		var half [6][6]float64
		for r := range m[0] {
			for k := range m[0] {
				v := src[lane+r*from.Row+k*from.Col]
				if t.ReLU {
					v = max(v, 0)
				}
				for j := range m {
					half[j][r] += m[j][k] * float64(v)
				}
			}
		}
		for i := range m {
			for j := range m {
				sum := 0.0
				for r, coefficient := range m[i] {
					if coefficient != 0 {
						sum += coefficient * half[j][r]
					}
				}
				v, at := float32(sum), lane+i*to.Row+j*to.Col
				if t.Bias {
					v += other[lane]
				}
				if t.Mask {
					v = masked(v, other[at])
				}
				if t.Add {
					v += add[at]
				}
				dst[at] = v
			}
		}
	}
}

func twinProduct(c *Call, rows int) {
	out, left, right := &c.X[0], &c.X[1], &c.X[2]
	for i := range c.N[0] * c.N[1] * c.N[2] {
		dst, a, b, add := c.pass(i)
		for r := range rows {
			var sum [Align]float32
			for s := range c.Segments {
				for k := range c.Width {
					v := a[r*left.Row+s*left.Step[3]+k*left.Col]
					for j, w := range (*[Align]float32)(b[s*right.Step[3]+k*right.Row:]) {
						sum[j] += v * w
					}
				}
			}
			for j, v := range sum {
				if add != nil {
					v += add[r*c.X[3].Row+j]
				}
				dst[r*out.Row+j] = v
			}
		}
	}
}
