package models

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/files"
	"loupe/internal/parallel"
	"loupe/internal/seeded"
	"loupe/nn/checkpoint"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

const headName = "lm_head.weight"

// Read describes the model in a folder, without its weights.
func Read(dir string, o Options) (*Transformer, error) {
	data, err := files.ReadText(filepath.Join(dir, "config.json"))
	if err != nil {
		return nil, fmt.Errorf("%s is not a language model's folder: %w", dir, err)
	}
	c, err := ParseConfig(data)
	if err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	c.Ignore(o.Ignore...)
	t, err := Describe(c, o.Family)
	if err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	return t, nil
}

// Options says how to load a model.
type Options struct {
	// Family, if set, stands for the one that config.json names.
	Family Family
	// BFloat16 rounds the matrices to that, and where the processor can, what they multiply too.
	BFloat16 bool
	// Ignore lists keys of config.json that loupe does not know, and that have no effect.
	Ignore []string
}

// Load reads a folder that transformers saved. It refuses weights for which finite is false.
func Load(dir string, o Options, finite func([]float32) bool) (*Transformer, error) {
	t, err := Read(dir, o)
	if err != nil {
		return nil, err
	}
	source, err := checkpoint.OpenFolder(dir)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	source.Unwrap(append(t.aliases(t.Embedding), headName)...)
	if unequal, err := t.tiedButUnequal(source); err != nil {
		return nil, err
	} else if unequal { // transformers too overrules config.json
		wrapper := t.Wrapper
		if t, err = Describe(t.With("tie_word_embeddings", "false"), o.Family); err != nil {
			return nil, err
		}
		t.Wrapper = wrapper
	}
	if err := t.checkShapes(source); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	plan, err := t.plan(source, o)
	if err != nil {
		return nil, err
	}
	t.rounded = o.BFloat16
	return t, parallel.Try(context.Background(), len(t.Graph.Params), func(i int) error {
		p := t.Graph.Params[i]
		return plan.fill(p, func(dst []float32, first int) error {
			return source.Part(t.stored(source, p.Name), dst, first, func(piece []float32) error {
				if !finite(piece) {
					return fmt.Errorf("%s: the weight %s is not finite", dir, p.Name)
				}
				return nil
			})
		})
	})
}

// checkShapes refuses files that lack a weight. With a user's family, it also refuses any of a block's that go unread.
func (t *Transformer) checkShapes(source *checkpoint.Source) error {
	read := map[string]bool{}
	for _, p := range t.Graph.Params {
		name := t.stored(source, p.Name)
		if shape := source.Shapes[name]; !slices.Equal(shape, t.savedShape(p)) {
			return fmt.Errorf("config.json needs a weight %s of shape %v, but the files have %v", p.Name, t.savedShape(p), shape)
		}
		read[name] = true
	}
	var unread []string
	for name, shape := range source.Shapes {
		learnt := strings.HasSuffix(name, ".weight") || strings.HasSuffix(name, ".bias") && len(shape) == 1 // and not a stored mask
		if t.custom && learnt && !read[name] && strings.Contains(name, ".0.") {
			unread = append(unread, name)
		}
	}
	if unread != nil {
		return fmt.Errorf("the files have a weight %.100q, which the family does not use", slices.Min(unread))
	}
	return nil
}

func (t *Transformer) savedShape(p *graph.Param) []int {
	if shape := t.Saved[p.Name]; shape != nil {
		return shape
	}
	return p.Shape
}

// olderNames are TensorFlow's, which BERT's first files have.
var olderNames = strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")

// aliases lists the names that files may have a weight under. A base model's lack the first part.
func (t *Transformer) aliases(name string) []string {
	_, short, _ := strings.Cut(name, ".")
	return []string{name, t.Wrapper + name, olderNames.Replace(name), short, olderNames.Replace(short)}
}

// stored is the name that files have a weight under. Of two tied weights either may have been left out.
func (t *Transformer) stored(source *checkpoint.Source, name string) string {
	names := t.aliases(name)
	if name == t.Unembedding || t.Tied && name == t.Embedding {
		names = append(names, t.Unembedding, headName)
	}
	return names[max(0, slices.IndexFunc(names, func(name string) bool { return source.Shapes[name] != nil }))]
}

// tiedButUnequal reports whether the files hold two different weights that config.json ties.
func (t *Transformer) tiedButUnequal(source *checkpoint.Source) (bool, error) {
	names := [2]string{t.stored(source, t.Embedding), t.stored(source, t.Unembedding)}
	if !t.Tied || names[0] == names[1] || !slices.Equal(source.Shapes[names[1]], []int{t.Vocabulary, t.Width}) {
		return false, nil
	}
	const piece = 1 << 20
	both := [2][]float32{make([]float32, piece), make([]float32, piece)}
	for first, total := 0, t.Vocabulary*t.Width; first < total; first += piece {
		for i, name := range names {
			both[i] = both[i][:min(piece, total-first)]
			if err := source.Part(name, both[i], first, nil); err != nil {
				return false, err
			}
		}
		if !slices.Equal(both[0], both[1]) {
			return true, nil
		}
	}
	return false, nil
}

// New completes an outline, and makes a model whose weights are 0.
func New(o Outline) (*Transformer, error) {
	t, err := Describe(untrained(o), nil)
	if err != nil {
		return nil, err
	}
	if err := tensor.Fits(float64(t.Graph.Len())); err != nil {
		return nil, fmt.Errorf("the model %w", err)
	}
	for _, p := range t.Graph.Params {
		p.Data = tensor.Alloc(p.Len())
	}
	return t, nil
}

// Initialise draws the matrices of a new model, and makes its norms' gains 1.
func Initialise(params []*graph.Param, seed uint64) {
	random := seeded.Rand(seed, 0)
	for _, p := range params {
		for i := range p.Data {
			if p.Start != nil {
				p.Data[i] = *p.Start
			} else if len(p.Shape) == 2 {
				p.Data[i] = 0.02 * float32(random.NormFloat64())
			}
		}
	}
}

// Save writes config.json and model.safetensors, in float32, in a folder that exists.
func (t *Transformer) Save(dir string) error {
	if err := tensor.Fits(float64(t.Graph.Len())); err != nil {
		return fmt.Errorf("saving the model in float32 %w", err)
	}
	f := &checkpoint.File{Tensors: map[string]checkpoint.Tensor{}, Metadata: map[string]string{"format": "pt"}}
	for _, p := range t.Graph.Params {
		f.Tensors[p.Name] = checkpoint.Tensor{Shape: t.savedShape(p), Data: p.Floats()}
	}
	if err := checkpoint.Write(filepath.Join(dir, "model.safetensors"), f, false); err != nil {
		return err
	}
	return files.Write(filepath.Join(dir, "config.json"), t.With("dtype", `"float32"`).With("torch_dtype", `"float32"`).JSON())
}
