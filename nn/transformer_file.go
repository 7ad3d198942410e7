package nn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/files"
	"loupe/internal/parallel"
	"loupe/nn/checkpoint"
	"loupe/nn/tensor"
)

// allocate makes the weights, once they are known to fit.
func (m *Model) allocate(alloc func(n int) []float32) (*Model, error) {
	total := 0.0
	for _, p := range m.graph.Params {
		total += float64(p.Len())
	}
	if err := tensor.Fits(total); err != nil {
		return nil, fmt.Errorf("the model %w", err)
	}
	for _, p := range m.graph.Params {
		p.Data = alloc(p.Len())
	}
	return m, nil
}

// LoadTransformer reads a folder that transformers saved.
func LoadTransformer(dir string) (*Model, error) {
	c, err := ReadTransformerConfig(dir)
	if err != nil {
		return nil, err
	}
	source, err := checkpoint.OpenFolder(dir)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	embedding := familyNames[c.Family].embed + ".weight"
	_, short, _ := strings.Cut(embedding, ".")
	source.Unwrap(embedding, headName, short)
	if err := c.untieUnequal(source); err != nil {
		return nil, err
	}
	m := buildTransformer(c)
	params := m.graph.Params
	for _, p := range params {
		if shape := source.Shapes[c.stored(source, p.Name)]; !slices.Equal(shape, p.Shape) {
			return nil, fmt.Errorf("%s: config.json needs a weight %s of shape %v, but the files have %v", dir, p.Name, p.Shape, shape)
		}
	}
	if _, err := m.allocate(tensor.AllocDirty); err != nil {
		return nil, err
	}
	err = parallel.Try(context.Background(), len(params), func(i int) error {
		return source.Into(c.stored(source, params[i].Name), params[i].Data, func(piece []float32) error {
			if !Finite(piece) {
				return fmt.Errorf("%s: the weight %s is not finite", dir, params[i].Name)
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

const headName = "lm_head.weight"

// stored is the name that files have a weight under. A base model's lack the
// first part, and of two tied weights either may have been left out.
func (c *TransformerConfig) stored(source *checkpoint.Source, name string) string {
	_, short, _ := strings.Cut(name, ".")
	own := familyNames[c.Family]
	names := []string{name, short}
	if name == own.unembed+".weight" || c.settings.Tied && name == own.embed+".weight" {
		names = append(names, own.unembed+".weight", headName)
	}
	return names[max(0, slices.IndexFunc(names, func(name string) bool { return source.Shapes[name] != nil }))]
}

// untieUnequal overrules config.json, as transformers does, if the files hold two different weights that it ties.
func (c *TransformerConfig) untieUnequal(source *checkpoint.Source) error {
	own := familyNames[c.Family]
	names := [2]string{c.stored(source, own.embed+".weight"), c.stored(source, own.unembed+".weight")}
	if !c.settings.Tied || names[0] == names[1] || !slices.Equal(source.Shapes[names[1]], []int{c.Vocabulary, c.Width}) {
		return nil
	} else if err := tensor.Fits(2 * float64(c.Vocabulary) * float64(c.Width)); err != nil {
		return fmt.Errorf("the model %w", err)
	}
	var both [2][]float32
	for i, name := range names {
		both[i] = tensor.AllocDirty(c.Vocabulary * c.Width)
		if err := source.Into(name, both[i], nil); err != nil {
			return err
		}
	}
	if !slices.Equal(both[0], both[1]) {
		c.settings.Tied, c.file["tie_word_embeddings"] = false, false
		c.written["tie_word_embeddings"] = json.RawMessage("false")
	}
	return nil
}

// NewTransformer makes an untrained model. A Llama or Gemma has half as many key heads, if it can.
func NewTransformer(c TransformerConfig, seed uint64) (*Model, error) {
	file := map[string]any{"model_type": c.Family, "vocab_size": c.Vocabulary, "bos_token_id": nil, "eos_token_id": nil,
		"num_hidden_layers": c.Layers, "num_attention_heads": c.Heads, "hidden_size": c.Width, "max_position_embeddings": c.Context, "intermediate_size": 4 * c.Width}
	if (c.Family == Llama || c.Family == Gemma2) && c.Heads > 0 {
		file["num_key_value_heads"], file["head_dim"] = c.Heads/(2-c.Heads%2), c.Width/c.Heads
	}
	if c.Family == Gemma2 {
		file["query_pre_attn_scalar"], file["sliding_window"] = file["head_dim"], max(2, c.Context/2)
	}
	data, _ := json.Marshal(file) // names and numbers always encode
	config, err := parseConfig(data)
	if err != nil {
		return nil, err
	}
	m, err := buildTransformer(config).allocate(tensor.Alloc)
	if err != nil {
		return nil, err
	}
	m.initialiseTransformer(seed)
	return m, nil
}

func (m *Model) initialiseTransformer(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	for _, p := range m.graph.Params {
		for i := range p.Data {
			if len(p.Shape) == 2 {
				p.Data[i] = 0.02 * float32(random.NormFloat64())
			} else if strings.HasSuffix(p.Name, ".weight") && m.text.Family != Gemma2 {
				p.Data[i] = 1
			}
		}
	}
}

// SaveTransformer writes config.json and model.safetensors, in float32, in a folder that exists.
func (m *Model) SaveTransformer(dir string) error {
	if m.Hooked() {
		return ErrHooked
	}
	if !m.Finite() {
		return errors.New("the model has weights that are not finite")
	}
	f := &checkpoint.File{Tensors: map[string]checkpoint.Tensor{}, Metadata: map[string]string{"format": "pt"}}
	for _, p := range m.Params() {
		f.Tensors[p.Name] = checkpoint.Tensor{Shape: p.Shape, Data: p.Data}
	}
	if err := checkpoint.Write(filepath.Join(dir, "model.safetensors"), f, false); err != nil {
		return err
	}
	file := maps.Clone(m.text.written)
	file["dtype"], file["torch_dtype"] = json.RawMessage(`"float32"`), json.RawMessage(`"float32"`)
	data, _ := json.MarshalIndent(file, "", "  ") // it came from JSON
	return files.Write(filepath.Join(dir, "config.json"), data)
}
