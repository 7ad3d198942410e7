package models

import (
	"iter"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// Changes gives, for each dense layer before a site, the site that it reads and what t has added to its matrix in base.
// That has the axes "in" and "out", and any norm's gain between the two is folded in. It panics with a tensor.Misuse.
func (t *Transformer) Changes(base *Transformer, before string) iter.Seq2[string, *tensor.Tensor] {
	return func(yield func(string, *tensor.Tensor) bool) {
		for _, old := range base.Graph.Nodes[:base.At(before).ID] {
			if old.Kind != graph.Dense {
				continue
			}
			i := slices.IndexFunc(t.Graph.Nodes, func(n Node) bool {
				return n.Kind == graph.Dense && n.Weight.Name == old.Weight.Name && slices.Equal(n.Weight.Shape, old.Weight.Shape)
			})
			read, scale := old.In[0], tensor.Scalar(1)
			if read.Kind == graph.Gain && read.Site == "" {
				read, scale = read.In[0], ops.Label(gain(read), "in")
			}
			if i < 0 || read.Site == "" {
				continue
			}
			is, _ := t.affine(t.Graph.Nodes[i], nil)
			was, _ := base.affine(old, nil)
			if !yield(read.Site, tensor.Mul.Of(tensor.Sub.Of(is, was), scale)) {
				return
			}
		}
	}
}
