package models

import "slices"

// qwen2 is Llama with biases on the queries, keys and values.
func qwen2(b *Builder) {
	b.Sizes()
	attention, mlp := llamaAttention(b, false), llamaMLP(b)
	attention.Bias = true
	qwen(b, attention, Setting(b.Config, 28, "max_window_layers"), func(_ int, x Node) Node { return b.MLP(mlp, x) })
}

// qwen3 has no such biases, and normalises each head's queries and keys.
func qwen3(b *Builder) {
	b.Sizes()
	attention, mlp := qwen3Attention(b), llamaMLP(b)
	attention.HeadWidth = b.Size(128, "head_dim")
	qwen(b, attention, Setting(b.Config, 28, "max_window_layers"), func(_ int, x Node) Node { return b.MLP(mlp, x) })
}

// qwen3MoE has mixtures of experts in place of some or all of its MLPs.
func qwen3MoE(b *Builder) {
	b.Sizes()
	if b.Flag("use_sliding_window", false) {
		b.Only("layer_types", "null") // transformers would give every layer the window
	}
	mlp, step, dense := llamaMLP(b), b.Size(1, "decoder_sparse_step"), Setting[[]int](b.Config, nil, "mlp_only_layers")
	experts := Experts{Router: "mlp.gate", Prefix: "mlp.experts", Renormalised: b.Flag("norm_topk_prob", false),
		Count: Setting(b.Config, 128, "num_local_experts", "num_experts"), Top: b.Size(8, "num_experts_per_tok"),
		Expert: MLP{Gate: "gate_proj", Up: "up_proj", Down: "down_proj", Hidden: b.Size(768, "moe_intermediate_size"), Activation: mlp.Activation}}
	qwen(b, qwen3Attention(b), 0, func(layer int, x Node) Node {
		if experts.Count == 0 || (layer+1)%step != 0 || slices.Contains(dense, layer) {
			return b.MLP(mlp, x)
		}
		return b.Experts(experts, x)
	})
}

func qwen3Attention(b *Builder) Attention {
	a := llamaAttention(b, b.Flag("attention_bias", false))
	a.QNorm, a.KNorm, a.Norm = "self_attn.q_norm", "self_attn.k_norm", rmsNorm(b, 1e-6)
	return a
}

// qwen may have a sliding window, from some layer on.
func qwen(b *Builder, attention Attention, slidingFrom int, mlp func(layer int, x Node) Node) {
	b.NoBOS, attention.Rope = true, b.Rope()
	llamaLike(b, rmsNorm(b, 1e-6), func(layer int, x Node) Node {
		attention.Window = b.window(b.Slides(layer, layer >= slidingFrom) && b.Flag("use_sliding_window", false), 4096)
		return b.Attention(attention, x)
	}, mlp)
}
