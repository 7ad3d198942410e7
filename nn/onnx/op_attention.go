package onnx

import (
	"math"

	"loupe/nn/tensor"
)

func init() { operators["Attention"] = attention }

var minusInfinity = number(math.Inf(-1))

// byHead gives queries, keys or values the dimensions batch, head, position and feature.
func byHead(v *value, heads int) *value {
	if s := v.sizes; len(s) == 3 {
		v = v.reshaped(s[0], s[1], heads, s[2]/max(1, heads)).transposed(0, 2, 1, 3)
	}
	sameLength("axes", v.sizes, 4)
	return v.named("example", "head", "position", "feature")
}

// attention gives the mixed values, all the keys and all the values, and the scores at one of four stages.
func attention(c *call) []*value {
	c.ignore("softmax_precision")
	q, shared := byHead(c.input(0), c.int("q_num_heads", 0)), c.int("kv_num_heads", 0)
	var present, repeated [2]*value
	for i := range present {
		present[i] = byHead(c.input(1+i), shared)
		if c.has(4 + i) {
			present[i] = c.joined(2, byHead(c.input(4+i), 0), present[i])
		}
		repeated[i] = present[i]
		if heads := present[i].sizes[1]; heads != q.sizes[1] {
			repeated[i] = byHead(present[i].repeated(1, 2, q.sizes[1]/heads), 0)
		}
	}
	scores := c.product(q.like(scaled(q.t, c.float("scale", float32(1/math.Sqrt(float64(q.sizes[3])))))), repeated[0].transposed(0, 1, 3, 2))
	capped := scores
	if limit := c.float("softcap", 0); limit > 0 {
		capped = scores.like(scaled(tensor.Tanh.Of(scaled(scores.t, 1/limit)), limit))
	}
	masked := c.masked(capped, present[0].sizes[2]-byHead(c.input(1), shared).sizes[2]).along(3)
	pattern := masked.softmax(3, false)
	if masked.t != capped.t { // a query that sees no key gets zeros
		sees := tensor.Greater.Of(tensor.Max.Of(masked.t, masked.axes[3]), minusInfinity)
		pattern = masked.like(mul(masked.like(where(sees, masked.t, zero)).softmax(3, false).t, sees))
	}
	c.inner = append(c.inner, site{"scores", masked.t}, site{"pattern", pattern.t})
	y := c.product(pattern, repeated[1])
	if s := y.sizes; c.input(0).rank() == 3 {
		y = y.transposed(0, 2, 1, 3).reshaped(s[0], s[2], s[1]*s[3])
	}
	return []*value{y, present[0], present[1], []*value{scores, capped, masked, pattern}[counted(c.int("qk_matmul_output_mode", 0), 4)]}
}

// masked hides keys from queries, which come after some keys of the past.
func (c *call) masked(scores *value, past int) *value {
	queries, keys := scores.sizes[2], scores.sizes[3]
	hide := func(seen *value) {
		scores = combined(scores.kind, func(in ...*tensor.Tensor) *tensor.Tensor { return where(in[1], in[0], minusInfinity) }, scores, seen)
	}
	if c.has(3) {
		mask := c.ranked(3, 1)
		last := mask.rank() - 1
		if missing := keys - mask.sizes[last]; mask.kind == boolType {
			hide(mask.padded(last, 0, missing, nil))
		} else {
			scores = combined(scores.kind, add, scores, mask.padded(last, 0, missing, minusInfinity))
		}
	}
	before := filled(int64Type, float32(past))
	if c.has(6) {
		lengths := c.input(6).reshaped(scores.sizes[0], 1, 1, 1)
		hide(combined(boolType, tensor.Less.Of, offsets(1, keys), lengths))
		before = lengths.like(sub(lengths.t, number(float32(queries))))
	}
	ahead := combined(int64Type, sub, offsets(queries, keys), before)
	left, right := c.int("left_window_size", -1), c.int("right_window_size", -1)
	if c.flag("is_causal", false) {
		right = 0
	}
	if left >= 0 {
		hide(ahead.like(tensor.AtLeast.Of(ahead.t, number(float32(-left)))))
	}
	if right >= 0 {
		hide(ahead.like(tensor.AtMost.Of(ahead.t, number(float32(right)))))
	}
	return scores
}
