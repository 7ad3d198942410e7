package models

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

// Config is the outline of a language model.
type Config struct {
	Family                                    string
	Layers, Heads, Width, Context, Vocabulary int
	// Traits follow from the family.
	Traits

	family   *family
	settings settings
	file     map[string]any // config.json
	// written is the same as it was spelt, since to transformers 30.0 is a float and 30 is not.
	written map[string]json.RawMessage
}

// Describe spells out all of config.json, alike for equal files.
func (c *Config) Describe() string { return fmt.Sprint(c.file) }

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

// ReadConfig reads a folder's config.json, and refuses what is not supported.
func ReadConfig(dir string) (*Config, error) {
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

func familyOf(file map[string]any) (*family, error) {
	if file["model_type"] == nil {
		return nil, errors.New("it has no model_type, so it is not a language model's")
	}
	name := fmt.Sprint(file["model_type"])
	if families[name] == nil {
		return nil, fmt.Errorf("the model type %.40q is not supported, only %s", name, listFamilies())
	}
	return families[name], nil
}

func (f *family) readSettings(file map[string]any) (settings, error) {
	s, own := f.defaults(), map[string]any{}
	for _, only := range onlyValues {
		if value, _ := json.Marshal(file[only[0]]); string(value) != "null" && string(value) != only[1] {
			return s, fmt.Errorf("%s is not supported, unless it is %s", only[0], only[1])
		}
	}
	for _, key := range strings.Fields(f.keys) {
		if value, given := file[key]; given {
			own[key] = value
		}
	}
	data, _ := json.Marshal(own) // it came from JSON
	err := json.Unmarshal(data, &s)
	return s, err
}

// rotation joins the older and the newer ways of writing it.
func (s settings) rotation(context int, partial bool) (rope, error) {
	r := cmp.Or(s.OlderRope, s.Rope)
	r.Kind, r.Theta = cmp.Or(r.Kind, r.Older, "default"), cmp.Or(r.Theta, s.Theta, s.NeoXTheta, 1e4)
	r.Original = cmp.Or(s.Original, r.Original, float64(context))
	r.Rotated = cmp.Or(r.Rotated, &s.Rotated)
	if !partial {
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

func parseConfig(data []byte) (*Config, error) {
	c := &Config{}
	if err := cmp.Or(json.Unmarshal(data, &c.file), json.Unmarshal(data, &c.written)); err != nil {
		return nil, err
	}
	f, err := familyOf(c.file)
	if err != nil {
		return nil, err
	}
	c.family, c.Traits = f, f.Traits
	s, err := f.readSettings(c.file)
	if err != nil {
		return nil, err
	}
	c.Family, c.Vocabulary, c.Layers, c.Heads = s.Family, s.Vocabulary, cmp.Or(s.NLayer, s.Layers), cmp.Or(s.NHead, s.Heads)
	c.Width, c.Context = cmp.Or(s.NEmbd, s.Width), cmp.Or(s.NPositions, s.Context)
	s.Hidden, s.KVHeads, s.HeadWidth = cmp.Or(s.NInner, s.Hidden, 4*c.Width), cmp.Or(s.KVHeads, c.Heads), cmp.Or(s.HeadWidth, c.Width/max(1, c.Heads))
	s.Activation, s.Epsilon = cmp.Or(s.GPT2Activation, s.GemmaActivation, s.Activation), cmp.Or(s.GPT2Epsilon, s.NeoXEpsilon, s.Epsilon)
	if s.Rope, err = s.rotation(c.Context, c.PartialRotation); err != nil {
		return nil, err
	}
	sizes := []int{c.Vocabulary, c.Layers, c.Heads, c.Width, c.Context, s.Hidden, s.KVHeads, s.HeadWidth}
	_, known := activations[s.Activation]
	c.settings = s
	switch {
	case slices.Min(sizes) < 1 || slices.Max(sizes) > 1<<24 || c.Layers > 1024:
		return nil, errors.New("a size is missing or out of range")
	case c.Heads%s.KVHeads != 0 || c.file["head_dim"] == nil && f.defaults().HeadWidth == 0 && c.Width%c.Heads != 0:
		return nil, fmt.Errorf("a width of %d does not divide into %d heads, or those into %d groups", c.Width, c.Heads, s.KVHeads)
	case !known:
		return nil, fmt.Errorf("the activation %.40q is not supported", s.Activation)
	}
	return c, nil
}
