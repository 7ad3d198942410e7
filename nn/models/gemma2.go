package models

// Gemma2 is the family of Gemma 2.
const Gemma2 = "gemma2"

func init() {
	names := llamaNames
	names.attentionPostNorm = "post_attention_layernorm"
	names.mlpNorm, names.mlpPostNorm = "pre_feedforward_layernorm", "post_feedforward_layernorm"
	families[Gemma2] = &family{
		Traits: Traits{RMSNorm: true, GainsFromOne: true, PostNorms: true, ScaledEmbedding: true, SlidingWindows: true},
		defaults: func() settings {
			return settings{
				Tied: true, Scaled: true, GemmaActivation: "gelu_pytorch_tanh", Epsilon: 1e-6,
				HeadWidth: 256, KVHeads: 4, QueryScalar: 256, Window: 4096,
				ScoreCap: new(50.0), LogitCap: new(30.0), // null means no cap
			}
		},
		keys: llamaKeys + "hidden_activation query_pre_attn_scalar attn_logit_softcapping final_logit_softcapping " +
			"sliding_window layer_types",
		names: names,
		untrained: func(c Config, file map[string]any) {
			groupHeads(c, file)
			file["query_pre_attn_scalar"] = file["head_dim"]
			file["sliding_window"] = max(2, c.Context/2)
		},
	}
}
