package probes

import (
	"errors"
	"slices"

	"gonum.org/v1/gonum/floats"

	"loupe/nn"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
)

var errNotFinite = errors.New("the activations hold NaN, infinity or values above 1e18; check the model's weights")

// moments describes the columns of a matrix. They are summed about its first row, so a
// large mean cancels exactly, and a constant column has a variance of exactly 0.
type moments struct {
	origin          []float32
	shift, variance []float64 // the mean is origin + shift
	covariance      []float64 // with y
	faint           bool      // some column varies by less than leastSpread, and counts as constant
}

// leastSpread is the least standard deviation that leaves float32 room for the weights of raw values.
const leastSpread = 1e-30

const mostSquare = 1e37

// momentsOf takes a padded x. y is nil, or has a value for each row and a mean of 0.
func momentsOf(x nn.Matrix, y []float32) (_ moments, err error) {
	width, split := lines(x.Cols), bandsOf(x, 256)
	totals := make([]float64, split.count*3*width)
	split.each(func(band, from, to int) {
		addMoments(totals[band*3*width:][:3*width], x, y, from, to)
	})
	total := totals[:3*width]
	for band := 1; band < split.count; band++ {
		floats.Add(total, totals[band*3*width:][:3*width])
	}
	floats.Scale(1/float64(x.Rows), total)
	m := moments{slices.Clone(x.Row(0)), total[:x.Cols], total[width:][:x.Cols], total[2*width:][:x.Cols], false}
	var rounding float64 // of the mean of y
	for _, v := range y {
		rounding += float64(v) / float64(x.Rows)
	}
	for j, shift := range m.shift {
		if !(m.variance[j] < mostSquare) {
			err = errNotFinite
		}
		m.covariance[j] -= shift * rounding
		m.variance[j] = m.unlessFaint(unlessRounding(m.variance[j]-shift*shift, float64(m.origin[j])+shift))
	}
	return m, err
}

// unlessRounding gives a variance, or 0 for values that differ only in their last bit or two. A probe would scale that noise up.
func unlessRounding(variance, mean float64) float64 {
	const lastBits = 0x1p-22
	if variance < lastBits*lastBits*mean*mean {
		return 0
	}
	return variance
}

// unlessFaint gives a variance, or 0 if that is too small.
func (m *moments) unlessFaint(variance float64) float64 {
	if variance < leastSpread*leastSpread {
		m.faint = m.faint || variance > 0
		return 0
	}
	return variance
}

func (m moments) mean() []float64 {
	mean := make([]float64, len(m.origin))
	for j, origin := range m.origin {
		mean[j] = float64(origin) + m.shift[j]
	}
	return mean
}

// addMoments adds to the thirds of totals the sums of d, d² and y d over some rows,
// where d is x less its first row.
func addMoments(totals []float64, x nn.Matrix, y []float32, from, to int) {
	const run, height = 1024, 64
	var room [4 * run]float32
	var products [run]float32
	var terms [height]kernel.Term
	set, width := cpu.Kernels(), lines(x.Cols)
	for left := 0; left < width; left += run {
		cols := min(run, width-left)
		add := func(op kernel.Op, third int, values []float32) {
			set.Run(op, &kernel.Call{N: [3]int{1, 1, len(values) / cols}, Width: cols, X: [4]kernel.Operand{
				{Data: kernel.Doubles(totals[third*width+left:])}, {Data: values, Step: [4]int{2: cols}}}})
		}
		for top, step := from, min(height, len(room)/cols); top < to; top += step {
			d := nn.MatrixOf(room[:], min(step, to-top), cols)
			rowwise(kernel.Sub, d, x.View(top, top+d.Rows, left, left+cols), x.Data[left:])
			add(kernel.Total, 0, d.Data)
			add(kernel.Squares, 1, d.Data)
			if y != nil {
				for i := range d.Rows {
					terms[i] = kernel.Term{Offset: i * cols, Value: y[top+i]}
				}
				set.AddTerms(products[:cols], terms[:d.Rows], d.Data)
			}
		}
		add(kernel.Total, 2, products[:cols])
		clear(products[:cols])
	}
}

// fStatistic is that of a correlation over n rows. For labels of 0 and 1 it equals the one-way ANOVA's.
func fStatistic(r float64, n int) float32 { return float32(r * r / max(1-r*r, 1e-12) * float64(n-2)) }

// ChannelMoments gives each channel's mean and variance over frames and places. A
// channel that is constant but for rounding has variance 0.
func ChannelMoments(t *nn.Tensor) (mean, variance []float64) {
	m, _ := momentsOf(padded(nn.Vectors(t)), nil) // what is not finite shows in the results
	mean = m.mean()
	for c, v := range m.variance {
		if v < 1e-10*mean[c]*mean[c] {
			m.variance[c] = 0
		}
	}
	return mean, m.variance
}
