package models

func llama(b *Builder) {
	b.Sizes()
	attention, mlp := llamaAttention(b, b.Flag("attention_bias", false)), llamaMLP(b)
	attention.Rope, mlp.Bias = b.Rope(), b.Flag("mlp_bias", false)
	llamaLike(b, rmsNorm(b, 1e-6),
		func(_ int, x Node) Node { return b.Attention(attention, x) },
		func(_ int, x Node) Node { return b.MLP(mlp, x) })
}

// llamaLike is the diagram of every family that differs from Llama only within attention or the MLP.
func llamaLike(b *Builder, norm Norm, attention, mlp func(layer int, x Node) Node) {
	x := b.Blocks("model.layers", b.Embed("model.embed_tokens", 1), func(layer int, x Node) Node {
		x = b.AddAttention(x, attention(layer, b.Norm(norm, "ln1", "input_layernorm", x)))
		return b.AddMLP(x, mlp(layer, b.Norm(norm, "ln2", "post_attention_layernorm", x)))
	})
	b.Logits(b.Unembed("lm_head", b.Norm(norm, "ln_final", "model.norm", x), false))
}

func rmsNorm(b *Builder, epsilon float64) Norm {
	return Norm{Epsilon: b.Number("rms_norm_eps", epsilon)}
}

func llamaAttention(b *Builder, biased bool) Attention {
	a := Attention{Q: "self_attn.q_proj", K: "self_attn.k_proj", V: "self_attn.v_proj", Out: "self_attn.o_proj", Bias: biased, OutBias: biased,
		KVHeads: b.Size(b.Heads, "num_key_value_heads")}
	if b.file["head_dim"] != nil {
		a.HeadWidth = b.Size(0, "head_dim")
	}
	return a
}

func llamaMLP(b *Builder) MLP {
	return MLP{Gate: "mlp.gate_proj", Up: "mlp.up_proj", Down: "mlp.down_proj", Hidden: b.Size(4*b.Width, "intermediate_size"), Activation: b.Text("hidden_act", "silu")}
}
