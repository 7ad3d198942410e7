package models

import (
	"cmp"
	"fmt"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// Node is a value that each token has.
type Node = *graph.Node

// Builder adds layers to a Transformer. Within Blocks, the names of sites and weights are relative to the block.
type Builder struct {
	*Transformer
	// InByOut says that dense weights are stored as GPT-2's are, with a row for each input.
	InByOut bool

	positions   Node
	table       *graph.Param
	site, scope string
	named       map[string]bool // the sites
	built       int             // blocks
}

const mostLayers = 1024

// Sizes reads the outline under its usual keys, for whatever is not yet set, and adds the inputs.
func (b *Builder) Sizes() {
	b.Layers = checkSize("num_hidden_layers", cmp.Or(b.Layers, Setting(b.Config, 0, "num_hidden_layers")), mostLayers)
	b.Heads = b.Size(b.Heads, "num_attention_heads")
	b.Width = b.Size(b.Width, "hidden_size")
	b.Context = b.Size(b.Context, "max_position_embeddings")
	b.Vocabulary = b.Size(b.Vocabulary, "vocab_size")
	input := b.Graph.Token(graph.Input, graph.Shape{C: max(1, b.Image.Channels*b.Image.Patch*b.Image.Patch)}, graph.Settings{})
	b.positions = b.Graph.Token(graph.Input, graph.Shape{C: 1}, graph.Settings{})
	b.Graph.Inputs = []Node{input, b.positions}
}

// HeadWidth is the width of the residual stream over the number of heads.
func (b *Builder) HeadWidth() int {
	if b.Width%b.Heads != 0 {
		tensor.Failf("a width of %d does not divide into %d heads", b.Width, b.Heads)
	}
	return b.Width / b.Heads
}

// Site names a node. One that has a name already is copied first.
func (b *Builder) Site(name string, x Node) Node {
	if b.named[b.site+name] {
		tensor.Failf("there are two sites %s", b.site+name)
	} else if x.Site != "" {
		x = b.op(graph.Copy, x)
	}
	x.Site, b.named[b.site+name] = b.site+name, true
	return x
}

// op adds an op that has no settings, and the shape of its inputs.
func (b *Builder) op(kind graph.Kind, in ...Node) Node {
	if last := in[len(in)-1]; last.Shape != in[0].Shape || last.Narrow != in[0].Narrow {
		tensor.Failf("values of the shapes %s and %s do not match", in[0].Dims, last.Dims)
	}
	return b.Graph.Token(kind, in[0].Shape, graph.Settings{}, in...)
}

// Add adds two values.
func (b *Builder) Add(x, y Node) Node { return b.op(graph.Add, x, y) }

// Mul multiplies two values.
func (b *Builder) Mul(x, y Node) Node { return b.op(graph.Mul, x, y) }

// Scale multiplies a value by a number.
func (b *Builder) Scale(x Node, factor float64) Node {
	return b.Graph.Token(graph.Affine, x.Shape, graph.Settings{Factor: float32(factor)}, x)
}

func (b *Builder) declare(name string, shape ...int) *graph.Param {
	return b.Graph.Declare(b.scope+name, shape...)
}

func (b *Builder) lookup(table *graph.Param, indices Node, scale float64) Node {
	n := b.Graph.Token(graph.Lookup, graph.Shape{C: b.Width}, graph.Settings{Factor: float32(scale)}, indices)
	n.Weight = table
	return n
}

// Embed looks up each token, times a scale.
func (b *Builder) Embed(name string, scale float64) Node {
	b.table = b.declare(name+".weight", b.Vocabulary, b.Width)
	b.Embedding, b.ScaledEmbedding = b.table.Name, scale != 1
	return b.Site("hook_embed", b.lookup(b.table, b.Graph.Inputs[0], scale))
}

// Positions looks up each position, in a table that starts with some unused rows.
func (b *Builder) Positions(weight string, unused int) Node {
	at := b.positions
	if unused > 0 {
		at = b.Graph.Token(graph.Affine, at.Shape, graph.Settings{Factor: 1, Offset: unused}, at)
	}
	return b.Site("hook_pos_embed", b.lookup(b.declare(weight, unused+b.Context, b.Width), at, 1))
}

// Blocks passes x through each layer in turn. The weights of one start with the prefix, its number and a dot.
func (b *Builder) Blocks(prefix string, x Node, block func(layer int, x Node) Node) Node {
	if b.site != "" {
		tensor.Failf("blocks do not nest")
	}
	for layer := range b.Layers {
		b.site, b.scope = fmt.Sprintf("blocks.%d.", layer), fmt.Sprintf("%s.%d.", prefix, layer)
		x = block(layer, b.Site("hook_resid_pre", b.op(graph.Copy, b.residual(x))))
		b.built++
		if !b.named[b.site+"hook_resid_post"] {
			tensor.Failf("a block must end by adding its MLP's output to the residual stream")
		}
	}
	b.site, b.scope = "", ""
	return x
}

func (b *Builder) residual(x Node) Node {
	if x.Shape != (graph.Shape{C: b.Width}) || x.Narrow {
		tensor.Failf("the residual stream has %d features, and this value has the shape %s", b.Width, x.Dims)
	}
	return x
}

// AddAttention adds attention's output to the residual stream.
func (b *Builder) AddAttention(x, out Node) Node {
	return b.Site("hook_resid_mid", b.Add(x, b.Site("hook_attn_out", out)))
}

// AddMLP adds the MLP's, which ends a block.
func (b *Builder) AddMLP(x, out Node) Node {
	return b.Site("hook_resid_post", b.Add(x, b.Site("hook_mlp_out", out)))
}

// AddBoth adds those of a block in which both read the same input.
func (b *Builder) AddBoth(x, attention, mlp Node) Node {
	return b.AddMLP(b.Add(x, b.Site("hook_attn_out", attention)), mlp)
}

// Linear adds a dense layer.
func (b *Builder) Linear(name string, x Node, outputs int, biased bool) Node {
	return b.linear(name, x, graph.Shape{C: outputs}, biased)
}

func (b *Builder) linear(name string, x Node, out graph.Shape, biased bool) Node {
	n := b.Graph.Token(graph.Dense, out, graph.Settings{InByOut: b.InByOut}, x)
	checkSize(name, out.Len(), mostSize)
	if b.InByOut {
		n.Weight = b.declare(name+".weight", x.Shape.Len(), out.Len())
	} else {
		n.Weight = b.declare(name+".weight", out.Len(), x.Shape.Len())
	}
	if biased {
		n.Bias = b.declare(name+".bias", out.Len())
	}
	return n
}

// part takes from x a value of some shape, whose heads start stride apart.
func (b *Builder) part(x Node, shape graph.Shape, offset, stride int) Node {
	return b.Graph.Token(graph.Part, shape, graph.Settings{Offset: offset, Stride: stride}, x)
}

// Norm is a kind of normalisation.
type Norm struct {
	// Centred takes off the mean first, and Biased adds a bias last. A layer norm has both, and an RMS norm neither.
	Centred, Biased bool
	Epsilon         float64
	// Offset is added to the weight.
	Offset float64
}

// LayerNorm is one with that epsilon.
func LayerNorm(epsilon float64) Norm { return Norm{Centred: true, Biased: true, Epsilon: epsilon} }

// Norm adds one, with sites for its scale and its normalised value under site. A value with heads has each normalised apart.
func (b *Builder) Norm(kind Norm, site, name string, x Node) Node {
	s := graph.Settings{Centred: kind.Centred, Epsilon: float32(kind.Epsilon), Factor: float32(kind.Offset)}
	b.RMSNorm = !kind.Centred
	scale := b.Site(site+".hook_scale", b.Graph.Token(graph.Deviation, graph.Shape{C: 1, H: x.Shape.H, W: x.Shape.W}, s, x))
	normalised := b.Site(site+".hook_normalized", b.Graph.Token(graph.Normalise, x.Shape, s, x, scale))
	n := b.Graph.Token(graph.Gain, x.Shape, s, normalised)
	n.Weight = b.declare(name+".weight", x.Shape.C)
	n.Weight.Start = new(1 - s.Factor)
	if kind.Biased {
		n.Bias = b.declare(name+".bias", x.Shape.C)
	}
	return n
}

// Unembed gives each token's logits. tied says whether the weight is the embedding, if the file does not.
func (b *Builder) Unembed(name string, x Node, tied bool) Node {
	n := b.Graph.Token(graph.Dense, graph.Shape{C: b.Vocabulary}, graph.Settings{}, b.op(graph.Pick, b.residual(x)))
	b.Unembedding, b.Tied, n.Weight = name+".weight", b.Flag("tie_word_embeddings", tied), b.table
	if !b.Tied || b.table == nil {
		n.Weight = b.declare(b.Unembedding, b.Vocabulary, b.Width)
	}
	return n
}

// Capped is cap tanh(x / cap), or x for a cap of 0.
func (b *Builder) Capped(x Node, limit float64) Node {
	if limit == 0 {
		return x
	}
	return b.Graph.Token(graph.Activate, x.Shape, graph.Settings{Activation: graph.SoftCap, Cap: float32(limit)}, x)
}

// Logits ends the model.
func (b *Builder) Logits(x Node) {
	if !x.Narrow || b.Axis == "token" && x.Shape.C != b.Vocabulary {
		tensor.Failf("the logits must come from the unembedding")
	}
	b.Graph.Outputs = []graph.Output{{Name: "logits", Node: x}}
}
