package models

import (
	"fmt"
	"strings"
	"testing"

	"loupe/nn/tensor"
)

func describe(data []byte) (*Transformer, error) {
	return Describe(tensor.Must(ParseConfig(data)), nil)
}

func TestSettingsThatWouldChangeTheResultAreRefused(t *testing.T) {
	for setting, want := range map[string]string{
		`"is_causal": true, "per_layer_config": {}, "quantization_config": null, "rope_scaling": {}, "rope_interleaved": false, "attention_dropout": 0.1, "trained_by": "me"`: "<nil>",

		`"architectures": ["LlamaForCausalLM"], "is_decoder": true`: "<nil>",
		`"architectures": ["LlamaModel"]`:                           "<nil>",
		`"architectures": ["LlamaForSequenceClassification"]`:       "LlamaForSequenceClassification",

		`"is_causal": false`:                                                                       "is_causal",
		`"use_bidirectional_attention": true`:                                                      "use_bidirectional_attention",
		`"per_layer_config": {"0": {"mlp_bias": true}}`:                                            "per_layer_config",
		`"transformers_weights": "other.safetensors"`:                                              "transformers_weights",
		`"quantization_config": {"bits": 4}`:                                                       "quantization_config",
		`"rope_scaling": {"type": "proportional"}`:                                                 "proportional",
		`"rope_scaling": {"mrope_section": [1]}`:                                                   "mrope_section",
		`"model_type": "gpt_neox", "head_dim": 4`:                                                  "head_dim",
		`"model_type": "gpt_neox", "head_dim": 8`:                                                  "<nil>",
		`"model_type": "qwen3_moe", "use_sliding_window": true, "layer_types": ["full_attention"]`: "layer_types",
		`"loops": 2`:           "loops",
		`"mixing": "gated"`:    "mixing",
		`"attention_sinks": 4`: "attention_sinks",
		`"layer_types": ["linear_attention"], "model_type": "qwen3"`: "linear_attention",
		`"num_key_value_heads": "two"`:                               "num_key_value_heads",
		`"rope_scaling": {"rope_type": "llama3"}`:                    "rope parameter",
	} {
		_, err := describe([]byte(`{"model_type": "llama", "vocab_size": 9, "num_hidden_layers": 1, "num_attention_heads": 1,
			"hidden_size": 8, "max_position_embeddings": 8, ` + setting + "}"))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v", setting, err)
		}
	}
}

func TestATopLevelOriginalContextOverrulesTheRopes(t *testing.T) {
	const outline = `{"model_type": "llama", "vocab_size": 9, "num_hidden_layers": 1, "num_attention_heads": 1, "hidden_size": 8, "max_position_embeddings": 64,
		"rope_scaling": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0`
	for rest, want := range map[string]float64{
		`}}`: 64, `, "original_max_position_embeddings": 32}}`: 32, `}, "original_max_position_embeddings": 16}`: 16,
		`, "original_max_position_embeddings": 32}, "original_max_position_embeddings": 16}`: 16,
	} {
		c, err := describe([]byte(outline + rest))
		if err != nil {
			t.Fatal(err)
		}
		if got := (&Builder{Transformer: c}).Rope().Original; got != want {
			t.Errorf("%s gave %g", rest, got)
		}
	}
}

func TestAnIgnoredKeyStaysSo(t *testing.T) {
	const sizes = `"vocab_size": 9, "num_hidden_layers": 1, "num_attention_heads": 4, "hidden_size": 8, "max_position_embeddings": 8, "loops": 1`
	for _, text := range []string{
		`{"model_type": "llama", "architectures": ["LlamaForSequenceClassification"], ` + sizes + "}",
		`{"model_type": "gemma3", "architectures": ["Gemma3ForSequenceClassification"], "text_config": {` + sizes + "}}",
	} {
		c := tensor.Must(ParseConfig([]byte(text)))
		c.Ignore("loops", "architectures")
		if _, err := Describe(c.With("tie_word_embeddings", "false"), nil); err != nil {
			t.Error(err)
		}
	}
}

func TestGemma3TurnsAllOfAHeadWhateverItsRopeSays(t *testing.T) {
	m := tensor.Must(describe([]byte(`{"model_type": "gemma3_text", "vocab_size": 9, "num_hidden_layers": 1, "head_dim": 8,
		"rope_parameters": {"sliding_attention": {"partial_rotary_factor": 0.5}}}`)))
	if pairs := len(m.At("blocks.0.attn.hook_rot_q").Frequencies); pairs != 4 {
		t.Errorf("%d pairs turn, want 4", pairs)
	}
}
