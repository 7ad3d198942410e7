package linalg

import (
	"math"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/gonum"

	"loupe/internal/parallel"
	"loupe/internal/seeded"
	"loupe/nn/cpu"
)

// tridiagonal is a symmetric matrix. The last value beside the diagonal is 0.
type tridiagonal struct{ diagonal, beside []float64 }

// apart is the gap between eigenvalues, over the largest, beyond which inverse
// iteration in float64 gives vectors that are orthogonal to float32's precision.
const apart = 1e-8

// eigen gives the k greatest eigenvalues in descending order, and a row for each one's vector.
func (t tridiagonal) eigen(k int) (values []float64, vectors cpu.Matrix, ok bool) {
	n := len(t.diagonal)
	values = slices.Clone(t.diagonal)
	if !(gonum.Implementation{}).Dsterf(n, values, slices.Clone(t.beside)) {
		return nil, vectors, false
	}
	slices.Reverse(values)
	norm := max(values[0], -values[n-1])
	// Each task takes some values, and never part of a cluster.
	starts := []int{0}
	for i := 1; i < k; i++ {
		if i >= starts[len(starts)-1]+16 && values[i-1]-values[i] > apart*norm {
			starts = append(starts, i)
		}
	}
	starts = append(starts, k)
	vectors = padded(k, n)
	var failed atomic.Bool
	parallel.For(len(starts)-1, func(task int) {
		from, to := starts[task], starts[task+1]
		if !t.iterate(values[from:to], norm, vectors.View(from, to, 0, n)) {
			failed.Store(true)
		}
	})
	return values[:k], vectors, !failed.Load()
}

// iterate finds the vectors of some values by inverse iteration, and checks them.
func (t tridiagonal) iterate(values []float64, norm float64, vectors cpu.Matrix) bool {
	n, source := len(t.diagonal), seeded.Source(1, 1)
	found, factors := make([][]float64, len(values)), make([]elimination, n)
	for i, value := range values {
		x := make([]float64, n)
		for j := range x {
			x[j] = float64(int64(source.Uint64())) / (1 << 63)
		}
		// In a cluster the shift stands off, or one vector could swamp those that remain to be found.
		shift, rounds := value, 2
		if i > 0 && values[i-1]-value < 1e-13*norm {
			shift, rounds = value-1e-12*norm, 3
		}
		t.factor(factors, shift, 1e-16*norm)
		for range rounds {
			solve(factors, x)
			for j := i - 1; j >= 0 && values[j]-value <= apart*norm; j-- {
				floats.AddScaled(x, -floats.Dot(x, found[j]), found[j])
			}
			floats.Scale(1/math.Sqrt(floats.Dot(x, x)), x)
		}
		if !(t.residual(value, x) <= 10*apart*norm) {
			return false
		}
		found[i] = x
		row := vectors.Row(i)
		for j, v := range x {
			if math.Abs(v) > 1e-15 { // products of smaller ones would be denormal, and slow
				row[j] = float32(v)
			}
		}
	}
	return true
}

// elimination is one step of Gaussian elimination, and the row of U that it leaves.
type elimination struct {
	swapped                    bool
	multiple                   float64
	inversePivot, next, second float64
}

// factor eliminates t less a shift, with partial pivoting. No pivot is smaller than least.
func (t tridiagonal) factor(steps []elimination, shift, least float64) {
	last := len(steps) - 1
	pivot, next := t.diagonal[0]-shift, t.beside[0]
	for i := range steps {
		if math.Abs(pivot) < least {
			pivot = least
		}
		below, diagonal, beyond := t.beside[i], t.diagonal[min(i+1, last)]-shift, t.beside[min(i+1, last)]
		if math.Abs(below) > math.Abs(pivot) {
			s := elimination{swapped: true, multiple: pivot / below, inversePivot: 1 / below, next: diagonal, second: beyond}
			steps[i], pivot, next = s, next-s.multiple*diagonal, -s.multiple*beyond
		} else {
			s := elimination{multiple: below / pivot, inversePivot: 1 / pivot, next: next}
			steps[i], pivot, next = s, diagonal-s.multiple*next, beyond
		}
	}
}

// solve overwrites x.
func solve(steps []elimination, x []float64) {
	carried := x[0]
	for i, below := range x[1:] {
		if steps[i].swapped {
			carried, below = below, carried
		}
		x[i], carried = carried, below-steps[i].multiple*carried
	}
	x[len(x)-1] = carried
	var next, second float64
	for i := len(x) - 1; i >= 0; i-- {
		s := &steps[i]
		next, second = (x[i]-s.second*second-s.next*next)*s.inversePivot, next
		x[i] = next
	}
}

// residual is the length of tx less value times x.
func (t tridiagonal) residual(value float64, x []float64) float64 {
	var square, above float64
	for i, v := range x {
		r := above + (t.diagonal[i]-value)*v + t.beside[i]*x[min(i+1, len(x)-1)]
		square, above = square+r*r, t.beside[i]*v
	}
	return math.Sqrt(square)
}
