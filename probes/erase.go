package probes

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"loupe/nn"
	"loupe/nn/tensor"
)

// MaxErasedWidth is the length of the longest vector that LEACE takes.
const MaxErasedWidth = 8192

// Eraser is LEACE's projection: the least change to vectors that leaves them
// with no covariance with some labels, so that no linear probe can read those.
type Eraser struct {
	nn.Projection
	// axes has the vectors' principal axes as columns, and spreads their standard deviations.
	axes    *mat.Dense
	spreads []float64
}

// FitEraser fits an eraser to data that has one channel or feature vector in each row.
func FitEraser(data Data) (_ *Eraser, err error) {
	defer wrap(&err, "fit eraser")
	t, err := newTable(data, Full, 0)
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
	centred, e := mat.NewDense(x.Rows, x.Cols, nil), &Eraser{Projection: nn.Projection{Centre: make([]float32, x.Cols)}}
	mean := make([]float64, x.Cols)
	for i := range x.Rows {
		for j, v := range x.Row(i) {
			centred.Set(i, j, float64(v))
			mean[j] += float64(v)
		}
	}
	for j := range mean {
		mean[j] /= float64(x.Rows)
		e.Centre[j] = float32(mean[j])
	}
	if sum := floats.Sum(mean); math.IsNaN(sum - sum) {
		return nil, errNotFinite
	}
	for i := range x.Rows {
		floats.Sub(centred.RawRowView(i), mean)
	}
	if err := e.findAxes(centred); err != nil {
		return nil, err
	}
	// Each column becomes the correlations of one label with the whitened vectors.
	z := mat.NewDense(x.Rows, len(labels), nil)
	for k, y := range labels {
		centre, spread := stat.PopMeanStdDev(y, nil)
		for i := 0; i < len(y) && spread > 1e-12*math.Abs(centre); i++ {
			z.Set(i, k, (y[i]-centre)/spread/float64(x.Rows))
		}
	}
	var cross, whitened mat.Dense
	cross.Mul(centred.T(), z)
	whitened.Mul(e.axes.T(), &cross)
	whitened.Apply(func(i, _ int, v float64) float64 { return v / e.spreads[i] }, &whitened)
	return e, e.remove(&whitened)
}

// findAxes keeps the axes along which the vectors vary by more than float32 rounds.
func (e *Eraser) findAxes(centred *mat.Dense) error {
	rows, width := centred.Dims()
	var covariance mat.SymDense
	var eigen mat.EigenSym
	if covariance.SymOuterK(1/float64(rows), centred.T()); !eigen.Factorize(&covariance, true) {
		return errors.New("the covariance of the activations could not be factorised")
	}
	variances := eigen.Values(nil)
	first := slices.IndexFunc(variances, func(v float64) bool { return v > 1e-10*variances[width-1] })
	if first < 0 {
		return errors.New("the activations never vary, so there is nothing to erase")
	}
	var axes mat.Dense
	eigen.VectorsTo(&axes)
	e.axes = axes.Slice(0, width, first, width).(*mat.Dense)
	for _, v := range variances[first:] {
		e.spreads = append(e.spreads, math.Sqrt(v))
	}
	return nil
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
	unwhitened := func(power float64) nn.Matrix {
		var scaled, directions mat.Dense
		scaled.Apply(func(i, _ int, v float64) float64 { return v * math.Pow(e.spreads[i], power) }, basis.Slice(0, len(e.spreads), 0, rank))
		directions.Mul(scaled.T(), e.axes.T())
		out := nn.NewMatrix(directions.Dims())
		for i := range out.Data {
			out.Data[i] = float32(directions.At(i/out.Cols, i%out.Cols))
		}
		return out
	}
	e.In, e.Out = unwhitened(-1), unwhitened(1)
	return nil
}

// Rank is the number of directions removed.
func (e *Eraser) Rank() int { return e.In.Rows }

// Random is the control: it removes as many directions, drawn at random in the
// same whitened space.
func (e *Eraser) Random(seed uint64) (*Eraser, error) {
	columns, rng, control := mat.NewDense(len(e.spreads), e.Rank(), nil), random(seed, controlStream), *e
	columns.Apply(func(int, int, float64) float64 { return rng.NormFloat64() }, columns)
	return &control, control.remove(columns)
}

// Apply erases every channel or feature vector of some activations.
func (e *Eraser) Apply(t *nn.Tensor) (*nn.Tensor, error) {
	l := layout{t.Axes(), t.Shape()}
	if len(l.Axes) == 0 || l.channels() != e.In.Cols {
		return nil, fmt.Errorf("the eraser takes vectors of %d values, but the activations have the shape %s", e.In.Cols, t.Describe())
	}
	stored, err := t.Permute(append(l.places().Axes, l.vector().Axes...)...)
	if err != nil {
		return nil, err
	}
	x := nn.MatrixOf(slices.Clone(stored.Floats()), t.Len()/e.In.Cols, e.In.Cols)
	centred, along := nn.NewMatrix(x.Rows, x.Cols), nn.NewMatrix(x.Rows, e.Rank())
	for i, v := range x.Data {
		centred.Data[i] = v - e.Centre[i%x.Cols]
	}
	nn.MatMul(along, centred, e.In.T())
	nn.MatMulAdd(x, -1, along, e.Out)
	erased, err := tensor.From(x.Data, stored.Axes(), stored.Shape())
	if err == nil {
		erased, err = erased.Permute(t.Axes()...)
	}
	if err != nil {
		return nil, err
	}
	return erased.Like(t)
}
