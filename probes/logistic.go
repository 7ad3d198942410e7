package probes

import (
	"context"
	"math"
	"slices"

	"loupe/nn"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
)

// A fit stops when it could gain less than this much loss a row: roughly to compare
// penalties, and finely for the probe that is kept.
const (
	roughly = 1e-4
	finely  = 1e-9
)

// logistic minimises summed log loss + penalty |w|²/2 with a free intercept. Rows
// are weighted so that the two classes count equally.
//
// It takes L-BFGS steps, each of one pass over the rows. When those gain slowly, as they
// do on correlated features, it factors the Hessian and takes them in its metric.
// A vector of weights has the intercept after the features, and is padded.
type logistic struct {
	*design
	validateFrom int
	start        []float32 // weights to start the next fit from

	sign, weight []float32 // by row
	bend         []float32 // by row: the second derivative of its loss, at the last point
	solver       *cholesky // of an earlier point's Hessian, or nil
}

// newLogistic takes a response whose labels were 0 and 1.
func newLogistic(d *design, y response, validateFrom int) *logistic {
	rows := d.z.Rows
	l := &logistic{
		design: d, validateFrom: validateFrom, start: make([]float32, lines(d.z.Cols+1)),
		sign: make([]float32, rows), weight: make([]float32, rows), bend: make([]float32, rows),
	}
	for i := range rows {
		l.sign[i], l.weight[i] = 1, float32(0.5/y.mean)
		if y.z[i] < 0 {
			l.sign[i], l.weight[i] = -1, float32(0.5/(1-y.mean))
		}
	}
	return l
}

// tunePenalty chooses a classifier's. fit goes on from start, and gives weights and their held-out loss. start ends as the best fit.
func tunePenalty[W any](start *W, fit func(penalty float64) (W, float64)) float64 {
	fits := map[float64]W{}
	best := ladder{unit: 1, lowest: -3, first: 0, top: 5}.choose(func(p float64) (loss float64) {
		*start, loss = fit(p)
		fits[p] = *start
		return loss
	})
	*start = fits[best]
	return best
}

func (l *logistic) choose(ctx context.Context) []float64 {
	return []float64{tunePenalty(&l.start, func(p float64) ([]float32, float64) {
		w := l.minimise(ctx, l.start, l.validateFrom, p, roughly)
		return w, l.at(w, l.validateFrom, l.z.Rows, 0).value / float64(l.z.Rows-l.validateFrom) / math.Ln2
	})}
}

func (l *logistic) fit(ctx context.Context, penalties []float64) ([]head, error) {
	w, features := l.minimise(ctx, l.start, l.z.Rows, penalties[0], finely), l.z.Cols
	return []head{l.head(w[:features], float64(w[features]), penalties[0])}, ctx.Err()
}

// point is the objective at some weights.
type point struct {
	w, slope    []float32
	value, bend float64 // bend is the second derivative along the intercept
}

const logisticBlock = 64 // rows, which are read twice and stay in cache between

// at evaluates the objective on some rows.
func (l *logistic) at(w []float32, first, end int, penalty float64) point {
	split, features := bandsOf(rowRange(l.z, first, end), 4*logisticBlock), l.z.Cols
	parts, slopes := make([]point, split.count), nn.NewMatrix(split.count, len(w))
	split.each(func(band, from, to int) {
		part := point{w: w, slope: slopes.Row(band)}
		for top := from; top < to; top += logisticBlock {
			l.addRows(&part, first+top, min(logisticBlock, to-top))
		}
		parts[band] = part
	})
	p := point{w: w, slope: make([]float32, len(w)), value: penalty / 2 * float64(dot(w[:features], w[:features]))}
	scaleTo(float32(penalty), w[:features], p.slope)
	for _, part := range parts {
		axpy(1, part.slope, p.slope)
		p.value, p.bend = p.value+part.value, p.bend+part.bend
	}
	return p
}

func (l *logistic) addRows(p *point, top, rows int) {
	var room [logisticBlock]kernel.Term
	var odds, losses [logisticBlock]float32
	set, terms, width := cpu.Kernels(), room[:rows], lines(l.z.Cols)
	sign, weight, bend := l.sign[top:][:rows], l.weight[top:][:rows], l.bend[top:][:rows]
	for i := range terms {
		terms[i].Offset = (top + i) * l.z.RowStride
	}
	set.Dots(terms, p.w[:width], l.z.Data)
	for i := range terms {
		terms[i].Value = sign[i] * (terms[i].Value + p.w[l.z.Cols])
		// The floor keeps the derivatives clear of subnormal numbers, which are slow.
		odds[i] = max(min(terms[i].Value, -terms[i].Value), -40)
	}
	lanewise(kernel.Exp, odds[:], odds[:], nil, 0)
	lanewise(kernel.Affine, losses[:], odds[:], nil, 1, 1)
	lanewise(kernel.Log, losses[:], losses[:], nil)
	var value, bent, slope float32
	for i := range terms {
		lesser, mistaken := odds[i]/(1+odds[i]), float32(math.Float32bits(terms[i].Value)>>31)
		value += weight[i] * (losses[i] - mistaken*terms[i].Value)
		bend[i] = weight[i] * lesser * (1 - lesser)
		terms[i].Value = -sign[i] * weight[i] * (lesser + mistaken*(1-2*lesser))
		bent, slope = bent+bend[i], slope+terms[i].Value
	}
	set.AddTerms(p.slope[:width], terms, l.z.Data)
	p.value, p.bend = p.value+float64(value), p.bend+float64(bent)
	p.slope[l.z.Cols] += slope
}

