package ops

import (
	"math"

	"loupe/nn/tensor"
)

// freedom is the number of values that a reduction takes, less a correction.
func freedom(x *Tensor, axes []string, correction int) *Tensor {
	return tensor.ReLU.Of(tensor.Sub.Of(tensor.Count(x, axes...), number(float64(correction))))
}

// Variance divides the squared deviations along some axes by their number less correction.
func Variance(x *Tensor, axes []string, correction int) *Tensor {
	deviations := centred(x, axes)
	return tensor.Div.Of(tensor.Sum.Of(tensor.Mul.Of(deviations, deviations), axes...), freedom(x, axes, correction))
}

// Deviation is the root of Variance. Where it is 0, so is its gradient.
func Deviation(x *Tensor, axes []string, correction int) *Tensor {
	return tensor.Div.Of(tensor.Norm.Of(centred(x, axes), axes...), tensor.Sqrt.Of(freedom(x, axes, correction)))
}

// Quantile interpolates between the sorted values along some axes, at shares from 0 to 1.
// The result has the axes of shares in their place. It is NaN if a value is.
func Quantile(x *Tensor, axes []string, shares *Tensor) *Tensor {
	line := tensor.ShapeOf(x).Spare("sorted")
	if x.IsRagged() && len(axes) == 1 {
		line = axes[0]
	} else if x.IsRagged() {
		tensor.Failf("the texts in %s differ in length: take quantiles along one axis at a time", x.Describe())
	} else {
		x = merge(x, line, axes...)
	}
	sorted, _ := Argsort{Axis: line}.Sort(x)
	at := tensor.Mul.Of(shares, freedom(x, []string{line}, 1))
	below, above := tensor.Do(tensor.Gather{Axis: line}, sorted, Floor.Of(at)), tensor.Do(tensor.Gather{Axis: line}, sorted, Ceil.Of(at))
	between := tensor.Add.Of(below, tensor.Mul.Of(tensor.Sub.Of(above, below), tensor.Sub.Of(at, Floor.Of(at))))
	last := tensor.Do(tensor.Select{Axis: line, Index: -1}, sorted)
	return tensor.Where.Of(tensor.Equal.Of(last, last), tensor.Where.Of(tensor.Equal.Of(below, above), below, between), last)
}

// LogSumExp is the logarithm of the sum of exponentials along some axes, without overflow.
func LogSumExp(x *Tensor, axes ...string) *Tensor {
	top := tensor.Max.Of(x, axes...).Detach()
	top = tensor.Where.Of(tensor.Less.Of(tensor.Abs.Of(top), number(math.Inf(1))), top, number(0))
	return tensor.Add.Of(tensor.Log.Of(tensor.Sum.Of(tensor.Exp.Of(tensor.Sub.Of(x, top)), axes...)), top)
}

// Cosine is that of the angle between the vectors along some axes. It is 0 if either is.
func Cosine(a, b *Tensor, axes ...string) *Tensor {
	length := func(x *Tensor) *Tensor {
		norm := tensor.Norm.Of(x, axes...)
		return tensor.Where.Of(norm, norm, number(1))
	}
	return Clamp(tensor.Div.Of(tensor.Div.Of(Dot(a, b, axes...), length(a)), length(b)), number(-1), number(1))
}

// Clamp keeps x from low to high. A value at a bound passes its gradient.
func Clamp(x, low, high *Tensor) *Tensor {
	clamped := tensor.Where.Of(tensor.Less.Of(x, low), low, tensor.Where.Of(tensor.Greater.Of(x, high), high, x))
	return permute(clamped, tensor.ShapeOf(x).Union(tensor.ShapeOf(clamped)).Axes...)
}

// OneHot adds an axis of n values, which are 1 at each index and 0 elsewhere.
func OneHot(indices *Tensor, axis string, n int) *Tensor {
	if indices.Size(axis) > 0 {
		tensor.Failf("%s already has the axis %s", indices.Describe(), axis)
	}
	checked := tensor.Do(tensor.Gather{Axis: axis}, tensor.Range(axis, n), indices)
	return tensor.Equal.Of(checked, tensor.Range(axis, n))
}
