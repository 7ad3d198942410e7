package sae

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/files"
	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/resume"
)

const (
	lensWeights  = "sae_weights.safetensors"
	lensSettings = "cfg.json"
	labelsFile   = "labels.json"
	// settingsKey holds a copy of the settings in the weights' metadata. It is used
	// if the two files disagree, as after a save that was killed between them.
	settingsKey = "loupe.cfg"
	version     = 1
	hookedClass = "HookedTransformer"
)

// lensConfig is SAELens's cfg.json. Before version 6 its metadata was at the top.
type lensConfig struct {
	Architecture string `json:"architecture"`
	Width        int    `json:"d_in"`
	Features     int    `json:"d_sae"`
	// K is a fraction in some training checkpoints.
	K            float64       `json:"k,omitempty"`
	DType        string        `json:"dtype"`
	Device       string        `json:"device"`
	SubtractBias *bool         `json:"apply_b_dec_to_input"`
	Normalise    any           `json:"normalize_activations"`
	Reshape      string        `json:"reshape_activations"`
	Rescale      bool          `json:"rescale_acts_by_decoder_norm,omitempty"`
	Metadata     *lensMetadata `json:"metadata"`
	lensMetadata

	Activation     string `json:"activation_fn,omitempty"`
	ActivationName string `json:"activation_fn_str,omitempty"`
	ActivationArgs struct {
		K      float64 `json:"k"`
		Signed bool    `json:"signed"`
	} `json:"activation_fn_kwargs,omitzero"`
}

type lensMetadata struct {
	Version   string      `json:"sae_lens_version,omitempty"`
	Site      string      `json:"hook_name,omitempty"`
	OutSite   string      `json:"hook_name_out,omitempty"`
	OldSite   string      `json:"hook_point,omitempty"`
	Head      *int        `json:"hook_head_index,omitempty"`
	OldHead   *int        `json:"hook_point_head_index,omitempty"`
	Model     string      `json:"model_name,omitempty"`
	BOS       *bool       `json:"prepend_bos,omitempty"`
	Class     string      `json:"model_class_name,omitempty"`
	ModelArgs processing  `json:"model_from_pretrained_kwargs,omitzero"`
	Own       ownMetadata `json:"loupe,omitzero"`
}

// ownMetadata is what SAELens has no field for.
type ownMetadata struct {
	Version int   `json:"version"`
	Kind    Kind  `json:"kind"`
	K       int   `json:"k"`
	Groups  []int `json:"groups,omitempty"`
	// Name and Unsure are origin's, and Asked says that the centring is still only what another tool's file asked for.
	Name    string `json:"name,omitempty"`
	Unsure  bool   `json:"unsure,omitempty"`
	Asked   bool   `json:"centre_asked,omitempty"`
	Weights string `json:"weights"` // a digest, which pairs the two files
}

var architectures = map[string]Kind{"standard": ReLU, "gated": Gated, "topk": TopK, "jumprelu": JumpReLU,
	"batchtopk": BatchTopK, "matryoshka_batchtopk": Matryoshka}

func (c *lensConfig) metadata() *lensMetadata { return cmp.Or(c.Metadata, &c.lensMetadata) }

func (c *lensConfig) kind() (Kind, error) {
	name := cmp.Or(c.Architecture, "standard")
	switch activation := cmp.Or(c.ActivationName, c.Activation, "relu"); {
	case activation == "topk" && !c.ActivationArgs.Signed && (name == "standard" || name == "topk"):
		c.K = cmp.Or(c.ActivationArgs.K, c.K)
		return TopK, nil
	case activation != "relu":
		return "", fmt.Errorf("its activation is %.40q, which loupe supports only as unsigned topk or as relu", activation)
	}
	kind, known := architectures[name]
	if !known {
		return "", fmt.Errorf("its architecture is %.40q, and loupe reads %s", name, strings.Join(slices.Sorted(maps.Keys(architectures)), ", "))
	}
	if own := c.metadata().Own.Kind; kind == JumpReLU && own.batched() {
		return own, nil
	}
	return kind, nil
}

