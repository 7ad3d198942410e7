package nn

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/files"
)

// The families, as config.json names them.
const (
	GPT2   = "gpt2"
	NeoX   = "gpt_neox"
	Llama  = "llama"
	Gemma2 = "gemma2"
)

// TransformerConfig is the outline of a language model.
type TransformerConfig struct {
	Family                                    string
	Layers, Heads, Width, Context, Vocabulary int

	settings settings
	file     map[string]any // config.json
	// written is the same as it was spelt, since to transformers 30.0 is a float and 30 is not.
	written map[string]json.RawMessage
}

// Describe spells out all of config.json, alike for equal files.
func (c *TransformerConfig) Describe() string { return fmt.Sprint(c.file) }

// settings is the rest of config.json. Null and absent both leave a default.
type settings struct {
	Family     string `json:"model_type"`
	Vocabulary int    `json:"vocab_size"`
	Layers     int    `json:"num_hidden_layers"`
	Heads      int    `json:"num_attention_heads"`
	Width      int    `json:"hidden_size"`
	Context    int    `json:"max_position_embeddings"`
	Hidden     int    `json:"intermediate_size"`
	KVHeads    int    `json:"num_key_value_heads"`
	HeadWidth  int    `json:"head_dim"`
	NLayer     int    `json:"n_layer"`
	NHead      int    `json:"n_head"`
	NEmbd      int    `json:"n_embd"`
	NPositions int    `json:"n_positions"`
	NInner     int    `json:"n_inner"`

	Activation      string  `json:"hidden_act"`
	GPT2Activation  string  `json:"activation_function"`
	GemmaActivation string  `json:"hidden_activation"`
	Epsilon         float64 `json:"rms_norm_eps"`
	GPT2Epsilon     float64 `json:"layer_norm_epsilon"`
	NeoXEpsilon     float64 `json:"layer_norm_eps"`

	Tied          bool `json:"tie_word_embeddings"`
	Parallel      bool `json:"use_parallel_residual"`
	AttentionBias bool `json:"attention_bias"`
	MLPBias       bool `json:"mlp_bias"`
	Scaled        bool `json:"scale_attn_weights"`
	ScaledByLayer bool `json:"scale_attn_by_inverse_layer_idx"`

	QueryScalar float64  `json:"query_pre_attn_scalar"`
	ScoreCap    *float64 `json:"attn_logit_softcapping"`
	LogitCap    *float64 `json:"final_logit_softcapping"`
	Window      int      `json:"sliding_window"`
	LayerTypes  []string `json:"layer_types"`

	Theta     float64 `json:"rope_theta"`
	NeoXTheta float64 `json:"rotary_emb_base"`
	Rotated   float64 `json:"rotary_pct"`
	Rope      rope    `json:"rope_parameters"`
	OlderRope rope    `json:"rope_scaling"`
	// Original overrules the rope's own.
	Original float64 `json:"original_max_position_embeddings"`
}

const (
	sharedKeys = "model_type vocab_size num_hidden_layers num_attention_heads hidden_size max_position_embeddings tie_word_embeddings "
	rotaryKeys = sharedKeys + "intermediate_size attention_bias rope_parameters rope_scaling original_max_position_embeddings "
)

// families has each one's defaults, and the keys that transformers reads for it. A file may carry another family's too.
var families = map[string]struct {
	defaults settings
	keys     string
}{
	GPT2: {settings{Tied: true, Scaled: true, AttentionBias: true, MLPBias: true, GPT2Activation: "gelu_new", GPT2Epsilon: 1e-5},
		sharedKeys + "n_layer n_head n_embd n_positions n_inner activation_function layer_norm_epsilon scale_attn_weights scale_attn_by_inverse_layer_idx"},
	NeoX: {settings{Parallel: true, Scaled: true, AttentionBias: true, MLPBias: true, Activation: "gelu", NeoXEpsilon: 1e-5, Rotated: 0.25},
		rotaryKeys + "hidden_act layer_norm_eps use_parallel_residual rotary_emb_base rotary_pct"},
	Llama: {settings{Scaled: true, Activation: "silu", Epsilon: 1e-6},
		rotaryKeys + "num_key_value_heads head_dim rms_norm_eps rope_theta hidden_act mlp_bias"},
	Gemma2: {settings{Tied: true, Scaled: true, GemmaActivation: "gelu_pytorch_tanh", Epsilon: 1e-6, HeadWidth: 256, KVHeads: 4, QueryScalar: 256, Window: 4096},
		rotaryKeys + "num_key_value_heads head_dim rms_norm_eps rope_theta hidden_activation " +
			"query_pre_attn_scalar attn_logit_softcapping final_logit_softcapping sliding_window layer_types"},
}

// onlyValues lists keys that change what transformers computes or loads, each with what it must be unless it is null.
var onlyValues = [][2]string{
	{"quantization_config", "null"}, {"per_layer_config", "{}"}, {"is_causal", "true"},
	{"use_bidirectional_attention", "false"}, {"transformers_weights", `"model.safetensors"`},
}

