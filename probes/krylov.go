package probes

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"

	"loupe/nn"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
)

// krylov is ridge regression for designs with thousands both of rows and of features,
// whose Gram matrix would cost too much. It fits within a subspace that grows by a block
// of directions with each pass over the rows (block Lanczos), and that serves every
// response and penalty. If that has not sufficed by the time that it has cost as much as
// the Gram matrix would have, the direct solver takes over.
type krylov struct {
	*design
	responses []response
	groups    []int
	room      arena // for a subspace, or the direct solver
	direct    *ridge
	slow      bool // choose found that the direct solver will fit sooner
}

// settled is the most by which a fit's objective may exceed its minimum, as a share of
// the labels' sum of squares.
const settled = 1e-6

// usualBlocks is about how many passes it takes to choose a penalty and then fit.
const usualBlocks = 80

// mostBlocks is how many passes cost about as much as the direct solver.
func mostBlocks(rows, features, responses int) int {
	return min(rows, features) / (3 * lines(responses))
}

// iterates reports whether krylov is likely to beat the direct solver. The passes that
// it needs grow as the penalty falls.
func iterates(d *design, responses int, penalty float64) bool {
	return mostBlocks(d.z.Rows, d.z.Cols, responses) >= usualBlocks && (penalty == 0 || penalty >= d.rungs().unit/100)
}

func (k *krylov) giveUp(ctx context.Context) *ridge {
	if room := k.room; k.direct == nil {
		k.direct = newRidge(ctx, k.design, k.responses, k.groups, validationStart(k.groups), &room)
	}
	return k.direct
}

// choose grows the subspace until no penalty that was passed over could be the better one.
func (k *krylov) choose(ctx context.Context) []float64 {
	s, penalties := k.newLanczos(validationStart(k.groups)), make([]float64, len(k.responses))
	for ctx.Err() == nil && s.grow() {
		sure := true
		for i := 0; sure && i < len(penalties); i++ {
			losses, doubts := map[float64]float64{}, map[float64]float64{}
			penalties[i] = k.rungs().choose(func(p float64) float64 {
				var c []float32
				if c, doubts[p] = s.solve(i, p); c == nil {
					losses[p] = math.Inf(1)
				} else {
					losses[p] = s.validate(i, c)
				}
				return losses[p]
			})
			for p, doubt := range doubts {
				sure = sure && (p == penalties[i] || doubt+doubts[penalties[i]] <= max(worthwhile, losses[p]-losses[penalties[i]]))
			}
		}
		if sure {
			// The fit will take about twice these passes, and the direct solver, with no
			// penalties to try, two thirds of its usual cost.
			k.slow = 3*s.size > s.basis.Rows
			return penalties
		}
	}
	if ctx.Err() != nil {
		return penalties
	}
	return k.giveUp(ctx).choose(ctx)
}

