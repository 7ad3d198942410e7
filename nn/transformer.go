package nn

import (
	"cmp"
	"fmt"
	"math"

	"loupe/nn/graph"
)

// transformer builds a language model's graph, whose inputs are each token's id and its position.
type transformer struct {
	*TransformerConfig
	graph     *graph.Graph
	positions *graph.Node
}

// ReadsText reports whether m is a language model.
func (m *Model) ReadsText() bool { return m.text != nil }

// Transformer describes a language model. It is nil for a policy.
func (m *Model) Transformer() *TransformerConfig {
	return m.text
}

// Bare is m without a view's hooks.
func (m *Model) Bare() *Model { return &Model{network: m.network} }

var activations = map[string]graph.Activation{
	"gelu_new": graph.GELUTanh, "gelu_pytorch_tanh": graph.GELUTanh, "gelu_fast": graph.GELUTanh,
	"gelu": graph.GELU, "silu": graph.SiLU, "swish": graph.SiLU, "relu": graph.ReLUActivation,
}

// weightNames are a family's, as transformers saves them.
type weightNames struct{ embed, block, first, second, qkv, out, up, down, final, unembed string }

var llamaNames = weightNames{"model.embed_tokens", "model.layers.%d.", "input_layernorm", "post_attention_layernorm", "", "self_attn.o_proj", "mlp.up_proj", "mlp.down_proj", "model.norm", "lm_head"}

var familyNames = map[string]weightNames{
	GPT2:  {"transformer.wte", "transformer.h.%d.", "ln_1", "ln_2", "attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj", "transformer.ln_f", "lm_head"},
	NeoX:  {"gpt_neox.embed_in", "gpt_neox.layers.%d.", "input_layernorm", "post_attention_layernorm", "attention.query_key_value", "attention.dense", "mlp.dense_h_to_4h", "mlp.dense_4h_to_h", "gpt_neox.final_layer_norm", "embed_out"},
	Llama: llamaNames, Gemma2: llamaNames,
}

// buildTransformer leaves the weights unallocated.
func buildTransformer(c *TransformerConfig) *Model {
	g, one, names, s := new(graph.Graph), graph.Shape{C: 1}, familyNames[c.Family], c.settings
	ids := g.Token(graph.Input, one, graph.Settings{})
	t := &transformer{c, g, g.Token(graph.Input, one, graph.Settings{})}
	table, scale := g.Declare(names.embed+".weight", c.Vocabulary, c.Width), 1.0
	if c.Family == Gemma2 {
		scale = math.Sqrt(float64(c.Width))
	}
	x := sited("hook_embed", t.lookup(table, ids, scale))
	if c.Family == GPT2 {
		x = t.op(graph.Add, x, sited("hook_pos_embed", t.lookup(g.Declare("transformer.wpe.weight", c.Context, c.Width), t.positions, 1)))
	}
	for layer := range c.Layers {
		x = t.block(layer, t.op(graph.Copy, x))
	}
	x = t.op(graph.Pick, t.norm("ln_final.", names.final, x))
	if !s.Tied {
		table = g.Declare(names.unembed+".weight", c.Vocabulary, c.Width)
	}
	x = g.Token(graph.Dense, graph.Shape{C: c.Vocabulary}, graph.Settings{}, x)
	if x.Weight = table; s.LogitCap != nil {
		x = g.Token(graph.Activate, x.Shape, graph.Settings{Activation: graph.SoftCap, Cap: float32(*s.LogitCap)}, x)
	}
	g.Inputs, g.Outputs = []*graph.Node{ids, t.positions}, []graph.Output{{Name: "logits", Node: x}}
	b := blueprint{description: c.Describe(), initialise: (*Model).initialiseTransformer, text: c}
	for layer := range c.Layers {
		b.trunk = append(b.trunk, fmt.Sprintf("blocks.%d.hook_resid_post", layer))
	}
	return newModel(g, b)
}

func sited(site string, n *graph.Node) *graph.Node {
	n.Site = site
	return n
}

// op adds an op that has no settings, and the shape of its first input.
func (t *transformer) op(op graph.Kind, in ...*graph.Node) *graph.Node {
	return t.graph.Token(op, in[0].Shape, graph.Settings{}, in...)
}

func (t *transformer) lookup(table *Param, indices *graph.Node, scale float64) *graph.Node {
	n := t.graph.Token(graph.Lookup, graph.Shape{C: t.Width}, graph.Settings{Factor: float32(scale)}, indices)
	n.Weight = table
	return n
}

func (t *transformer) block(layer int, x *graph.Node) *graph.Node {
	names := familyNames[t.Family]
	site, weight, second := fmt.Sprintf("blocks.%d.", layer), fmt.Sprintf(names.block, layer), names.second
	heard := t.attention(layer, site+"attn.", weight, t.norm(site+"ln1.", weight+names.first, sited(site+"hook_resid_pre", x)))
	if t.Family == Gemma2 {
		heard, second = t.norm(site+"ln1_post.", weight+second, sited(site+"attn.hook_out", heard)), "pre_feedforward_layernorm"
	}
	middle := t.op(graph.Add, x, sited(site+"hook_attn_out", heard))
	if !t.settings.Parallel {
		x = sited(site+"hook_resid_mid", middle)
	}
	thought := t.mlp(site+"mlp.", weight, t.norm(site+"ln2.", weight+second, x))
	if t.Family == Gemma2 {
		thought = t.norm(site+"ln2_post.", weight+"post_feedforward_layernorm", sited(site+"mlp.hook_out", thought))
	}
	return sited(site+"hook_resid_post", t.op(graph.Add, middle, sited(site+"hook_mlp_out", thought)))
}

