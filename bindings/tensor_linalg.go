package bindings

import (
	"encoding/json"
	"slices"

	"loupe/nn/linalg"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

const aSmallMatrix = "local m = nn.tensor({ { 1, 2 }, { 3, 4 }, { 5, 7 } }, { \"batch\", \"feature\" })\n"

var (
	aPlainSetting = either("a string, a number or a boolean", aString, aNumber, aFlag)
	aSetting      = either(aPlainSetting.name+", or a list of them", aPlainSetting, listOf[any]("", aPlainSetting))
)

// tensorsGiven lists those of some optional arguments that were given.
func (c *call) tensorsGiven(names ...string) []*tensor.Tensor {
	return each(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.given(name) }), c.tensorArgument)
}

func tensorProducts() []function {
	factors := []param{{"a", anyOperand, required, "the first term's tensor"}}
	for _, name := range []string{"b", "c", "d", "e", "f"} {
		factors = append(factors, param{name, anyOperand, nil, "the next's"})
	}
	pair := []param{{"a", anyTensor, required, "a tensor"}, {"b", anyTensor, required, "another, matched by axis name"}}
	return []function{
		{
			name: "nn.einsum",
			args: append([]param{{"formula", aString, required, "each tensor's axes, with spaces between names and commas between tensors; then -> and the axes to keep"}}, factors...),
			doc: `Multiplies tensors, and sums over the axes that are not kept.

A term that lists a tensor's own axes may do so in any order. Any other term names them anew, in the order that they have. Of three tensors or more, the cheapest pair goes first.`,
			returns: tensorOrNumberDoc,
			example: aSmallMatrix + `print(nn.einsum("batch feature, other feature -> batch other", m, m))`,
			run: func(c *call) any {
				return tensorOrNumber(ops.Einsum(c.text("formula"), c.tensorsGiven(names(factors)...)...))
			},
		},
		{
			name:    "nn.dot",
			args:    append(slices.Clip(pair), param{"axes", someAxes, nil, "those to sum over; by default all that both have"}),
			doc:     "Multiplies two tensors and sums over axes: an inner or a matrix product.",
			returns: tensorOrNumberDoc,
			example: aSmallMatrix + `print(nn.dot(m, nn.tensor{ 1, -1 }))`,
			run: func(c *call) any {
				return tensorOrNumber(ops.Dot(c.tensorArgument("a"), c.tensorArgument("b"), c.sharedAxes()...))
			},
		},
		{
			name:    "nn.cosine",
			args:    append(slices.Clip(pair), param{"axes", someAxes, nil, "those that the vectors lie along; by default all that both have"}),
			doc:     "Gives the cosines between vectors. For every pair, give the two tensors' other axes different names. That with a zero vector is 0.",
			returns: tensorOrNumberDoc,
			example: aSmallMatrix + `print(nn.cosine(m, m:rename("batch", "other")))`,
			run: func(c *call) any {
				return tensorOrNumber(ops.Cosine(c.tensorArgument("a"), c.tensorArgument("b"), c.sharedAxes()...))
			},
		},
		{
			name: "nn.where",
			args: []param{{"mask", anyOperand, required, "such as tensor:gt gives"}, {"yes", anyOperand, required, "the values where it is not 0"},
				{"no", anyOperand, required, "and those where it is"}},
			doc:     "Chooses between two tensors, value by value.",
			returns: "a tensor",
			example: aSmallTensor + `print(nn.where(t:gt(0), t, 0))`,
			run:     func(c *call) any { return tensorOrNumber(tensor.Where.Of(c.tensorsGiven("mask", "yes", "no")...)) },
		},
		{
			name: "nn.op",
			args: []param{{"name", aString, required, "as a saved network has it"}, {"inputs", oneOrMore[*tensor.Tensor](anyOperand), required, "in the op's order"},
				{"settings", mapOf[any]("a table of name = value", aSetting), nil, "the fields of its type, which go doc loupe/nn/ops describes"}},
			doc:     "Applies any op of the engine's table, including one that has no method of its own.",
			returns: tensorOrNumberDoc,
			example: aSmallMatrix + `print(nn.op("cumsum", m, { axis = "batch", reverse = true }))`,
			run: func(c *call) any {
				settings := tensor.Must(json.Marshal(byName(get[[]named[any]](c, "settings"))))
				return tensorOrNumber(tensor.Do(tensor.Must(tensor.Parse(c.text("name"), settings)), get[[]*tensor.Tensor](c, "inputs")...))
			},
		},
		{
			name: "nn.lstsq",
			args: []param{{"a", anyTensor, required, "a matrix"}, {"b", anyTensor, required, "the targets"},
				{"axis", aString, nil, "of the equations, which both have; by default the first of a"}},
			doc:     "Solves a x = b by least squares. Of equally good solutions, it gives the shortest.",
			returns: "x, with the other axis of a and then those of b",
			example: aSmallMatrix + `print(nn.lstsq(m, nn.tensor({ 3, 7, 12 }, "batch")))`,
			run: func(c *call) any {
				a, axis := c.tensorArgument("a"), c.text("axis")
				if !c.given("axis") && len(a.Axes()) > 0 {
					axis = a.Axes()[0]
				}
				return linalg.LeastSquares(a, c.tensorArgument("b"), axis)
			},
		},
	}
}