func (st *stored) lensConfig() (*lensConfig, error) {
	c, copied := new(lensConfig), new(lensConfig)
	err := st.json(lensSettings, c)
	if json.Unmarshal([]byte(st.Metadata[settingsKey]), copied) == nil &&
		(errors.Is(err, fs.ErrNotExist) || err == nil && c.metadata().Own.Weights != copied.metadata().Own.Weights) {
		c, err = copied, nil
	}
	if v := c.metadata().Own.Version; v > version {
		return nil, fmt.Errorf("it is in format version %d, and this loupe reads version %d: use a newer loupe", v, version)
	}
	return c, err
}

func readSAELens(st *stored) (*SAE, error) {
	c, err := st.lensConfig()
	if err != nil {
		return nil, err
	}
	transcoder, skip := c.transcoding()
	kind, err := c.kind()
	if err != nil {
		return nil, err
	}
	s, err := st.start(kind, "W_dec", false)
	if err != nil {
		return nil, err
	}
	if c.Width != s.Width() || c.Features != 0 && c.Features != s.Features() {
		return nil, fmt.Errorf("%s gives d_in %d and d_sae %d, but W_dec has shape [%d %d]", lensSettings, c.Width, c.Features, s.Features(), s.Width())
	}
	st.matrix(s.Encoder, "W_enc", true)
	for name, values := range s.lensVectors() {
		if name != "threshold" {
			st.vector(values, name)
		}
	}
	if c.Rescale {
		s.moveNormsToEncoder() // before the thresholds, which are in those units already
	}
	switch {
	case !kind.thresholded():
	case st.has("topk_threshold"):
		shift(s.Threshold, st.scalar("topk_threshold"))
	case st.has("log_threshold"):
		for f, v := range st.take("log_threshold", s.Features()) {
			s.Threshold[f] = float32(math.Exp(float64(v)))
		}
	default:
		st.vector(s.Threshold, "threshold")
	}
	for _, name := range []string{"scaling_factor", "finetuning_scaling_factor"} {
		if st.has(name) && slices.ContainsFunc(st.take(name, s.Features()), func(v float32) bool { return math.Abs(float64(v)-1) > 1e-5 }) {
			return nil, fmt.Errorf("it has a %s that is not all ones, which loupe does not support", name)
		}
	}

	switch c.Normalise {
	case nil, false, "none":
	case string(ConstantNorm), string(LayerNorm):
		s.Norm = Norm(c.Normalise.(string))
	case true, "expected_average_only_in":
		if !(st.Scale > 0) {
			return nil, errors.New("its inputs were multiplied by a factor that is not in the file (expected_average_only_in): " +
				"give it as scale; SAELens's catalogue calls it norm_scaling_factor")
		}
		s.foldScale(st.Scale)
		st.Scale = 0
	default:
		return nil, fmt.Errorf("its normalize_activations is %.40q, which loupe does not support", fmt.Sprint(c.Normalise))
	}

	m := c.metadata()
	s.K, s.Groups, s.SubtractBias = cmp.Or(int(c.K), m.Own.K), m.Own.Groups, c.SubtractBias == nil || *c.SubtractBias
	s.Model, s.BOS = m.Model, m.BOS
	s.origin = origin{processing: m.ModelArgs, unsure: m.Own.Unsure, hooked: m.Class == hookedClass || m.Class == "" && c.Metadata == nil}
	s.named(cmp.Or(m.Own.Name, m.Site, m.OldSite))
	if m.Own.Version > 0 && m.Own.Name == "" { // it is a site of loupe's
		s.origin.name, s.Site = "", m.Site
	}
	if c.Metadata == nil && s.BOS == nil {
		s.BOS = new(true)
	}
	if head := cmp.Or(m.Head, m.OldHead); head != nil {
		s.OneHead, s.Head = true, *head
	}
	s.Centre = m.ModelArgs.Centre != nil && *m.ModelArgs.Centre && (inResidualStream(s.Site) || m.Own.Version > 0)
	if m.Own.Version > 0 && !m.Own.Asked { // it is how loupe centred, at any site of any model
		s.origin.Centre = nil
	}
	if skip {
		st.skip(s)
	}
	if transcoder {
		return s, s.between(m.Site, m.OutSite)
	}
	return s, nil
}

// transcoding takes from the architecture's name the part that makes it a transcoder's, as in topk_skip_transcoder.
func (c *lensConfig) transcoding() (transcoder, skip bool) {
	rest, transcoder := strings.CutSuffix(c.Architecture, "transcoder")
	if transcoder {
		rest, skip = strings.CutSuffix(rest, "skip_")
		c.Architecture, c.SubtractBias = strings.TrimSuffix(rest, "_"), new(false)
	}
	return transcoder, skip
}

