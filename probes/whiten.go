package probes

import (
	"errors"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"

	"loupe/internal/ceil"
	"loupe/nn"
	"loupe/nn/cpu"
)

// whitener holds root, where rootᵀroot is some vectors' covariance plus ridge I, so that
// root⁻ᵀ whitens them. It works in float64, since a covariance squares the range of
// the vectors' spreads, and activations often lie in a subspace.
type whitener struct {
	centre []float32
	root   blas64.Triangular
	ridge  float64
	still  []int // the features that never vary
}

// newWhitener sets the ridge to a share of the mean variance. Given labels whose means
// are 0, it also returns a column for each: its covariance with the whitened vectors.
func newWhitener(x nn.Matrix, share float64, labels [][]float64) (w whitener, cross *mat.Dense, _ error) {
	m, err := momentsOf(padded(x), nil)
	if err != nil {
		return w, nil, err
	}
	w = whitener{centre: make([]float32, x.Cols), ridge: max(share*floats.Sum(m.variance)/float64(x.Cols), share*leastSpread*leastSpread)}
	mean := m.mean()
	for j := range mean {
		w.centre[j] = float32(mean[j])
		if m.variance[j] == 0 {
			w.still = append(w.still, j)
		}
	}
	s := newSquare(x.Cols + len(labels))
	for top := 0; top < x.Rows; top += squareTerms {
		s.subtractGram(0, min(squareTerms, x.Rows-top), func(run []float64, row, left int) {
			given := x.Row(top + row)[min(left, x.Cols):min(left+len(run), x.Cols)]
			for j, v := range given {
				run[j] = float64(v) - mean[left+j]
			}
			for j := len(given); j < len(run); j++ {
				run[j] = 0
				if left+j-x.Cols < len(labels) {
					run[j] = labels[left+j-x.Cols][top+row]
				}
			}
		})
	}
	for j := range x.Cols {
		row := s.RawRowView(j)[j:]
		floats.Scale(-1/float64(x.Rows), row)
		row[0] += w.ridge
	}
	if !s.factor(x.Cols) {
		return w, nil, errors.New("the covariance of the activations could not be factorised")
	}
	w.root = s.triangle(0, x.Cols)
	if len(labels) > 0 {
		cross = s.part(0, x.Cols, x.Cols, x.Cols+len(labels))
	}
	return w, cross, nil
}

// divide returns root⁻¹ columns, or with blas.Trans, root⁻ᵀ columns.
func (w *whitener) divide(how blas.Transpose, columns mat.Matrix) *mat.Dense {
	out := mat.DenseCopyOf(columns.T())
	rows, _ := out.Dims()
	nn.Parallel(rows, func(i int) { blas64.Trsv(how, w.root, blas64.Vector{N: w.root.N, Inc: 1, Data: out.RawRowView(i)}) })
	return mat.DenseCopyOf(out.T())
}

// square is the upper triangle of a symmetric matrix, padded to whole panels. Gonum
// would take ten times as long over its products.
type square struct {
	*mat.Dense
	side   int
	panels []float64
}

// squareTerms is the most rows that subtractGram takes.
const squareTerms = 128

func newSquare(n int) square {
	n = ceil.To(n, cpu.Kernels().DoublePanel())
	return square{mat.NewDense(n, n|8, nil), n, make([]float64, n*squareTerms)} // an odd number of cache lines
}

func (s square) part(top, bottom, left, right int) *mat.Dense {
	return s.Slice(top, bottom, left, right).(*mat.Dense)
}

func (s square) triangle(from, to int) blas64.Triangular {
	raw := s.part(from, to, from, to).RawMatrix()
	return blas64.Triangular{Uplo: blas.Upper, Diag: blas.NonUnit, N: to - from, Data: raw.Data, Stride: raw.Stride}
}

// subtractGram takes aᵀa from the corner that starts at row and column from, the edge of
// a panel. read gives a run of one of a's rows, from a column that is counted as in s.
func (s square) subtractGram(from, rows int, read func(run []float64, row, left int)) {
	const together = 8 // rows
	set, raw := cpu.Kernels(), s.RawMatrix()
	width := set.DoublePanel()
	count, size := (s.side-from)/width, rows*width
	nn.Parallel(ceil.Div(rows, together), func(i int) {
		for row := i * together; row < min((i+1)*together, rows); row++ {
			for p := range count {
				read(s.panels[p*size+row*width:][:width], row, from+p*width)
			}
		}
	})
	nn.Parallel(count, func(i int) {
		p := count - 1 - i // the longest first
		set.SubtractDoubles(raw.Data[from*raw.Stride+from+p*width:], raw.Stride, s.panels[:(p+1)*size], s.panels[p*size:][:size])
	})
}

// factor turns the first n rows from [A | B] into [U | U⁻ᵀB], where UᵀU = A.
func (s square) factor(n int) bool {
	const block, strip = 64, 128
	for top := 0; top < n; top += block {
		bottom := min(top+block, n)
		u := s.triangle(top, bottom)
		if _, ok := lapack64.Potrf(blas64.Symmetric{Uplo: blas.Upper, N: u.N, Data: u.Data, Stride: u.Stride}); !ok {
			return false
		}
		nn.Parallel(ceil.Div(s.side-bottom, strip), func(i int) {
			left := bottom + i*strip
			blas64.Trsm(blas.Left, blas.Trans, 1, u, s.part(top, bottom, left, min(left+strip, s.side)).RawMatrix())
		})
		if bottom < n {
			s.subtractGram(bottom, block, func(run []float64, row, left int) { copy(run, s.RawRowView(top + row)[left:]) })
		}
	}
	return true
}

// Whitening gives the mean of some vectors, and the matrix that whitens their differences from it when
// they are multiplied by it as rows. A share of their mean variance is added to each direction's.
func Whitening(x nn.Matrix, share float64) (mean []float32, whiten nn.Matrix, _ error) {
	w, _, err := newWhitener(x, share, nil)
	if err != nil {
		return nil, whiten, err
	}
	lapack64.Trtri(w.root) // it has no zero on its diagonal
	whiten = nn.NewMatrix(x.Cols, x.Cols)
	for i := range x.Cols {
		for j := i; j < x.Cols; j++ {
			whiten.Row(i)[j] = float32(w.root.Data[i*w.root.Stride+j])
		}
	}
	return w.centre, whiten, nil
}
