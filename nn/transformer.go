package nn

import (
	"errors"

	"loupe/nn/models"
)

// Four families of language models, as config.json names them.
const (
	GPT2   = "gpt2"
	NeoX   = "gpt_neox"
	Llama  = "llama"
	Gemma2 = "gemma2"
)

// TransformerConfig is the outline of a language model.
type TransformerConfig = models.Outline

// ReadsText reports whether m is a transformer of texts, and not of images.
func (m *Model) ReadsText() bool { return m.text != nil && m.text.Image.Side == 0 }

// Transformer describes a language model. It is nil for a policy.
func (m *Model) Transformer() *models.Transformer { return m.text }

// Traits are those of a transformer. Any other model has none.
func (m *Model) Traits() (none models.Traits) {
	if m.text == nil {
		return none
	}
	return m.text.Traits
}

// Bare is m without a view's hooks.
func (m *Model) Bare() *Model { return &Model{network: m.network} }

func newTransformer(t *models.Transformer) *Model {
	b := blueprint{description: t.Description(), text: t}
	b.initialise = func(m *Model, seed uint64) { models.Initialise(m.Params(), seed) }
	for layer := range t.Layers {
		b.trunk = append(b.trunk, models.Site(layer, "hook_resid_post"))
	}
	return newModel(t.Graph, b)
}

// LoadTransformer reads a folder that transformers saved.
func LoadTransformer(dir string) (*Model, error) { return OpenTransformer(dir, models.Options{}) }

// OpenTransformer is LoadTransformer with options.
func OpenTransformer(dir string, o models.Options) (*Model, error) {
	t, err := models.Load(dir, o, Finite)
	if err != nil {
		return nil, err
	}
	return newTransformer(t), nil
}

// NewTransformer makes an untrained model. Where keys can be grouped, it has half as many key heads.
func NewTransformer(outline TransformerConfig, seed uint64) (*Model, error) {
	t, err := models.New(outline)
	if err != nil {
		return nil, err
	}
	models.Initialise(t.Graph.Params, seed)
	return newTransformer(t), nil
}

// SaveTransformer writes config.json and model.safetensors, in float32, in a folder that exists.
func (m *Model) SaveTransformer(dir string) error { return m.SaveOver(dir, models.Base{}) }

// SaveOver is SaveTransformer, but of a model with an adapter it writes only that, and names its base.
func (m *Model) SaveOver(dir string, base models.Base) error {
	if m.Hooked() {
		return ErrHooked
	}
	if !m.Finite() {
		return errors.New("the model has weights that are not finite")
	}
	if m.base != nil {
		return m.text.SaveAdapter(dir, base)
	}
	return m.text.Save(dir)
}

// Weight gives a copy of one of a transformer's, by its name in TransformerLens or in the model's files.
func (m *Model) Weight(name string) (*Tensor, error) {
	m.fetch()
	return m.text.Weight(name)
}
