package onnx

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"loupe/nn"
	"loupe/nn/tensor"
)

// weight is what the network is told of a constant that it may train.
type weight struct {
	name  string
	start *float32
	fixed bool
}

// invented matches the names that exporters give to what they have computed.
var invented = regexp.MustCompile(`^(onnx::|val_|_|/|\d+$|[a-z_]+_\d+$|$)`)

// train makes t, which was made from v, a weight in some role, such as "bias". It keeps v's name if that is PyTorch's.
func (c *call) train(t *tensor.Tensor, v *value, role string, start *float32) *tensor.Tensor {
	if !c.symbolic || v.varies() || !nn.Finite(t.Floats()) {
		return t
	}
	name := v.weight
	if invented.MatchString(name) {
		name = c.layer() + "." + role
	}
	own := *t // another op may read t as a constant
	c.weights[&own] = weight{name, start, strings.HasPrefix(role, "running_")}
	return &own
}

// parameter is an input as a weight of some shape.
func (c *call) parameter(v *value, role string, start *float32, sizes ...int) *tensor.Tensor {
	return c.train(v.laidOut(sizes...), v, role, start)
}

// learned reports whether a constant that is not a layer's own, such as a table of positions, is to be trained.
func (v *value) learned() bool { return !invented.MatchString(v.weight) && v.t != nil && v.rank() > 0 }

// withWeights makes weights of those operands that are learned. ts are the operands, aligned.
func (c *call) withWeights(ts []*tensor.Tensor, operands []*value, start float32) []*tensor.Tensor {
	for i, v := range operands {
		if v.learned() && slices.ContainsFunc(operands, (*value).varies) {
			ts[i] = c.train(ts[i], v, "", &start)
		}
	}
	return ts
}

// holdWeights keeps a weight whole where an op would cut or repeat it to suit an input's size, so that every size has the same weights.
func (c *call) holdWeights() {
	if !c.symbolic || !c.resizable || !slices.Contains([]string{"Slice", "Expand", "Tile", "Resize"}, c.op) || !c.has(0) || !c.in[0].learned() {
		return
	}
	if slices.ContainsFunc(c.in, func(v *value) bool { return v != nil && v.sized }) {
		c.in[0] = c.held(c.in[0])
	}
}

// held is a constant as a value that depends on the inputs. If it is learned, it is a weight.
func (c *call) held(v *value) *value {
	operands := []*value{v, filled(v.kind, 0).upon(c.first)}
	ts, axes := aligned(operands...)
	return valueOf(v.kind, broadcast(c.withWeights(ts, operands, 0)...), axes)
}

// layer names the module that a node is the work of.
func (c *call) layer() string {
	if len(c.modules) > 0 {
		return c.modules[len(c.modules)-1]
	}
	return cmp.Or(c.owner(), strings.ToLower(c.op))
}

// owner is the module whose weight a node reads, if it reads one.
func (c *call) owner() string {
	for _, v := range c.in {
		if v == nil || !v.learned() {
			continue
		}
		if at := strings.LastIndex(v.weight, "."); at > 0 && (strings.HasPrefix(v.weight[at:], ".weight") || v.weight[at:] == ".bias") {
			return v.weight[:at]
		}
	}
	return ""
}
