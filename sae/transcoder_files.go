package sae

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"loupe/internal/files"
	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/models"
)

// circuit-tracer keeps a set's settings in one file. A transcoder has a file of its own, and a cross-layer one has two.
const tracerSettings = "config.yaml"

type tracerConfig struct {
	Model       string   `yaml:"model_name,omitempty"`
	Kind        string   `yaml:"model_kind"`
	Input       string   `yaml:"feature_input_hook"`
	Output      string   `yaml:"feature_output_hook"`
	Transcoders []string `yaml:"transcoders,omitempty"`
	Activation  string   `yaml:"activation,omitempty"`
	K           int      `yaml:"k,omitempty"`
}

const perLayerKind, crossLayerKind = "transcoder_set", "cross_layer_transcoder"

// tracerNames are those of one layer's files and tensors.
type tracerNames struct {
	files                                                 []string
	encoder, decoder, encoderBias, decoderBias, threshold string
}

func tracerNamesOf(layer int, cross bool) tracerNames {
	n := strconv.Itoa(layer)
	if cross {
		return tracerNames{[]string{"W_enc_" + n + ".safetensors", "W_dec_" + n + ".safetensors"}, "W_enc_" + n, "W_dec_" + n, "b_enc_" + n, "b_dec_" + n, "threshold_" + n}
	}
	return tracerNames{[]string{"layer_" + n + ".safetensors"}, "W_enc", "W_dec", "b_enc", "b_dec", "activation_function.threshold"}
}

// labelsOf is the folder, within a set's, of a layer's labels.
func labelsOf(layer int) string { return path.Join("labels", strconv.Itoa(layer)) }

// LoadTranscoders reads a folder of circuit-tracer's, or one with a transcoder of SAELens, sparsify or Gemma Scope for each block.
func LoadTranscoders(m *nn.Model, shelf Shelf) (*Transcoders, error) {
	if err := CheckTranscodable(m); err != nil {
		return nil, err
	}
	var loaded []*SAE
	var err error
	settings := slices.DeleteFunc(slices.Clone(shelf.Files), func(file string) bool { return path.Base(file) != tracerSettings })
	switch len(settings) {
	case 0:
		loaded, err = shelf.loadAll()
	case 1:
		loaded, err = readTracer(&stored{LoadOptions: LoadOptions{Open: shelf.opener()}, dir: filepath.Join(shelf.Name, path.Dir(settings[0]))}, m.Transformer().Layers)
	default:
		err = fmt.Errorf("it holds several sets, such as %.80q: name one", path.Dir(settings[0]))
	}
	var t *Transcoders
	if err == nil {
		t, err = NewTranscoders(m, loaded...)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load the transcoders %s: %w", shelf.Name, err)
	}
	return t, nil
}

func transcodersIn(m *nn.Model, folder string) (*Transcoders, error) {
	shelf, err := ShelfAt(folder)
	if err != nil {
		return nil, err
	}
	return LoadTranscoders(m, shelf)
}

// loadAll reads every dictionary on the shelf.
func (shelf Shelf) loadAll() (all []*SAE, _ error) {
	sites := map[string]bool{}
	for _, file := range shelf.Files {
		if !isWeights(file) {
			continue
		}
		s, err := Load(filepath.Join(shelf.Name, file), LoadOptions{Open: shelf.opener()})
		if err != nil {
			return nil, err
		} else if sites[s.Site] {
			return nil, fmt.Errorf("it has more than one for %s: name a folder that has one for each layer", s.Site)
		}
		all, sites[s.Site] = append(all, s), true
	}
	if all == nil {
		return nil, errors.New("it holds no " + tracerSettings + ", and no weights of SAELens, sparsify or Gemma Scope")
	}
	return all, nil
}

