package models

import (
	"maps"
	"slices"
	"strings"

	"loupe/internal/suggest"
	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Weight gives a copy of one by its name in TransformerLens, or in the model's files. Nothing is folded or centred.
// The axis feature is the residual stream's, inner is within a head, and neuron is within an MLP.
func (t *Transformer) Weight(name string) (*tensor.Tensor, error) {
	return tensor.Try(func() *tensor.Tensor {
		named := t.namedWeights()
		if find := named[name]; find != nil {
			return find().Clone()
		}
		i := slices.IndexFunc(t.Graph.Params, func(p *graph.Param) bool { return p.Name == name })
		if i < 0 {
			tensor.Failf("there is no weight %.80q; the nearest are %s", name, strings.Join(suggest.Nearest(name, append(t.WeightNames(), t.Embedding), 3), ", "))
		}
		p := t.Graph.Params[i]
		return values(p, []string{"row", "column"}[:len(p.Shape)]...).Clone()
	})
}

// WeightNames lists those that the model has of TransformerLens's.
func (t *Transformer) WeightNames() []string { return slices.Sorted(maps.Keys(t.namedWeights())) }

func values(p *graph.Param, axes ...string) *tensor.Tensor {
	return tensor.Must(tensor.From(p.Floats(), axes, p.Shape))
}

// At is the node of a site, or nil.
func (t *Transformer) At(site string) Node {
	if i := slices.IndexFunc(t.Graph.Nodes, func(n Node) bool { return n.Site == site }); i >= 0 {
		return t.Graph.Nodes[i]
	}
	return nil
}

// reader is the first node of a kind that reads n.
func (t *Transformer) reader(n Node, kind graph.Kind) Node {
	if i := slices.IndexFunc(t.Graph.Nodes[n.ID:], func(r Node) bool { return r.Kind == kind && r.In[0] == n }); i >= 0 {
		return t.Graph.Nodes[n.ID+i]
	}
	return nil
}

// producer is the dense layer that gives n, and the Part that n is of it, if any.
func producer(n Node) (dense, part Node) {
	for ; n.Kind != graph.Dense; n = n.In[0] {
		if n.Kind == graph.Part {
			part = n
		}
	}
	return n, part
}

// affine gives a dense layer's matrix, of "in" and "out", and its bias. Any part picks outputs.
func (t *Transformer) affine(dense, part Node) (matrix, bias *tensor.Tensor) {
	if dense.InByOut {
		matrix = values(dense.Weight, "in", "out")
	} else {
		matrix = values(dense.Weight, "out", "in")
	}
	if pair := t.adapterOf(dense); pair != nil {
		change := ops.Dot(values(pair[1], "out", "rank"), values(pair[0], "rank", "in"), "rank")
		matrix = tensor.Must(matrix.Blend(1, change, t.LoRA.scale(moduleOf(dense))))
	}
	bias = tensor.New([]string{"out"}, []int{dense.Shape.Len()})
	if dense.Bias != nil {
		bias = values(dense.Bias, "out")
	}
	if part == nil {
		return matrix, bias
	}
	take := tensor.Take{Axis: "out", Indices: part.PartIndices()}
	return tensor.Do(take, matrix), tensor.Do(take, bias)
}

func arranged(x *tensor.Tensor, from []string, to ...string) *tensor.Tensor {
	return ops.Label(tensor.Do(tensor.Permute{Axes: from}, x), to...)
}

// byHead splits an axis into head and inner, and repeats a group's for each of its query heads.
func (t *Transformer) byHead(x *tensor.Tensor, axis string, shape graph.Shape) *tensor.Tensor {
	groups := make([]int, t.Heads)
	for head := range groups {
		groups[head] = head * shape.W / t.Heads
	}
	x = ops.Split(x, axis, tensor.Shape{Axes: []string{"head", "inner"}, Sizes: []int{shape.W, shape.C}})
	return tensor.Do(tensor.Take{Axis: "head", Indices: groups}, x)
}

// gain is what a norm multiplies by.
func gain(n Node) *tensor.Tensor {
	return tensor.Add.Of(values(n.Weight, "feature"), tensor.Scalar(n.Factor))
}

// namedWeights finds the weights from the sites around them, so any family has them.
func (t *Transformer) namedWeights() map[string]func() *tensor.Tensor {
	named := map[string]func() *tensor.Tensor{}
	layer := func(prefix, suffix string, dense, part Node, in, out string) {
		named[prefix+"W_"+suffix] = func() *tensor.Tensor {
			matrix, _ := t.affine(dense, part)
			return arranged(matrix, []string{"in", "out"}, in, out)
		}
		named[prefix+"b_"+suffix] = func() *tensor.Tensor {
			_, bias := t.affine(dense, part)
			return ops.Label(bias, out)
		}
	}
	for _, n := range t.Graph.Nodes {
		prefix, hook, _ := strings.Cut(n.Site, "hook_")
		switch hook {
		case "embed":
			if n.Kind == graph.Lookup {
				named["embed.W_E"] = func() *tensor.Tensor {
					return tensor.Mul.Of(values(n.Weight, "token", "feature"), tensor.Scalar(n.Factor))
				}
			}
		case "pos_embed":
			named["pos_embed.W_pos"] = func() *tensor.Tensor {
				return ops.Slice(values(n.Weight, "position", "feature"), "position", n.Weight.Shape[0]-t.Context, n.Weight.Shape[0], 1)
			}
		case "normalized":
			scaled := t.reader(n, graph.Gain)
			named[prefix+"w"] = func() *tensor.Tensor { return gain(scaled) }
			if scaled.Bias != nil {
				named[prefix+"b"] = func() *tensor.Tensor { return values(scaled.Bias, "feature") }
			}
		case "q", "k", "v":
			named[prefix+"W_"+strings.ToUpper(hook)] = func() *tensor.Tensor {
				matrix, _ := t.affine(producer(n))
				return arranged(t.byHead(matrix, "out", n.Shape), []string{"head", "in", "inner"}, "head", "feature", "inner")
			}
			named[prefix+"b_"+strings.ToUpper(hook)] = func() *tensor.Tensor {
				_, bias := t.affine(producer(n))
				return t.byHead(bias, "out", n.Shape)
			}
		case "z":
			layer(prefix, "O", t.reader(n, graph.Dense), nil, "in", "feature")
			joined := named[prefix+"W_O"]
			named[prefix+"W_O"] = func() *tensor.Tensor { return t.byHead(joined(), "in", n.Shape) }
		case "pre", "pre_linear":
			if second := named[prefix+"W_in"]; second != nil { // so the first was the gate
				named[prefix+"W_gate"], named[prefix+"b_gate"] = second, named[prefix+"b_in"]
			}
			dense, part := producer(n)
			layer(prefix, "in", dense, part, "feature", "neuron")
		case "post":
			layer(prefix, "out", t.reader(n, graph.Dense), nil, "neuron", "feature")
		case "router_logits":
			dense, _ := producer(n)
			layer(prefix, "router", dense, nil, "feature", "expert")
		}
	}
	if t.Axis != "feature" {
		dense, _ := producer(t.Graph.Outputs[0].Node)
		layer("unembed.", "U", dense, nil, "feature", t.Axis)
	}
	return named
}
