package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestWholeKernelsHoldForEveryKindOfFloat(t *testing.T) {
	inf, rng := float32(math.Inf(1)), rand.New(rand.NewPCG(4, 0))
	special := []float32{0, 1, -1, inf, -inf, inf - inf, math.MaxFloat32, -math.MaxFloat32, 1e-45, 1e-39, 88.7, 88.8, -103, -104, 0.5}
	var x, y []float32
	for _, a := range special {
		x, y = append(x, slices.Repeat([]float32{a}, len(special))...), append(y, special...)
	}
	for range 5000 {
		x = append(x, math.Float32frombits(rng.Uint32()), float32(rng.NormFloat64()), float32(40*rng.NormFloat64()), 1+float32(rng.NormFloat64()/1e3))
		y = append(y, noise(rng, 4)...)
	}
	forVectorSets(t, func(t *testing.T, s Set) {
		got, want := make([]float32, len(x)), make([]float32, len(x))
		for op := Sub; op <= Choose; op++ {
			s.Map(op, [4][]float32{got, x, y, x}, 1, 2, 3, 4)
			Go.Map(op, [4][]float32{want, x, y, x}, 1, 2, 3, 4)
			for i := range x {
				g, w, least := float64(got[i]), float64(want[i]), 2e-45
				if op == Sigmoid {
					least = 3e-39 // where exp(-x) overflows
				}
				if g != w && !(math.IsNaN(g) && math.IsNaN(w)) && (math.IsInf(w, 0) || !(math.Abs(g-w) <= 4e-7*math.Abs(w)+least)) {
					t.Fatalf("kernel %d gives %g at %g and %g, want %g", op, g, x[i], y[i], w)
				}
			}
		}
	})
}

func TestTotalsAreInDoublePrecision(t *testing.T) {
	x := noise(rand.New(rand.NewPCG(5, 0)), 3*40)
	x[1] = 1e30
	for _, s := range Sets {
		for op := Total; op <= Squares && s.Available(); op++ {
			got, want := make([]float64, 33), make([]float64, 33)
			s.Run(op, &Call{N: [3]int{1, 1, 3}, Width: 32, X: [4]Operand{{Data: Doubles(got)}, {Data: x, Step: [4]int{2: 40}}}})
			for i, v := range x {
				if term := float64(v); i%40 < 32 {
					want[i%40] += map[Op]float64{Total: term, Squares: term * term}[op]
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s, kernel %d: got %v, want %v", s, op, got, want)
			}
		}
	}
}

func TestLineKernelsMatchTheirTwins(t *testing.T) {
	const rows, stride, width = 180, 162, 160
	inf, x := float32(math.Inf(1)), noise(rand.New(rand.NewPCG(6, 0)), rows*stride)
	for row := range stride { // each lane in turn, and then the gap between rows
		x[row*stride+row] = []float32{inf - inf, 1e30, -inf, inf - inf, -9}[row%5]
	}
	forVectorSets(t, func(t *testing.T, s Set) {
		for _, op := range []Op{LineTotal, LineSquares, LineGreatest, LineLeast, FourTotals, FourSquares, FourGreatest, FourLeast} {
			each, first := 1, LineTotal // the rows in a pass, and the first kernel that has so many
			if op >= FourTotals {
				each, first = 4, FourTotals
			}
			var results [2][]float64
			for side, set := range []Set{s, Go} {
				sums, extremes := slices.Repeat([]float64{0.5}, rows), slices.Repeat([]float32{0.5, 7, -7, inf - inf}, rows/4)
				into := Operand{Data: extremes, Step: [4]int{2: each}}
				if op-first < LineGreatest-LineTotal {
					into = Operand{Data: Doubles(sums), Step: [4]int{2: 2 * each}}
				}
				set.Run(op, &Call{N: [3]int{1, 1, rows / each}, Width: width, X: [4]Operand{into, {Data: x, Row: stride, Step: [4]int{2: each * stride}}}})
				for results[side] = sums; len(extremes) > 0; extremes = extremes[1:] {
					results[side] = append(results[side], float64(extremes[0]))
				}
			}
			for i, want := range results[1] {
				if got := results[0][i]; got != want && !(math.IsNaN(got) && math.IsNaN(want)) && !(math.Abs(got/want-1) < 1e-13) {
					t.Fatalf("kernel %d gives %g in row %d, want %g", op, got, i%rows, want)
				}
			}
		}
	})
}

func TestTotalsAreRoundedOnce(t *testing.T) {
	totals := []float64{0, 1e-80, 1e70, math.Inf(1)} // whose roots float32 holds
	for _, v := range noise(rand.New(rand.NewPCG(9, 0)), 49) {
		totals = append(totals, math.Exp(float64(v)))
	}
	forVectorSets(t, func(t *testing.T, s Set) {
		scaled, roots := make([]float32, len(totals)), make([]float32, len(totals))
		s.RoundTotals(RoundScaled, scaled, totals, 1./3)
		s.RoundTotals(RoundRoot, roots, totals, 1)
		for i, v := range totals {
			if scaled[i] != float32(v*(1./3)) || roots[i] != float32(math.Sqrt(v)) {
				t.Fatalf("a third of %g is %g, and its root %g", v, scaled[i], roots[i])
			}
		}
	})
}

func TestTotalOddsMatchesItsTwin(t *testing.T) {
	x := noise(rand.New(rand.NewPCG(10, 0)), 203)
	x[5] = float32(math.Inf(-1))
	forVectorSets(t, func(t *testing.T, s Set) {
		if got, want := s.TotalOdds(x, 4, x), Go.TotalOdds(x, 4, x); !(math.Abs(got/want-1) < 1e-7) {
			t.Errorf("the total is %g, want %g", got, want)
		}
	})
}

func TestCallsAllocateNothing(t *testing.T) {
	x := noise(rand.New(rand.NewPCG(7, 0)), 100)
	if n := testing.AllocsPerRun(10, func() { Best().Softmax(x, x) }); n > 0 {
		t.Errorf("a softmax allocates %g times", n)
	}
}

func TestColumnKernelsMatchTheirTwins(t *testing.T) {
	const stride, width = 50, 48
	inf, x := float32(math.Inf(1)), noise(rand.New(rand.NewPCG(8, 0)), 11*stride)
	for row := range 11 {
		x[row*stride+row], x[row*stride+20+row] = inf-inf, []float32{1e30, -inf, inf}[row%3]
	}
	forVectorSets(t, func(t *testing.T, s Set) {
		for op := ColumnTotal; op <= ColumnLeast; op++ {
			for _, rows := range []int{2, 4, 11} {
				var results [2][]float64
				for side, set := range []Set{s, Go} {
					sums, extremes := slices.Repeat([]float64{0.5}, width+2), slices.Repeat([]float32{0.5, 7, -7, 0, inf - inf}, width/5+1)
					into := Operand{Data: extremes}
					if op < ColumnGreatest {
						into.Data = Doubles(sums)
					}
					set.Run(op, &Call{N: [3]int{1, 1, 1}, Width: width, Segments: rows, X: [4]Operand{into, {Data: x, Row: stride}}})
					for results[side] = sums; len(extremes) > 0; extremes = extremes[1:] {
						results[side] = append(results[side], float64(extremes[0]))
					}
				}
				for i, want := range results[1] {
					if got := results[0][i]; got != want && !(math.IsNaN(got) && math.IsNaN(want)) && !(math.Abs(got/want-1) < 1e-13) {
						t.Fatalf("kernel %d gives %g in column %d of %d rows, want %g", op, got, i, rows, want)
					}
				}
			}
		}
	})
}
