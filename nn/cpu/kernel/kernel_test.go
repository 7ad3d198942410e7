package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

// forVectorSets runs a subtest for each vector instruction set.
func forVectorSets(t *testing.T, test func(*testing.T, Set)) {
	for _, s := range Sets[1:] {
		t.Run(s.String(), func(t *testing.T) {
			if !s.Available() {
				t.Skipf("this machine has no %s", s)
			}
			test(t, s)
		})
	}
}

func noise(rng *rand.Rand, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return x
}

// agree compares whole buffers, so what a kernel must not touch is a guard.
func agree(t *testing.T, what string, got, want []float32) {
	t.Helper()
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= 1e-4*(1+math.Abs(float64(want[i])))) {
			t.Fatalf("%s: value %d is %g, want %g", what, i, got[i], want[i])
		}
	}
}

func TestKernelsMatchTheirTwins(t *testing.T) {
	forVectorSets(t, func(t *testing.T, s Set) {
		for op := range NumOps {
			if op >= Sub && op <= TotalOdds {
				continue // they have tests of their own
			}
			rng := rand.New(rand.NewPCG(1, uint64(op)))
			got := Call{N: [3]int{2, 3, 2}, Width: 48, LastRow: 311, LastCol: 102, Scalars: [6]float32{0.1, 0.2, 0.9, 0.3, 0.01}}
			want := got
			for i := range got.X {
				data := noise(rng, 42000)
				for j, v := range data {
					switch {
					case op == Adam && i == 3:
						data[j] = v * v
					case op == PoolBack && i == 2:
						data[j] = float32(j * 7 % 9)
					case op == PoolWhich:
						data[j] = float32(math.Round(float64(v))) // ties go to the first
					}
				}
				got.X[i] = Operand{Data: data[1+i:], Row: 311, Col: 51, Step: [4]int{13001, 4003 + i, 1901}}
				if op == Evict && i == 0 {
					got.X[i] = Operand{Data: data[-uintptr(unsafe.Pointer(&data[0]))/4%Align:], Step: [4]int{1600, 320, 64}}
				}
				want.X[i] = got.X[i]
				want.X[i].Data = slices.Clone(got.X[i].Data)
			}
			s.Run(op, &got)
			Go.Run(op, &want)
			for i := range got.X {
				agree(t, fmt.Sprintf("kernel %d, operand %d", op, i), got.X[i].Data, want.X[i].Data)
			}
		}
	})
}

func TestProductsMatchAPlainLoop(t *testing.T) {
	check := func(t *testing.T, s Set) {
		rng := rand.New(rand.NewPCG(2, 0))
		a, b, add, guard := noise(rng, 3000), noise(rng, 4000), noise(rng, 12000), noise(rng, 12000)
		for _, n := range []int{16, 32, 48, 64, 128} {
			for m := 1; m <= 35; m++ {
				got, want := slices.Clone(guard), slices.Clone(guard)
				p := Product{M: m, N: n, K: 1 + m%5, Batch: 2, Segments: 2, Ahead: m % 3 * 1500,
					A: Operand{Data: a, Row: 13, Col: 2, Step: [4]int{701, 500}},
					B: Operand{Data: b, Row: 131, Step: [4]int{1500, 703}},
					C: Operand{Data: got[1:], Row: 133, Step: [4]int{5000}}}
				if m%2 == 0 {
					p.Add = Operand{Data: add, Row: m % 4 * 70, Step: [4]int{7}}
				}
				s.Multiply(&p)
				for i := range 2 * m * n {
					batch, r, j := i/(m*n), i/n%m, i%n
					var sum float32
					for k := range 2 * p.K {
						sum += a[batch*701+r*13+k/p.K*500+k%p.K*2] * b[batch*1500+k/p.K*703+k%p.K*131+j]
					}
					if p.Add.Data != nil {
						sum += add[batch*7+r*p.Add.Row+j]
					}
					want[1+batch*5000+r*133+j] = sum
				}
				agree(t, fmt.Sprintf("%dx%d", m, n), got, want)
			}
		}
	}
	check(t, Go)
	forVectorSets(t, check)
}

func TestMapCoversARaggedTail(t *testing.T) {
	x := noise(rand.New(rand.NewPCG(3, 0)), 37)
	got, want := make([]float32, 38), make([]float32, 38)
	for i, v := range x {
		want[i] = 5 * v
	}
	Best().Map(Blend, [4][]float32{got[:37], x, x}, 2, 3)
	agree(t, "blend", got, want)
}

func TestTransposeCoversRaggedEdges(t *testing.T) {
	src := noise(rand.New(rand.NewPCG(4, 0)), 40*23)
	for _, size := range [][2]int{{1, 1}, {16, 4}, {37, 22}, {15, 8}, {32, 3}} {
		got, want := make([]float32, 23*41), make([]float32, 23*41)
		for k := range size[0] * size[1] {
			i, j := k/size[1], k%size[1]
			want[j*41+i] = src[i*23+j]
		}
		Best().Transpose(got, 41, src, 23, size[0], size[1])
		agree(t, fmt.Sprint(size), got, want)
	}
}

func TestAShortOperandPanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Fatal("a kernel wrote past its operand")
		}
	}()
	x := make([]float32, 64)
	Best().Run(ReLU, &Call{N: [3]int{1, 1, 2}, Width: 16, X: [4]Operand{{Data: x[:31], Step: [4]int{2: 16}}, {Data: x}}})
}

func TestCurvesHoldFarFromZero(t *testing.T) {
	forVectorSets(t, func(t *testing.T, s Set) {
		x := []float32{0, 1e-20, -1e4, 1e4, 80, -80, -100}
		for v := float32(-12); v < 12; v += 0.013 {
			x = append(x, v)
		}
		ones, got, want := slices.Repeat([]float32{1}, len(x)), make([]float32, len(x)), make([]float32, len(x))
		for _, op := range []Op{Tanh, Swish, SwishBack, GELU, GELUBack} {
			s.Map(op, [4][]float32{got, x, ones}, 1.6, 0.07)
			Go.Map(op, [4][]float32{want, x, ones}, 1.6, 0.07)
			for i := range x {
				if !(math.Abs(float64(got[i]-want[i])) <= 2e-6*(1+math.Abs(float64(want[i])))) {
					t.Fatalf("kernel %d gives %g at %g, want %g", op, got[i], x[i], want[i])
				}
			}
		}
		row := []float32{float32(math.Inf(-1)), 1000, 1000}
		if total := s.Softmax(row, row); !slices.Equal(row, []float32{0, 0.5, 0.5}) || math.Abs(float64(total)-1000-math.Ln2) > 1e-3 {
			t.Errorf("softmax gives %v and %g", row, total)
		}
	})
}