func readTracer(st *stored, layers int) (all []*SAE, _ error) {
	var c tracerConfig
	if err := st.settings(tracerSettings, yaml.Unmarshal, &c); err != nil {
		return nil, err
	}
	switch {
	case c.Kind != perLayerKind && c.Kind != crossLayerKind:
		return nil, fmt.Errorf("its model_kind is %.40q, and loupe reads %s and %s", c.Kind, perLayerKind, crossLayerKind)
	case c.Transcoders != nil:
		return nil, fmt.Errorf("its %s lists files that are kept elsewhere: put those in a folder, as they are laid out there, and name that", tracerSettings)
	case !slices.Contains([]string{"", "relu", "jump_relu", "topk"}, c.Activation):
		return nil, fmt.Errorf("its activation is %.40q, and loupe reads relu, jump_relu and topk", c.Activation)
	}
	if _, err := st.open(tracerNamesOf(layers, c.Kind == crossLayerKind).files[0]); err == nil {
		return nil, fmt.Errorf("it has more layers than this model's %d", layers)
	}
	for layer := range layers {
		s, err := st.tracerLayer(c, layer)
		if err != nil {
			return nil, fmt.Errorf("layer %d: %w", layer, err)
		}
		all = append(all, s)
	}
	return all, nil
}

func (folder *stored) tracerLayer(c tracerConfig, layer int) (*SAE, error) {
	names := tracerNamesOf(layer, c.Kind == crossLayerKind)
	st := &stored{LoadOptions: folder.LoadOptions, dir: filepath.Join(folder.dir, labelsOf(layer)), File: &checkpoint.File{Tensors: map[string]checkpoint.Tensor{}}}
	for _, file := range names.files {
		local, err := folder.open(file)
		if err != nil {
			return nil, err
		}
		f, err := checkpoint.Read(local)
		if err != nil {
			return nil, err
		}
		for name, t := range f.Tensors {
			st.Tensors[name] = t
		}
	}
	decoder := st.Tensors[names.decoder]
	if rank := len(decoder.Shape); rank != 1+len(names.files) {
		return nil, fmt.Errorf("%s has the shape %v", names.decoder, decoder.Shape)
	} else if err := checkSize(decoder.Shape[rank-1], decoder.Shape[0], 2); err != nil {
		return nil, err
	}
	features, width, kind := decoder.Shape[0], decoder.Shape[len(decoder.Shape)-1], ReLU
	decoder.Shape = []int{features, len(decoder.Data) / features}
	st.Tensors[names.decoder] = decoder
	if c.Activation == "topk" {
		kind = TopK
		delete(st.Tensors, topKMark)
	} else if st.has(names.threshold) {
		kind = JumpReLU
	}
	s := newTranscoder(kind, layer, width, decoder.Shape[1], features)
	s.K, s.Model, s.origin.hooked = c.K, c.Model, true
	st.matrix(s.Encoder, names.encoder, false)
	st.matrix(s.Decoder, names.decoder, false)
	st.vector(s.EncoderBias, names.encoderBias)
	st.vector(s.DecoderBias[:width], names.decoderBias)
	if kind == JumpReLU && len(st.Tensors[names.threshold].Shape) == 0 {
		shift(s.Threshold, st.scalar(names.threshold))
	} else if kind == JumpReLU {
		st.vector(s.Threshold, names.threshold)
	}
	if st.has("W_skip") {
		st.skip(s)
	}
	if err := s.between(models.Site(layer, c.Input), models.Site(layer, c.Output)); err != nil {
		return nil, err
	}
	return s, st.finish(s)
}

// topKMark is a tensor that makes circuit-tracer 0.5 refuse a TopK transcoder, which it would otherwise run as ReLU.
const topKMark = "k"

