package models

// GPT2 is the family of GPT-2.
const GPT2 = "gpt2"

func init() {
	families[GPT2] = &family{
		Traits: Traits{LearnedPositions: true},
		defaults: func() settings {
			return settings{Tied: true, Scaled: true, AttentionBias: true, MLPBias: true, GPT2Activation: "gelu_new", GPT2Epsilon: 1e-5}
		},
		keys: sharedKeys + "n_layer n_head n_embd n_positions n_inner activation_function layer_norm_epsilon " +
			"scale_attn_weights scale_attn_by_inverse_layer_idx",
		names: weightNames{
			embed: "transformer.wte", positions: "transformer.wpe", final: "transformer.ln_f", unembed: "lm_head",
			block:         "transformer.h.%d.",
			attentionNorm: "ln_1", qkv: "attn.c_attn", out: "attn.c_proj",
			mlpNorm: "ln_2", up: "mlp.c_fc", down: "mlp.c_proj",
		},
		inByOut: true,
		joined: func(c *Config, part int) (offset, stride int) {
			return part * c.Width, c.settings.HeadWidth
		},
	}
}
