package probes

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"loupe/nn"
	"loupe/nn/cpu/kernel"
	"loupe/nn/tensor"
)

// MaxErasedWidth is the length of the longest vector that LEACE takes.
const MaxErasedWidth = 8192

// Eraser is LEACE's projection: the least change to vectors that leaves them
// with no covariance with some labels, so that no linear probe can read those.
type Eraser struct {
	nn.Projection
	whitener // the projection is the same for every way of whitening
}

// FitEraser fits an eraser to data that has one channel or feature vector in each row.
func FitEraser(data Data) (_ *Eraser, err error) {
	defer wrap(&err, "fit eraser")
	t, err := newTable(data, Full)
	if err != nil {
		return nil, err
	}
	if len(t.layout.Axes) > 1 {
		return nil, fmt.Errorf("it takes one channel or feature vector a row, not %v; pick the places first", t.layout)
	}
	return fitEraser(t.x, t.Labels)
}

func fitEraser(x nn.Matrix, labels [][]float64) (*Eraser, error) {
	if x.Cols > MaxErasedWidth || x.Rows < 3 {
		return nil, fmt.Errorf("there are %d vectors of %d values; want at least 3 of at most %d", x.Rows, x.Cols, MaxErasedWidth)
	}
	standard := make([][]float64, len(labels))
	for k, y := range labels {
		standard[k] = make([]float64, len(y))
		centre, spread := stat.PopMeanStdDev(y, nil)
		for i := 0; i < len(y) && spread > 1e-12*math.Abs(centre); i++ {
			standard[k][i] = (y[i] - centre) / spread
		}
	}
	// The ridge stands in for a pseudo-inverse, where the vectors vary by little more than float32 rounds.
	w, correlations, err := newWhitener(x, 1e-9, standard)
	if err != nil {
		return nil, err
	}
	if len(w.still) == x.Cols {
		return nil, errors.New("the activations never vary, so there is nothing to erase")
	}
	e := &Eraser{nn.Projection{Centre: w.centre}, w}
	return e, e.remove(correlations)
}

// remove sets the projection to drop the span of some columns in whitened space.
func (e *Eraser) remove(columns *mat.Dense) error {
	var svd mat.SVD
	if !svd.Factorize(columns, mat.SVDThinU) {
		return errors.New("the covariance with the labels could not be factorised")
	}
	values := svd.Values(nil)
	rank := len(slices.DeleteFunc(values, func(v float64) bool { return v < 1e-6 }))
	if rank == 0 {
		return errors.New("the labels do not vary with the activations, so there is nothing to erase")
	}
	var basis mat.Dense
	svd.UTo(&basis)
	kept := mat.DenseCopyOf(basis.Slice(0, e.root.N, 0, rank))
	for _, j := range e.still { // a rounding error written to a dead unit would give the labels away
		clear(kept.RawRowView(j))
	}
	e.In = transposed(e.divide(blas.NoTrans, kept))
	blas64.Trmm(blas.Left, blas.Trans, 1, e.root, kept.RawMatrix())
	e.Out = transposed(kept)
	return nil
}

// transposed has a row for each column.
func transposed(columns *mat.Dense) nn.Matrix {
	out := nn.NewMatrix(columns.T().Dims())
	for i := range out.Data {
		out.Data[i] = float32(columns.At(i%out.Cols, i/out.Cols))
	}
	return out
}

// Rank is the number of directions removed.
func (e *Eraser) Rank() int { return e.In.Rows }

// Random is the control: it removes as many directions, drawn at random in the
// same whitened space.
func (e *Eraser) Random(seed uint64) (*Eraser, error) {
	columns, rng, control := mat.NewDense(e.root.N, e.Rank(), nil), random(seed, controlStream), *e
	columns.Apply(func(int, int, float64) float64 { return rng.NormFloat64() }, columns)
	for range 2 { // the whitened covariance, I - ridge root⁻ᵀroot⁻¹, drops what lies where the vectors never go
		outside := e.divide(blas.Trans, e.divide(blas.NoTrans, columns))
		outside.Scale(e.ridge, outside)
		columns.Sub(columns, outside)
	}
	return &control, control.remove(columns)
}

// Apply erases every channel or feature vector of some activations.
func (e *Eraser) Apply(t *nn.Tensor) (*nn.Tensor, error) {
	l := layout{t.Axes(), t.Shape()}
	if len(l.Axes) == 0 || l.channels() != e.In.Cols {
		return nil, fmt.Errorf("the eraser takes vectors of %d values, but the activations have the shape %s", e.In.Cols, t.Describe())
	}
	if t.Device() != nil {
		return tensor.Try(func() *nn.Tensor { return e.applyOnDevice(t, l.vector().Axes[0]) })
	}
	stored, err := t.Permute(append(l.places().Axes, l.vector().Axes...)...)
	if err != nil {
		return nil, err
	}
	x := nn.MatrixOf(stored.Floats(), t.Len()/e.In.Cols, e.In.Cols)
	out := nn.MatrixOf(tensor.AllocDirty(t.Len()), x.Rows, x.Cols)
	const step = 96 // rows that stay in cache
	bandsOf(x, step).each(func(_, from, to int) {
		for top := from; top < to; top += step {
			given, some := rowRange(x, top, min(top+step, to)), rowRange(out, top, min(top+step, to))
			for i := range some.Rows {
				lanewise(kernel.Sub, some.Row(i), given.Row(i), e.Centre)
			}
			along := nn.NewMatrix(some.Rows, e.Rank())
			nn.MatMul(along, some, e.In.T())
			some.CopyFrom(given)
			nn.MatMulAdd(some, -1, along, e.Out)
		}
	})
	erased, err := tensor.From(out.Data, stored.Axes(), stored.Shape())
	if err == nil {
		erased, err = erased.Permute(t.Axes()...)
	}
	if err != nil {
		return nil, err
	}
	return erased.Like(t)
}