type rope struct {
	Kind     string   `json:"rope_type"`
	Older    string   `json:"type"`
	Theta    float64  `json:"rope_theta"`
	Rotated  *float64 `json:"partial_rotary_factor"`
	Factor   float64  `json:"factor"`
	Low      float64  `json:"low_freq_factor"`
	High     float64  `json:"high_freq_factor"`
	Original float64  `json:"original_max_position_embeddings"`
}

// ReadTransformerConfig reads a folder's config.json, and refuses what is not supported.
func ReadTransformerConfig(dir string) (*TransformerConfig, error) {
	data, err := files.ReadText(filepath.Join(dir, "config.json"))
	if err != nil {
		return nil, fmt.Errorf("%s is not a language model's folder: %w", dir, err)
	}
	c, err := parseConfig(data)
	if err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	return c, nil
}

func readSettings(file map[string]any) (settings, error) {
	family, known := families[fmt.Sprint(file["model_type"])]
	s, own := family.defaults, map[string]any{}
	if file["model_type"] == nil {
		return s, errors.New("it has no model_type, so it is not a language model's")
	} else if !known {
		return s, fmt.Errorf("the model type %.40q is not supported, only gpt2, gpt_neox, llama and gemma2", fmt.Sprint(file["model_type"]))
	} else if file["model_type"] == Gemma2 {
		s.ScoreCap, s.LogitCap = new(50.0), new(30.0) // null means no cap
	}
	for _, only := range onlyValues {
		if value, _ := json.Marshal(file[only[0]]); string(value) != "null" && string(value) != only[1] {
			return s, fmt.Errorf("%s is not supported, unless it is %s", only[0], only[1])
		}
	}
	for _, key := range strings.Fields(family.keys) {
		if value, given := file[key]; given {
			own[key] = value
		}
	}
	data, _ := json.Marshal(own) // it came from JSON
	err := json.Unmarshal(data, &s)
	return s, err
}

// rotation joins the older and the newer ways of writing it.
func (s settings) rotation(context int) (rope, error) {
	r := cmp.Or(s.OlderRope, s.Rope)
	r.Kind, r.Theta = cmp.Or(r.Kind, r.Older, "default"), cmp.Or(r.Theta, s.Theta, s.NeoXTheta, 1e4)
	r.Original = cmp.Or(s.Original, r.Original, float64(context))
	if r.Rotated = cmp.Or(r.Rotated, &s.Rotated); s.Family != NeoX {
		r.Rotated = new(1.0)
	}
	sound, known := map[string]bool{"default": true, "linear": r.Factor > 0, "llama3": r.Factor > 0 && r.Low > 0 && r.High > r.Low}[r.Kind]
	if !known {
		return r, fmt.Errorf("the rope scaling %.40q is not supported, only linear and llama3", r.Kind)
	} else if !sound || r.Theta < 0 || *r.Rotated < 0 || *r.Rotated > 1 {
		return r, errors.New("a rope parameter is missing or out of range")
	}
	return r, nil
}

func parseConfig(data []byte) (*TransformerConfig, error) {
	c := &TransformerConfig{}
	if err := cmp.Or(json.Unmarshal(data, &c.file), json.Unmarshal(data, &c.written)); err != nil {
		return nil, err
	}
	s, err := readSettings(c.file)
	if err != nil {
		return nil, err
	}
	c.Family, c.Vocabulary, c.Layers, c.Heads = s.Family, s.Vocabulary, cmp.Or(s.NLayer, s.Layers), cmp.Or(s.NHead, s.Heads)
	c.Width, c.Context = cmp.Or(s.NEmbd, s.Width), cmp.Or(s.NPositions, s.Context)
	s.Hidden, s.KVHeads, s.HeadWidth = cmp.Or(s.NInner, s.Hidden, 4*c.Width), cmp.Or(s.KVHeads, c.Heads), cmp.Or(s.HeadWidth, c.Width/max(1, c.Heads))
	s.Activation, s.Epsilon = cmp.Or(s.GPT2Activation, s.GemmaActivation, s.Activation), cmp.Or(s.GPT2Epsilon, s.NeoXEpsilon, s.Epsilon)
	if s.Rope, err = s.rotation(c.Context); err != nil {
		return nil, err
	}
	sizes := []int{c.Vocabulary, c.Layers, c.Heads, c.Width, c.Context, s.Hidden, s.KVHeads, s.HeadWidth}
	_, curved := activations[s.Activation]
	switch c.settings = s; {
	case slices.Min(sizes) < 1 || slices.Max(sizes) > 1<<24 || c.Layers > 1024:
		return nil, errors.New("a size is missing or out of range")
	case c.Heads%s.KVHeads != 0 || c.file["head_dim"] == nil && c.Family != Gemma2 && c.Width%c.Heads != 0:
		return nil, fmt.Errorf("a width of %d does not divide into %d heads, or those into %d groups", c.Width, c.Heads, s.KVHeads)
	case !curved:
		return nil, fmt.Errorf("the activation %.40q is not supported", s.Activation)
	}
	return c, nil
}
