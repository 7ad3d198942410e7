package nn

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/internal/seeded"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// Mean sets the selected activations to their mean over some reference
// activations: over their batch, and in texts also over positions. A text's first token,
// whose activations are many times the others', is left out of that, and gets the mean of the first tokens.
func Mean(reference *Tensor, where Where) (*Edit, error) {
	over := slices.DeleteFunc([]string{"batch", "row", "position"}, func(axis string) bool { return reference.Size(axis) == 0 })
	if len(over) == 0 {
		return nil, fmt.Errorf("a mean is over the axis batch, which the shape %s lacks", reference.Describe())
	}
	mean, err := reference.Reduce(tensor.Mean, over...)
	if err != nil {
		return nil, err
	}
	e := Patch(mean, where)
	if positions := reference.Size("position"); positions > 1 {
		later := tensor.Greater.Of(tensor.Range("position", positions), tensor.Scalar(0))
		for i, mask := range []*Tensor{tensor.Sub.Of(tensor.Scalar(1), later), later} {
			mask = must(mask.Spread(reference.Detach()))
			part := Patch(tensor.Div.Of(tensor.Sum.Of(tensor.Mul.Of(reference, mask), over...), tensor.Sum.Of(mask, over...)), where)
			part.onlyFirst, part.onlyLater = i == 0, i == 1
			e.first, e.later = cmp.Or(e.first, part), part
		}
	}
	return e, nil
}

// Resample sets the selected activations of n examples to those of examples
// drawn from reference. If n is 0 or the reference's size, none gets its own, so
// the reference may be the batch being run, and each text gets one as long.
func Resample(reference *Tensor, n int, seed uint64, where Where) (*Edit, error) {
	size := reference.Size("batch")
	if size < 2 {
		return nil, fmt.Errorf("resampling needs at least two examples along the axis batch, not the shape %s", reference.Describe())
	}
	if err := tensor.Fits(float64(n) * float64(reference.Len()/size)); err != nil {
		return nil, fmt.Errorf("drawing %d examples %w", n, err)
	}
	order := seeded.Rand(seed, 0x7265).Perm(size)
	donors := slices.Repeat(order, 1+n/size)[:n]
	if n == 0 || n == size {
		if donors = neighbours(reference, order); slices.Contains(donors, -1) {
			return nil, errors.New("resampling swaps texts of equal length, but one has a length of its own")
		}
	}
	drawn, err := reference.Take("batch", donors)
	if err != nil {
		return nil, err
	}
	return Patch(drawn, where), nil
}

// neighbours gives each example the next in order that is as long, or -1 if it is alone.
func neighbours(t *Tensor, order []int) []int {
	rings, next := map[int][]int{}, slices.Repeat([]int{-1}, len(order))
	for _, i := range order {
		length := 0
		for _, axis := range tensor.TextAxes {
			if lengths := t.Lengths(axis); lengths != nil {
				length = lengths[i]
			}
		}
		rings[length] = append(rings[length], i)
	}
	for _, ring := range rings {
		for k := 0; k < len(ring) && len(ring) > 1; k++ {
			next[ring[k]] = ring[(k+1)%len(ring)]
		}
	}
	return next
}

// Noise has the shape of like, and standard normal values.
func Noise(like *Tensor, seed uint64) *Tensor {
	const block = 1 << 16 // values with a stream of their own
	values := tensor.AllocDirty(like.Len())
	parallel.For(ceil.Div(len(values), block), func(b int) {
		seeded.Normals(values[b*block:min(len(values), (b+1)*block)], seeded.Source(seed, 0x6e6f+uint64(b)*0x9e3779b97f4a7c15))
	})
	return must(must(tensor.From(values, like.Axes(), like.Shape())).Like(like))
}

// Span is the projection that removes from a vector its part along any of the
// rows of directions, which need not be independent.
func Span(directions Matrix) (Projection, error) {
	var basis [][]float64
	for i := range directions.Rows {
		v := make([]float64, directions.Cols)
		for j := range v {
			v[j] = float64(directions.At(i, j))
		}
		length := floats.Norm(v, 2)
		if math.IsNaN(length) || math.IsInf(length, 0) {
			return Projection{}, errors.New("a direction holds NaN or infinity")
		}
		for range 2 { // one pass of Gram-Schmidt leaves near-parallel rows skewed
			for _, b := range basis {
				floats.AddScaled(v, -floats.Dot(v, b), b)
			}
		}
		if left := floats.Norm(v, 2); left > 1e-5*length {
			floats.Scale(1/left, v)
			basis = append(basis, v)
		}
	}
	if len(basis) == 0 {
		return Projection{}, errors.New("every direction is 0, so there is nothing to project out")
	}
	rows := NewMatrix(len(basis), directions.Cols)
	for i, v := range slices.Concat(basis...) {
		rows.Data[i] = float32(v)
	}
	return Projection{In: rows, Out: rows}, nil
}

// Idle reports whether e can change nothing: it selects nothing, adds 0 or multiplies by 1.
func (e *Edit) Idle() bool {
	for _, indices := range e.where {
		if len(indices) == 0 {
			return true
		}
	}
	neutral, has := map[graph.EditKind]float64{graph.Shift: 0, graph.Scale: 1}[e.base.Kind]
	return has && e.lowered().Tracked == nil && e.value.Total(tensor.Min) == neutral && e.value.Total(tensor.Max) == neutral
}
