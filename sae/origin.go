package sae

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"loupe/nn"
	"loupe/sae/internal/vec"
)

// origin is what a file says of the activations that an autoencoder learnt, and that only a model can settle.
type origin struct {
	// name is the site, if the file has another tool's name for it. If unsure, the file does not say enough for Gemma 2.
	name   string
	unsure bool
	// processing is what TransformerLens did to the weights.
	processing
	// hooked says that the model was a HookedTransformer, whose LayerNorm has its hook after the gain.
	hooked bool
}

// processing is the part of SAELens's model_from_pretrained_kwargs that changes activations.
type processing struct {
	Centre     *bool `json:"center_writing_weights"`
	FoldNorms  bool  `json:"fold_ln,omitempty"`
	FoldValues bool  `json:"fold_value_biases,omitempty"`
	Refactor   bool  `json:"refactor_factored_attn_matrices,omitempty"`
}

// named sets the site from a name of any tool's.
func (s *SAE) named(name string) {
	s.origin.name, s.Site = "", usualSite(name)
	if blockModule.MatchString(name) || sitesNamed(name) != nil {
		s.origin.name = name
	}
}

var (
	valueSite  = regexp.MustCompile(`^blocks\.(\d+)\.attn\.hook_[vz]$`)
	factorSite = regexp.MustCompile(`\.attn\.hook_(rot_)?[qkvz]$`)
)

func hasSite(m *nn.Model) func(string) bool {
	sites := m.Sites()
	return func(name string) bool {
		return slices.ContainsFunc(sites, func(s nn.Site) bool { return s.Name == name })
	}
}

// On gives the autoencoder of a model's own activations, where the file was made from another
// tool's. It shares the matrices and the labels, and is s itself if that suits the model as it is.
func (s *SAE) On(m *nn.Model) (*SAE, error) {
	if s.asLoaded != nil {
		s.asLoaded.unlabelled, s = s.unlabelled, s.asLoaded
	}
	if s.FitsModel(m) == nil {
		return s, nil
	}
	on, fold, err := s.settled(m)
	if err == nil && fold {
		err = on.unfold(m, s.origin.FoldNorms)
	}
	return on, err
}

// FitsModel refuses an autoencoder that On would change.
func (s *SAE) FitsModel(m *nn.Model) error {
	if s.origin == (origin{}) {
		return nil
	}
	on, fold, err := s.settled(m)
	if err == nil && (fold || on.Site != s.Site || on.Centre != s.Centre) {
		return fmt.Errorf("this autoencoder learnt another tool's activations, which differ from this model's %s: attach it to the model first", s.Site)
	}
	return err
}

// settled is a copy with the site and the centring that are right for a model. With fold, its biases are still to be moved.
func (s *SAE) settled(m *nn.Model) (_ *SAE, fold bool, _ error) {
	on, o, traits := new(*s), s.origin, m.Traits()
	on.origin, on.asLoaded = origin{}, s
	if o.name != "" {
		on.Site = siteIn(o.name, hasSite(m))
	}
	if o.Centre != nil { // TransformerLens centres only what a LayerNorm reads
		on.Centre = *o.Centre && !traits.RMSNorm && inResidualStream(on.Site)
	}
	switch {
	case o.unsure && traits.ScaledEmbedding && on.Site == "hook_embed":
		return nil, false, fmt.Errorf("whether Gemma 2's %.80s includes its scale depends on the version of transformers: if it did in training, load it with the site hook_embed", o.name)
	case o.unsure && hasSite(m)("blocks.0.attn.hook_out") && on.Site != s.Site:
		return nil, false, fmt.Errorf("its files do not say whether it comes before or after Gemma 2's further norm: load it with the site %s for before, or %s for after", on.Site, s.Site)
	case o.Refactor && factorSite.MatchString(on.Site):
		return nil, false, fmt.Errorf("it learnt %s with refactor_factored_attn_matrices, which loupe does not support", on.Site)
	case o.hooked && !traits.RMSNorm && !o.FoldNorms && strings.HasSuffix(on.Site, ".hook_normalized"):
		return nil, false, fmt.Errorf("it learnt a HookedTransformer's %s without fold_ln, which includes the norm's gain and bias, and loupe's does not", on.Site)
	}
	return on, o.FoldValues && valueSite.MatchString(on.Site), nil
}

// unfold makes an autoencoder of values, or their mixtures, out of one that learnt them without their bias.
func (s *SAE) unfold(m *nn.Model, withNorm bool) error {
	if s.Norm != "" || s.Centre || s.Skip.Rows > 0 {
		return fmt.Errorf("it learnt %s with fold_value_biases, which loupe does not support together with normalised activations", s.Site)
	} else if _, err := s.readerFor(m); err != nil {
		return err
	}
	bias, err := valueBias(m.Bare(), s.Place, withNorm)
	if err != nil {
		return err
	}
	s.DecoderBias, s.EncoderBias, s.MagnitudeBias = slices.Clone(s.DecoderBias), slices.Clone(s.EncoderBias), slices.Clone(s.MagnitudeBias)
	vec.Blend(s.DecoderBias, 1, s.DecoderBias, 1, bias)
	if s.SubtractBias { // which takes it away again
		return nil
	}
	gains := s.gains()
	for f := range s.Features() {
		seen := float32(vec.InnerProduct(s.Encoder.Row(f), bias))
		s.EncoderBias[f] -= seen
		if s.Kind == Gated {
			s.MagnitudeBias[f] -= gains[f] * seen
		}
	}
	return nil
}

// valueBias is what fold_value_biases takes from a place. After fold_ln that includes the norm's bias, through
// the value weights, so it is the place's vector for a lone token whose normalised input is 0.
func valueBias(m *nn.Model, p Place, withNorm bool) ([]float32, error) {
	block := valueSite.FindStringSubmatch(p.Site)[1]
	hooks := []nn.Hook{{Site: "blocks." + block + ".ln1.hook_normalized", Edit: nn.Zero(nil)}}
	if !hasSite(m)(hooks[0].Site) { // attention reads the residual stream as it is
		hooks[0].Site = "blocks." + block + ".hook_resid_pre"
	} else if !withNorm && !m.Traits().RMSNorm { // an RMS norm has no bias
		bias, err := m.Weight("blocks." + block + ".attn.b_V")
		if err == nil {
			bias, err = bias.Rename("inner", "feature")
		}
		if err != nil {
			return nil, err
		}
		hooks = []nn.Hook{{Site: "blocks." + block + ".attn.hook_v", Edit: nn.Patch(bias, nil)}}
	}
	r, err := m.Run(context.Background(), nn.Tokens([][]int{{0}}), nn.RunOptions{Cache: []string{p.Site}, Hooks: hooks, NoOutputs: true})
	if err != nil {
		return nil, err
	}
	rows, err := p.Rows(r.Cache[p.Site])
	if err != nil {
		return nil, err
	}
	return rows.Row(0), nil
}
