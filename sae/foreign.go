package sae

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"regexp"
	"strings"

	"loupe/nn"
)

// where is the folder's whole path, with forward slashes.
func (st *stored) where() string {
	dir, _ := filepath.Abs(st.dir) // without it, the site is unknown
	return filepath.ToSlash(dir)
}

func readSparsify(st *stored) (*SAE, error) {
	var c struct {
		Width      int    `json:"d_in"`
		K          int    `json:"k"`
		Activation string `json:"activation"`
		Signed     bool   `json:"signed"`
		Transcode  bool   `json:"transcode"`
		Skip       bool   `json:"skip_connection"`
	}
	if err := st.json("cfg.json", &c); err != nil {
		return nil, err
	}
	if c.Activation = cmp.Or(c.Activation, "topk"); c.Activation != "topk" && c.Activation != "groupmax" || c.Signed {
		return nil, fmt.Errorf("its activation is %.40q, and loupe reads unsigned topk and groupmax", c.Activation)
	}
	s, err := st.start(TopK, "W_dec", false)
	if err != nil {
		return nil, err
	}
	if c.Width != s.Width() {
		return nil, fmt.Errorf("cfg.json gives d_in %d, but W_dec has shape [%d %d]", c.Width, s.Features(), s.Width())
	}
	s.K, s.GroupMax, s.Transcoder, s.SubtractBias = c.K, c.Activation == "groupmax", c.Transcode, !c.Transcode
	st.linearEncoder(s)
	st.vector(s.DecoderBias, "b_dec")
	if c.Transcode {
		s.Input = mlpInput
	}
	if c.Skip {
		st.skip(s)
	}
	if name := filepath.Base(st.where()); blockModule.MatchString(name) || sitesNamed(name) != nil {
		s.named(name)
		s.origin.unsure = s.Site == "hook_embed"
	}
	return s, nil
}

func (st *stored) skip(s *SAE) {
	s.Skip = nn.NewMatrix(s.Width(), s.Width())
	st.matrix(s.Skip, "W_skip", false)
}

func (st *stored) linearEncoder(s *SAE) {
	st.matrix(s.Encoder, "encoder.weight", false)
	st.vector(s.EncoderBias, "encoder.bias")
}

// blockOutput is the site that a block, or its mlp or attention, writes.
func blockOutput(block, part string) string {
	switch {
	case part == "mlp":
		return "blocks." + block + ".hook_mlp_out"
	case strings.Contains(part, "att"):
		return "blocks." + block + ".hook_attn_out"
	}
	return "blocks." + block + ".hook_resid_post"
}

// moduleOutput is blockOutput before any further norm.
func moduleOutput(block, part string) string {
	if part == "resid" {
		return blockOutput(block, part)
	}
	return "blocks." + block + "." + part + ".hook_out"
}

var (
	dictionaryKinds = map[string]Kind{"AutoEncoder": ReLU, "AutoEncoderNew": ReLU, "GatedAutoEncoder": Gated, "AutoEncoderTopK": TopK,
		"BatchTopKSAE": BatchTopK, "MatryoshkaBatchTopKSAE": Matryoshka, "JumpReluAutoEncoder": JumpReLU}
	dictionaryPart = regexp.MustCompile(`(?:^|/)(resid|mlp|attn)_(?:out|post)_layer_?(\d+)(?:/|$)`)
)

