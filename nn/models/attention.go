package models

import (
	"cmp"
	"math"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// Attention describes a layer of it. Zero sizes are those of plain multi-head attention.
type Attention struct {
	// Q, K, V and Out name the dense layers. Fused may stand for the first three: it holds all
	// the queries, then the keys and then the values, or if Interleaved, those of each head in turn.
	Q, K, V, Fused, Out string
	Interleaved         bool
	Bias, OutBias       bool
	KVHeads, HeadWidth  int
	// Scale multiplies the scores, by default 1/√HeadWidth. Cap softly caps them, and Window is how many keys a query sees.
	Scale, Cap float64
	Window     int
	Rope       *Rope
	// QNorm and KNorm name norms of the queries and keys: of each head's, unless Across them all.
	QNorm, KNorm string
	Norm         Norm
	Across       bool
}

// Attention adds a layer of it.
func (b *Builder) Attention(a Attention, x Node) Node {
	if a.HeadWidth == 0 {
		a.HeadWidth = b.HeadWidth()
	}
	if a.KVHeads = cmp.Or(a.KVHeads, b.Heads); b.Heads%a.KVHeads != 0 {
		tensor.Failf("%d heads do not divide into %d groups", b.Heads, a.KVHeads)
	}
	q, k, v := b.project(a, b.residual(x))
	if a.QNorm != "" {
		q, k = b.normHeads(a, "attn.q_norm", a.QNorm, q), b.normHeads(a, "attn.k_norm", a.KNorm, k)
	}
	if a.Rope != nil {
		q, k = b.Site("attn.hook_rot_q", b.rotate(a.Rope, q)), b.Site("attn.hook_rot_k", b.rotate(a.Rope, k))
	}
	s := graph.Settings{Factor: float32(cmp.Or(a.Scale, 1/math.Sqrt(float64(a.HeadWidth)))), Cap: float32(a.Cap),
		Window: cmp.Or(max(0, a.Window), b.Context), Bidirectional: b.Bidirectional}
	scores := b.Site("attn.hook_attn_scores", b.Graph.Token(graph.Scores, graph.Shape{H: 1, W: b.Heads}, s, q, k))
	pattern := b.Site("attn.hook_pattern", b.op(graph.Softmax, scores))
	z := b.Site("attn.hook_z", b.Graph.Token(graph.Mix, q.Shape, graph.Settings{}, pattern, v))
	return b.Linear(a.Out, z, b.Width, a.OutBias)
}

func (b *Builder) project(a Attention, x Node) (q, k, v Node) {
	if a.Interleaved && a.KVHeads != b.Heads {
		tensor.Failf("interleaved weights have as many key heads as query heads")
	}
	if a.Fused != "" {
		x = b.Linear(a.Fused, x, (b.Heads+2*a.KVHeads)*a.HeadWidth, a.Bias)
	}
	var all [3]Node
	offset := 0
	for i, heads := range []int{b.Heads, a.KVHeads, a.KVHeads} {
		shape := graph.Shape{C: a.HeadWidth, H: 1, W: heads}
		switch {
		case a.Fused == "":
			all[i] = b.linear([]string{a.Q, a.K, a.V}[i], x, shape, a.Bias)
		case a.Interleaved:
			all[i] = b.part(x, shape, i*a.HeadWidth, 3*a.HeadWidth)
		default:
			all[i] = b.part(x, shape, offset, a.HeadWidth)
		}
		b.Site("attn.hook_"+"qkv"[i:i+1], all[i])
		offset += shape.Len()
	}
	return all[0], all[1], all[2]
}

func (b *Builder) normHeads(a Attention, site, name string, x Node) Node {
	if !a.Across {
		return b.Norm(a.Norm, site, name, x)
	}
	joined := b.part(x, graph.Shape{C: x.Shape.Len()}, 0, 0)
	return b.part(b.Norm(a.Norm, site, name, joined), x.Shape, 0, x.Shape.C)
}

// Slides reports whether a layer's attention has a window: as layer_types says, or else as the fallback does.
func (b *Builder) Slides(layer int, fallback bool) bool {
	types := Setting[[]string](b.Config, nil, "layer_types")
	if layer >= len(types) {
		return fallback
	} else if types[layer] != "sliding_attention" && types[layer] != "full_attention" {
		tensor.Failf("the layer type %.40q is not supported", types[layer])
	}
	return types[layer] == "sliding_attention"
}

// window is sliding_window in a layer that slides, and otherwise 0.
func (b *Builder) window(slides bool, fallback float64) int {
	if size := int(min(b.Limit("sliding_window", fallback), mostSize)); slides {
		return size
	}
	return 0
}
