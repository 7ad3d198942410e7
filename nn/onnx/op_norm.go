package onnx

import (
	"loupe/internal/pick"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

func init() {
	define("BatchNormalization", func(c *call) *value {
		c.since(7) // before which it trained by default
		c.ignore("momentum")
		if c.flag("training_mode", false) || !c.flag("spatial", true) {
			tensor.Failf("%w: a batch norm in training; call model.eval() before exporting it", errSetting)
		}
		x := c.ranked(0, 2).along(1)
		in := []*tensor.Tensor{x.t}
		for i, role := range []string{"weight", "bias", "running_mean", "running_var"} {
			in = append(in, c.parameter(c.input(1+i), role, new([]float32{1, 0, 0, 1}[i]), x.sizes[1]))
		}
		return x.like(tensor.Do(ops.BatchNorm{Axis: x.axes[1], Epsilon: c.epsilon()}, in...))
	})
	define("InstanceNormalization", func(c *call) *value {
		x := c.ranked(0, 3)
		return c.gained(x.normalised(2, true, c.epsilon()), x.rank()-2)
	})
	define("GroupNormalization", func(c *call) *value {
		c.ignore("stash_type")
		x, groups := c.ranked(0, 2).along(1), c.int("num_groups", 0)
		y := x.like(tensor.Do(ops.GroupNorm{Axis: x.axes[1], Groups: groups, Over: present(x.axes[2:]), Epsilon: c.epsilon()}, x.t))
		for i := 1; i <= 2 && c.opset < 21; i++ { // they were for each group
			c.in[i] = c.ranked(i, 1).repeated(0, 1, x.sizes[1]/groups)
		}
		return c.gained(y, x.rank()-2)
	})
	define("RMSNormalization", func(c *call) *value {
		c.ignore("stash_type")
		return c.gained(c.input(0).normalised(c.input(0).dim(c.int("axis", -1)), false, c.epsilon()), 0)
	})
	operators["LayerNormalization"] = func(c *call) []*value {
		c.ignore("stash_type")
		x := c.input(0)
		from := x.dim(c.int("axis", -1))
		y := c.gained(x.normalised(from, true, c.epsilon()), 0)
		if len(c.outputs) == 1 {
			return []*value{y}
		}
		inverse := func(t *tensor.Tensor, axes ...string) *tensor.Tensor {
			return div(one, tensor.Sqrt.Of(add(ops.Variance(t, axes, 0), number(c.epsilon()))))
		}
		dims := pick.Range(x.rank())[from:]
		return []*value{y, x.reduced(tensor.Mean.Of, dims, true), x.reduced(inverse, dims, true)}
	}
	define("LpNormalization", func(c *call) *value {
		dim := c.input(0).dim(c.int("axis", -1))
		x := c.input(0).along(dim)
		norm := tensor.Norm.Of(x.t, x.axes[dim])
		if p := c.int("p", 2); p == 1 {
			norm = tensor.Sum.Of(tensor.Abs.Of(x.t), x.axes[dim])
		} else if p != 2 {
			tensor.Failf("%w: p = %d", errSetting, p)
		}
		return x.like(div(x.t, where(norm, norm, one)))
	})
}

func (c *call) epsilon() float64 { return float64(c.float("epsilon", 1e-5)) }

// normalised is v normalised over the dimensions from one on.
func (v *value) normalised(from int, centred bool, epsilon float64) *value {
	return v.like(tensor.Do(ops.Normalise{Axes: present(v.axes[from:]), Centred: centred, Epsilon: epsilon}, v.t))
}

// gained multiplies x by the second input and adds any third. They lack some of its last dimensions.
func (c *call) gained(x *value, lacking int) *value {
	for i, f := range []tensor.Function{tensor.Mul, tensor.Add} {
		if !c.has(1 + i) {
			continue
		}
		v := c.input(1 + i)
		ts, axes := aligned(x, v.unsqueezed(pick.Range(v.rank() + lacking)[v.rank():]...))
		x = valueOf(x.kind, f.Of(ts[0], c.train(ts[1], v, []string{"weight", "bias"}[i], new(float32(1-i)))), axes)
	}
	return x
}
