package probes

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"loupe/nn"
)

// softmax is multinomial logistic regression. It minimises summed log loss + penalty |w|²/2 with
// free intercepts, and rows are weighted so that the classes count equally.
//
// It takes Newton steps, which conjugate gradients find. A vector of
// weights has a row for each class, with the intercept after the features.
type softmax struct {
	*design
	classes      int
	class        []int     // by row
	weight       []float64 // by row
	validateFrom int
	start        []float64 // weights to start the next fit from
	products     thinProducts
}

func newSoftmax(d *design, class []int, classes, validateFrom int) *softmax {
	s := &softmax{design: d, classes: classes, class: class, validateFrom: validateFrom, start: make([]float64, classes*(d.z.Cols+1))}
	counts := classCounts(class, classes)
	for _, c := range class {
		s.weight = append(s.weight, float64(len(class))/float64(classes*counts[c]))
	}
	return s
}

func classCounts(class []int, classes int) []int {
	counts := make([]int, classes)
	for _, c := range class {
		counts[c]++
	}
	return counts
}

func (s *softmax) choose(ctx context.Context) []float64 {
	best := tunePenalty(&s.start, func(p float64) ([]float64, float64) {
		w := s.minimise(ctx, s.start, s.validateFrom, p, roughly)
		return w, s.loss(s.logits(w, s.z.Rows), s.validateFrom, s.z.Rows) / float64(s.z.Rows-s.validateFrom) / math.Log(float64(s.classes))
	})
	return slices.Repeat([]float64{best}, s.classes)
}

func (s *softmax) fit(ctx context.Context, penalties []float64) (heads []head, _ error) {
	for row := range slices.Chunk(s.minimise(ctx, s.start, s.z.Rows, penalties[0], finely), s.z.Cols+1) {
		weights := make([]float32, s.z.Cols)
		for j := range weights {
			weights[j] = float32(row[j])
		}
		heads = append(heads, s.head(weights, row[s.z.Cols], penalties[0]))
	}
	return heads, ctx.Err()
}

// pass reads the first rows once. It gives change each row's logits under w, to replace with a value
// for each class. It returns the gradient of Σ value × logit + penalty |w|²/2.
func (s *softmax) pass(w []float64, rows int, penalty float64, change func(row int, logits []float64)) []float64 {
	n := s.z.Cols
	weights, values := nn.NewMatrix(lines(s.classes), n), nn.NewMatrix(rows, lines(s.classes))
	for c := range s.classes {
		for j, v := range w[c*(n+1):][:n] {
			weights.Data[c*n+j] = float32(v)
		}
	}
	products := s.products.through(rowRange(s.z, 0, rows), weights, values, func(from, to int) {
		logits := make([]float64, s.classes)
		for i := from; i < to; i++ {
			row := values.Row(i)
			for c := range logits {
				logits[c] = float64(row[c]) + w[c*(n+1)+n]
			}
			change(i, logits)
			for c, v := range logits {
				row[c] = 0
				if math.Abs(v) > 1e-20 { // subnormal numbers are slow
					row[c] = float32(v)
				}
			}
		}
	})
	slope := make([]float64, len(w))
	for c := range s.classes {
		for j, v := range products.Row(c) {
			slope[c*(n+1)+j] = float64(v) + penalty*w[c*(n+1)+j]
		}
		for i := range rows {
			slope[c*(n+1)+n] += float64(values.Data[i*values.Cols+c])
		}
	}
	return slope
}

// logits gives a value for each of the first rows and each class.
func (s *softmax) logits(w []float64, rows int) []float64 {
	all := make([]float64, rows*s.classes)
	s.pass(w, rows, 0, func(i int, logits []float64) { copy(s.row(all, i), logits) })
	return all
}

func (s *softmax) row(values []float64, i int) []float64 { return values[i*s.classes:][:s.classes] }

func (s *softmax) loss(logits []float64, first, end int) (sum float64) {
	for i := first; i < end; i++ {
		sum += s.weight[i] * (floats.LogSumExp(s.row(logits, i)) - s.row(logits, i)[s.class[i]])
	}
	return sum
}

func (s *softmax) objective(w, logits []float64, penalty float64) float64 {
	sum := s.loss(logits, 0, len(logits)/s.classes)
	for row := range slices.Chunk(w, s.z.Cols+1) {
		sum += penalty / 2 * floats.Dot(row[:s.z.Cols], row[:s.z.Cols])
	}
	return sum
}

// normalise turns logits into probabilities.
func normalise(logits []float64) {
	total := floats.LogSumExp(logits)
	for c, v := range logits {
		logits[c] = math.Exp(v - total)
	}
}

// minimise fits the first rows, starting from w, which it leaves alone.
func (s *softmax) minimise(ctx context.Context, w []float64, rows int, penalty, tolerance float64) []float64 {
	const mostSteps, shortest = 100, 1e-6
	if s.classes == 2 {
		penalty *= 2 // each class has half of the weights of two-class logistic regression
	}
	w = slices.Clone(w)
	logits, chances := make([]float64, rows*s.classes), make([]float64, rows*s.classes)
	for steps := 0; steps < mostSteps && ctx.Err() == nil; steps++ {
		slope := s.pass(w, rows, penalty, func(i int, row []float64) {
			copy(s.row(logits, i), row)
			normalise(row)
			copy(s.row(chances, i), row)
			row[s.class[i]]--
			floats.Scale(s.weight[i], row)
		})
		step := s.newton(ctx, slope, chances, penalty)
		gain, here, change := -floats.Dot(step, slope)/2, s.objective(w, logits, penalty), s.logits(step, rows)
		length := 1.0
		for length > shortest && !(s.objective(along(w, length, step), along(logits, length, change), penalty) <= here-length*gain/10) {
			length /= 2
		}
		if length <= shortest {
			break
		}
		floats.AddScaled(w, length, step)
		if gain < tolerance*float64(rows) {
			break
		}
	}
	return w
}

func along(from []float64, length float64, step []float64) []float64 {
	return floats.AddScaledTo(make([]float64, len(from)), from, length, step)
}

// newton solves Hessian × step = -slope, until a tenth of the slope is left.
func (s *softmax) newton(ctx context.Context, slope, chances []float64, penalty float64) []float64 {
	const mostPasses = 200
	rows, step := len(chances)/s.classes, make([]float64, len(slope))
	left := along(step, -1, slope)
	direction, size := slices.Clone(left), floats.Dot(left, left)
	enough := size / 100
	for pass := 0; pass < mostPasses && size > enough && ctx.Err() == nil; pass++ {
		bent := s.pass(direction, rows, penalty, func(i int, row []float64) {
			p := s.row(chances, i)
			mean := floats.Dot(row, p)
			for c, v := range row {
				row[c] = s.weight[i] * p[c] * (v - mean)
			}
		})
		bend := floats.Dot(direction, bent)
		if !(bend > 0) {
			break
		}
		floats.AddScaled(step, size/bend, direction)
		floats.AddScaled(left, -size/bend, bent)
		earlier := size
		size = floats.Dot(left, left)
		floats.AddScaledTo(direction, left, size/earlier, direction)
	}
	return step
}
