package linalg

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"loupe/nn/tensor"
)

// spectra give the ith of n values.
var spectra = map[string]func(i, n int) float64{
	"even":     func(i, n int) float64 { return float64(n - i) },
	"equal":    func(int, int) float64 { return 3 },
	"steps":    func(i, _ int) float64 { return float64(1 + i%3) },
	"graded":   func(i, n int) float64 { return math.Pow(1e-10, float64(i)/float64(n)) },
	"low rank": func(i, _ int) float64 { return float64(max(0, 5-i)) },
	"one huge": func(i, _ int) float64 { return 1e12 + 1e16*float64(max(0, 1-i)) },
	"signed":   func(i, n int) float64 { return 1e-12 * float64(n/2-i) },
}

func randomMatrix(rng *rand.Rand, rows, cols int) *mat.Dense {
	m := mat.NewDense(rows, cols, nil)
	m.Apply(func(int, int, float64) float64 { return rng.NormFloat64() }, m)
	return m
}

func randomBasis(rng *rand.Rand, rows, cols int) mat.Matrix {
	var qr mat.QR
	var q mat.Dense
	qr.Factorize(randomMatrix(rng, rows, cols))
	qr.QTo(&q)
	return q.Slice(0, rows, 0, cols)
}

// hardMatrices are symmetric if they are square.
func hardMatrices(rows, cols int) map[string]mat.Matrix {
	rng, n := rand.New(rand.NewPCG(1, uint64(rows))), min(rows, cols)
	left, right := randomBasis(rng, rows, n), randomBasis(rng, cols, n)
	if rows == cols {
		right = left
	}
	all := map[string]mat.Matrix{}
	fill := func(name string, at func(i, j int) float64) {
		m := mat.NewDense(rows, cols, nil)
		m.Apply(func(i, j int, _ float64) float64 { return at(i, j) }, m)
		all[name] = m
	}
	for name, value := range spectra {
		diagonal, turned := mat.NewDiagDense(n, nil), new(mat.Dense)
		for i := range n {
			diagonal.SetDiag(i, value(i, n))
		}
		turned.Product(left, diagonal, right.T())
		all[name] = turned
		fill(name+", diagonal", func(i, j int) float64 { return value(min(i, n-1), n) * max(0, 1-math.Abs(float64(i-j))) })
	}
	fill("ones", func(int, int) float64 { return 1 })
	fill("one entry", func(i, j int) float64 { return float64(max(0, 1-i-j)) })
	fill("blocks", func(i, j int) float64 { return max(0, 1-math.Abs(float64(i/4-j/4))) })
	fill("Hilbert", func(i, j int) float64 { return 1 / float64(1+i+j) })
	fill("Wilkinson", func(i, j int) float64 {
		return map[int]float64{0: math.Abs(float64(i%21 - 10)), 1: 1, -1: 1}[i-j]
	})
	return all
}

// checkFactors holds x = u diag(s) vᵀ to float32's precision.
func checkFactors(t *testing.T, x, u, s, v *Tensor, want []float32) {
	t.Helper()
	largest := float64(max(want[0], -want[len(want)-1]))
	for i, got := range s.Floats() {
		if math.Abs(float64(got-want[i])) > 4e-6*largest || i > 0 && got > s.Floats()[i-1] {
			t.Fatalf("value %d is %g, want %g", i, got, want[i])
		}
	}
	worst := func(m *mat.Dense) float64 { return max(mat.Max(m), -mat.Min(m)) }
	for _, factor := range []*Tensor{u, v} {
		var gram mat.Dense
		gram.Mul(finite(factor).T(), finite(factor))
		for i := range want {
			gram.Set(i, i, gram.At(i, i)-1)
		}
		if !(worst(&gram) < 3e-5) {
			t.Errorf("the vectors are orthonormal only to %g", worst(&gram))
		}
	}
	var gap mat.Dense
	gap.Mul(finite(permute(tensor.Mul.Of(u, s), u.Axes()...)), finite(v).T())
	gap.Sub(&gap, finite(x))
	if !(worst(&gap) < 4e-6*largest) {
		t.Errorf("the product is off by %g of the largest value", worst(&gap)/largest)
	}
}

// both gives an op's results by its fast way, which must not decline, and by its reference.
func both(t *testing.T, op interface {
	tensor.Primitive
	tensor.Fast
}, in ...*Tensor) (fast, reference *Tensor) {
	t.Helper()
	shape := op.Shape(in)
	reference = tensor.New(shape.Axes, shape.Sizes)
	op.Reference(reference, in)
	fast = op.Compute(shape, in)
	if fast == nil {
		t.Fatal("it was left to the reference")
	}
	return fast, reference
}

func TestLargeFactorisationsHoldOnHardMatrices(t *testing.T) {
	for _, size := range [][2]int{{32, 32}, {97, 97}, {150, 45}, {33, 70}} {
		rows, cols := size[0], size[1]
		for name, m := range hardMatrices(rows, cols) {
			x := tensor.Must(FromGonum(m, "m", "n"))
			t.Run(fmt.Sprint("SVD ", name, size), func(t *testing.T) {
				_, want := both(t, singular{}, x)
				u, s, v := SVD(x)
				checkFactors(t, x, u, s, v, row(want, rows, Component).Floats())
			})
			if rows == cols {
				t.Run(fmt.Sprint("eigenvectors ", name, size), func(t *testing.T) {
					_, want := both(t, eigen{}, x)
					values, vectors := Eigen(x)
					checkFactors(t, x, vectors, values, vectors, row(want, 0, Component).Floats())
				})
			}
		}
	}
}

func TestLargeFactorisationsHaveTheReferencesSigns(t *testing.T) {
	x := tensor.Must(FromGonum(hardMatrices(40, 40)["even"], "m", "n"))
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 }
	if got, want := both(t, singular{}, x); !slices.EqualFunc(got.Floats(), want.Floats(), near) {
		t.Error("the SVDs differ")
	}
	if got, want := both(t, eigen{}, x); !slices.EqualFunc(got.Floats(), want.Floats(), near) {
		t.Error("the eigenvectors differ")
	}
}

func TestLargeLeastSquaresAreTheReferences(t *testing.T) {
	for _, size := range [][2]int{{150, 45}, {33, 70}} {
		b := tensor.Must(FromGonum(randomMatrix(rand.New(rand.NewPCG(1, 1)), size[0], 3), "m", "k"))
		all := hardMatrices(size[0], size[1])
		for _, name := range []string{"even", "steps", "low rank", "ones", "blocks"} {
			got, want := both(t, leastSquares{}, tensor.Must(FromGonum(all[name], "m", "n")), b)
			if gap := tensor.Sub.Of(got, want).Total(tensor.Norm) / want.Total(tensor.Norm); !(gap < 1e-4) {
				t.Errorf("%s, %v: the solution is off by %g of its length", name, size, gap)
			}
		}
	}
}
