package linalg

import (
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// QR factors a matrix as the sum over Component of q r. q has its first axis, and orthonormal
// components. r has its second, and is upper triangular with no negative value on its diagonal.
func QR(x *Tensor) (q, r *Tensor) {
	m, n := dimensions(x)
	rows, cols := x.Axes()[0], x.Axes()[1]
	if m < n { // the first columns decide q
		q, _ = QR(tensor.Do(tensor.Slice{Axis: cols, To: m}, x))
		upper := tensor.AtMost.Of(tensor.Range(Component, m), tensor.Range(cols, n))
		return q, tensor.Where.Of(upper, ops.Dot(q, x, rows), tensor.Scalar(0))
	}
	factors := tensor.Do(orthogonal{}, x)
	return part(factors, 0, m, rows, Component), permute(part(factors, m, n, cols, Component), Component, cols)
}

// orthogonal gives q above the transpose of r, for a matrix that is no wider than tall.
type orthogonal struct{}

func init() {
	tensor.Register("qr", tensor.On(orthogonal{}, "m 5, n 3"), tensor.On(orthogonal{}, "m 3, n 3"))
}

func (orthogonal) Shape(in []*Tensor) tensor.Shape {
	tensor.Arity(in, 1, 1)
	m, n := dimensions(in[0])
	if m < n {
		tensor.Failf("%s is wider than it is tall", in[0].Describe())
	}
	return stacked(m+n, n)
}

// Reference calls LAPACK itself, as mat.QR makes all m columns of q.
func (orthogonal) Reference(out *Tensor, in []*Tensor) {
	q, n := finite(in[0]), out.Size(Component)
	r, tau, work := mat.NewTriDense(n, mat.Upper, nil), make([]float64, n), make([]float64, 64*n)
	lapack64.Geqrf(q.RawMatrix(), tau, work, len(work))
	r.Copy(q)
	lapack64.Orgqr(q.RawMatrix(), tau, work, len(work))
	lower := mat.DenseCopyOf(r.T())
	for j := range n {
		if r.At(j, j) < 0 {
			for _, m := range []*mat.Dense{q, lower} {
				column := m.ColView(j).(*mat.VecDense)
				column.ScaleVec(-1, column)
			}
		}
	}
	write(out, q, lower)
}

func (orthogonal) Gradient(_ int, grad, out *Tensor, in []*Tensor) *Tensor {
	m, n := dimensions(in[0])
	q, gq := part(out, 0, m, "m", "a"), part(grad, 0, m, "m", "b")
	inner := tensor.Sub.Of(ops.Dot(part(out, m, n, "n", "b"), part(grad, m, n, "n", "a"), "n"), ops.Dot(q, gq, "m"))
	mirrored := tensor.Where.Of(tensor.AtLeast.Of(tensor.Range("b", n), tensor.Range("a", n)), inner, swapped(inner))
	solved := LeastSquares(permute(part(out, m, n, "n", "b"), "b", "n"), tensor.Add.Of(gq, ops.Dot(q, mirrored, "a")), "b")
	return ops.Label(permute(solved, "m", "n"), in[0].Axes()...)
}
