package kernel

import (
	"math"
	"slices"
)

func twinCurve(op Op, s *[6]float32, x0, x1, x2, x3 []float32) {
	s0, s1 := float64(s[0]), float64(s[1])
	for i := range x0 {
		x, y := float64(x1[i]), 0.0
		switch op {
		case Mul:
			y = x * float64(x2[i])
		case MulAdd:
			y = x*float64(x2[i]) + float64(x3[i])
		case Max, Greater:
			y = max(x, float64(x2[i]))
		case Lesser:
			y = min(x, float64(x2[i]))
		case Compare:
			y = float64(s[slices.Index([]bool{x1[i] > x2[i], x1[i] == x2[i], x1[i] < x2[i], true}, true)])
		case Choose:
			y = float64(x2[i])
			if x == 0 {
				y = float64(x3[i])
			}
		case Sub:
			y = x - float64(x2[i])
		case Div:
			y = x / float64(x2[i])
		case Abs:
			y = math.Abs(x)
		case Sqrt:
			y = math.Sqrt(x)
		case WholeExp:
			y = math.Exp(x)
		case Log:
			y = math.Log(x)
		case WholeTanh:
			y = math.Tanh(x)
		case Sigmoid:
			y = 1 / (1 + math.Exp(-x))
		case Affine:
			y = (x + s0) * s1
		case AffineRows:
			y = float64((x1[i] + x2[0]) * x3[0])
		case Exp:
			y = math.Exp(x + s0)
		case Odds:
			y = math.Exp(float64(x1[i]-x2[i])) * float64(x3[i])
		case LogOdds:
			y = float64(x1[i] - x2[i] - x3[i])
		case Tanh:
			y = s0 * math.Tanh(x*s1/2)
		case Swish, SwishBack:
			gate := 1 / (1 + math.Exp(-x*(s0+s1*x*x)))
			y = x * gate
			if op == SwishBack {
				y = float64(x2[i]) * (gate + y*(1-gate)*(s0+3*s1*x*x))
			}
		case GELU:
			y = x * math.Erfc(-x/math.Sqrt2) / 2
		case GELUBack:
			y = float64(x2[i]) * (math.Erfc(-x/math.Sqrt2)/2 + x*math.Exp(-x*x/2)/math.Sqrt2/math.SqrtPi)
		}
		x0[i] = float32(y)
	}
}

// fold combines the whole lines of x, and of y if op reads it, lane by lane into
// lanes. It returns how many values that took.
func (s Set) fold(op Op, lanes, x, y []float32) int {
	c := Call{N: [3]int{1, 1, len(x) / len(lanes)}, Width: len(lanes)}
	c.X = [4]Operand{{Data: lanes}, {Data: x, Step: [4]int{2: len(lanes)}}, {Data: lanes}, {Data: lanes}}
	if op == MulAdd {
		c.X[2] = Operand{Data: y, Step: c.X[1].Step}
	}
	s.Run(op, &c)
	return c.N[2] * len(lanes)
}

// Sum adds up x, or if y is set, the products of x and y.
func (s Set) Sum(x, y []float32) float32 {
	var lanes [2 * Align]float32
	op, sum := Add, 0.0
	if y != nil {
		op = MulAdd
	}
	done := s.fold(op, lanes[:], x, y)
	for _, v := range lanes[:min(done, len(lanes))] {
		sum += float64(v)
	}
	for i := done; i < len(x); i++ {
		if y != nil {
			sum += float64(x[i] * y[i])
		} else {
			sum += float64(x[i])
		}
	}
	return float32(sum)
}

// Largest is the greatest of x, which is not empty. It may pass over a NaN.
func (s Set) Largest(x []float32) float32 {
	var lanes [2 * Align]float32
	top, n := x[0], copy(lanes[:], x)
	for _, part := range [...][]float32{x[s.fold(Max, lanes[:], x, nil):], lanes[:n]} {
		for _, v := range part {
			if v > top {
				top = v
			}
		}
	}
	return top
}

// Softmax turns x into probabilities in dst, which may be x, and returns the
// logarithm of its sum of exponentials. If all of x is -Inf, dst is zeros.
func (s Set) Softmax(dst, x []float32) float32 {
	top := max(s.Largest(x), -math.MaxFloat32)
	s.Map(Exp, [4][]float32{dst, x}, -top)
	sum := s.Sum(dst, nil)
	s.Map(Affine, [4][]float32{dst, dst}, 0, 1/max(sum, 0.5))
	return top + float32(math.Log(float64(sum)))
}
