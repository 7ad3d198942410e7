package nn

import (
	"errors"
	"fmt"

	"loupe/nn/graph"
	"loupe/nn/models"
)

// The families of language models, as config.json names them.
const (
	GPT2   = models.GPT2
	NeoX   = models.NeoX
	Llama  = models.Llama
	Gemma2 = models.Gemma2
)

// TransformerConfig is the outline of a language model.
type TransformerConfig = models.Config

// ReadsText reports whether m is a language model.
func (m *Model) ReadsText() bool { return m.text != nil }

// Transformer describes a language model. It is nil for a policy.
func (m *Model) Transformer() *TransformerConfig { return m.text }

// Bare is m without a view's hooks.
func (m *Model) Bare() *Model { return &Model{network: m.network} }

func newTransformer(c *TransformerConfig, g *graph.Graph) *Model {
	b := blueprint{description: c.Describe(), text: c}
	b.initialise = func(m *Model, seed uint64) { c.Initialise(m.graph.Params, seed) }
	for layer := range c.Layers {
		b.trunk = append(b.trunk, fmt.Sprintf("blocks.%d.hook_resid_post", layer))
	}
	return newModel(g, b)
}

// LoadTransformer reads a folder that transformers saved.
func LoadTransformer(dir string) (*Model, error) {
	c, g, err := models.Load(dir, Finite)
	if err != nil {
		return nil, err
	}
	return newTransformer(c, g), nil
}

// NewTransformer makes an untrained model. A Llama or Gemma has half as many key heads, if it can.
func NewTransformer(outline TransformerConfig, seed uint64) (*Model, error) {
	c, g, err := models.New(outline)
	if err != nil {
		return nil, err
	}
	c.Initialise(g.Params, seed)
	return newTransformer(c, g), nil
}

// SaveTransformer writes config.json and model.safetensors, in float32, in a folder that exists.
func (m *Model) SaveTransformer(dir string) error {
	if m.Hooked() {
		return ErrHooked
	}
	if !m.Finite() {
		return errors.New("the model has weights that are not finite")
	}
	return m.text.Save(dir, m.Params())
}
