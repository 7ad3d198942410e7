package probes

import (
	"context"
	"fmt"
	"math"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
)

// ridge fits several responses to one design, sharing one Gram matrix between
// them and between penalties, and one factorisation for each penalty.
//
// With more features than rows it works in the dual. The factorisation then yields
// each group's errors when predicted from the groups before it, which validates the
// penalty at no extra cost. Otherwise it validates on the last fifth of the rows.
type ridge struct {
	*design
	responses []response
	groups    []int
	y         nn.Matrix // response, row
	gram      nn.Matrix
	// farGram, until it is first needed, is that on a GPU, which need not have finished it.
	farGram *nn.Tensor

	sides  nn.Matrix // the right-hand side for each response
	solver *cholesky
	trials map[float64]trial

	validateFrom int       // the first row that validates
	summed       int       // rows that the primal gram and sides cover
	zMean, yMean nn.Matrix // of those rows, as columns
}

// ridgeFloats is the memory that newRidge takes, or a subspace of krylov if that is more.
func ridgeFloats(rows, features, responses int) int {
	n, basis := min(rows, features), 0
	if blocks := mostBlocks(rows, features, responses); blocks >= usualBlocks {
		basis = (1 + blocks) * lines(responses) * (stride(features) + stride(rows/4))
	}
	return max(n*stride(n)+choleskyFloats(n, responses), basis)
}

// newRidge does the part of the work that uses every core by itself.
func newRidge(ctx context.Context, d *design, responses []response, groups []int, validateFrom int, memory *arena) *ridge {
	n := min(d.z.Rows, d.z.Cols)
	r := &ridge{
		design: d, responses: responses, groups: groups, y: stack(responses),
		solver: newCholesky(n, len(responses), memory),
		trials: map[float64]trial{}, validateFrom: validateFrom,
	}
	if !r.dual() {
		r.gram = memory.matrix(n, n)
		clear(r.gram.Data)
		r.sides = nn.NewMatrix(len(responses), n)
		r.zMean, r.yMean = nn.NewMatrix(n, 1), nn.NewMatrix(len(responses), 1)
		r.validateFrom = validationStart(groups)
		r.sumRows(ctx, r.validateFrom)
		return r
	}
	// A constant in the kernel stands for the intercept. Centred rows sum to zero, so
	// without it the earlier rows would give away the later ones' labels. It leaves
	// the solution unchanged.
	intercept := float32(d.live())
	r.sides = r.y
	if d.far != nil {
		r.farGram = tensor.Add.Of(gramOf(d.far, "column"), tensor.Scalar(intercept))
		return r
	}
	r.gram = memory.matrix(n, n)
	row := slices.Repeat([]float32{intercept}, n)
	for i := range n {
		copy(r.gram.Row(i), row)
	}
	gramAdd(ctx, r.gram, d.z)
	return r
}

func (r *ridge) dual() bool { return r.z.Cols >= r.z.Rows }

// sumRows extends the primal system to the rows before end, centred on their own
// means. Those of all rows would give away the mean of the validation labels.
func (r *ridge) sumRows(ctx context.Context, end int) {
	centre := func(sign float32) {
		nn.MatMulAdd(r.gram, sign*float32(r.summed), r.zMean, r.zMean.T())
		nn.MatMulAdd(r.sides, sign*float32(r.summed), r.yMean, r.zMean.T())
	}
	centre(+1)
	r.addColumnsGram(ctx, r.gram, r.summed, end)
	more := nn.NewMatrix(r.sides.Rows, r.sides.Cols)
	r.combine(more, r.y.View(0, r.y.Rows, r.summed, end), r.summed)
	axpy(1, more.Data, r.sides.Data)
	r.summed = end
	average := nn.MatrixOf(slices.Repeat([]float32{1 / float32(end)}, end), 1, end)
	r.combine(r.zMean.T(), average, 0)
	nn.MatMul(r.yMean, r.y.View(0, r.y.Rows, 0, end), average.T())
	centre(-1)
	clear(r.trials)
}

