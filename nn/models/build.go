package models

import (
	"cmp"
	"fmt"
	"math"

	"loupe/nn/graph"
)

var activations = map[string]graph.Activation{
	"gelu_new": graph.GELUTanh, "gelu_pytorch_tanh": graph.GELUTanh, "gelu_fast": graph.GELUTanh,
	"gelu": graph.GELU, "silu": graph.SiLU, "swish": graph.SiLU, "relu": graph.ReLUActivation,
}

// builder adds a transformer's nodes to a graph. Their sites have TransformerLens's names.
type builder struct {
	*Config
	names     weightNames
	graph     *graph.Graph
	positions *graph.Node
}

// Graph builds the model, with its weights unallocated. The inputs are each token's id and its position.
func (c *Config) Graph() *graph.Graph {
	g := new(graph.Graph)
	ids := g.Token(graph.Input, graph.Shape{C: 1}, graph.Settings{})
	positions := g.Token(graph.Input, graph.Shape{C: 1}, graph.Settings{})
	b := &builder{Config: c, names: c.family.names, graph: g, positions: positions}
	table := g.Declare(b.names.embed+".weight", c.Vocabulary, c.Width)
	x := b.embed(table, ids)
	for layer := range c.Layers {
		x = b.block(layer, b.op(graph.Copy, x))
	}
	x = b.op(graph.Pick, b.norm("ln_final.", b.names.final, x))
	if !c.settings.Tied {
		table = g.Declare(b.names.unembed+".weight", c.Vocabulary, c.Width)
	}
	g.Inputs = []*graph.Node{ids, positions}
	g.Outputs = []graph.Output{{Name: "logits", Node: b.unembed(table, x)}}
	return g
}

func sited(site string, n *graph.Node) *graph.Node {
	n.Site = site
	return n
}

// op adds an op that has no settings, and the shape of its first input.
func (b *builder) op(op graph.Kind, in ...*graph.Node) *graph.Node {
	return b.graph.Token(op, in[0].Shape, graph.Settings{}, in...)
}

func (b *builder) lookup(table *graph.Param, indices *graph.Node, scale float64) *graph.Node {
	n := b.graph.Token(graph.Lookup, graph.Shape{C: b.Width}, graph.Settings{Factor: float32(scale)}, indices)
	n.Weight = table
	return n
}

func (b *builder) embed(table *graph.Param, ids *graph.Node) *graph.Node {
	scale := 1.0
	if b.ScaledEmbedding {
		scale = math.Sqrt(float64(b.Width))
	}
	x := sited("hook_embed", b.lookup(table, ids, scale))
	if !b.LearnedPositions {
		return x
	}
	places := b.graph.Declare(b.names.positions+".weight", b.Context, b.Width)
	return b.op(graph.Add, x, sited("hook_pos_embed", b.lookup(places, b.positions, 1)))
}

func (b *builder) unembed(table *graph.Param, x *graph.Node) *graph.Node {
	logits := b.graph.Token(graph.Dense, graph.Shape{C: b.Vocabulary}, graph.Settings{}, x)
	logits.Weight = table
	if b.settings.LogitCap == nil {
		return logits
	}
	capped := graph.Settings{Activation: graph.SoftCap, Cap: float32(*b.settings.LogitCap)}
	return b.graph.Token(graph.Activate, logits.Shape, capped, logits)
}

func (b *builder) block(layer int, x *graph.Node) *graph.Node {
	site, weight := fmt.Sprintf("blocks.%d.", layer), fmt.Sprintf(b.names.block, layer)
	sited(site+"hook_resid_pre", x)

	attnOut := b.attention(layer, site+"attn.", weight, b.norm(site+"ln1.", weight+b.names.attentionNorm, x))
	if b.PostNorms {
		attnOut = b.norm(site+"ln1_post.", weight+b.names.attentionPostNorm, sited(site+"attn.hook_out", attnOut))
	}
	middle := b.op(graph.Add, x, sited(site+"hook_attn_out", attnOut))
	if !b.settings.Parallel {
		x = sited(site+"hook_resid_mid", middle)
	}

	mlpOut := b.mlp(site+"mlp.", weight, b.norm(site+"ln2.", weight+b.names.mlpNorm, x))
	if b.PostNorms {
		mlpOut = b.norm(site+"ln2_post.", weight+b.names.mlpPostNorm, sited(site+"mlp.hook_out", mlpOut))
	}
	return sited(site+"hook_resid_post", b.op(graph.Add, middle, sited(site+"hook_mlp_out", mlpOut)))
}

func (b *builder) norm(site, name string, x *graph.Node) *graph.Node {
	s := graph.Settings{Centred: !b.RMSNorm, Epsilon: float32(b.settings.Epsilon)}
	if b.GainsFromOne {
		s.Factor = 1
	}
	scale := sited(site+"hook_scale", b.graph.Token(graph.Deviation, graph.Shape{C: 1}, s, x))
	normalised := sited(site+"hook_normalized", b.graph.Token(graph.Normalise, x.Shape, s, x, scale))
	n := b.graph.Token(graph.Gain, x.Shape, s, normalised)
	n.Weight = b.graph.Declare(name+".weight", b.Width)
	if s.Centred {
		n.Bias = b.graph.Declare(name+".bias", b.Width)
	}
	return n
}

