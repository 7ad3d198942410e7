package cpu

import (
	"math"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// shares is the softmax of a Route's logits, before the experts that are not chosen are dropped.
func shares(n *graph.Node, logits []float32, chosen []bool) []float32 {
	p, top, total := make([]float32, len(logits)), logits[0], 0.0
	for _, v := range logits {
		top = max(top, v)
	}
	for i, v := range logits {
		if chosen[i] || !n.Renormalised {
			p[i] = float32(math.Exp(float64(v - top)))
			total += float64(p[i])
		}
	}
	for i := range p {
		p[i] /= float32(total)
	}
	return p
}

func route(n *graph.Node, dst, logits []float32) {
	chosen := n.Chosen(logits)
	for i, p := range shares(n, logits, chosen) {
		dst[i] = 0
		if chosen[i] {
			dst[i] = p
		}
	}
}

func routeBack(n *graph.Node, dst, logits, grad []float32) {
	chosen, mean := n.Chosen(logits), float32(0)
	p := shares(n, logits, chosen)
	for i := range p {
		dst[i] = 0
		if chosen[i] {
			dst[i], mean = grad[i], mean+p[i]*grad[i]
		}
	}
	for i := range p {
		dst[i] = p[i] * (dst[i] - mean)
	}
}

// expert is one of a Mixture's, run on the rows that go to it.
type expert struct {
	index                             int
	rows                              []int
	weights                           []*graph.Param // gate, up and down
	in, gate, up, active, hidden, out Matrix
}

// eachExpert runs those that have any rows. visit may ask for more matrices with as many.
func (s *sequence) eachExpert(n *graph.Node, x, routed Matrix, visit func(e *expert, spare func(cols int) Matrix)) {
	for index := range routed.Cols {
		e := &expert{index: index, rows: graph.Routed(routed.Data[:routed.Rows*routed.Cols], routed.Cols, index), weights: n.Experts[3*index:][:3]}
		if len(e.rows) == 0 {
			continue
		}
		var lent [][]float32
		spare := func(cols int) Matrix {
			lent = append(lent, s.store.take(len(e.rows)*cols))
			return MatrixOf(lent[len(lent)-1], len(e.rows), cols)
		}
		width := e.weights[0].Shape[0]
		e.in, e.gate, e.up, e.active, e.hidden, e.out = spare(x.Cols), spare(width), spare(width), spare(width), spare(width), spare(x.Cols)
		for i, row := range e.rows {
			copy(e.in.Row(i), x.Row(row))
		}
		s.engine.dense(e.gate, e.in, e.weights[0], true, nil)
		s.engine.dense(e.up, e.in, e.weights[1], true, nil)
		op, _, scalars := activationKernels(n.Activation, n.Cap)
		s.lanes(op, [4]Matrix{e.active, e.gate}, scalars[:]...)
		s.lanes(kernel.Mul, [4]Matrix{e.hidden, e.active, e.up})
		s.engine.dense(e.out, e.hidden, e.weights[2], true, nil)
		visit(e, spare)
		for _, buffer := range lent {
			s.store.give(buffer)
		}
	}
}

func (s *sequence) mix(n *graph.Node, out, x, routed Matrix) {
	clear(out.Data)
	s.eachExpert(n, x, routed, func(e *expert, _ func(int) Matrix) {
		for i, row := range e.rows {
			s.set.Map(kernel.Blend, [4][]float32{out.Row(row), out.Row(row), e.out.Row(i)}, 1, routed.At(row, e.index))
		}
	})
}

func (s *sequence) mixBack(n *graph.Node, grad, x, routed Matrix) {
	ofX, ofRouted := NewMatrix(x.Rows, x.Cols), NewMatrix(routed.Rows, routed.Cols)
	s.eachExpert(n, x, routed, func(e *expert, spare func(int) Matrix) {
		ofOut, ofIn := spare(x.Cols), spare(x.Cols)
		ofHidden, ofGate, ofUp := spare(e.up.Cols), spare(e.up.Cols), spare(e.up.Cols)
		for i, row := range e.rows {
			ofRouted.Row(row)[e.index] = s.set.Sum(grad.Row(row), e.out.Row(i))
			s.set.Map(kernel.Affine, [4][]float32{ofOut.Row(i), grad.Row(row)}, 0, routed.At(row, e.index))
		}
		s.engine.dense(ofHidden, ofOut, e.weights[2], false, nil)
		s.lanes(kernel.Mul, [4]Matrix{ofUp, ofHidden, e.active})
		s.lanes(kernel.Mul, [4]Matrix{ofHidden, ofHidden, e.up})
		activationBack(s.set, n.Activation, n.Cap, ofGate.Data, e.gate.Data, ofHidden.Data)
		for k, of := range []Matrix{ofGate, ofUp} {
			s.engine.dense(ofIn, of, e.weights[k], false, nil)
			for i, row := range e.rows {
				s.add(ofX.Row(row), ofX.Row(row), ofIn.Row(i))
			}
		}
		for k, ends := range [][2]Matrix{{ofGate, e.in}, {ofUp, e.in}, {ofOut, e.hidden}} {
			if s.job.Trains(e.weights[k]) {
				MatMulAdd(MatrixOf(s.job.Weights[e.weights[k].ID], ends[0].Cols, ends[1].Cols), 1, ends[0].T(), ends[1])
			}
		}
	})
	s.contribute(n.In[0], func(into Matrix) { copyRows(into, ofX) })
	s.contribute(n.In[1], func(into Matrix) { copyRows(into, ofRouted) })
}
