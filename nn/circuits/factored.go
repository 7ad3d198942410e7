package circuits

import (
	"loupe/nn"
	"loupe/nn/linalg"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Factored is a matrix of low rank, kept as Left, of row and inner, times Right, of inner and column.
type Factored struct{ Left, Right *Tensor }

// reading is a layer's matrix for "q", "k" or "v", with one for each query head and its norm folded in.
func reading(m *nn.Model, layer int, letter string) *Tensor {
	tensor.Must(0, tensor.CheckIndex("layer", layer, m.Transformer().Layers))
	return byQueryHead(m, m.Transformer().Reader(layer, letter).Matrix)
}

// byQueryHead repeats what a group of heads shares for each of them.
func byQueryHead(m *nn.Model, x *Tensor) *Tensor {
	groups := make([]int, m.Transformer().Heads)
	for head := range groups {
		groups[head] = head * x.Size("head") / len(groups)
	}
	return tensor.Must(x.Take("head", groups))
}

// QK is the circuit of each head of a layer from a query's residual vector, as a row, to a key's. It leaves
// out the biases, the scale of the scores, and any rotation or norm of the queries and keys.
func QK(m *nn.Model, layer int) Factored {
	return Factored{rename(reading(m, layer, "q"), "feature", "row"), rename(reading(m, layer, "k"), "feature", "column")}
}

// OV is the circuit from the vector that each head attends to, as a row, to what it writes.
func OV(m *nn.Model, layer int) Factored {
	left := rename(reading(m, layer, "v"), "feature", "row")
	return Factored{left, rename(centred(m, m.Transformer().Writer(layer).Matrix), "feature", "column")}
}

// Head picks one head's.
func (f Factored) Head(head int) Factored {
	tensor.Must(0, tensor.CheckIndex("head", head, f.Left.Size("head")))
	return Factored{tensor.Must(tensor.Must(f.Left.Select("head", head)).Permute("row", "inner")), tensor.Must(tensor.Must(f.Right.Select("head", head)).Permute("inner", "column"))}
}

// Transposed swaps its rows and columns.
func (f Factored) Transposed() Factored {
	return Factored{rename(f.Right, "column", "row"), rename(f.Left, "row", "column")}
}

// Dense multiplies it out.
func (f Factored) Dense() *Tensor { return ops.Dot(f.Left, f.Right, "inner") }

// gram is x times itself over an axis, with the axes inner and twin.
func gram(x *Tensor, axis string) *Tensor { return ops.Dot(x, rename(x, "inner", "twin"), axis) }

// Norm is the Frobenius norm.
func (f Factored) Norm() *Tensor {
	return tensor.Sqrt.Of(ops.Dot(gram(f.Left, "row"), gram(f.Right, "column"), "inner", "twin"))
}

// Times is the product f g.
func (f Factored) Times(g Factored) Factored {
	middle := ops.Dot(rename(f.Right, "column", "row"), rename(g.Left, "inner", "twin"), "row")
	return Factored{f.Left, ops.Dot(middle, rename(g.Right, "inner", "twin"), "twin")}
}

// SVD factors one head's as the sum over component of u s v, without multiplying it out.
func (f Factored) SVD() (u, s, v *Tensor) {
	basis, sizes, turn := linalg.SVD(tensor.Must(f.Left.Permute("row", "inner")))
	rest := rename(ops.Dot(tensor.Mul.Of(turn, sizes), f.Right, "inner"), linalg.Component, "inner")
	u, s, v = linalg.SVD(tensor.Must(rest.Permute("inner", "column")))
	return ops.Dot(rename(basis, linalg.Component, "inner"), u, "inner"), s, v
}

// Composition scores how much each head reads what one writes, through its "q", "k" or "v": the norm of the
// product of their circuits, over the product of their norms. It has the axes layer and head, and is 0 up to that one's layer.
func Composition(m *nn.Model, layer, head int, letter string) *Tensor {
	t, first := m.Transformer(), OV(m, layer).Head(head)
	scores := make([]*Tensor, t.Layers)
	for later := range scores {
		if later <= layer {
			scores[later] = tensor.New([]string{"head"}, []int{t.Heads})
			continue
		}
		var second Factored
		switch letter {
		case "q":
			second = QK(m, later)
		case "k":
			second = QK(m, later).Transposed()
		default:
			second = OV(m, later)
		}
		scores[later] = tensor.Div.Of(first.Times(second).Norm(), tensor.Mul.Of(first.Norm(), second.Norm()))
	}
	return stack("layer", scores)
}
