package models

// NeoX is the family of GPT-NeoX and Pythia.
const NeoX = "gpt_neox"

func init() {
	families[NeoX] = &family{
		Traits: Traits{PartialRotation: true, NoBOS: true},
		defaults: func() settings {
			return settings{Parallel: true, Scaled: true, AttentionBias: true, MLPBias: true, Activation: "gelu", NeoXEpsilon: 1e-5, Rotated: 0.25}
		},
		keys: rotaryKeys + "hidden_act layer_norm_eps use_parallel_residual rotary_emb_base rotary_pct",
		names: weightNames{
			embed: "gpt_neox.embed_in", final: "gpt_neox.final_layer_norm", unembed: "embed_out",
			block:         "gpt_neox.layers.%d.",
			attentionNorm: "input_layernorm", qkv: "attention.query_key_value", out: "attention.dense",
			mlpNorm: "post_attention_layernorm", up: "mlp.dense_h_to_4h", down: "mlp.dense_4h_to_h",
		},
		joined: func(c *Config, part int) (offset, stride int) {
			return part * c.settings.HeadWidth, 3 * c.settings.HeadWidth
		},
	}
}