// sharedAxes reads the argument axes, whose default is those that a and b both have.
func (c *call) sharedAxes() []string {
	if c.given("axes") {
		return c.texts("axes")
	}
	a, b := tensor.ShapeOf(c.tensorArgument("a")), tensor.ShapeOf(c.tensorArgument("b"))
	shared := a.Others(a.Others(b.Axes...)...)
	if len(shared) == 0 {
		c.fail("%s and %s have no axis in common: rename one", a, b)
	}
	return shared
}

func tensorFactorisations() []function {
	return []function{
		{
			name:    "tensor:svd",
			doc:     "Factors a matrix as the sum of u * s * v over a new axis, component. Each component of v has its largest entry positive.",
			returns: "u, with its first axis; the singular values s, in descending order; and v, with its second axis",
			example: aSmallMatrix + "local u, s, v = m:svd()\nprint(s, (u * s * v):sum(\"component\"))",
			run: func(c *call) any {
				u, s, v := linalg.SVD(c.tensor())
				return several{u, s, v}
			},
		},
		{
			name:    "tensor:eigh",
			doc:     "Finds the eigenvalues and eigenvectors of a symmetric matrix. Each vector has its largest entry positive.",
			returns: "the values, descending along the axis component; and the vectors, along its first axis",
			example: `print(nn.tensor({ { 2, 1 }, { 1, 2 } }, { "i", "j" }):eigh())`,
			run: func(c *call) any {
				values, vectors := linalg.Eigen(c.tensor())
				return several{values, vectors}
			},
		},
		{
			name:    "tensor:qr",
			doc:     "Factors a matrix as the sum of q * r over a new axis, component. The diagonal of r is not negative, so q varies smoothly and can be trained as a rotation.",
			returns: "q, with its first axis and orthonormal components; and the upper triangle r, with its second",
			example: aSmallMatrix + "print(m:qr())",
			run: func(c *call) any {
				q, r := linalg.QR(c.tensor())
				return several{q, r}
			},
		},
		{
			name:    "tensor:pca",
			args:    []param{{"k", aCount, nil, "how many components; by default all"}, {"axis", aString, nil, "that the vectors lie along; by default the last"}},
			doc:     "Finds the principal components of some vectors. Every other axis counts them.",
			returns: "{ mean, directions, scores, variance, explained }: tensors, all but the first with the axis component",
			example: aSmallMatrix + "local p = m:pca(1)\nprint(p.directions, p.explained)",
			run: func(c *call) any {
				p := linalg.Principal(c.tensor(), c.axis(), c.int("k"))
				return record{{"mean", p.Mean}, {"directions", p.Directions}, {"scores", p.Scores}, {"variance", p.Variance}, {"explained", p.Explained}}
			},
		},
	}
}
