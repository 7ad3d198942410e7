//go:build gpu

package cuda

import (
	"loupe/internal/ceil"
	"loupe/nn/graph"
)

// view is View in kernels/view.h: rows of values, in float32 or if half is set in bfloat16. Its strides count values.
type view struct {
	at        ptr
	row, head int
	half      bool
}

// viewAlignment divides the strides and widths of any view but a plain one.
const viewAlignment = 8

// identity is IDENTITY there.
const identity = graph.SoftCap + 1

// rowsAt is a plain view.
func rowsAt(at ptr, width int) view { return view{at: at, row: width} }

// newRows gives a view of a new buffer.
func (s *session) newRows(rows, width int, half bool) view {
	return view{at: s.alloc(rows * width / (1 + bit(half))), row: width, half: half}
}

// from starts so many values later.
func (v view) from(values int) view {
	v.at += ptr(values * 4 / (1 + bit(v.half)))
	return v
}

// activation is a function of each value, or with slope set its derivative.
type activation struct {
	kind  graph.Activation
	cap   float32
	slope bool
}

// activate is out = f(x) by, where by may be the zero view.
func (s *session) activate(out view, rows, width int, f activation, x, by view) {
	count := rows * ceil.Div(width, 4)
	s.launch("activate", each(count), out, count, width, x, by, int(f.kind), f.cap, f.slope)
}

// converted gives a new buffer of x without gaps, in either type.
func (s *session) converted(x view, rows, width int, half bool) view {
	out := s.newRows(rows, width, half)
	s.activate(out, rows, width, activation{kind: identity}, x, view{})
	return out
}
