package cpu

import (
	"math"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// rereads reports whether the backward pass of n reads its inputs.
func rereads(n *graph.Node, weights bool) bool {
	switch n.Kind {
	case graph.Copy, graph.Add, graph.Part, graph.Pick, graph.Affine:
		return false
	case graph.Dense, graph.Gain:
		return weights
	}
	return true
}

// lanes runs a lane kernel over rows. A matrix with no row stride repeats its row.
func (s *sequence) lanes(op kernel.Op, x [4]Matrix, scalars ...float32) {
	eachRow(x[0], func(row int) {
		s.set.Map(op, [4][]float32{x[0].Row(row), x[1].Row(row), x[2].Row(row), x[3].Row(row)}, scalars...)
	})
}

func repeated(row []float32) Matrix { return Matrix{Data: row, Cols: len(row), ColStride: 1} }

// forward computes a node of a sequence graph.
func (s *sequence) forward(n *graph.Node, out Matrix) {
	if n.Paired() || n.Kind == graph.Mix {
		s.attend(n, out)
		return
	}
	switch x := s.input(n, 0); n.Kind {
	case graph.Copy, graph.Pick:
		copyRows(out, x)
	case graph.Add:
		s.lanes(kernel.Add, [4]Matrix{out, x, s.input(n, 1)})
	case graph.Mul:
		s.lanes(kernel.Mul, [4]Matrix{out, x, s.input(n, 1)})
	case graph.Lookup:
		eachRow(out, func(row int) {
			n.Weight.Row(out.Row(row), int(x.Data[row]))
			s.set.Map(kernel.Affine, [4][]float32{out.Row(row), out.Row(row)}, 0, n.Factor)
		})
	case graph.Dense:
		var bias []float32
		if n.Bias != nil {
			bias = n.Bias.Data
		}
		s.engine.dense(out, x, n.Weight, !n.InByOut, bias)
	case graph.Part:
		eachRow(out, func(row int) { headsOf(n, out, row).CopyFrom(partOf(n, x, row)) })
	case graph.Affine:
		s.lanes(kernel.Affine, [4]Matrix{out, x}, 0, n.Factor)
		if n.Offset != 0 {
			s.lanes(kernel.Affine, [4]Matrix{out, out}, float32(n.Offset), 1)
		}
	case graph.Route:
		eachRow(x, func(row int) { route(n, out.Row(row), x.Row(row)) })
	case graph.Mixture:
		s.mix(n, out, x, s.input(n, 1))
	case graph.Deviation:
		x = vectors(n.In[0], x)
		eachRow(x, func(row int) { out.Data[row] = s.deviation(n, x.Row(row)) })
	case graph.Normalise:
		scale, out, x := s.input(n, 1).Data, vectors(n, out), vectors(n, x)
		eachRow(x, func(row int) { s.centre(n, out.Row(row), x.Row(row), 1/scale[row]) })
	case graph.Gain:
		out, x = vectors(n, out), vectors(n, x)
		if n.Bias != nil {
			s.lanes(kernel.MulAdd, [4]Matrix{out, x, s.gains(n), repeated(n.Bias.Data)})
		} else {
			s.lanes(kernel.Mul, [4]Matrix{out, x, s.gains(n)})
		}
	case graph.Activate:
		op, _, scalars := activationKernels(n.Activation, n.Cap)
		s.lanes(op, [4]Matrix{out, x}, scalars...)
	case graph.Rotate:
		s.rotate(n, out, x, s.input(n, 1).Data, 1)
	}
}

// back passes n's gradient on to its inputs and weights.
func (s *sequence) back(n *graph.Node, grad Matrix) {
	if n.Paired() || n.Kind == graph.Mix {
		s.attentionBack(n, grad)
		return
	}
	value := func(i int) Matrix { return s.matrix(n.In[i], s.values[n.In[i].ID]) }
	if n.Kind == graph.Mixture {
		s.mixBack(n, grad, value(0), value(1))
		return
	} else if s.job.TrainsAt(n) {
		s.weightGradients(n, grad)
	}
	for i, in := range n.In {
		s.contribute(in, func(into Matrix) {
			switch n.Kind {
			case graph.Copy, graph.Add:
				copyRows(into, grad)
			case graph.Pick:
				clear(into.Data)
				if s.Picked == nil {
					copyRows(into, grad)
				}
				for i, row := range s.Picked {
					copy(into.Row(row), grad.Row(i))
				}
			case graph.Mul:
				s.lanes(kernel.Mul, [4]Matrix{into, grad, value(1 - i)})
			case graph.Dense:
				s.engine.dense(into, grad, n.Weight, n.InByOut, nil)
			case graph.Part:
				eachRow(into, func(row int) {
					clear(into.Row(row))
					partOf(n, into, row).CopyFrom(headsOf(n, grad, row))
				})
			case graph.Affine:
				s.lanes(kernel.Affine, [4]Matrix{into, grad}, 0, n.Factor)
			case graph.Route:
				x := value(0)
				eachRow(x, func(row int) { routeBack(n, into.Row(row), x.Row(row), grad.Row(row)) })
			case graph.Deviation:
				x, into := vectors(in, value(0)), vectors(in, into)
				eachRow(x, func(row int) {
					s.centre(n, into.Row(row), x.Row(row), grad.Data[row]/(s.deviation(n, x.Row(row))*float32(x.Cols)))
				})
			case graph.Normalise:
				s.normaliseBack(n, vectors(in, into), vectors(n, grad), vectors(n, value(0)), value(1).Data, i == 1)
			case graph.Gain:
				s.lanes(kernel.Mul, [4]Matrix{vectors(n, into), vectors(n, grad), s.gains(n)})
			case graph.Activate:
				x := value(0)
				eachRow(x, func(row int) { activationBack(s.set, n.Activation, n.Cap, into.Row(row), x.Row(row), grad.Row(row)) })
			case graph.Rotate:
				s.rotate(n, into, grad, value(1).Data, -1)
			}
		})
	}
}

func (s *sequence) weightGradients(n *graph.Node, grad Matrix) {
	x, sum := s.matrix(n.In[0], s.values[n.In[0].ID]), s.job.Weights[n.Weight.ID]
	switch {
	case n.Kind == graph.Gain:
		x, grad = vectors(n, x), vectors(n, grad)
	case n.Kind == graph.Dense && n.InByOut:
		MatMulAdd(MatrixOf(sum, x.Cols, grad.Cols), 1, x.T(), grad)
	case n.Kind == graph.Dense:
		MatMulAdd(MatrixOf(sum, grad.Cols, x.Cols), 1, grad.T(), x)
	}
	for row := range grad.Rows {
		switch n.Kind {
		case graph.Lookup:
			entry := sum[int(x.Data[row])*grad.Cols:][:grad.Cols]
			s.set.Map(kernel.Blend, [4][]float32{entry, entry, grad.Row(row)}, 1, n.Factor)
		case graph.Gain:
			s.set.Map(kernel.MulAdd, [4][]float32{sum, x.Row(row), grad.Row(row), sum})
		}
		if n.Bias != nil {
			s.add(s.job.Weights[n.Bias.ID], s.job.Weights[n.Bias.ID], grad.Row(row))
		}
	}
}

// vectors is a value of n with a row for each head of each token.
func vectors(n *graph.Node, m Matrix) Matrix {
	return MatrixOf(m.Data, m.Rows*max(1, n.Shape.W), n.Shape.C)
}

// headsOf is one token's value of n, with a row for each head.
func headsOf(n *graph.Node, m Matrix, row int) Matrix {
	return MatrixOf(m.Row(row), max(1, n.Shape.W), n.Shape.C)
}

// partOf is what a Part takes of one token.
func partOf(n *graph.Node, m Matrix, row int) Matrix {
	return Matrix{m.Row(row)[n.Offset:], max(1, n.Shape.W), n.Shape.C, n.Stride, 1}
}

func (s *sequence) mean(n *graph.Node, x []float32) float32 {
	if !n.Centred {
		return 0
	}
	return s.set.Sum(x, nil) / float32(len(x))
}

// centre is dst = (x - its mean, if n takes that off) times by.
func (s *sequence) centre(n *graph.Node, dst, x []float32, by float32) {
	s.set.Map(kernel.Affine, [4][]float32{dst, x}, -s.mean(n, x), by)
}

func (s *sequence) deviation(n *graph.Node, x []float32) float32 {
	var room [1024]float32
	mean, squares := s.mean(n, x), 0.0
	for from := 0; from < len(x); from += len(room) {
		part := room[:min(len(room), len(x)-from)]
		s.set.Map(kernel.Affine, [4][]float32{part, x[from:]}, -mean, 1)
		squares += float64(s.set.Sum(part, part))
	}
	return float32(math.Sqrt(squares/float64(len(x)) + float64(n.Epsilon)))
}

func (s *sequence) normaliseBack(n *graph.Node, into, grad, x Matrix, scale []float32, ofScale bool) {
	eachRow(x, func(row int) {
		if g := grad.Row(row); ofScale {
			into.Data[row] = (s.mean(n, x.Row(row))*s.set.Sum(g, nil) - s.set.Sum(g, x.Row(row))) / (scale[row] * scale[row])
		} else {
			s.centre(n, into.Row(row), g, 1/scale[row])
		}
	})
}

func (s *sequence) gains(n *graph.Node) Matrix {
	gains := make([]float32, len(n.Weight.Data))
	s.set.Map(kernel.Affine, [4][]float32{gains, n.Weight.Data}, n.Factor, 1)
	return repeated(gains)
}

// activationKernels gives the kernels of a curve and of its slope, where it has one.
func activationKernels(activation graph.Activation, most float32) (op, back kernel.Op, scalars []float32) {
	switch activation {
	case graph.SiLU:
		return kernel.Swish, kernel.SwishBack, []float32{1, 0}
	case graph.GELUTanh:
		return kernel.Swish, kernel.SwishBack, []float32{2 * math.Sqrt2 / math.SqrtPi, 0.044715 * 2 * math.Sqrt2 / math.SqrtPi}
	case graph.GELU:
		return kernel.GELU, kernel.GELUBack, nil
	case graph.SoftCap:
		return kernel.Tanh, kernel.Tanh, []float32{most, 2 / most}
	}
	return kernel.ReLU, kernel.Mask, nil
}

// activationBack is dst = grad times the slope at x. dst may be x.
func activationBack(set kernel.Set, activation graph.Activation, most float32, dst, x, grad []float32) {
	switch _, op, scalars := activationKernels(activation, most); activation {
	case graph.ReLUActivation:
		set.Map(op, [4][]float32{dst, grad, nil, x})
	case graph.SoftCap:
		set.Map(op, [4][]float32{dst, x}, 1, 2/most)
		set.Map(kernel.Mul, [4][]float32{dst, dst, dst})
		set.Map(kernel.Affine, [4][]float32{dst, dst}, -1, -1)
		set.Map(kernel.Mul, [4][]float32{dst, dst, grad})
	default:
		set.Map(op, [4][]float32{dst, x, grad}, scalars...)
	}
}
