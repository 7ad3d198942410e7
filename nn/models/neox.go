package models

import "strconv"

// neox is GPT-NeoX, the family of Pythia.
func neox(b *Builder) {
	b.Sizes()
	b.NoBOS = true
	b.Only("head_dim", strconv.Itoa(b.HeadWidth())) // transformers would take it for the rope alone
	norm, biased := LayerNorm(b.Number("layer_norm_eps", 1e-5)), b.Flag("attention_bias", true)
	attention := Attention{Fused: "attention.query_key_value", Interleaved: true, Out: "attention.dense", Bias: biased, OutBias: biased,
		Rope: b.PartialRope(b.Number("rotary_emb_base", 1e4), b.Number("rotary_pct", 0.25))}
	mlp := MLP{Up: "mlp.dense_h_to_4h", Down: "mlp.dense_4h_to_h", Bias: true, Hidden: b.Size(4*b.Width, "intermediate_size"), Activation: b.Text("hidden_act", "gelu")}

	x := b.Blocks("gpt_neox.layers", b.Embed("gpt_neox.embed_in", 1), func(_ int, x Node) Node {
		attended := b.Attention(attention, b.Norm(norm, "ln1", "input_layernorm", x))
		if b.Flag("use_parallel_residual", true) {
			return b.AddBoth(x, attended, b.MLP(mlp, b.Norm(norm, "ln2", "post_attention_layernorm", x)))
		}
		x = b.AddAttention(x, attended)
		return b.AddMLP(x, b.MLP(mlp, b.Norm(norm, "ln2", "post_attention_layernorm", x)))
	})
	b.Logits(b.Unembed("embed_out", b.Norm(norm, "ln_final", "gpt_neox.final_layer_norm", x), false))
}
