package models

import "math"

func gpt2(b *Builder) {
	b.Layers, b.Heads = Setting(b.Config, 0, "n_layer"), Setting(b.Config, 0, "n_head")
	b.Width, b.Context = Setting(b.Config, 0, "n_embd"), Setting(b.Config, 0, "n_positions")
	b.Sizes()
	b.InByOut = true
	norm := LayerNorm(b.Number("layer_norm_epsilon", 1e-5))
	attention := Attention{Fused: "attn.c_attn", Out: "attn.c_proj", Bias: true, OutBias: true}
	mlp := MLP{Up: "mlp.c_fc", Down: "mlp.c_proj", Bias: true, Hidden: b.Size(4*b.Width, "n_inner"), Activation: b.Text("activation_function", "gelu_new")}

	x := b.Add(b.Embed("transformer.wte", 1), b.Positions("transformer.wpe.weight", 0))
	x = b.Blocks("transformer.h", x, func(layer int, x Node) Node {
		attention.Scale = 1
		if b.Flag("scale_attn_weights", true) {
			attention.Scale /= math.Sqrt(float64(b.HeadWidth()))
		}
		if b.Flag("scale_attn_by_inverse_layer_idx", false) {
			attention.Scale /= float64(layer + 1)
		}
		x = b.AddAttention(x, b.Attention(attention, b.Norm(norm, "ln1", "ln_1", x)))
		return b.AddMLP(x, b.MLP(mlp, b.Norm(norm, "ln2", "ln_2", x)))
	})
	b.Logits(b.Unembed("lm_head", b.Norm(norm, "ln_final", "transformer.ln_f", x), true))
}
