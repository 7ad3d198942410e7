package tensor

import (
	"fmt"
	"math"
	"slices"
)

// Map applies f to every value.
func (t *Tensor) Map(f func(float32) float32) *Tensor {
	out := t.Clone()
	for i, v := range out.data {
		out.data[i] = f(v)
	}
	return out.cleared()
}

// Zip applies f to the matching values of a and b. Axes match by name, and
// must then have one size. A tensor repeats along any axis that it lacks.
func Zip(a, b *Tensor, f func(x, y float32) float32) (*Tensor, error) {
	larger, smaller := a, b
	if len(b.axes) > len(a.axes) {
		larger, smaller = b, a
	}
	axes, shape := slices.Clone(larger.axes), slices.Clone(larger.shape)
	for i, axis := range smaller.axes {
		switch larger.Size(axis) {
		case 0:
			axes, shape = append(axes, axis), append(shape, smaller.shape[i])
		case smaller.shape[i]:
		default:
			return nil, fmt.Errorf("shapes %s and %s differ along %q", a.Describe(), b.Describe(), axis)
		}
	}
	if _, err := Check(axes, shape); err != nil {
		return nil, err
	}
	lengths, err := joined(a, b)
	if err != nil {
		return nil, err
	}
	out := larger.like(axes, shape)
	out.walk(a, b, func(r run) {
		to, x, y := out.data[r.at[0]:], a.data[r.at[1]:], b.data[r.at[2]:]
		for i := range r.n {
			to[i*r.step[0]] = f(x[i*r.step[1]], y[i*r.step[2]])
		}
	})
	return out.marked(lengths).cleared(), nil
}

// Add is t + u, matched as in Zip.
func (t *Tensor) Add(u *Tensor) (*Tensor, error) {
	return Zip(t, u, func(x, y float32) float32 { return x + y })
}

// Sub is t - u, matched as in Zip.
func (t *Tensor) Sub(u *Tensor) (*Tensor, error) {
	return Zip(t, u, func(x, y float32) float32 { return x - y })
}

// Mul is t * u, matched as in Zip.
func (t *Tensor) Mul(u *Tensor) (*Tensor, error) {
	return Zip(t, u, func(x, y float32) float32 { return x * y })
}

// Div is t / u, matched as in Zip.
func (t *Tensor) Div(u *Tensor) (*Tensor, error) {
	return Zip(t, u, func(x, y float32) float32 { return x / y })
}

// Reduction summarises many values by one. It is computed in float64.
type Reduction int

// The reductions. Norm is Euclidean.
const (
	Sum Reduction = iota
	Mean
	Norm
	Max
	Min
)

// Total reduces all of t.
func (t *Tensor) Total(how Reduction) float64 { return t.reduce(how, Scalar(0))[0] }

// Reduce reduces t along the axes named, and drops them.
func (t *Tensor) Reduce(how Reduction, axes ...string) (*Tensor, error) {
	rest := t
	for _, axis := range axes {
		i, err := rest.axis(axis)
		if err != nil {
			return nil, err
		}
		rest = rest.at(i, 0)
	}
	out := t.like(rest.axes, rest.shape)
	for i, v := range t.reduce(how, out) {
		out.data[i] = float32(v)
	}
	return out.marked(t.ragged).cleared(), nil
}

// reduce gives one result for each place in the memory of into.
func (t *Tensor) reduce(how Reduction, into *Tensor) []float64 {
	totals := slices.Repeat([]float64{[...]float64{Max: math.Inf(-1), Min: math.Inf(1)}[how]}, into.Len())
	counts := make([]int, len(totals))
	t.pieces(into, func(piece, into *Tensor, at int) {
		piece.gather(how, into, totals[at:])
		each := piece.Len() / into.Len()
		into.walk(into, into, func(r run) {
			for i := range r.n {
				counts[at+r.at[0]+i*r.step[0]] += each
			}
		})
	})
	for i, total := range totals {
		switch how {
		case Mean:
			totals[i] = total / float64(counts[i])
		case Norm:
			totals[i] = math.Sqrt(total)
		}
	}
	return totals
}

// gather folds t into totals, which are laid out as into is.
func (t *Tensor) gather(how Reduction, into *Tensor, totals []float64) {
	t.walk(into, into, func(r run) {
		from, to := t.data[r.at[0]:], totals[r.at[1]:]
		for i := range r.n {
			v, total := float64(from[i*r.step[0]]), &to[i*r.step[1]]
			switch how {
			case Sum, Mean:
				*total += v
			case Norm:
				*total += v * v
			case Max:
				*total = max(*total, v)
			case Min:
				*total = min(*total, v)
			}
		}
	})
}

// lines calls visit with a copy of each line of t along an axis, and the offset
// of the matching place in out.
func (t *Tensor) lines(axis string, out *Tensor, visit func(line []float32, at int)) error {
	if t.IsRagged() && axis == t.rows {
		return fmt.Errorf("the texts in %s differ in length, so they cannot be compared along %q; select a position first", t.Describe(), axis)
	}
	t.pieces(out, func(piece, into *Tensor, at int) {
		i := slices.Index(piece.axes, axis)
		line := make([]float32, piece.shape[i])
		piece.at(i, 0).walk(into, into, func(r run) {
			for k := range r.n {
				for j := range line {
					line[j] = piece.data[r.at[0]+k*r.step[0]+j*piece.strides[i]]
				}
				visit(line, at+r.at[1]+k*r.step[1])
			}
		})
	})
	return nil
}

// Argmax gives the index of the first maximum along an axis, and drops it.
func (t *Tensor) Argmax(axis string) (*Tensor, error) {
	i, err := t.axis(axis)
	if err != nil {
		return nil, err
	}
	out := t.like(without(t.axes, i), without(t.shape, i))
	err = t.lines(axis, out, func(line []float32, at int) {
		best := slices.Max(line)
		if out.data[at] = best; !math.IsNaN(float64(best)) {
			out.data[at] = float32(slices.Index(line, best))
		}
	})
	return out.marked(t.ragged), err
}

// Softmax turns logits into probabilities along an axis.
func (t *Tensor) Softmax(axis string) (*Tensor, error) {
	i, err := t.axis(axis)
	if err != nil {
		return nil, err
	}
	out := t.like(t.axes, t.shape)
	err = t.lines(axis, out, func(line []float32, at int) {
		Softmax(line, line)
		for j, p := range line {
			out.data[at+j*out.strides[i]] = p
		}
	})
	return out.marked(t.ragged), err
}

// Softmax writes the probabilities of logits to dst, which may be logits.
func Softmax(dst, logits []float32) {
	top, sum := slices.Max(logits), 0.0
	for j, v := range logits {
		e := math.Exp(float64(v - top))
		dst[j], sum = float32(e), sum+e
	}
	for j := range logits {
		dst[j] = float32(float64(dst[j]) / sum)
	}
}