func (k *krylov) fit(ctx context.Context, penalties []float64) ([]head, error) {
	if k.direct == nil && !k.slow && ctx.Err() == nil {
		s, heads := k.newLanczos(k.z.Rows), make([]head, 0, len(penalties))
		for ctx.Err() == nil && s.grow() {
			for i := len(heads); i < len(penalties); i++ {
				c, excess := s.solve(i, penalties[i])
				if !(excess < settled) {
					break
				}
				weights := nn.NewMatrix(1, k.z.Cols)
				nn.MatMulAdd(weights, float32(k.responses[i].spread), nn.MatrixOf(c, 1, len(c)), rowRange(s.basis, 0, len(c)))
				heads = append(heads, k.head(weights.Data, k.responses[i].mean, penalties[i]))
			}
			if len(heads) == len(penalties) {
				return heads, nil
			}
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return k.giveUp(ctx).fit(ctx, penalties)
}

// lanczos is an orthonormal basis in which A, the Gram matrix of some centred rows, is
// block tridiagonal. Its first block spans the right-hand sides.
type lanczos struct {
	*design
	fitted int       // rows; the rest are held
	mean   nn.Matrix // of the fitted rows, as a row
	labels nn.Matrix // response, held row; less the fitted rows' mean

	width, size int       // of a block, and of the blocks that have been multiplied by A
	basis       nn.Matrix // direction, feature; a block beyond size is ready
	seen        nn.Matrix // direction, held row: what the centred row has of it
	band        []float64 // each row of A in the basis: 2 × width entries from its diagonal on
	sides       nn.Matrix // direction of the first block, response
	factors     map[float64]blas64.TriangularBand
	products    thinProducts
}

// newLanczos fits the rows before end, and validates on the rest.
func (k *krylov) newLanczos(end int) *lanczos {
	room, n, width, y := k.room, k.z.Rows, lines(len(k.responses)), stack(k.responses)
	most := (1 + mostBlocks(n, k.z.Cols, y.Rows)) * width
	s := &lanczos{
		design: k.design, fitted: end, mean: nn.NewMatrix(1, k.z.Cols), labels: y.View(0, y.Rows, end, n),
		width: width, basis: room.matrix(most, k.z.Cols), seen: room.matrix(most, n-end), sides: nn.NewMatrix(width, y.Rows),
	}
	// All the rows sum to zero.
	s.combine(s.mean, nn.MatrixOf(slices.Repeat([]float32{-1 / float32(end)}, n-end), 1, n-end), end)
	// Random labels fill the block. They cost nothing, and speed the others' convergence.
	start, rng := nn.NewMatrix(end, width), random(0, controlStream)
	for i := range start.Data {
		start.Data[i] = float32(rng.NormFloat64())
	}
	for i := range y.Rows {
		row := y.Row(i)
		lanewise(kernel.Affine, row, row, nil, -cpu.Kernels().Sum(row[:end], nil)/float32(end), 1)
	}
	start.View(0, end, 0, y.Rows).CopyFrom(y.View(0, y.Rows, 0, end).T())
	sides := nn.NewMatrix(width, k.z.Cols)
	if k.far == nil {
		sides = s.products.spread(rowRange(k.z, 0, end), start, nil)
	} else {
		s.combine(sides, start.T(), 0)
	}
	first := rowRange(s.basis, 0, width)
	first.CopyFrom(sides)
	orthonormalise(first, sides)
	nn.MatMul(s.sides, first, rowRange(sides, 0, y.Rows).T())
	return s
}

// grow makes one pass over the rows, unless the basis is full.
func (s *lanczos) grow() bool {
	top, w := s.size, s.width
	if top+2*w > s.basis.Rows {
		return false
	}
	block, next, image := rowRange(s.basis, top, top+w), rowRange(s.basis, top+w, top+2*w), nn.NewMatrix(w, s.basis.Cols)
	centre := nn.NewMatrix(w, 1)
	nn.MatMul(centre, block, s.mean.T())
	image.CopyFrom(s.throughRows(&s.products, block, s.fitted))
	nn.MatMulAdd(image, -float32(s.fitted), centre, s.mean)
	seen := rowRange(s.seen, top, top+w)
	seen.CopyFrom(s.dots(block, s.fitted).T())
	for i, c := range centre.Data {
		lanewise(kernel.Affine, seen.Row(i), seen.Row(i), nil, -c, 1)
	}

	next.CopyFrom(image)
	s.exclude(next, max(0, top-w)) // all that exact arithmetic would need
	s.exclude(next, 0)
	if cancelled := orthonormalise(next, image); cancelled {
		s.exclude(next, 0)
		orthonormalise(next, next)
	}
	for i := range w {
		row := make([]float64, 2*w)
		for j := i; j < 2*w; j++ {
			row[j-i] = float64(dot(image.Row(i), s.basis.Row(top+j)))
		}
		s.band = append(s.band, row...)
	}
	s.size, s.factors = top+w, map[float64]blas64.TriangularBand{}
	return true
}

// exclude takes from the next block what lies along the directions from some one on.
func (s *lanczos) exclude(next nn.Matrix, from int) {
	inside := s.products.gram(rowRange(s.basis, from, s.size+s.width), next)
	for i := range next.Rows {
		axpy(-1, inside.Row(i), next.Row(i))
	}
}

// orthonormalise is Gram-Schmidt on the rows of x. It clears any of which no more is left
// than the rounding error of its row in source, and reports whether any shrank so far
// as to magnify its earlier errors.
func orthonormalise(x, source nn.Matrix) (cancelled bool) {
	for i := range x.Rows {
		row, rounding, scale := x.Row(i), 1e-13*dot(source.Row(i), source.Row(i)), 0.0
		before := dot(row, row)
		for j := range 2 * i {
			axpy(-dot(row, x.Row(j%i)), x.Row(j%i), row)
		}
		if square := dot(row, row); square > rounding {
			scale, cancelled = 1/math.Sqrt(float64(square)), cancelled || square < before/100
		}
		scaleTo(float32(scale), row, row)
	}
	return cancelled
}

// solve returns the best weights in the basis, and a bound on how far their objective
// lies above the minimum, by row. If the penalty is too small to solve with, they are nil and infinite.
func (s *lanczos) solve(response int, penalty float64) (c []float32, excess float64) {
	w := s.width
	factor, ok := s.factors[penalty]
	if !ok {
		a := blas64.SymmetricBand{Uplo: blas.Upper, N: s.size, K: 2*w - 1, Stride: 2 * w, Data: slices.Clone(s.band)}
		for i := range s.size {
			a.Data[i*a.Stride] += penalty
		}
		if factor, ok = lapack64.Pbtrf(a); !ok {
			return nil, math.Inf(1)
		}
		s.factors[penalty] = factor
	}
	x := make([]float64, s.size)
	for i := range w {
		x[i] = float64(s.sides.At(i, response))
	}
	lapack64.Pbtrs(factor, blas64.General{Rows: s.size, Cols: 1, Stride: 1, Data: x})
	for j := s.size; j < s.size+w; j++ { // the residual lies in the next block
		residual := 0.0
		for i := s.size - w; i < s.size; i++ {
			residual += s.band[i*2*w+j-i] * x[i]
		}
		excess += residual * residual / penalty / float64(s.fitted)
	}
	for _, v := range x {
		c = append(c, float32(v))
	}
	return c, excess
}

// validate returns the mean squared error of one response on the held rows.
func (s *lanczos) validate(response int, c []float32) float64 {
	errs := slices.Clone(s.labels.Row(response))
	for i, v := range c {
		axpy(-v, s.seen.Row(i), errs)
	}
	return float64(dot(errs, errs)) / float64(len(errs))
}
