package nn

import (
	"cmp"
	"fmt"
	"math"

	"loupe/nn/graph"
)

// transformer is a language model as a list of ops over packed tokens.
type transformer struct {
	*TransformerConfig
	graph  *graph.Graph // holds the weights
	ops    []*op        // each after its inputs; the last gives the logits
	stores int          // ops whose values a Past keeps

	names       []*graph.Node // the sites, for matching patterns
	firstPicked int           // the op from which on there are only the rows that logits are wanted for
}

// op gives a row of heads × width values for each token. A paired one gives each text a block of head, query and key.
type op struct {
	id           int
	site         string // empty if hidden
	in           []*op
	heads, width int // heads is 0 where there is no such axis
	paired       bool
	store        int // its place in a Past, from 1
	forward      func(p *textPass, out []float32, in [][]float32)
	// backward adds to the gradients of the inputs, and of any weights. out is from before any edit.
	backward func(p *textPass, grad, out []float32, in, into [][]float32)
}

func (o *op) row() int { return max(1, o.heads) * o.width }

func (o *op) described(context int) Site {
	switch {
	case o.paired:
		return Site{o.site, []string{"head", "query", "key"}, []int{o.heads, context, context}}
	case o.heads > 0:
		return Site{o.site, []string{"position", "head", "feature"}, []int{context, o.heads, o.width}}
	}
	return Site{o.site, []string{"position", "feature"}, []int{context, o.width}}
}

// Transformer describes a language model. It is nil for a policy.
func (m *Model) Transformer() *TransformerConfig {
	if m.text == nil {
		return nil
	}
	return m.text.TransformerConfig
}

// Bare is m without a view's hooks.
func (m *Model) Bare() *Model { return &Model{network: m.network} }

func (t *transformer) add(o op) *op {
	o.id = len(t.ops)
	t.ops = append(t.ops, &o)
	return &o
}

func (t *transformer) param(name string, shape ...int) *Param {
	p := &Param{ID: len(t.graph.Params), Name: name, Shape: shape}
	t.graph.Params = append(t.graph.Params, p)
	return p
}

func sited(site string, o *op) *op {
	o.site = site
	return o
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
	t, names, s := &transformer{TransformerConfig: c, graph: &graph.Graph{}}, familyNames[c.Family], c.settings
	table, scale := t.param(names.embed+".weight", c.Vocabulary, c.Width), float32(1)
	if c.Family == Gemma2 {
		scale = float32(math.Sqrt(float64(c.Width)))
	}
	x := sited("hook_embed", t.lookup(table, scale, func(p *textPass) []int { return p.ids }))
	stream := []*op{x}
	if c.Family == GPT2 {
		stream = append(stream, sited("hook_pos_embed", t.lookup(t.param("transformer.wpe.weight", c.Context, c.Width), 1, func(p *textPass) []int { return p.positions })))
	}
	for layer := range c.Layers {
		site, weight := fmt.Sprintf("blocks.%d.", layer), fmt.Sprintf(names.block, layer)
		x = sited(site+"hook_resid_pre", t.sum(stream...))
		heard := t.attention(layer, site+"attn.", weight, t.norm(site+"ln1.", weight+names.first, x))
		second := names.second
		if c.Family == Gemma2 {
			heard, second = t.norm(site+"ln1_post.", weight+second, heard), "pre_feedforward_layernorm"
		}
		if stream = []*op{x, sited(site+"hook_attn_out", heard)}; !s.Parallel {
			x = sited(site+"hook_resid_mid", t.sum(stream...))
			stream = []*op{x}
		}
		thought := t.mlp(site+"mlp.", weight, t.norm(site+"ln2.", weight+second, x))
		if c.Family == Gemma2 {
			thought = t.norm(site+"ln2_post.", weight+"post_feedforward_layernorm", thought)
		}
		stream = []*op{sited(site+"hook_resid_post", t.sum(append(stream, sited(site+"hook_mlp_out", thought))...))}
	}
	x = t.picked(t.norm("ln_final.", names.final, stream[0]))
	if !s.Tied {
		table = t.param(names.unembed+".weight", c.Vocabulary, c.Width)
	}
	if x = t.product(x, table, nil, false); s.LogitCap != nil {
		t.apply(x, softCap(*s.LogitCap))
	}
	for _, o := range t.ops {
		if o.site != "" {
			t.names = append(t.names, &graph.Node{ID: o.id, Site: o.site})
		}
	}
	return &Model{network: &network{graph: t.graph, text: t, rebuild: func() *Model {
		m, err := buildTransformer(c).allocate()
		if err != nil {
			panic(err) // one of this size has fitted
		}
		return m
	}}}
}

