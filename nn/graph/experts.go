package graph

import (
	"cmp"
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Chosen marks the Top greatest of a Route's logits, and of equals the earlier.
func (n *Node) Chosen(logits []float32) []bool {
	order, chosen := make([]int, len(logits)), make([]bool, len(logits))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
	for _, i := range order[:n.Top] {
		chosen[i] = true
	}
	return chosen
}

// Routed lists the rows of weights that are not 0 for one of so many experts.
func Routed(weights []float32, experts, expert int) (rows []int) {
	for row := range len(weights) / experts {
		if weights[row*experts+expert] != 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

func byRows(x *tensor.Tensor) *tensor.Tensor {
	return tensor.Do(tensor.Permute{Axes: []string{Batch, "feature"}}, x.Detach())
}

func (n *Node) routed(logits *tensor.Tensor) *tensor.Tensor {
	mask := tensor.Full(tensor.ShapeOf(byRows(logits)), 0).Clone()
	for row, x := range slices.Collect(slices.Chunk(byRows(logits).Floats(), n.Shape.C)) {
		for i, chosen := range n.Chosen(x) {
			if chosen {
				mask.Floats()[row*n.Shape.C+i] = 1
			}
		}
	}
	weights := tensor.Mul.Of(tensor.Do(tensor.SoftmaxAlong{Axis: "feature"}, logits), mask)
	if n.Renormalised {
		return tensor.Div.Of(weights, tensor.Sum.Of(weights, "feature"))
	}
	return weights
}

func (n *Node) mixed(x, routed *tensor.Tensor, weights []*tensor.Tensor) *tensor.Tensor {
	sum, linear := tensor.Full(tensor.ShapeOf(x), 0), ops.Linear{Axis: "feature"}
	for expert, w := range slices.Collect(slices.Chunk(weights, 3)) {
		take := tensor.Take{Axis: Batch, Indices: Routed(byRows(routed).Floats(), len(weights)/3, expert)}
		if take.Indices == nil {
			continue
		}
		in, share := tensor.Do(take, x), tensor.Do(tensor.Select{Axis: "feature", Index: expert}, tensor.Do(take, routed))
		hidden := tensor.Mul.Of(activated(tensor.Do(linear, in, w[0]), n.Activation, n.Cap), tensor.Do(linear, in, w[1]))
		sum = tensor.Add.Of(sum, tensor.Unmove(take, tensor.Mul.Of(tensor.Do(linear, hidden, w[2]), share), x))
	}
	return sum
}
