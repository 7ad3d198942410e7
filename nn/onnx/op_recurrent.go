package onnx

import (
	"fmt"
	"slices"

	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// cell is a kind of recurrence.
type cell struct {
	// gates lists ONNX's in PyTorch's order.
	gates  []int
	states []string
	// step gives the next state. fromHidden applies the recurrent layer.
	step func(fromInput *tensor.Tensor, fromHidden func(*tensor.Tensor) *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor
}

func init() {
	operators["LSTM"] = func(c *call) []*value {
		c.activations("Sigmoid", "Tanh", "Tanh")
		if c.has(7) || c.flag("input_forget", false) {
			tensor.Failf("%w: peepholes, or coupled gates", errSetting)
		}
		return c.recur(cell{[]int{0, 2, 3, 1}, []string{"hidden", "cell"}, lstmStep})
	}
	operators["GRU"] = func(c *call) []*value {
		c.activations("Sigmoid", "Tanh")
		if c.flag("linear_before_reset", false) {
			return c.recur(cell{[]int{1, 0, 2}, []string{"hidden"}, gruStep})
		}
		return c.recur(cell{[]int{1, 0, 2}, []string{"hidden"}, resetFirstStep})
	}
	operators["RNN"] = func(c *call) []*value {
		name := c.choice("activations", "Tanh", "Relu")
		c.activations(name)
		activate := map[string]tensor.Function{"Tanh": tensor.Tanh, "Relu": tensor.ReLU}[name]
		return c.recur(cell{[]int{0}, []string{"hidden"}, func(x *tensor.Tensor, loop func(*tensor.Tensor) *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{activate.Of(add(x, loop(state[0])))}
		}})
	}
}

// activations refuses any but these, in each direction.
func (c *call) activations(names ...string) {
	for i, name := range c.attribute("activations").texts {
		if name != names[i%len(names)] {
			tensor.Failf("%w: the activation %.40q", errSetting, name)
		}
	}
}

func lstmStep(x *tensor.Tensor, loop func(*tensor.Tensor) *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
	hidden, cell := ops.LSTM(x, loop(state[0]), state[1], "feature")
	return []*tensor.Tensor{hidden, cell}
}

func gruStep(x *tensor.Tensor, loop func(*tensor.Tensor) *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
	return []*tensor.Tensor{ops.GRU(x, loop(state[0]), state[0], "feature")}
}

// resetFirstStep is that of the GRU whose reset gate acts before the recurrent layer, and not after it as PyTorch's does.
func resetFirstStep(x *tensor.Tensor, loop func(*tensor.Tensor) *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
	hidden := state[0]
	gate := func(i int, fromHidden *tensor.Tensor) *tensor.Tensor {
		return ops.Slice(add(x, fromHidden), "feature", i*hidden.Size("feature"), (i+1)*hidden.Size("feature"), 1)
	}
	plain := loop(hidden)
	candidate := tensor.Tanh.Of(gate(2, loop(mul(tensor.Sigmoid.Of(gate(0, plain)), hidden))))
	return []*tensor.Tensor{add(candidate, mul(tensor.Sigmoid.Of(gate(1, plain)), sub(hidden, candidate)))}
}

// recur unrolls a recurrence. It gives every step's hidden state, and then each state's last value.
func (c *call) recur(k cell) []*value {
	c.ignore("hidden_size")
	x, batchFirst := c.input(0), c.flag("layout", false)
	sameLength("axes", x.sizes, 3)
	starts := make([]*value, len(k.states))
	for i := range starts {
		if c.has(5 + i) {
			starts[i] = c.input(5 + i)
			sameLength("axes", starts[i].sizes, 3)
		}
		if batchFirst && starts[i] != nil {
			starts[i] = starts[i].transposed(1, 0, 2)
		}
	}
	if batchFirst {
		x = x.transposed(1, 0, 2)
	}
	if slices.ContainsFunc(c.integers(4, ""), func(length int) bool { return length != x.sizes[0] }) {
		tensor.Failf("%w: sequences of mixed length", errSetting)
	}
	x = x.along(2).named("position", "example", "feature")
	directions := map[string][]bool{"forward": {false}, "reverse": {true}, "bidirectional": {false, true}}[c.choice("direction", "forward", "reverse", "bidirectional")]
	parts := make([][]*value, 1+len(starts))
	for d, backwards := range directions {
		for i, v := range c.direction(k, x, starts, d, backwards) {
			parts[i] = append(parts[i], v)
		}
	}
	results := make([]*value, len(parts))
	for i, both := range parts {
		results[i] = c.joined(both[0].rank()-3, both...)
		if batchFirst {
			results[i] = results[i].transposed([][]int{{2, 0, 1, 3}, {1, 0, 2}}[min(i, 1)]...)
		}
	}
	return results
}

// gateWeights gives one direction's layers for the input and for the hidden state, as PyTorch orders and names them.
func (c *call) gateWeights(k cell, d, size int) (layers [2][]*tensor.Tensor) {
	rows := len(k.gates) * size
	inOrder := func(v *value, role string) *tensor.Tensor {
		sizes := v.sizes
		v = v.reshaped(len(k.gates), size, product(sizes[1:])).taken(0, k.gates)
		return c.parameter(v, role+[]string{"", "_reverse"}[d], nil, sizes...)
	}
	for i, part := range []string{"ih", "hh"} {
		layers[i] = append(layers[i], inOrder(c.ranked(1+i, 3).at(0, d), "weight_"+part))
		if c.has(3) {
			layers[i] = append(layers[i], inOrder(c.input(3).reshaped(c.in[1].sizes[0], 2, rows).at(0, d).at(0, i), "bias_"+part))
		}
	}
	return layers
}

func (c *call) direction(k cell, x *value, starts []*value, d int, backwards bool) []*value {
	steps, size := x.sizes[0], c.ranked(2, 3).sizes[2]
	c.spend(16 * steps)
	layers := c.gateWeights(k, d, size)
	fromInputs, state := c.dense(x, layers[0]...), make([]*tensor.Tensor, len(starts))
	c.multiplications(float64(steps*x.sizes[1])*float64(layers[1][0].Len()), x)
	for i, start := range starts {
		// A batch of zeros suits one example too.
		if start == nil || !start.varies() && !slices.ContainsFunc(start.floats(), func(v float32) bool { return v != 0 }) {
			start = filled(x.kind, 0, x.sizes[1], size)
		} else {
			start = start.at(0, d)
		}
		state[i] = start.upon(x).along(1).named("example", "feature").t
	}
	loop := func(h *tensor.Tensor) *tensor.Tensor {
		return tensor.Do(ops.Linear{Axis: "feature"}, append([]*tensor.Tensor{h}, layers[1]...)...)
	}
	hidden := make([]*tensor.Tensor, steps)
	for step := range steps {
		at := step
		if backwards {
			at = steps - 1 - step
		}
		state = k.step(fromInputs.at(0, at).t, loop, state)
		for i, name := range slices.Backward(k.states) { // in the order that they are computed
			c.inner = append(c.inner, site{fmt.Sprint(name, []string{".", "_reverse."}[d], at), state[i]})
		}
		hidden[at] = state[0]
	}
	all := hidden[0]
	if steps > 1 {
		all = tensor.Do(tensor.StackAlong{Axis: "position"}, hidden...)
	}
	results := []*value{valueOf(x.kind, all, []string{"position", "", "example", "feature"})}
	for _, t := range state {
		results = append(results, valueOf(x.kind, t, []string{"", "example", "feature"}))
	}
	return results
}
