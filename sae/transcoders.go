package sae

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"loupe/nn"
	"loupe/nn/models"
	"loupe/sae/internal/vec"
)

// Transcoders is a language model with a transcoder in place of each block's MLP.
// A text's first token has no features: its MLPs stay as they are.
type Transcoders struct {
	Model *nn.Model
	// Layers has one for each block. Each reads the site that its Input names, with any norm's gain and bias folded into it.
	Layers []*SAE
}

// What a transcoder may read in its block, by circuit-tracer's names.
const (
	mlpInput        = "mlp.hook_in"
	normalisedInput = "ln2.hook_normalized"
	residualInput   = "hook_resid_mid"
)

// between makes s a transcoder from one hook of TransformerLens to another.
func (s *SAE) between(in, out string) error {
	from, to := bridgeHook.FindStringSubmatch(in), bridgeHook.FindStringSubmatch(out)
	if from == nil || to == nil || from[1] != to[1] || to[2] != "hook_mlp_out" && to[2] != "mlp.hook_out" {
		return fmt.Errorf("it maps %.60q to %.60q, and loupe's transcoders map a block's MLP's input to its output", in, out)
	}
	s.Transcoder, s.Input, s.Centre, s.origin.Centre = true, from[2], false, nil
	s.named(out)
	return nil
}

// CheckTranscodable refuses a model that has no MLPs to replace, or no next token to explain.
func CheckTranscodable(m *nn.Model) error {
	if !m.ReadsText() || !m.Transformer().Causal() {
		return errors.New("transcoders are for language models that predict the next token")
	}
	return nil
}

// inputOf finds the site under one of those names. If the norm's gain and bias come between that and what is meant, it gives them.
func inputOf(m *nn.Model, layer int, name string) (site string, gain, bias []float32, _ error) {
	has, normalised := hasSite(m), models.Site(layer, normalisedInput)
	switch {
	case name == normalisedInput && has(normalised):
		return normalised, nil, nil, nil
	case name == mlpInput && has(normalised):
		w, err := m.Weight(models.Site(layer, "ln2.w"))
		if err != nil {
			return "", nil, nil, err
		}
		bias = make([]float32, w.Len())
		if b, err := m.Weight(models.Site(layer, "ln2.b")); err == nil { // an RMS norm has none
			bias = b.Floats()
		}
		return normalised, w.Floats(), bias, nil
	case name == mlpInput || name == residualInput || name == "hook_mlp_in":
		if has(models.Site(layer, residualInput)) {
			return models.Site(layer, residualInput), nil, nil, nil
		}
		return models.Site(layer, "hook_resid_pre"), nil, nil, nil
	}
	return "", nil, nil, fmt.Errorf("a transcoder reads %.60q, which is not an input of this model's MLPs", name)
}

// NewTranscoders fits loaded ones to a model. It takes them over, and needs one for each block.
func NewTranscoders(m *nn.Model, loaded ...*SAE) (*Transcoders, error) {
	if err := CheckTranscodable(m); err != nil {
		return nil, err
	}
	model := m.Transformer()
	t := &Transcoders{Model: m, Layers: make([]*SAE, model.Layers)}
	for _, s := range loaded {
		site := siteIn(cmp.Or(s.origin.name, s.Site), hasSite(m))
		layer := -1
		for i := range t.Layers {
			if site == models.Site(i, "hook_mlp_out") {
				layer = i
			}
		}
		switch {
		case !s.Transcoder:
			return nil, fmt.Errorf("the dictionary at %s is an autoencoder, and not a transcoder", s.Site)
		case layer < 0:
			return nil, fmt.Errorf("a transcoder writes %.60q, which is not what an MLP of this model adds to the residual stream", site)
		case t.Layers[layer] != nil:
			return nil, fmt.Errorf("two transcoders write %s: name a folder that has one for each layer", site)
		case s.Width() != model.Width || s.Outputs() != s.Width() && s.Outputs() != s.Width()*(model.Layers-layer):
			return nil, fmt.Errorf("the transcoder of layer %d maps %d values to %d, but this model has %d layers of width %d", layer, s.Width(), s.Outputs(), model.Layers, model.Width)
		case s.Norm != "":
			return nil, fmt.Errorf("the transcoder of layer %d normalises its input, which loupe does not support", layer)
		}
		if s.Input == normalisedInput && s.origin.hooked && !model.RMSNorm && !s.origin.FoldNorms {
			s.Input = mlpInput // a HookedTransformer's LayerNorm has its hook after the gain
		}
		input, gain, bias, err := inputOf(m, layer, s.Input)
		if err != nil {
			return nil, err
		}
		s.Site, s.Input, s.origin, t.Layers[layer] = site, input, origin{}, s
		if gain != nil {
			s.foldInput(gain, bias)
		}
	}
	if layer := slices.Index(t.Layers, nil); layer >= 0 {
		return nil, fmt.Errorf("there is no transcoder for layer %d, and each of the %d needs one", layer, model.Layers)
	}
	return t, nil
}

