package models

// phi3 is Llama with fused weights, and often LongRoPE.
func phi3(b *Builder) {
	b.Sizes()
	attention, mlp := llamaAttention(b, false), llamaMLP(b)
	attention.Fused, mlp.Fused = "self_attn.qkv_proj", "mlp.gate_up_proj"
	attention.Window = b.window(true, 0)
	attention.Rope = b.PartialRope(b.Number("rope_theta", 1e4), b.Number("partial_rotary_factor", 1))
	attention.Rope.Original = b.Number("original_max_position_embeddings", 4096)
	if kind := attention.Rope.Kind; kind == "su" || kind == "yarn" { // its early files' names for it
		attention.Rope.Kind = "longrope"
	}
	llamaLike(b, rmsNorm(b, 1e-5),
		func(_ int, x Node) Node { return b.Attention(attention, x) },
		func(_ int, x Node) Node { return b.MLP(mlp, x) })
}
