package tensor

import (
	"cmp"
	"slices"
)

// memoryOrder sorts axes from the slowest in t's memory to the fastest. Those
// that t lacks come first.
func (t *Tensor) memoryOrder(axes []string) []int {
	order, strides := make([]int, len(axes)), make([]int, len(axes))
	for k, axis := range axes {
		order[k], strides[k] = k, int(^uint(0)>>1)
		if i := slices.Index(t.axes, axis); i >= 0 {
			strides[k] = t.strides[i]
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(strides[b], strides[a]) })
	return order
}

// like makes zeros of a valid shape, laid out in memory as t is.
func (t *Tensor) like(axes []string, shape []int) *Tensor {
	out, stride := New(axes, shape), 1
	for _, i := range slices.Backward(t.memoryOrder(axes)) {
		out.strides[i] = stride
		stride *= shape[i]
	}
	return out
}

// run is n values of each of three tensors: where they start, and their stride.
type run struct {
	n        int
	at, step [3]int
}

// walk covers t in memory order, with the matching places of a and b, which
// repeat along any axis that they lack.
func (t *Tensor) walk(a, b *Tensor, visit func(run)) {
	var strides [3][]int
	for k, x := range []*Tensor{t, a, b} {
		_, strides[k] = x.Strided(t.axes...)
	}
	loops := []run{{n: 1}} // innermost first, with neighbours merged where memory allows
	for _, i := range slices.Backward(t.memoryOrder(t.axes)) {
		next, last := run{n: t.shape[i], step: [3]int{strides[0][i], strides[1][i], strides[2][i]}}, &loops[len(loops)-1]
		switch {
		case next.n == 1:
		case last.n == 1:
			*last = next
		case next.step == [3]int{last.n * last.step[0], last.n * last.step[1], last.n * last.step[2]}:
			last.n *= next.n
		default:
			loops = append(loops, next)
		}
	}
	var nest func(level int, r run)
	nest = func(level int, r run) {
		if level == 0 {
			visit(r)
			return
		}
		for range loops[level].n {
			nest(level-1, r)
			for k := range r.at {
				r.at[k] += loops[level].step[k]
			}
		}
	}
	nest(len(loops)-1, loops[0])
}

// fill copies src into t, which is not yet shared.
func (t *Tensor) fill(src *Tensor) {
	t.walk(src, src, func(r run) {
		to, from := t.data[r.at[0]:], src.data[r.at[1]:]
		if r.step[0] == 1 && r.step[1] == 1 {
			copy(to[:r.n], from)
			return
		}
		for i := range r.n {
			to[i*r.step[0]] = from[i*r.step[1]]
		}
	})
}