func (t *transformer) linear(name string, x *op, width int, biased bool) *op {
	shape := []int{width, x.row()}
	if t.Family == GPT2 {
		shape = []int{x.row(), width}
	}
	weight, bias := t.param(name+".weight", shape...), (*Param)(nil)
	if biased {
		bias = t.param(name+".bias", width)
	}
	return t.product(x, weight, bias, t.Family == GPT2)
}

func (t *transformer) attention(layer int, site, weight string, x *op) *op {
	s, names := t.settings, familyNames[t.Family]
	var qkv [3]*op
	var fused *op
	if names.qkv != "" {
		fused = t.linear(weight+names.qkv, x, 3*t.Width, s.AttentionBias)
	}
	for i, letter := range []string{"q", "k", "v"} {
		heads := []int{t.Heads, s.KVHeads, s.KVHeads}[i]
		switch t.Family {
		case GPT2:
			qkv[i] = t.part(fused, i*t.Width, s.HeadWidth)
		case NeoX:
			qkv[i] = t.part(fused, i*s.HeadWidth, 3*s.HeadWidth)
		default:
			qkv[i] = t.linear(weight+"self_attn."+letter+"_proj", x, heads*s.HeadWidth, s.AttentionBias)
		}
		qkv[i].site, qkv[i].heads, qkv[i].width = site+"hook_"+letter, heads, s.HeadWidth
	}
	if t.Family != GPT2 {
		qkv[0], qkv[1] = sited(site+"hook_rot_q", t.rotated(qkv[0])), sited(site+"hook_rot_k", t.rotated(qkv[1]))
	}
	qkv[1].store, qkv[2].store, t.stores = t.stores+1, t.stores+2, t.stores+2
	scale, window := 1.0, t.Context
	if s.Scaled {
		scale /= math.Sqrt(cmp.Or(s.QueryScalar, float64(s.HeadWidth)))
	}
	if s.ScaledByLayer {
		scale /= float64(layer + 1)
	}
	if sliding := layer%2 == 0; t.Family == Gemma2 && (layer < len(s.LayerTypes) && s.LayerTypes[layer] == "sliding_attention" || s.LayerTypes == nil && sliding) {
		window = s.Window
	}
	pattern := sited(site+"hook_pattern", t.softmax(sited(site+"hook_attn_scores", t.scores(qkv[0], qkv[1], float32(scale), window))))
	return t.linear(weight+names.out, sited(site+"hook_z", t.mix(pattern, qkv[2])), t.Width, s.AttentionBias)
}

func (t *transformer) mlp(site, weight string, x *op) *op {
	s, names := t.settings, familyNames[t.Family]
	var post *op
	if names.qkv != "" {
		post = t.apply(sited(site+"hook_pre", t.linear(weight+names.up, x, s.Hidden, s.MLPBias)), activations[s.Activation])
	} else {
		gate := t.apply(sited(site+"hook_pre", t.linear(weight+"mlp.gate_proj", x, s.Hidden, s.MLPBias)), activations[s.Activation])
		post = t.times(gate, sited(site+"hook_pre_linear", t.linear(weight+names.up, x, s.Hidden, s.MLPBias)))
	}
	return t.linear(weight+names.down, sited(site+"hook_post", post), t.Width, s.MLPBias)
}
