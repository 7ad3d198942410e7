package models

// Llama is the family of Llama, SmolLM and TinyLlama.
const Llama = "llama"

const llamaKeys = rotaryKeys + "num_key_value_heads head_dim rms_norm_eps rope_theta "

var llamaNames = weightNames{
	embed: "model.embed_tokens", final: "model.norm", unembed: "lm_head",
	block:         "model.layers.%d.",
	attentionNorm: "input_layernorm", out: "self_attn.o_proj",
	mlpNorm: "post_attention_layernorm", gate: "mlp.gate_proj", up: "mlp.up_proj", down: "mlp.down_proj",
}

func init() {
	families[Llama] = &family{
		Traits:    Traits{RMSNorm: true},
		defaults:  func() settings { return settings{Scaled: true, Activation: "silu", Epsilon: 1e-6} },
		keys:      llamaKeys + "hidden_act mlp_bias",
		names:     llamaNames,
		untrained: groupHeads,
	}
}

// groupHeads gives a new model half as many key heads, if it can.
func groupHeads(c Config, file map[string]any) {
	if c.Heads > 0 {
		file["num_key_value_heads"] = c.Heads / (2 - c.Heads%2)
		file["head_dim"] = c.Width / c.Heads
	}
}
