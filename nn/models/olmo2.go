package models

// olmo2 normalises what attention and the MLP write, and not what they read.
func olmo2(b *Builder) {
	b.Sizes()
	b.NoBOS = true
	norm, attention, mlp := rmsNorm(b, 1e-5), llamaAttention(b, b.Flag("attention_bias", false)), llamaMLP(b)
	attention.Rope = b.Rope()
	attention.QNorm, attention.KNorm, attention.Norm, attention.Across = "self_attn.q_norm", "self_attn.k_norm", norm, true

	x := b.Blocks("model.layers", b.Embed("model.embed_tokens", 1), func(_ int, x Node) Node {
		x = b.AddAttention(x, b.Norm(norm, "ln1_post", "post_attention_layernorm", b.Site("attn.hook_out", b.Attention(attention, x))))
		return b.AddMLP(x, b.Norm(norm, "ln2_post", "post_feedforward_layernorm", b.Site("mlp.hook_out", b.MLP(mlp, x))))
	})
	b.Logits(b.Unembed("lm_head", b.Norm(norm, "ln_final", "model.norm", x), false))
}