// gramAdd is nn.GramAdd in pieces of a fraction of a second, stopping if ctx ends.
func gramAdd(ctx context.Context, c, a nn.Matrix) {
	const flopsPerPiece = 1e11
	piece := max(512, int(flopsPerPiece/float64(a.Rows*a.Rows)))
	for from := 0; from < a.Cols && ctx.Err() == nil; from += piece {
		nn.GramAdd(c, a.View(0, a.Rows, from, min(from+piece, a.Cols)))
	}
}

// trial is the outcome of one penalty, for each response.
type trial struct {
	solutions [][]float32 // nil if the penalty is too small to solve with
	losses    []float64
}

// rungs has as its unit the mean eigenvalue of the dual Gram matrix, whose rounding
// errors lie well below the lowest rung.
func (d *design) rungs() ladder {
	return ladder{unit: float64(max(d.live(), 1)), lowest: -3, first: 0, top: 4}
}

func (r *ridge) choose(ctx context.Context) []float64 {
	penalties := make([]float64, len(r.responses))
	for i := range penalties {
		penalties[i] = r.rungs().choose(func(p float64) float64 { return r.try(ctx, p).losses[i] })
	}
	return penalties
}

func (r *ridge) fit(ctx context.Context, penalties []float64) ([]head, error) {
	if !r.dual() {
		r.sumRows(ctx, r.z.Rows)
	}
	weights := nn.NewMatrix(len(penalties), min(r.z.Rows, r.z.Cols))
	for i, p := range penalties {
		solutions := r.try(ctx, p).solutions
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if solutions == nil {
			return nil, fmt.Errorf("the penalty %g is too small for %d features in float32; try %g, or none to have it chosen",
				p, r.z.Cols, r.rungs().unit*math.Pow10(r.rungs().lowest))
		}
		axpy(float32(r.responses[i].spread), solutions[i], weights.Row(i))
	}
	if r.dual() {
		coefficients := weights
		weights = nn.NewMatrix(len(penalties), r.z.Cols)
		r.combine(weights, coefficients, 0)
	}
	heads := make([]head, len(penalties))
	for i, p := range penalties {
		heads[i] = r.head(weights.Row(i), r.responses[i].mean, p)
	}
	return heads, nil
}

func (r *ridge) try(ctx context.Context, penalty float64) trial {
	if t, ok := r.trials[penalty]; ok {
		return t
	}
	if r.farGram != nil {
		r.gram, r.farGram = onHost(r.farGram), nil
	}
	t := trial{losses: make([]float64, len(r.responses))}
	solved := r.solver.factor(ctx, r.gram, penalty, r.sides)
	for i := range t.losses {
		t.losses[i] = math.Inf(1)
		if solved {
			t.solutions = append(t.solutions, r.solver.solution(i))
			t.losses[i] = r.validate(i, t.solutions[i])
		}
	}
	r.trials[penalty] = t
	return t
}

// predicted gives the product of some weights with each row from first on.
func (d *design) predicted(weights []float32, first int) []float32 {
	if d.far != nil {
		return d.dots(nn.MatrixOf(weights, 1, len(weights)), first).Data
	}
	out := make([]float32, d.z.Rows-first)
	for i := range out {
		out[i] = dot(d.z.Row(first+i), weights)
	}
	return out
}

// validate returns the mean squared error of one response on rows whose groups
// played no part in predicting them.
func (r *ridge) validate(response int, solution []float32) float64 {
	sum, count := 0.0, 0
	if !r.dual() {
		intercept := r.yMean.Data[response] - dot(r.zMean.Data, solution)
		for i, predicted := range r.predicted(solution, r.summed) {
			e := float64(r.y.Row(response)[r.summed+i] - intercept - predicted)
			sum, count = sum+e*e, count+1
		}
		return sum / float64(max(count, 1))
	}
	for from, to := 0, 0; from < r.z.Rows; from = to { // each group counts once
		for to < r.z.Rows && r.groups[to] == r.groups[from] {
			to++
		}
		if from >= r.validateFrom {
			for _, e := range r.solver.innovations(response, from, to) {
				sum += float64(e*e) / float64(to-from)
			}
			count++
		}
	}
	return sum / float64(max(count, 1))
}