// inResidualStream reports whether a language model's site is the stream or is added to it.
func inResidualStream(site string) bool {
	return strings.Contains(site, ".hook_resid_") ||
		slices.Contains([]string{"hook_embed", "hook_pos_embed", "hook_attn_out", "hook_mlp_out"}, site[strings.LastIndex(site, ".")+1:])
}

// lensVectors names the vectors as SAELens does.
func (s *SAE) lensVectors() map[string][]float32 {
	switch {
	case s.Kind == Gated:
		return map[string][]float32{"b_dec": s.DecoderBias, "b_gate": s.EncoderBias, "b_mag": s.MagnitudeBias, "r_mag": s.MagnitudeLog}
	case s.Kind.thresholded():
		return map[string][]float32{"b_dec": s.DecoderBias, "b_enc": s.EncoderBias, "threshold": s.Threshold}
	}
	return map[string][]float32{"b_dec": s.DecoderBias, "b_enc": s.EncoderBias}
}

// Save writes a folder that SAELens loads, with the labels. It makes the folder
// if need be. A failure leaves the autoencoder that was there.
func (s *SAE) Save(dir string) error {
	if s.Kind == Identity {
		return errors.New("these are the model's own neurons, so there is nothing to save")
	}
	if s.GroupMax || s.Transcoder || s.Skip.Rows > 0 {
		return errors.New("an autoencoder with groupmax, a skip connection or another site as its target cannot be saved in SAELens's format")
	}
	f, arrays := &checkpoint.File{Tensors: map[string]checkpoint.Tensor{}}, resume.Arrays(s.lensVectors())
	for name, values := range arrays {
		f.Tensors[name] = checkpoint.Tensor{Shape: []int{len(values)}, Data: values}
	}
	for name, m := range map[string]nn.Matrix{"W_enc": s.Encoder.T(), "W_dec": s.Decoder} {
		dense := m.Clone()
		f.Tensors[name], arrays[name] = checkpoint.Tensor{Shape: []int{m.Rows, m.Cols}, Data: dense.Data}, dense.Data
	}
	for _, values := range arrays {
		if !nn.Finite(values) {
			return fmt.Errorf("%s was not written: the weights hold NaN or infinity, so they would not load", dir)
		}
	}
	settings, err := json.MarshalIndent(s.lensConfig(arrays.Digest()), "", "  ")
	if err != nil {
		return err
	}
	f.Metadata = map[string]string{settingsKey: string(settings)}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("an autoencoder is saved as a folder: %w", err)
	}
	if err := s.setLabelsAside(dir); err != nil {
		return err
	}
	if err := checkpoint.Write(filepath.Join(dir, lensWeights), f, false); err != nil {
		return err
	}
	if err := files.Write(filepath.Join(dir, lensSettings), append(settings, '\n')); err != nil {
		return err
	}
	return s.SaveLabels(dir)
}

func (s *SAE) lensConfig(digest string) lensConfig {
	// SAELens reads a file with no version as one from before 6.
	m := &lensMetadata{Version: "6.0.0", Site: s.Site, Model: s.Model, BOS: s.BOS, ModelArgs: s.origin.processing,
		Own: ownMetadata{Version: version, Kind: s.Kind, K: s.K, Groups: s.Groups, Weights: digest,
			Name: s.origin.name, Unsure: s.origin.unsure, Asked: s.Centre && s.origin.Centre != nil}}
	m.ModelArgs.Centre = &s.Centre
	if s.OneHead {
		m.Head = &s.Head
	}
	if s.origin.hooked {
		m.Class = hookedClass
	}
	c := lensConfig{Architecture: string(s.Kind), Width: s.Width(), Features: s.Features(), DType: "float32", Device: "cpu",
		SubtractBias: &s.SubtractBias, Normalise: cmp.Or(s.Norm, "none"), Reshape: "none", Metadata: m}
	switch {
	case s.Kind == ReLU:
		c.Architecture = "standard"
	case s.Kind == TopK:
		c.K = float64(s.K)
	case s.Kind.batched():
		c.Architecture = string(JumpReLU)
	}
	if strings.HasSuffix(s.Site, ".hook_z") && !s.OneHead {
		c.Reshape = "hook_z"
	}
	return c
}
