package linalg

import (
	"gonum.org/v1/gonum/mat"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// SVD factors a matrix as the sum over Component of u s v. u has its first axis and v its second,
// both with orthonormal components, and s descends. Each component of v has its largest entry positive.
func SVD(x *Tensor) (u, s, v *Tensor) {
	m, n := dimensions(x)
	factors := tensor.Do(singular{}, x)
	return part(factors, 0, m, x.Axes()[0], Component), row(factors, m, Component), part(factors, m+1, n, x.Axes()[1], Component)
}

type singular struct{}

func init() {
	tensor.Register("svd", tensor.On(singular{}, "m 5, n 3"), tensor.On(singular{}, "m 2, n 4"))
}

func (singular) Shape(in []*Tensor) tensor.Shape {
	tensor.Arity(in, 1, 1)
	m, n := dimensions(in[0])
	return stacked(m+1+n, min(m, n))
}

func (singular) Reference(out *Tensor, in []*Tensor) {
	var svd mat.SVD
	var u, v mat.Dense
	if !svd.Factorize(finite(in[0]), mat.SVDThin) {
		tensor.Failf("the SVD did not converge")
	}
	svd.UTo(&u)
	svd.VTo(&v)
	orient(&v, &u)
	write(out, &u, mat.NewDense(1, out.Size(Component), svd.Values(nil)), &v)
}

func (singular) Gradient(_ int, grad, out *Tensor, in []*Tensor) *Tensor {
	m, n := dimensions(in[0])
	u, s, v := part(out, 0, m, "m", "a"), row(out, m, "a"), part(out, m+1, n, "n", "b")
	gu, gs, gv := part(grad, 0, m, "m", "b"), row(grad, m, "a"), part(grad, m+1, n, "n", "a")
	sb := ops.Label(s, "b")
	inU, inV := ops.Dot(u, gu, "m"), ops.Dot(gv, v, "n")
	turns := tensor.Add.Of(tensor.Mul.Of(tensor.Sub.Of(inU, swapped(inU)), sb), tensor.Mul.Of(tensor.Sub.Of(swapped(inV), inV), s))
	diagonal := tensor.Equal.Of(tensor.Range("a", s.Len()), tensor.Range("b", s.Len()))
	core := tensor.Add.Of(tensor.Mul.Of(turns, gaps(tensor.Mul.Of(s, s))), tensor.Mul.Of(diagonal, gs))
	// What turns u or v out of the span of its own components.
	outOfU := tensor.Mul.Of(tensor.Sub.Of(gu, ops.Dot(u, inU, "a")), inverse(sb))
	outOfV := tensor.Mul.Of(tensor.Sub.Of(gv, ops.Dot(v, inV, "b")), inverse(s))
	total := tensor.Add.Of(ops.Dot(tensor.Add.Of(ops.Dot(u, core, "a"), outOfU), v, "b"), ops.Dot(u, outOfV, "a"))
	return ops.Label(permute(total, "m", "n"), in[0].Axes()...)
}
