package models

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/files"
	"loupe/internal/parallel"
	"loupe/nn/checkpoint"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

const headName = "lm_head.weight"

// allocate makes the weights, once they are known to fit.
func allocate(g *graph.Graph, alloc func(n int) []float32) error {
	total := 0.0
	for _, p := range g.Params {
		total += float64(p.Len())
	}
	if err := tensor.Fits(total); err != nil {
		return fmt.Errorf("the model %w", err)
	}
	for _, p := range g.Params {
		p.Data = alloc(p.Len())
	}
	return nil
}

// Load reads a folder that transformers saved. It refuses weights for which finite is false.
func Load(dir string, finite func([]float32) bool) (*Config, *graph.Graph, error) {
	c, err := ReadConfig(dir)
	if err != nil {
		return nil, nil, err
	}
	source, err := checkpoint.OpenFolder(dir)
	if err != nil {
		return nil, nil, err
	}
	defer source.Close()
	embedding := c.family.names.embed + ".weight"
	_, short, _ := strings.Cut(embedding, ".")
	source.Unwrap(embedding, headName, short)
	if err := c.untieUnequal(source); err != nil {
		return nil, nil, err
	}
	g := c.Graph()
	for _, p := range g.Params {
		if shape := source.Shapes[c.stored(source, p.Name)]; !slices.Equal(shape, p.Shape) {
			return nil, nil, fmt.Errorf("%s: config.json needs a weight %s of shape %v, but the files have %v", dir, p.Name, p.Shape, shape)
		}
	}
	if err := allocate(g, tensor.AllocDirty); err != nil {
		return nil, nil, err
	}
	return c, g, parallel.Try(context.Background(), len(g.Params), func(i int) error {
		p := g.Params[i]
		return source.Into(c.stored(source, p.Name), p.Data, func(piece []float32) error {
			if !finite(piece) {
				return fmt.Errorf("%s: the weight %s is not finite", dir, p.Name)
			}
			return nil
		})
	})
}

// stored is the name that files have a weight under. A base model's lack the
// first part, and of two tied weights either may have been left out.
func (c *Config) stored(source *checkpoint.Source, name string) string {
	_, short, _ := strings.Cut(name, ".")
	own := c.family.names
	names := []string{name, short}
	if name == own.unembed+".weight" || c.settings.Tied && name == own.embed+".weight" {
		names = append(names, own.unembed+".weight", headName)
	}
	return names[max(0, slices.IndexFunc(names, func(name string) bool { return source.Shapes[name] != nil }))]
}

// untieUnequal overrules config.json, as transformers does, if the files hold two different weights that it ties.
func (c *Config) untieUnequal(source *checkpoint.Source) error {
	own := c.family.names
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

// New completes an outline, and builds a model whose weights are 0.
func New(outline Config) (*Config, *graph.Graph, error) {
	file := map[string]any{
		"model_type": outline.Family, "vocab_size": outline.Vocabulary, "bos_token_id": nil, "eos_token_id": nil,
		"num_hidden_layers": outline.Layers, "num_attention_heads": outline.Heads, "max_position_embeddings": outline.Context,
		"hidden_size": outline.Width, "intermediate_size": 4 * outline.Width,
	}
	if f := families[outline.Family]; f != nil && f.untrained != nil {
		f.untrained(outline, file)
	}
	data, _ := json.Marshal(file) // names and numbers always encode
	c, err := parseConfig(data)
	if err != nil {
		return nil, nil, err
	}
	g := c.Graph()
	return c, g, allocate(g, tensor.Alloc)
}

// Initialise draws the matrices of a new model, and makes its norms' gains 1.
func (c *Config) Initialise(params []*graph.Param, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	for _, p := range params {
		for i := range p.Data {
			if len(p.Shape) == 2 {
				p.Data[i] = 0.02 * float32(random.NormFloat64())
			} else if strings.HasSuffix(p.Name, ".weight") && !c.GainsFromOne {
				p.Data[i] = 1
			}
		}
	}
}

// Save writes config.json and model.safetensors, in float32, in a folder that exists.
func (c *Config) Save(dir string, params []*graph.Param) error {
	f := &checkpoint.File{Tensors: map[string]checkpoint.Tensor{}, Metadata: map[string]string{"format": "pt"}}
	for _, p := range params {
		f.Tensors[p.Name] = checkpoint.Tensor{Shape: p.Shape, Data: p.Data}
	}
	if err := checkpoint.Write(filepath.Join(dir, "model.safetensors"), f, false); err != nil {
		return err
	}
	file := maps.Clone(c.written)
	file["dtype"], file["torch_dtype"] = json.RawMessage(`"float32"`), json.RawMessage(`"float32"`)
	data, _ := json.MarshalIndent(file, "", "  ") // it came from JSON
	return files.Write(filepath.Join(dir, "config.json"), data)
}

// ValueBias is the bias of a layer's values, by head and feature. It is 0 if they have none.
func (c *Config) ValueBias(params []*graph.Param, layer int) *tensor.Tensor {
	names, width := c.family.names, c.settings.HeadWidth
	name, offset, stride := "self_attn.v_proj", 0, width
	if names.qkv != "" {
		name = names.qkv
		offset, stride = c.family.joined(c, 2)
	}
	name = fmt.Sprintf(names.block, layer) + name + ".bias"
	bias := tensor.New([]string{"head", "feature"}, []int{c.settings.KVHeads, width})
	if i := slices.IndexFunc(params, func(p *graph.Param) bool { return p.Name == name }); i >= 0 {
		for head := range c.settings.KVHeads {
			copy(bias.Floats()[head*width:][:width], params[i].Data[offset+head*stride:])
		}
	}
	return bias
}
