package models

import (
	"cmp"
	"maps"
	"math"

	"loupe/nn/tensor"
)

// gemma2 has a window in every other layer, and caps its scores and logits.
func gemma2(b *Builder) {
	b.Sizes()
	rope := b.Rope()
	gemma(b, b.Limit("final_logit_softcapping", 30), func(layer int, a *Attention) {
		a.Rope, a.Cap = rope, b.Limit("attn_logit_softcapping", 50)
		a.Window = b.window(b.Slides(layer, layer%2 == 0), 4096)
	})
}

// gemma3 has a window in five layers of six, with a rope of their own, and normalises queries and keys.
func gemma3(b *Builder) {
	b.Layers = Setting(b.Config, 26, "num_hidden_layers")
	b.Heads, b.Width, b.Context, b.Vocabulary = 8, 2304, 131072, 262208
	b.Sizes()
	b.Only("attn_logit_softcapping", "null")
	written := Setting(b.Config, map[string]map[string]any{}, "rope_parameters")
	stretched := map[string]any{}
	maps.Copy(stretched, written["full_attention"])
	maps.Copy(stretched, Setting[map[string]any](b.Config, nil, "rope_scaling"))
	global := b.parseRope(stretched, b.Number("rope_theta", 1e6), 1)
	local := b.parseRope(written["sliding_attention"], b.Number("rope_local_base_freq", 1e4), 1)
	global.Rotated, local.Rotated = new(1.0), new(1.0)
	period := b.Size(6, "sliding_window_pattern")
	gemma(b, b.Limit("final_logit_softcapping", 0), func(layer int, a *Attention) {
		slides := b.Slides(layer, (layer+1)%period != 0)
		a.QNorm, a.KNorm = "self_attn.q_norm", "self_attn.k_norm"
		a.Rope, a.Window = global, b.window(slides, 4096)
		if slides {
			a.Rope = local
		}
	})
}

// gemma3WithVision is the language model within one that also reads images.
func gemma3WithVision(b *Builder) {
	if _, nested := b.file["text_config"].(map[string]any); !nested {
		tensor.Failf("it has no text_config")
	}
	*b.Config = *b.reparsed(b.written["text_config"]).With("model_type", `"gemma3_text"`)
	b.Family, b.Wrapper = "gemma3_text", "language_model."
	b.checkCommon()
	gemma3(b)
}

// gemma normalises both what attention and the MLP read and what they write.
func gemma(b *Builder, logitCap float64, adjust func(layer int, a *Attention)) {
	norm, attention, mlp := rmsNorm(b, 1e-6), llamaAttention(b, b.Flag("attention_bias", false)), llamaMLP(b)
	norm.Offset, mlp.Activation = 1, b.Text("hidden_activation", "gelu_pytorch_tanh")
	attention.KVHeads, attention.HeadWidth, attention.Norm = b.Size(4, "num_key_value_heads"), cmp.Or(attention.HeadWidth, 256), norm
	attention.Scale = 1 / math.Sqrt(b.Number("query_pre_attn_scalar", 256))

	x := b.Blocks("model.layers", b.Embed("model.embed_tokens", math.Sqrt(float64(b.Width))), func(layer int, x Node) Node {
		adjust(layer, &attention)
		out := b.Site("attn.hook_out", b.Attention(attention, b.Norm(norm, "ln1", "input_layernorm", x)))
		x = b.AddAttention(x, b.Norm(norm, "ln1_post", "post_attention_layernorm", out))
		out = b.Site("mlp.hook_out", b.MLP(mlp, b.Norm(norm, "ln2", "pre_feedforward_layernorm", x)))
		return b.AddMLP(x, b.Norm(norm, "ln2_post", "post_feedforward_layernorm", out))
	})
	b.Logits(b.Capped(b.Unembed("lm_head", b.Norm(norm, "ln_final", "model.norm", x), true), logitCap))
}
