package cpu

import (
	"math"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// normRows is how many vectors a norm takes at a time.
const normRows = 32

// eachBand visits the rows of x, normRows at a time.
func eachBand(x Matrix, visit func(top int, band Matrix)) {
	for top := 0; top < x.Rows; top += normRows {
		visit(top, x.View(top, min(x.Rows, top+normRows), 0, x.Cols))
	}
}

// rowMeans gives the mean of each row of a band, or with LineSquares, that of its squares.
func rowMeans(set kernel.Set, op kernel.Op, x Matrix) (means [normRows]float64) {
	whole := x.Cols - x.Cols%kernel.Align
	set.Run(op, &kernel.Call{N: [3]int{1, 1, x.Rows}, Width: whole, X: [4]kernel.Operand{
		{Data: kernel.Doubles(means[:]), Step: [4]int{2: 2}}, {Data: x.Data, Step: [4]int{2: x.RowStride}}}})
	for i := range x.Rows {
		for _, v := range x.Row(i)[whole:] {
			if op == kernel.LineSquares {
				means[i] += float64(v) * float64(v)
			} else {
				means[i] += float64(v)
			}
		}
		means[i] /= float64(x.Cols)
	}
	return means
}

// centres gives what a norm takes off each row of a band.
func (s *sequence) centres(n *graph.Node, x Matrix) (means [normRows]float64) {
	if !n.Centred {
		return means
	}
	return rowMeans(s.set, kernel.LineTotal, x)
}

// deviations writes that of each row. Its sums are in float64, where the mean's square can be taken off afterwards.
func (s *sequence) deviations(n *graph.Node, dst []float32, x Matrix) {
	eachBand(x, func(top int, band Matrix) {
		means, squares := s.centres(n, band), rowMeans(s.set, kernel.LineSquares, band)
		for i := range band.Rows {
			dst[top+i] = float32(math.Sqrt(max(0, squares[i]-means[i]*means[i]) + float64(n.Epsilon)))
		}
	})
}

// centre sets each row of dst to that of x, less its mean if n takes that off, times a factor of its own.
func (s *sequence) centre(n *graph.Node, dst, x Matrix, factor func(row int) float32) {
	eachBand(x, func(top int, band Matrix) {
		var shifts, factors [normRows]float32
		means := s.centres(n, band)
		for i := range band.Rows {
			shifts[i], factors[i] = float32(-means[i]), factor(top+i)
		}
		affineRows(s.set, dst.View(top, top+band.Rows, 0, x.Cols), band, shifts[:], factors[:], 1)
	})
}

// affineRows is dst = (x + shift) factor, with a shift for each row. The rows' factors lie a step apart.
func affineRows(set kernel.Set, dst, x Matrix, shifts, factors []float32, step int) {
	whole := x.Cols - x.Cols%kernel.Align
	set.Run(kernel.AffineRows, &kernel.Call{N: [3]int{1, 1, x.Rows}, Width: whole, X: [4]kernel.Operand{
		dst.lines(), x.lines(), {Data: shifts, Step: [4]int{2: 1}}, {Data: factors, Step: [4]int{2: step}}}})
	for i := 0; whole < x.Cols && i < x.Rows; i++ {
		for j, v := range x.Row(i)[whole:] {
			dst.Row(i)[whole+j] = (v + shifts[i]) * factors[i*step]
		}
	}
}

func (s *sequence) deviationBack(n *graph.Node, into, x Matrix, grad []float32) {
	inBands(x, func(top, bottom int) {
		band, scales := x.View(top, bottom, 0, x.Cols), make([]float32, bottom-top)
		s.deviations(n, scales, band)
		s.centre(n, into.View(top, bottom, 0, x.Cols), band, func(i int) float32 { return grad[top+i] / (scales[i] * float32(x.Cols)) })
	})
}

func (s *sequence) normaliseBack(n *graph.Node, into, grad, x Matrix, scale []float32, ofScale bool) {
	inBands(x, func(top, bottom int) {
		if !ofScale {
			s.centre(n, into.View(top, bottom, 0, x.Cols), grad.View(top, bottom, 0, x.Cols), func(i int) float32 { return 1 / scale[top+i] })
			return
		}
		eachBand(x.View(top, bottom, 0, x.Cols), func(first int, band Matrix) {
			first += top
			means, slopes := s.centres(n, band), s.centres(n, grad.View(first, first+band.Rows, 0, x.Cols))
			for i := range band.Rows {
				shared := float32(means[i] * slopes[i] * float64(x.Cols))
				into.Data[first+i] = (shared - s.set.Sum(grad.Row(first+i), band.Row(i))) / (scale[first+i] * scale[first+i])
			}
		})
	})
}

func (s *sequence) gains(n *graph.Node) Matrix {
	if n.Factor == 0 {
		return repeated(n.Weight.Data)
	}
	gains := make([]float32, len(n.Weight.Data))
	s.set.Map(kernel.Affine, [4][]float32{gains, n.Weight.Data}, n.Factor, 1)
	return repeated(gains)
}
