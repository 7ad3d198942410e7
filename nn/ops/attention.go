package ops

import (
	"cmp"
	"math"

	"loupe/nn/tensor"
)

// Pattern gives attention's weights from queries and keys, which run along Axis and have their
// features along Feature. Any other axes, such as heads, match. The result has the axes query and
// key. A third input is a mask, which hides a key where it is 0. A query that sees no key gets zeros.
type Pattern struct {
	Axis, Feature string
	// Causal hides the keys after each query. The last query is level with the last key.
	Causal bool `json:",omitempty"`
	// Scale multiplies the scores. 0 means one over the root of the number of features.
	Scale float64 `json:",omitempty"`
}

func init() {
	masked := tensor.On(Pattern{"t", "f", false, 2}, "t 3, f 2", "t 4, f 2", "query 3, key 4")
	masked.In[2].Below = 2
	tensor.Register("attention_pattern", tensor.On(Pattern{"t", "f", true, 0}, "h 2, t 3, f 4", "h 2, t 4, f 4"), masked)
}

// Shape implements tensor.Op.
func (op Pattern) Shape(in []*Tensor) tensor.Shape { return tensor.Trial(op, in) }

// Formula implements tensor.Composite.
func (op Pattern) Formula(in []*Tensor) *Tensor {
	tensor.Arity(in, 2, 3)
	q, k := rename(in[0], op.Axis, "query"), rename(in[1], op.Axis, "key")
	pairs := tensor.ShapeOf(q).Union(tensor.ShapeOf(k))
	scores := tensor.Do(Contract{append(pairs.Others(op.Feature, "query", "key"), "query", "key")}, q, k)
	scores = tensor.Mul.Of(scores, number(cmp.Or(op.Scale, 1/math.Sqrt(float64(size(q, op.Feature))))))
	seen := in[2:]
	if op.Causal {
		if q.IsRagged() != k.IsRagged() || q.IsRagged() && q.Size("query") != k.Size("key") {
			tensor.Failf("causal attention over texts of different lengths needs as many queries as keys")
		}
		level := tensor.Add.Of(tensor.Range("query", q.Size("query")), number(float64(k.Size("key")-q.Size("query"))))
		seen = append(seen[:len(seen):len(seen)], tensor.AtLeast.Of(level, tensor.Range("key", k.Size("key"))))
	}
	order := scores.Axes()
	for _, mask := range seen {
		if len(tensor.ShapeOf(mask).Others(order...)) > 0 {
			tensor.Failf("a mask of shape %s does not fit scores of shape %s", mask.Describe(), scores.Describe())
		}
		scores = tensor.Where.Of(mask, scores, number(-math.MaxFloat32))
	}
	pattern := tensor.Do(tensor.SoftmaxAlong{Axis: "key"}, scores)
	if len(in) == 3 {
		pattern = tensor.Where.Of(tensor.Greater.Of(scores, number(-math.MaxFloat32)), pattern, number(0))
	}
	return permute(pattern, order...)
}

// Attend mixes values, which run along axis, by a Pattern's result.
func Attend(pattern, values *Tensor, axis string) *Tensor {
	mixed := rename(Dot(pattern, rename(values, axis, "key"), "key"), "query", axis)
	return permute(mixed, append(tensor.ShapeOf(mixed).Others(values.Axes()...), values.Axes()...)...)
}
