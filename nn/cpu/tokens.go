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

// mapRows runs a lane kernel over rows on one thread: in one call, if they are whole lines. A matrix with no row stride repeats its row.
func mapRows(set kernel.Set, op kernel.Op, x [4]Matrix, scalars ...float32) {
	if x[0].Cols%kernel.Align != 0 {
		for row := range x[0].Rows {
			set.Map(op, [4][]float32{x[0].Row(row), x[1].Row(row), x[2].Row(row), x[3].Row(row)}, scalars...)
		}
		return
	}
	c := kernel.Call{N: [3]int{1, 1, x[0].Rows}, Width: x[0].Cols}
	copy(c.Scalars[:], scalars)
	for i := range x {
		c.X[i].Data, c.X[i].Step[2] = x[i].Data, x[i].RowStride
	}
	set.Run(op, &c)
}

// lanes is mapRows on all threads.
func (s *sequence) lanes(op kernel.Op, x [4]Matrix, scalars ...float32) {
	inBands(x[0], func(top, bottom int) {
		var band [4]Matrix
		for i, m := range x {
			band[i] = m.View(top, bottom, 0, m.Cols)
		}
		mapRows(s.set, op, band, scalars...)
	})
}

func repeated(row []float32) Matrix { return Matrix{Data: row, Cols: len(row), ColStride: 1} }

func biasOf(n *graph.Node) []float32 {
	if n.Bias == nil {
		return nil
	}
	return n.Bias.Data
}

// forward computes the tile of a step whose corner is at a row and a feature, from its inputs x and y.
func (s *sequence) forward(t *step, out, x, y Matrix, top, left int) {
	switch n := t.Node; n.Kind {
	case graph.Copy, graph.Pick:
		out.CopyFrom(x)
	case graph.Add:
		mapRows(s.set, kernel.Add, [4]Matrix{out, x, y})
	case graph.Mul:
		mapRows(s.set, kernel.Mul, [4]Matrix{out, x, y})
	case graph.Lookup:
		for row := range out.Rows {
			n.Weight.Row(out.Row(row), int(x.Data[row]))
		}
		mapRows(s.set, kernel.Affine, [4]Matrix{out, out}, 0, n.Factor)
	case graph.Dense:
		t.panels.tile(out, x, left, biasOf(n))
	case graph.Part:
		for row := range out.Rows {
			headsOf(n, out, row).CopyFrom(partOf(n, x, row))
		}
	case graph.Affine:
		mapRows(s.set, kernel.Affine, [4]Matrix{out, x}, 0, n.Factor)
		if n.Offset != 0 {
			mapRows(s.set, kernel.Affine, [4]Matrix{out, out}, float32(n.Offset), 1)
		}
	case graph.Route:
		for row := range out.Rows {
			route(n, out.Row(row), x.Row(row))
		}
	case graph.Deviation:
		s.deviations(n, out.Data, vectors(n.In[0], x))
	case graph.Normalise:
		s.centre(n, vectors(n, out), vectors(n, x), func(row int) float32 { return 1 / y.Data[row] })
	case graph.Gain:
		op := kernel.Mul
		if n.Bias != nil {
			op = kernel.MulAdd
		}
		mapRows(s.set, op, [4]Matrix{vectors(n, out), vectors(n, x), t.constant, repeated(biasOf(n))})
	case graph.Activate:
		op, _, scalars := activationKernels(n.Activation, n.Cap)
		mapRows(s.set, op, [4]Matrix{out, x}, scalars[:]...)
	case graph.Rotate:
		s.rotate(n, out, x, t.constant.View(top, top+out.Rows, 0, t.constant.Cols), 1)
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
				s.deviationBack(n, vectors(in, into), vectors(in, value(0)), grad.Data)
			case graph.Normalise:
				s.normaliseBack(n, vectors(in, into), vectors(n, grad), vectors(n, value(0)), value(1).Data, i == 1)
			case graph.Gain:
				s.lanes(kernel.Mul, [4]Matrix{vectors(n, into), vectors(n, grad), s.gains(n)})
			case graph.Activate:
				x := value(0)
				eachRow(x, func(row int) { activationBack(s.set, n.Activation, n.Cap, into.Row(row), x.Row(row), grad.Row(row)) })
			case graph.Rotate:
				turns := s.turnsOf(n, value(1).Data)
				inBands(into, func(top, bottom int) {
					s.rotate(n, into.View(top, bottom, 0, into.Cols), grad.View(top, bottom, 0, grad.Cols), turns.View(top, bottom, 0, turns.Cols), -1)
				})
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

// activationKernels gives the kernels of a curve and of its slope, where it has one.
func activationKernels(activation graph.Activation, most float32) (op, back kernel.Op, scalars [2]float32) {
	switch activation {
	case graph.SiLU:
		return kernel.Swish, kernel.SwishBack, [2]float32{1, 0}
	case graph.GELUTanh:
		return kernel.Swish, kernel.SwishBack, [2]float32{2 * math.Sqrt2 / math.SqrtPi, 0.044715 * 2 * math.Sqrt2 / math.SqrtPi}
	case graph.GELU:
		return kernel.GELU, kernel.GELUBack, scalars
	case graph.SoftCap:
		return kernel.Tanh, kernel.Tanh, [2]float32{most, 2 / most}
	}
	return kernel.ReLU, kernel.Mask, scalars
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
		set.Map(op, [4][]float32{dst, x, grad}, scalars[:]...)
	}
}