func (b *builder) linear(name string, x *graph.Node, out graph.Shape, biased bool) *graph.Node {
	n := b.graph.Token(graph.Dense, out, graph.Settings{InByOut: b.family.inByOut}, x)
	shape := []int{out.Len(), x.Shape.Len()}
	if n.InByOut {
		shape = []int{x.Shape.Len(), out.Len()}
	}
	n.Weight = b.graph.Declare(name+".weight", shape...)
	if biased {
		n.Bias = b.graph.Declare(name+".bias", out.Len())
	}
	return n
}

func (b *builder) attention(layer int, site, weight string, x *graph.Node) *graph.Node {
	q, k, v := b.project(site, weight, x)
	if !b.LearnedPositions {
		q, k = sited(site+"hook_rot_q", b.rotated(q)), sited(site+"hook_rot_k", b.rotated(k))
	}
	scores := sited(site+"hook_attn_scores", b.graph.Token(graph.Scores, graph.Shape{H: 1, W: b.Heads}, b.scoring(layer), q, k))
	pattern := sited(site+"hook_pattern", b.op(graph.Softmax, scores))
	z := sited(site+"hook_z", b.graph.Token(graph.Mix, q.Shape, graph.Settings{}, pattern, v))
	return b.linear(weight+b.names.out, z, graph.Shape{C: b.Width}, b.settings.AttentionBias)
}

func (b *builder) project(site, weight string, x *graph.Node) (q, k, v *graph.Node) {
	s := b.settings
	if b.names.qkv != "" {
		x = b.linear(weight+b.names.qkv, x, graph.Shape{C: 3 * b.Width}, s.AttentionBias)
	}
	part := func(index int, letter string, heads int) *graph.Node {
		shape := graph.Shape{C: s.HeadWidth, H: 1, W: heads}
		if b.names.qkv == "" {
			return sited(site+"hook_"+letter, b.linear(weight+"self_attn."+letter+"_proj", x, shape, s.AttentionBias))
		}
		offset, stride := b.family.joined(b.Config, index)
		return sited(site+"hook_"+letter, b.graph.Token(graph.Part, shape, graph.Settings{Offset: offset, Stride: stride}, x))
	}
	return part(0, "q", b.Heads), part(1, "k", s.KVHeads), part(2, "v", s.KVHeads)
}

func (b *builder) scoring(layer int) graph.Settings {
	s, scale := b.settings, 1.0
	if s.Scaled {
		scale /= math.Sqrt(cmp.Or(s.QueryScalar, float64(s.HeadWidth)))
	}
	if s.ScaledByLayer {
		scale /= float64(layer + 1)
	}
	out := graph.Settings{Factor: float32(scale), Window: b.Context}
	if s.ScoreCap != nil {
		out.Cap = float32(*s.ScoreCap)
	}
	sliding := layer%2 == 0
	if layer < len(s.LayerTypes) {
		sliding = s.LayerTypes[layer] == "sliding_attention"
	}
	if b.SlidingWindows && sliding {
		out.Window = max(1, s.Window)
	}
	return out
}

func (b *builder) rotated(x *graph.Node) *graph.Node {
	r := b.settings.Rope
	width := min(int(*r.Rotated*float64(x.Shape.C)), x.Shape.C&^1) // an odd one turns a feature more
	frequencies := make([]float32, (width+1)/2)
	for i := range frequencies {
		f := math.Pow(r.Theta, -float64(2*i)/float64(width))
		switch r.Kind {
		case "linear":
			f /= r.Factor
		case "llama3":
			kept := min(1, max(0, (r.Original*f/(2*math.Pi)-r.Low)/(r.High-r.Low)))
			f *= kept + (1-kept)/r.Factor
		}
		frequencies[i] = float32(f)
	}
	return b.graph.Token(graph.Rotate, x.Shape, graph.Settings{Frequencies: frequencies}, x, b.positions)
}

func (b *builder) mlp(site, weight string, x *graph.Node) *graph.Node {
	s, hidden := b.settings, graph.Shape{C: b.settings.Hidden}
	pre := sited(site+"hook_pre", b.linear(weight+cmp.Or(b.names.gate, b.names.up), x, hidden, s.MLPBias))
	post := b.graph.Token(graph.Activate, hidden, graph.Settings{Activation: activations[s.Activation]}, pre)
	if b.names.gate != "" {
		post = b.op(graph.Mul, post, sited(site+"hook_pre_linear", b.linear(weight+b.names.up, x, hidden, s.MLPBias)))
	}
	return b.linear(weight+b.names.down, sited(site+"hook_post", post), graph.Shape{C: b.Width}, s.MLPBias)
}
