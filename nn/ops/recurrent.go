package ops

import "loupe/nn/tensor"

// gates cuts an axis into n equal parts.
func gates(x *Tensor, axis string, n int) []*Tensor {
	parts, width := make([]*Tensor, n), size(x, axis)/n
	for i := range parts {
		parts[i] = tensor.Do(tensor.Slice{Axis: axis, From: i * width, To: (i + 1) * width}, x)
	}
	return parts
}

// LSTM is one step of PyTorch's. fromInput and fromHidden are the dense layers' results for its four gates.
func LSTM(fromInput, fromHidden, cell *Tensor, axis string) (nextHidden, nextCell *Tensor) {
	g := gates(tensor.Add.Of(fromInput, fromHidden), axis, 4)
	input, forget, candidate, output := tensor.Sigmoid.Of(g[0]), tensor.Sigmoid.Of(g[1]), tensor.Tanh.Of(g[2]), tensor.Sigmoid.Of(g[3])
	cell = tensor.Add.Of(tensor.Mul.Of(forget, cell), tensor.Mul.Of(input, candidate))
	return tensor.Mul.Of(output, tensor.Tanh.Of(cell)), cell
}

// GRU is one step of PyTorch's, from the same for its three gates.
func GRU(fromInput, fromHidden, hidden *Tensor, axis string) *Tensor {
	x, h := gates(fromInput, axis, 3), gates(fromHidden, axis, 3)
	reset, update := tensor.Sigmoid.Of(tensor.Add.Of(x[0], h[0])), tensor.Sigmoid.Of(tensor.Add.Of(x[1], h[1]))
	candidate := tensor.Tanh.Of(tensor.Add.Of(x[2], tensor.Mul.Of(reset, h[2])))
	return tensor.Add.Of(candidate, tensor.Mul.Of(update, tensor.Sub.Of(hidden, candidate)))
}