func readDictionaryLearning(st *stored) (*SAE, error) {
	var c struct {
		Trainer struct {
			Class     string `json:"dict_class"`
			Layer     any    `json:"layer"`
			Model     string `json:"lm_name"`
			Submodule string `json:"submodule_name"`
		} `json:"trainer"`
	}
	err := st.json("config.json", &c)
	if errors.Is(err, fs.ErrNotExist) && filepath.Base(st.dir) == "checkpoints" {
		err = st.json("../config.json", &c)
	}
	if err != nil {
		return nil, err
	}
	class := c.Trainer.Class
	if class == "" && st.has("bias") { // the oldest files, from when there was one class
		class = "AutoEncoder"
	}
	kind, known := dictionaryKinds[class]
	if !known {
		return nil, fmt.Errorf("its trainer.dict_class is %.40q, which loupe does not know", class)
	}
	var s *SAE
	if kind == Matryoshka || kind == JumpReLU {
		s, err = st.startAsSAELens(kind)
	} else {
		s, err = st.start(kind, "decoder.weight", true)
	}
	if err != nil {
		return nil, err
	}
	s.Model, s.SubtractBias = c.Trainer.Model, class != "AutoEncoderNew" && kind != JumpReLU
	switch class {
	case "AutoEncoder":
		st.linearEncoder(s)
		st.vector(s.DecoderBias, "bias")
		s.moveNormsToEncoder() // as its own loader does
	case "AutoEncoderNew":
		st.linearEncoder(s)
		st.vector(s.DecoderBias, "decoder.bias")
	case "GatedAutoEncoder":
		st.matrix(s.Encoder, "encoder.weight", false)
		st.vector(s.EncoderBias, "gate_bias")
		st.vector(s.MagnitudeBias, "mag_bias")
		st.vector(s.MagnitudeLog, "r_mag")
		st.vector(s.DecoderBias, "decoder_bias")
	case "AutoEncoderTopK", "BatchTopKSAE":
		st.linearEncoder(s)
		st.vector(s.DecoderBias, "b_dec")
	case "MatryoshkaBatchTopKSAE":
		for _, size := range st.take("group_sizes", len(st.Tensors["group_sizes"].Data)) {
			s.Groups = append(s.Groups, int(size))
		}
	}
	switch {
	case kind == JumpReLU:
		st.vector(s.Threshold, "threshold")
	case kind == TopK:
		s.K = int(st.scalar("k"))
		delete(st.Tensors, "threshold")
	case kind.batched():
		threshold := st.scalar("threshold")
		s.K = int(st.scalar("k"))
		if threshold < 0 {
			return nil, errors.New("its threshold was never set, because training stopped too early, so it has no features outside a batch")
		}
		shift(s.Threshold, threshold)
	}

	layer, numbered := c.Trainer.Layer.(float64)
	if m := dictionaryPart.FindStringSubmatch(cmp.Or(c.Trainer.Submodule, st.where())); m != nil {
		s.named(moduleOutput(m[2], m[1]))
		s.origin.unsure = true // the name is the user's own, and says nothing of a later norm
	} else if sitesNamed(c.Trainer.Submodule) != nil {
		s.named(c.Trainer.Submodule)
	} else if c.Trainer.Submodule == "embed" || c.Trainer.Submodule == "" && filepath.Base(filepath.Dir(st.where())) == "embed" {
		s.Site = "hook_embed"
	} else if numbered && c.Trainer.Submodule == "resid" {
		s.Site = blockOutput(fmt.Sprint(layer), "")
	}
	return s, nil
}

// startAsSAELens reads the four tensors that have SAELens's names and shapes.
func (st *stored) startAsSAELens(kind Kind) (*SAE, error) {
	s, err := st.start(kind, "W_dec", false)
	if err == nil {
		st.matrix(s.Encoder, "W_enc", true)
		st.vector(s.EncoderBias, "b_enc")
		st.vector(s.DecoderBias, "b_dec")
	}
	return s, err
}

var gemmaScopePath = regexp.MustCompile(`[-/](res|mlp|att|transcoders)(?:@[^/]*)?/(?:snapshots/[^/]+/)?(?:layer_(\d+)|embedding)/`)

func readGemmaScope(st *stored) (*SAE, error) {
	for _, name := range []string{"W_enc", "W_dec"} {
		if lower := strings.ToLower(name); st.has(lower) && !st.has(name) {
			st.Tensors[name] = st.Tensors[lower]
			delete(st.Tensors, lower)
		}
	}
	s, err := st.startAsSAELens(JumpReLU)
	if err != nil {
		return nil, err
	}
	st.vector(s.Threshold, "threshold")
	s.BOS = new(true)
	switch m := gemmaScopePath.FindStringSubmatch(st.where() + "/"); {
	case m == nil:
	case m[2] == "":
		s.Site = "hook_embed"
	case m[1] == "att":
		s.Site = "blocks." + m[2] + ".attn.hook_z"
	case m[1] == "transcoders":
		s.Site, s.Transcoder, s.Input = blockOutput(m[2], "mlp"), true, normalisedInput
	default:
		s.Site = blockOutput(m[2], m[1])
	}
	if cmp.Or(s.Site, st.Site) == "hook_embed" {
		s.foldScale(1 / math.Sqrt(float64(s.Width()))) // it was trained without the factor that Gemma's embedding has
	}
	return s, nil
}
