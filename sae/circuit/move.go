package circuit

import (
	"slices"

	"loupe/nn"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// move is the way from a site's vectors to their baseline.
type move struct {
	*sae.SAE
	// step is the baseline less the vectors, and change the part of that along each
	// feature's direction. The rest is the error's.
	step   nn.Matrix
	change *sae.Code
	// grad is the metric's gradient, at the start or averaged along the way.
	grad nn.Matrix
}

// newMove leads from x to paired or, if that has no rows, to where every node is 0. The spared rows stay.
func newMove(s *sae.SAE, x, paired nn.Matrix, spared []int) move {
	from := s.Encode(x)
	to, m := &sae.Code{Starts: make([]int, x.Rows+1), Means: from.Means, Scales: from.Scales}, move{SAE: s, step: nn.NewMatrix(x.Rows, x.Cols)}
	if paired.Rows > 0 {
		to = s.Encode(paired)
	} else {
		paired = s.Decode(to)
	}
	m.change = &sae.Code{Starts: make([]int, 1, x.Rows+1)}
	for i := range x.Rows {
		if len(spared) > 0 && spared[0] == i {
			spared = spared[1:]
		} else {
			vec.Blend(m.step.Row(i), 1, paired.Row(i), -1, x.Row(i))
			m.change.Entries = appendBlend(m.change.Entries, to.Scale(i), to.Row(i), -from.Scale(i), from.Row(i))
		}
		m.change.Starts = append(m.change.Starts, len(m.change.Entries))
	}
	return m
}

// appendBlend appends the entries of a x + b y that are not 0.
func appendBlend(dst []sae.Entry, a float32, x []sae.Entry, b float32, y []sae.Entry) []sae.Entry {
	for len(x)+len(y) > 0 {
		var e sae.Entry
		inX, inY := len(y) == 0 || len(x) > 0 && x[0].Index <= y[0].Index, len(x) == 0 || len(y) > 0 && y[0].Index <= x[0].Index
		if inX {
			e, x = sae.Entry{Index: x[0].Index, Value: float32(a * x[0].Value)}, x[1:]
		}
		if inY {
			e, y = sae.Entry{Index: y[0].Index, Value: e.Value + float32(b*y[0].Value)}, y[1:]
		}
		if e.Value != 0 {
			dst = append(dst, e)
		}
	}
	return dst
}

// spot is a node of a site that is known.
type spot struct{ feature, position int32 }

func (s spot) node(site string) sae.Node {
	return sae.Node{Site: site, Feature: int(s.feature), Position: int(s.position)}
}

type spotEffect struct {
	spot
	value float32
}

// effects multiplies each node's change by a gradient at the site. It lists, for each
// example, the nodes that change. The error's effect is what the features leave.
func (m *move) effects(grad nn.Matrix, starts []int, apart bool) [][]spotEffect {
	slopes, lists := m.Slopes(m.change, grad), make([][]spotEffect, len(starts)-1)
	place := make([]int, m.Features()+1) // of each feature in the list, from 1, with the error's first
	for k := range lists {
		add := func(feature int32, row int, value float32) {
			if apart {
				lists[k] = append(lists[k], spotEffect{spot{feature, int32(row - starts[k])}, value})
				return
			}
			if place[feature+1] == 0 {
				lists[k] = append(lists[k], spotEffect{spot: spot{feature, sae.Everywhere}})
				place[feature+1] = len(lists[k])
			}
			lists[k][place[feature+1]-1].value += value
		}
		for row := starts[k]; row < starts[k+1]; row++ {
			rest := vec.InnerProduct(grad.Row(row), m.step.Row(row))
			for j, e := range m.change.Row(row) {
				effect := e.Value * slopes[m.change.Starts[row]+j]
				add(e.Index, row, effect)
				rest -= float64(effect)
			}
			if m.Kind != sae.Identity && vec.AnyNonZero(m.step.Row(row)) {
				add(sae.ErrorNode, row, float32(rest))
			}
		}
		for _, e := range lists[k] {
			place[e.feature+1] = 0
		}
	}
	return lists
}

// apply moves one node of the example whose rows are x, and begin at first in the batch.
func (m *move) apply(x nn.Matrix, first int, at spot) {
	for position := range x.Rows {
		row := x.Row(position)
		switch {
		case at.position != sae.Everywhere && int(at.position) != position:
		case at.feature != sae.ErrorNode:
			vec.Blend(row, 1, row, m.change.At(first+position, int(at.feature)), m.Direction(int(at.feature)))
		default:
			vec.Blend(row, 1, row, 1, m.step.Row(first+position))
			for _, e := range m.change.Row(first + position) {
				vec.Blend(row, 1, row, -e.Value, m.Direction(int(e.Index)))
			}
		}
	}
}

// rows is the move of some rows alone, without a gradient.
func (m *move) rows(from, to int) *move {
	first := m.change.Starts[from]
	change := &sae.Code{Starts: slices.Clone(m.change.Starts[from : to+1]), Entries: m.change.Entries[first:m.change.Starts[to]]}
	for i := range change.Starts {
		change.Starts[i] -= first
	}
	return &move{SAE: m.SAE, step: vec.Span(m.step, from, to), change: change}
}