// foldInput makes a transcoder of x out of one of x gain + bias.
func (s *SAE) foldInput(gain, bias []float32) {
	s.Changed()
	fold := func(rows nn.Matrix, biases []float32) {
		for i := range rows.Rows {
			row := rows.Row(i)
			biases[i] += float32(vec.InnerProduct(row, bias))
			for j := range row {
				row[j] *= gain[j]
			}
		}
	}
	fold(s.Encoder, s.EncoderBias)
	fold(s.Skip, s.DecoderBias)
}

// Set is for surveys, labels and pages, in which a feature's site is its own layer's output.
func (t *Transcoders) Set() *Set { return &Set{Model: t.Model, SAEs: t.Layers} }

// Form is how transcoders are wired.
type Form string

// The forms.
const (
	Plain      Form = "plain"
	Skip       Form = "skip"        // with a linear map beside the features
	CrossLayer Form = "cross-layer" // whose features write to every later layer too
)

// Form tells which these are.
func (t *Transcoders) Form() Form {
	switch first := t.Layers[0]; {
	case first.Outputs() > first.Width():
		return CrossLayer
	case first.Skip.Rows > 0:
		return Skip
	}
	return Plain
}

// Sites lists what the layers read, and then what they write.
func (t *Transcoders) Sites() []string {
	sites := make([]string, 2*len(t.Layers))
	for i, s := range t.Layers {
		sites[i], sites[len(t.Layers)+i] = s.Input, s.Site
	}
	return sites
}

// Reconstruct takes the same rows of each layer's input, and gives each layer's output and features.
func (t *Transcoders) Reconstruct(inputs []nn.Matrix) (outputs []nn.Matrix, codes []*Code) {
	for _, x := range inputs {
		outputs = append(outputs, nn.NewMatrix(x.Rows, x.Cols))
	}
	for layer, s := range t.Layers {
		decoded, code := s.Reconstruct(inputs[layer])
		for i := range decoded.Rows {
			for later := range s.Outputs() / s.Width() {
				sum := outputs[layer+later].Row(i)
				vec.Blend(sum, 1, sum, 1, decoded.Row(i)[later*s.Width():])
			}
		}
		codes = append(codes, code)
	}
	return outputs, codes
}

// Fit gives each layer's fit to its MLP's output on some texts.
func (t *Transcoders) Fit(ctx context.Context, examples []Example) (fits []Fit, err error) {
	readers, err := readersOf(t.Model, t.Sites())
	if err != nil {
		return nil, err
	}
	var tallies []*tally
	for _, s := range t.Layers {
		tallies = append(tallies, newTally(s))
	}
	rows, n := make([]nn.Matrix, len(readers)), len(t.Layers)
	err = stream(ctx, t.Model, examples, readers, func(i int, c chunk) error {
		rows[i] = c.x.Clone()
		if i == len(readers)-1 {
			outputs, codes := t.Reconstruct(rows[:n])
			for layer, tally := range tallies {
				tally.compare(outputs[layer], rows[n+layer], codes[layer], c.starts)
			}
		}
		return nil
	})
	for i := 0; i < n && err == nil; i++ {
		fits = append(fits, tallies[i].fit())
	}
	return fits, err
}

func readersOf(m *nn.Model, sites []string) (readers []reader, _ error) {
	for _, site := range sites {
		r, err := readerOf(m, Place{Site: site})
		if err != nil {
			return nil, err
		}
		readers = append(readers, r)
	}
	return readers, nil
}

// maxTranscoderFVU is more lenient than MaxFVU, as an MLP's output is harder to predict than to copy.
const maxTranscoderFVU = 0.8

// Check refuses transcoders whose median layer hardly beats a constant, as happens with the wrong model.
func (t *Transcoders) Check(ctx context.Context, sample []Example) error {
	fits, err := t.Fit(ctx, sample)
	if err != nil {
		return err
	}
	slices.SortFunc(fits, func(a, b Fit) int { return cmp.Compare(a.FVU.Value, b.FVU.Value) })
	if fvu := fits[len(fits)/2].FVU.Value; !(fvu <= maxTranscoderFVU) {
		return fmt.Errorf("these transcoders do not fit this model: on a sample their median FVU is %.2f, above %g", fvu, maxTranscoderFVU)
	}
	return nil
}

// inputName is circuit-tracer's name for what s reads once any gain has been taken out of it.
func (s *SAE) inputName() string {
	if strings.HasSuffix(s.Input, normalisedInput) {
		return mlpInput
	}
	return residualInput
}
