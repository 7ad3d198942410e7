package linalg

import (
	"gonum.org/v1/gonum/mat"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// LeastSquares finds the x for which a x is nearest to b along the axis rows, and of those the
// shortest. a is a matrix. x has its other axis, and then those of b.
func LeastSquares(a, b *Tensor, rows string) *Tensor {
	dimensions(a)
	unknowns, targets := tensor.ShapeOf(a).Without(rows).Axes[0], tensor.ShapeOf(b).Without(rows)
	if targets.Size(unknowns) > 0 {
		tensor.Failf("both %s and %s have the axis %s: rename one", a.Describe(), b.Describe(), unknowns)
	}
	joint := tensor.ShapeOf(a).Union(targets).Spare("targets")
	x := tensor.Do(leastSquares{}, permute(a, rows, unknowns), permute(tensor.Do(tensor.Merge{Axes: targets.Axes, Into: joint}, b), rows, joint))
	return tensor.Do(tensor.Split{Axis: joint, Into: targets}, ops.Label(x, unknowns, joint))
}

type leastSquares struct{}

func init() {
	tensor.Register("least_squares", tensor.On(leastSquares{}, "m 6, n 3", "m 6, k 2"), tensor.On(leastSquares{}, "m 2, n 4", "m 2, k 1"))
}

func (leastSquares) Shape(in []*Tensor) tensor.Shape {
	tensor.Arity(in, 2, 2)
	m, n := dimensions(in[0])
	rows, k := dimensions(in[1])
	if rows != m {
		tensor.Failf("shapes %s and %s differ along %q", in[0].Describe(), in[1].Describe(), in[0].Axes()[0])
	}
	return tensor.Shape{Axes: []string{"n", "k"}, Sizes: []int{n, k}}
}

// rankTolerance is the share of the largest singular value below which float32's rounding alone could have made one.
const rankTolerance = 1e-6

func (leastSquares) Reference(out *Tensor, in []*Tensor) {
	var svd mat.SVD
	var x mat.Dense
	if !svd.Factorize(finite(in[0]), mat.SVDThin) {
		tensor.Failf("the SVD did not converge")
	}
	if rank := svd.Rank(rankTolerance); rank > 0 {
		svd.SolveTo(&x, finite(in[1]), rank)
		write(out, &x)
	}
}

// Compute implements tensor.Fast.
func (leastSquares) Compute(_ tensor.Shape, in []*Tensor) *Tensor {
	if m, n := dimensions(in[0]); min(m, n) < leastFast {
		return nil
	}
	a, b := ops.Label(in[0].Detach(), "m", "n"), ops.Label(in[1].Detach(), "m", "k")
	checkFinite(b)
	u, s, v := SVD(a)
	gains := tensor.Mul.Of(inverse(s), tensor.Greater.Of(s, tensor.Scalar(rankTolerance*s.Floats()[0])))
	solved := func(b *Tensor) *Tensor { return ops.Dot(v, tensor.Mul.Of(ops.Dot(u, b, "m"), gains), Component) }
	x := solved(b)
	refined := tensor.Add.Of(x, solved(tensor.Sub.Of(b, ops.Dot(a, x, "n"))))
	return permute(refined, "n", "k")
}

func (leastSquares) Gradient(i int, grad, x *Tensor, in []*Tensor) *Tensor {
	a, b := ops.Label(in[0], "m", "n"), ops.Label(in[1], "m", "k")
	ofB := LeastSquares(a, grad, "n")
	if i == 1 {
		return ops.Label(ofB, in[1].Axes()...)
	}
	residual, unseen := tensor.Sub.Of(b, ops.Dot(a, x, "n")), tensor.Sub.Of(grad, ops.Dot(a, ofB, "m"))
	total := tensor.Sub.Of(ops.Dot(residual, LeastSquares(a, ofB, "m"), "k"), ops.Dot(ofB, x, "k"))
	total = tensor.Add.Of(total, ops.Dot(LeastSquares(a, x, "n"), unseen, "k"))
	return ops.Label(permute(total, "m", "n"), in[0].Axes()...)
}