func (t *transformer) norm(site, name string, x *graph.Node) *graph.Node {
	s := graph.Settings{Centred: t.Family == GPT2 || t.Family == NeoX, Epsilon: float32(t.settings.Epsilon)}
	if t.Family == Gemma2 {
		s.Factor = 1
	}
	scale := sited(site+"hook_scale", t.graph.Token(graph.Deviation, graph.Shape{C: 1}, s, x))
	n := t.graph.Token(graph.Gain, x.Shape, s, sited(site+"hook_normalized", t.graph.Token(graph.Normalise, x.Shape, s, x, scale)))
	if n.Weight = t.graph.Declare(name+".weight", t.Width); s.Centred {
		n.Bias = t.graph.Declare(name+".bias", t.Width)
	}
	return n
}

func (t *transformer) linear(name string, x *graph.Node, out graph.Shape, biased bool) *graph.Node {
	n, shape := t.graph.Token(graph.Dense, out, graph.Settings{InByOut: t.Family == GPT2}, x), []int{out.Len(), x.Shape.Len()}
	if n.InByOut {
		shape = []int{x.Shape.Len(), out.Len()}
	}
	if n.Weight = t.graph.Declare(name+".weight", shape...); biased {
		n.Bias = t.graph.Declare(name+".bias", out.Len())
	}
	return n
}

func (t *transformer) attention(layer int, site, weight string, x *graph.Node) *graph.Node {
	s, names := t.settings, familyNames[t.Family]
	if names.qkv != "" {
		x = t.linear(weight+names.qkv, x, graph.Shape{C: 3 * t.Width}, s.AttentionBias)
	}
	var qkv [3]*graph.Node
	for i, letter := range []string{"q", "k", "v"} {
		switch shape := (graph.Shape{C: s.HeadWidth, H: 1, W: []int{t.Heads, s.KVHeads, s.KVHeads}[i]}); t.Family {
		case GPT2:
			qkv[i] = t.graph.Token(graph.Part, shape, graph.Settings{Offset: i * t.Width, Stride: s.HeadWidth}, x)
		case NeoX:
			qkv[i] = t.graph.Token(graph.Part, shape, graph.Settings{Offset: i * s.HeadWidth, Stride: 3 * s.HeadWidth}, x)
		default:
			qkv[i] = t.linear(weight+"self_attn."+letter+"_proj", x, shape, s.AttentionBias)
		}
		qkv[i].Site = site + "hook_" + letter
	}
	if t.Family != GPT2 {
		qkv[0], qkv[1] = sited(site+"hook_rot_q", t.rotated(qkv[0])), sited(site+"hook_rot_k", t.rotated(qkv[1]))
	}
	scores := sited(site+"hook_attn_scores", t.graph.Token(graph.Scores, graph.Shape{H: 1, W: t.Heads}, t.scoring(layer), qkv[0], qkv[1]))
	z := t.graph.Token(graph.Mix, qkv[0].Shape, graph.Settings{}, sited(site+"hook_pattern", t.op(graph.Softmax, scores)), qkv[2])
	return t.linear(weight+names.out, sited(site+"hook_z", z), graph.Shape{C: t.Width}, s.AttentionBias)
}

func (t *transformer) scoring(layer int) graph.Settings {
	s, scale := t.settings, 1.0
	if s.Scaled {
		scale /= math.Sqrt(cmp.Or(s.QueryScalar, float64(s.HeadWidth)))
	}
	if s.ScaledByLayer {
		scale /= float64(layer + 1)
	}
	out := graph.Settings{Factor: float32(scale), Window: t.Context}
	if s.ScoreCap != nil {
		out.Cap = float32(*s.ScoreCap)
	}
	sliding := layer%2 == 0
	if layer < len(s.LayerTypes) {
		sliding = s.LayerTypes[layer] == "sliding_attention"
	}
	if t.Family == Gemma2 && sliding {
		out.Window = max(1, s.Window)
	}
	return out
}

func (t *transformer) rotated(x *graph.Node) *graph.Node {
	r := t.settings.Rope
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
	return t.graph.Token(graph.Rotate, x.Shape, graph.Settings{Frequencies: frequencies}, x, t.positions)
}

func (t *transformer) mlp(site, weight string, x *graph.Node) *graph.Node {
	s, names := t.settings, familyNames[t.Family]
	hidden, first, gated := graph.Shape{C: s.Hidden}, names.up, names.qkv == ""
	if gated {
		first = "mlp.gate_proj"
	}
	post := t.graph.Token(graph.Activate, hidden, graph.Settings{Activation: activations[s.Activation]}, sited(site+"hook_pre", t.linear(weight+first, x, hidden, s.MLPBias)))
	if gated {
		post = t.op(graph.Mul, post, sited(site+"hook_pre_linear", t.linear(weight+names.up, x, hidden, s.MLPBias)))
	}
	return t.linear(weight+names.down, sited(site+"hook_post", post), graph.Shape{C: t.Width}, s.MLPBias)
}