// Save writes a folder in circuit-tracer's format, with the labels. It refuses one that holds other transcoders.
func (t *Transcoders) Save(dir string) error {
	first, cross := t.Layers[0], t.Form() == CrossLayer
	if there, err := transcodersIn(t.Model, dir); err == nil && slices.EqualFunc(there.Layers, t.Layers, (*SAE).Equal) {
		return t.saveLabels(dir)
	} else if _, err := os.Stat(filepath.Join(dir, tracerSettings)); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s holds other transcoders, or is no folder: choose a new one", dir)
	}
	for _, s := range t.Layers {
		if s.GroupMax || s.Kind != first.Kind || s.K != first.K || s.inputName() != first.inputName() || strings.HasSuffix(s.Input, "_pre") {
			return errors.New("circuit-tracer's format has no groupmax, no input before a parallel block's norm, and one kind for all layers")
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for layer := range t.Layers {
		if err := t.saveLayer(dir, layer, cross); err != nil {
			return err
		}
	}
	c := tracerConfig{Model: first.Model, Kind: perLayerKind, Input: first.inputName(), Output: "hook_mlp_out"}
	if cross {
		c.Kind = crossLayerKind
	}
	if first.Kind == TopK {
		c.Activation, c.K = "topk", first.K
	}
	settings, err := yaml.Marshal(c)
	if err != nil {
		return err
	} else if err := t.saveLabels(dir); err != nil {
		return err
	}
	return files.Write(filepath.Join(dir, tracerSettings), settings) // last, so that a folder with it is whole
}

func (t *Transcoders) saveLabels(dir string) error {
	for layer, s := range t.Layers {
		if len(s.Labels)+len(s.unlabelled) == 0 {
			continue
		}
		folder := filepath.Join(dir, labelsOf(layer))
		if err := os.MkdirAll(folder, 0o777); err != nil {
			return err
		} else if err := s.SaveLabels(folder); err != nil {
			return err
		}
	}
	return nil
}

// unfolded is a copy of a layer that reads what its inputName says.
func (t *Transcoders) unfolded(layer int) (*SAE, error) {
	s := *t.Layers[layer]
	s.Encoder, s.EncoderBias, s.DecoderBias = s.Encoder.Clone(), slices.Clone(s.EncoderBias), slices.Clone(s.DecoderBias)
	if s.Skip.Rows > 0 {
		s.Skip = s.Skip.Clone()
	}
	_, gain, bias, err := inputOf(t.Model, layer, s.inputName())
	inverse, offset := make([]float32, len(gain)), make([]float32, len(gain))
	for j, g := range gain {
		if g != 0 { // the MLP sees nothing of such a value
			inverse[j], offset[j] = 1/g, -bias[j]/g
		}
	}
	if gain != nil {
		s.foldInput(inverse, offset)
	}
	return &s, err
}

func (t *Transcoders) saveLayer(dir string, layer int, cross bool) error {
	s, err := t.unfolded(layer)
	if err != nil {
		return err
	}
	names, features, width := tracerNamesOf(layer, cross), s.Features(), s.Width()
	vector := func(values []float32) checkpoint.Tensor {
		return checkpoint.Tensor{Shape: []int{len(values)}, Data: values}
	}
	tensors := map[string]checkpoint.Tensor{
		names.encoder:     {Shape: []int{features, width}, Data: s.Encoder.Data},
		names.encoderBias: vector(s.EncoderBias), names.decoderBias: vector(s.DecoderBias[:width]),
	}
	if s.Threshold != nil {
		tensors[names.threshold] = vector(s.Threshold)
	}
	if s.Kind == TopK {
		tensors[topKMark] = vector([]float32{float32(s.K)})
	}
	if s.Skip.Rows > 0 {
		tensors["W_skip"] = checkpoint.Tensor{Shape: []int{width, width}, Data: s.Skip.Data}
	}
	contents := []map[string]checkpoint.Tensor{tensors}
	if cross {
		contents = append(contents, map[string]checkpoint.Tensor{names.decoder: {Shape: []int{features, s.Outputs() / width, width}, Data: s.Decoder.Clone().Data}})
	} else {
		tensors[names.decoder] = checkpoint.Tensor{Shape: []int{features, width}, Data: s.Decoder.Clone().Data}
	}
	for i, file := range names.files {
		if err := checkpoint.Write(filepath.Join(dir, file), &checkpoint.File{Tensors: contents[i]}, false); err != nil {
			return err
		}
	}
	return nil
}