// minimise fits the first rows, starting from w, which it leaves alone.
func (l *logistic) minimise(ctx context.Context, w []float32, rows int, penalty, tolerance float64) []float32 {
	const remembered, brisk, mostRounds = 16, 300, 100
	n, enough := l.z.Cols, tolerance*float64(rows)
	// A round of steps costs about half as much as factoring, and is slow unless the gain falls briskly.
	round := 2 + (rows+n/3)*n/(32*rows)
	here, fresh, earlier := l.at(w, 0, rows, penalty), false, 0.0
	var history []secant
	for steps := 0; steps < mostRounds*round && ctx.Err() == nil; steps++ {
		step := l.direction(here, history, penalty)
		gain := -float64(dot(step, here.slope)) / 2
		// The penalty bounds what is left to gain. A Hessian estimates it, less well once it is stale.
		most := float64(dot(here.slope[:n], here.slope[:n]))/(2*penalty) + math.Pow(float64(here.slope[n]), 2)/(2*here.bend)
		if gain >= 0 && (most < enough && gain < enough || fresh && gain < enough || l.solver != nil && gain < enough/100) {
			axpy(1, here.w, step)
			return step
		}
		next, improved := l.search(here, step, gain, rows, penalty)
		if fresh && !improved {
			break
		}
		if s := newSecant(here, next); s.product > 0 {
			history = append(history[max(0, len(history)+1-remembered):], s)
		}
		here, fresh = next, !improved || gain < enough/1e4
		if steps%round == 0 {
			fresh, earlier = fresh || steps > 0 && gain > earlier/brisk, gain
		}
		if fresh {
			history = nil
			if !l.factor(ctx, rows, penalty) {
				break
			}
		}
	}
	return here.w
}

// search shortens a step until it lowers the objective. A fall that is lost in the
// objective's rounding is judged by the slope.
func (l *logistic) search(here point, step []float32, gain float64, rows int, penalty float64) (point, bool) {
	rounding := 1e-6*here.value + 1e-7*float64(rows)
	for length := float32(1); gain > 0 && length > 1e-4; {
		w := slices.Clone(here.w)
		axpy(length, step, w)
		next := l.at(w, 0, rows, penalty)
		rise := float64(dot(step, next.slope))
		if next.value < here.value-rounding || next.value < here.value+rounding && rise < 1.8*gain {
			return next, true
		}
		length *= float32(min(max(2*gain/(2*gain+rise), 0.1), 0.5))
	}
	return here, false
}

// secant is a step, the change in slope over it, and their product.
type secant struct {
	step, change []float32
	product      float32
}

func newSecant(from, to point) secant {
	s := secant{step: make([]float32, len(to.w)), change: make([]float32, len(to.w))}
	lanewise(kernel.Sub, s.step, to.w, from.w)
	lanewise(kernel.Sub, s.change, to.slope, from.slope)
	s.product = dot(s.step, s.change)
	return s
}

// direction is the step of L-BFGS.
func (l *logistic) direction(here point, history []secant, penalty float64) []float32 {
	n, step, shares := l.z.Cols, make([]float32, len(here.w)), make([]float32, len(history))
	scaleTo(-1, here.slope, step)
	for i, s := range slices.Backward(history) {
		shares[i] = dot(s.step, step) / s.product
		axpy(-shares[i], s.change, step)
	}
	if l.solver != nil {
		l.solver.solve(step[:n+1])
	} else {
		// Standardised features bend about as the intercept does, before the penalty.
		length, intercept := 1/(here.bend+penalty), 1+penalty/here.bend
		if len(history) > 0 {
			last := history[len(history)-1]
			length = float64(last.product) / (float64(dot(last.change[:n], last.change[:n])) + intercept*math.Pow(float64(last.change[n]), 2))
		}
		scaleTo(float32(length), step[:n], step)
		step[n] *= float32(length * intercept)
	}
	for i, s := range history {
		axpy(shares[i]-dot(s.change, step)/s.product, s.step, step)
	}
	return step
}

// factor gives the solver the Hessian at the last point.
func (l *logistic) factor(ctx context.Context, rows int, penalty float64) bool {
	const piece = 1024 // rows
	n, memory := l.z.Cols, new(arena)
	hessian, scaled := nn.NewMatrix(n+1, n+1), memory.matrix(min(rows, piece), n+1)
	for top := 0; top < rows && ctx.Err() == nil; top += piece {
		some := rowRange(scaled, 0, min(piece, rows-top))
		for i := range some.Rows {
			root := float32(math.Sqrt(float64(l.bend[top+i])))
			scaleTo(root, l.z.Row(top + i)[:lines(n)], some.Data[i*some.RowStride:])
			some.Row(i)[n] = root
		}
		nn.GramAdd(hessian, some.T())
	}
	trace := 0.0
	for j := range n + 1 {
		trace += float64(hessian.At(j, j))
		if j < n {
			hessian.Row(j)[j] += float32(penalty)
		}
	}
	if l.solver == nil {
		l.solver = newCholesky(n+1, 0, memory)
	}
	// Damping covers the Hessian's rounding errors. It alters the path and not the minimum.
	for damping := 1e-7; damping < 1 && ctx.Err() == nil; damping *= 10 {
		if l.solver.factor(ctx, hessian, damping*trace, nn.Matrix{}) {
			return true
		}
	}
	l.solver = nil
	return false
}
