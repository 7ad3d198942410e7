package linalg

import (
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// PCA is the principal components of some vectors.
type PCA struct {
	// Mean and Directions have the vectors' axis, and Scores the others. All but Mean have Component.
	Mean, Directions, Scores *Tensor
	// Variance is that along each direction, and Explained its share of the whole.
	Variance, Explained *Tensor
}

// Principal finds the first k components of the vectors along an axis of x, or with k of 0 all.
func Principal(x *Tensor, axis string, k int) (p PCA) {
	shape := tensor.ShapeOf(x)
	samples, twin := shape.Without(axis), shape.Spare(axis)
	most := min(samples.Len(), x.Size(axis))
	if samples.Len() < 2 || k < 0 || k > most {
		tensor.Failf("%s has at most %d components along %s, needs two vectors or more, and was asked for %d", x.Describe(), most, axis, k)
	}
	p.Mean = tensor.Mean.Of(x, samples.Axes...)
	centred := tensor.Sub.Of(x, p.Mean).Settle()
	if samples.Len() >= x.Size(axis) || x.IsRagged() {
		p.Directions = leadingVectors(ops.Dot(centred, tensor.Do(tensor.Rename{From: axis, To: twin}, centred), samples.Axes...), k)
	} else {
		_, _, p.Directions = SVD(permute(tensor.Do(tensor.Merge{Axes: samples.Axes, Into: twin}, centred), twin, axis))
	}
	if k > 0 {
		p.Directions = tensor.Do(tensor.Slice{Axis: Component, To: k}, p.Directions)
	}
	p.Scores = ops.Dot(centred, p.Directions, axis)
	p.Variance = ops.Variance(p.Scores, samples.Axes, 1)
	share := tensor.Mul.Of(tensor.Norm.Of(p.Scores, samples.Axes...), inverse(tensor.Norm.Of(centred, shape.Axes...)))
	p.Explained = tensor.Mul.Of(share, share)
	return p
}

// leadingVectors gives at least the first k eigenvectors of a symmetric matrix. A gradient needs them all.
func leadingVectors(x *Tensor, k int) *Tensor {
	if k > 0 && !x.IsTracked() && !x.IsPlaceholder() {
		if factors := leadingEigen(x, k); factors != nil {
			return part(factors, 1, x.Shape()[0], x.Axes()[0], Component)
		}
	}
	_, vectors := Eigen(x)
	return vectors
}
