package tensor

import (
	"fmt"
	"maps"
	"slices"
)

// TextAxes are the axes that may be as long as a text.
var TextAxes = []string{"position", "query", "key"}

// ragged says how much of some axes each row uses. The rest holds zeros. Every
// length is at least 1, the longest fills its axis, and not all are equal.
type ragged struct {
	rows    string           // the axis that the lengths go along
	lengths map[string][]int // never changed once shared
}

// Ragged marks the axes named as being only lengths[i] long in row i of the
// batch. The rest must hold zeros. Operations then ignore it and keep it zero,
// and selecting a row trims it. Axes that t lacks are skipped.
func (t *Tensor) Ragged(lengths []int, axes ...string) (*Tensor, error) {
	if len(lengths) == 0 || len(lengths) != t.Size("batch") || (t.IsRagged() && t.rows != "batch") {
		return nil, fmt.Errorf("%d lengths do not fit a tensor of shape %s", len(lengths), t.Describe())
	}
	all := map[string][]int{}
	maps.Copy(all, t.lengths)
	for _, axis := range axes {
		if t.Size(axis) == 0 {
			continue
		}
		if axis == "batch" || slices.Min(lengths) < 1 || slices.Max(lengths) > t.Size(axis) {
			return nil, fmt.Errorf("lengths from %d to %d do not fit %q in %s", slices.Min(lengths), slices.Max(lengths), axis, t.Describe())
		}
		all[axis] = slices.Clone(lengths)
	}
	return t.stored().marked(ragged{"batch", all}), nil
}

// IsRagged reports whether t's rows differ in length.
func (t *Tensor) IsRagged() bool { return len(t.lengths) > 0 }

// Lengths says how much of an axis each row uses. It is nil if all use all of
// it. The caller must not change it.
func (t *Tensor) Lengths(axis string) []int { return t.lengths[axis] }

// Like is t with the lengths of other, which has the same batch and sizes, and
// with zeros past them. It is how values computed from Floats get theirs back.
func (t *Tensor) Like(other *Tensor) (*Tensor, error) {
	if !other.IsRagged() {
		return t, nil
	}
	for _, axis := range append(slices.Collect(maps.Keys(other.lengths)), other.rows) {
		if size := t.Size(axis); size != 0 && size != other.Size(axis) {
			return nil, fmt.Errorf("shapes %s and %s differ along %q", t.Describe(), other.Describe(), axis)
		}
	}
	if t.isRemote() {
		return t.padded(other.ragged), nil
	}
	return t.Detach().Clone().marked(other.ragged).cleared(), nil
}

// marked is a view of t with what applies to it of r, trimmed to the longest row.
func (t *Tensor) marked(r ragged) *Tensor {
	if len(r.lengths) == 0 && !t.IsRagged() {
		return t
	}
	out := t.view(t.axes, slices.Clone(t.shape), t.strides, 0)
	if t.Size(r.rows) == 0 {
		return out
	}
	for i, axis := range t.axes {
		if lengths := r.lengths[axis]; lengths != nil {
			if out.shape[i] = slices.Max(lengths); slices.Min(lengths) == out.shape[i] {
				continue
			}
			if out.lengths == nil {
				out.ragged = ragged{r.rows, map[string][]int{}}
			}
			out.lengths[axis] = lengths
		}
	}
	return out
}

// mapped is r with each list of lengths replaced.
func (r ragged) mapped(f func(axis string, lengths []int) []int) ragged {
	out := ragged{r.rows, make(map[string][]int, len(r.lengths))}
	for axis, lengths := range r.lengths {
		out.lengths[axis] = f(axis, lengths)
	}
	return out
}

// joined is the lengths of some tensors together, which must agree on any axis.
func joined(in ...*Tensor) (all ragged, _ error) {
	for _, t := range in {
		if len(all.lengths) == 0 {
			all = ragged{t.rows, maps.Clone(t.lengths)}
			continue
		}
		for axis, lengths := range t.lengths {
			if known := all.lengths[axis]; all.rows != t.rows || (known != nil && !slices.Equal(known, lengths)) {
				return all, fmt.Errorf("two tensors of shape %s hold texts of different lengths along %q", t.Describe(), axis)
			}
			all.lengths[axis] = lengths
		}
	}
	return all, nil
}

// Unmarked is t with its padding as ordinary zeros, and no history.
func (t *Tensor) Unmarked() *Tensor {
	if t = t.stored(); t.IsRagged() {
		return t.view(t.axes, t.shape, t.strides, 0)
	}
	return t
}

// Marked gives the result of a [Padded] op, which has zeros in their padding, the lengths of its inputs.
func (t *Tensor) Marked(in ...*Tensor) *Tensor { return t.marked(Must(joined(in...))) }

// row is a plain view of what row i of r uses in t, which may lack any of r's axes.
func (t *Tensor) row(r ragged, i int) *Tensor {
	out := t.view(t.axes, slices.Clone(t.shape), t.strides, 0)
	if k := slices.Index(t.axes, r.rows); k >= 0 {
		out = t.at(k, i)
	}
	for k, axis := range out.axes {
		if lengths := r.lengths[axis]; lengths != nil {
			out.shape[k] = lengths[i]
		}
	}
	return out
}

// pieces covers t, less its padding, with plain views, each beside the matching
// view of out and where that starts in out's memory.
func (t *Tensor) pieces(out *Tensor, visit func(piece, into *Tensor, at int)) {
	if !t.IsRagged() {
		visit(t, out, 0)
		return
	}
	for i := range t.Size(t.rows) {
		into := out.row(t.ragged, i)
		visit(t.row(t.ragged, i), into, len(out.data)-len(into.data))
	}
}

// cleared zeroes the padding of t, which is not yet shared.
func (t *Tensor) cleared() *Tensor {
	for axis, lengths := range t.lengths {
		for i, n := range lengths {
			if n < t.Size(axis) {
				t.at(slices.Index(t.axes, t.rows), i).slab(axis, n, t.Size(axis)).fill(Scalar(0))
			}
		}
	}
	return t
}

// reaches refuses an index that some row is too short for. A negative one counts from the end.
func (t *Tensor) reaches(axis string, index int) error {
	for i, n := range t.lengths[axis] {
		if index >= n || -index > n {
			return fmt.Errorf("%s %d is out of range in %s %d, whose text has %d; select that first, or count from each text's end, as with -1", axis, index, t.rows, i, n)
		}
	}
	return nil
}

// fromEnd selects along a ragged axis by a negative index.
func (t *Tensor) fromEnd(i, index int) *Tensor {
	out := t.like(without(t.axes, i), without(t.shape, i))
	rows := slices.Index(out.axes, t.rows)
	for row, n := range t.lengths[t.axes[i]] {
		out.at(rows, row).fill(t.at(i, n+index).at(rows, row))
	}
	return out
}
