package linalg

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Eigen gives the eigenvalues of a symmetric matrix, in descending order along Component, and
// its eigenvectors, along its first axis. Each has its largest entry positive.
func Eigen(x *Tensor) (values, vectors *Tensor) {
	n, _ := dimensions(x)
	factors := tensor.Do(eigen{}, x)
	if !x.IsPlaceholder() {
		square := ops.Label(x.Detach(), "a", "b")
		if tensor.Sub.Of(square, swapped(square)).Total(tensor.Norm) > 1e-4*square.Total(tensor.Norm) {
			tensor.Failf("the matrix is not symmetric, so its eigenvalues may be complex: take its SVD, or its symmetric part")
		}
	}
	return row(factors, 0, Component), part(factors, 1, n, x.Axes()[0], Component)
}

// eigen factors the symmetric part of a matrix.
type eigen struct{}

func init() { tensor.Register("eigen", tensor.On(eigen{}, "m 4, n 4")) }

func (eigen) Shape(in []*Tensor) tensor.Shape {
	tensor.Arity(in, 1, 1)
	m, n := dimensions(in[0])
	if m != n {
		tensor.Failf("eigenvectors need a square matrix, not the shape %s", in[0].Describe())
	}
	return stacked(1+n, n)
}

func (eigen) Reference(out *Tensor, in []*Tensor) {
	var negated, vectors mat.Dense // so that gonum's ascending order descends
	var e mat.EigenSym
	x, n := finite(in[0]), out.Size(Component)
	negated.Add(x, x.T())
	negated.Scale(-0.5, &negated)
	if !e.Factorize(mat.NewSymDense(n, negated.RawMatrix().Data), true) {
		tensor.Failf("the eigenvalues did not converge")
	}
	e.VectorsTo(&vectors)
	orient(&vectors)
	values := mat.NewDense(1, n, slices.Clone(e.RawValues()))
	values.Scale(-1, values)
	write(out, values, &vectors)
}

// Compute implements tensor.Fast.
func (eigen) Compute(out tensor.Shape, in []*Tensor) *Tensor {
	return leadingEigen(in[0], out.Size(Component))
}

// leadingEigen is the first k columns of the op's result, or nil if only the reference will do.
func leadingEigen(square *Tensor, k int) *Tensor {
	x, norm := normalised(square)
	if x.Rows == 0 {
		return nil
	}
	a := padded(x.Rows, x.Rows)
	a.CopyFrom(x.T())
	for i := range a.Rows {
		cpu.Kernels().Map(kernel.Blend, [4][]float32{a.Row(i), a.Row(i), x.Row(i)}, 0.5, 0.5)
	}
	values, vectors, ok := symmetricEigen(a, k)
	if !ok {
		return nil
	}
	orientRows(vectors)
	return stack(stacked(1+x.Rows, k), asRow(values, norm), vectors.T())
}

// symmetricEigen overwrites a padded matrix whose norm is about 1. It gives the k greatest values, and a row for each one's vector.
func symmetricEigen(a cpu.Matrix, k int) (values []float64, vectors cpu.Matrix, ok bool) {
	t, q := tridiagonalise(a)
	values, vectors, ok = t.eigen(k)
	if ok {
		q.undo(vectors)
	}
	return values, vectors, ok
}

func (eigen) Gradient(_ int, grad, out *Tensor, in []*Tensor) *Tensor {
	n := out.Size(Component)
	v, diagonal := part(out, 1, n, "m", "a"), tensor.Equal.Of(tensor.Range("a", n), tensor.Range("b", n))
	core := tensor.Mul.Of(ops.Dot(v, part(grad, 1, n, "m", "b"), "m"), gaps(row(out, 0, "a")))
	core = tensor.Add.Of(tensor.Mul.Of(tensor.Add.Of(core, swapped(core)), tensor.Scalar(0.5)), tensor.Mul.Of(diagonal, row(grad, 0, "a")))
	return ops.Label(ops.Einsum("m a, a b, n b -> m n", v, core, ops.Label(v, "n", "b")), in[0].Axes()...)
}
