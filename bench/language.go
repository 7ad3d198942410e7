package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"loupe/internal/files"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/circuits"
	"loupe/nn/language"
	"loupe/nn/language/tokenizer"
	"loupe/nn/tensor"
)

// The model has GPT-2's shape and random weights, so that nothing is downloaded.
func init() {
	const texts = 8
	add := func(name string, tokens int, target float64, task func(*nn.Model, [][]int) (work, error)) {
		tasks[name] = func(j job) (work, error) {
			m, err := nn.LoadTransformer(j.transformer())
			if err != nil {
				return work{}, err
			}
			return task(m, j.texts(m.Transformer().Vocabulary))
		}
		added = append(added, trial{name: name, prepares: true, run: func(b *bench) ([]row, error) {
			c := nn.TransformerConfig{Family: nn.GPT2, Layers: b.size(12, 2), Heads: b.size(12, 2), Width: b.size(768, 32), Context: 1024, Vocabulary: b.size(50257, 300)}
			j := b.fill(job{Task: name, Width: c.Width, Batch: texts, N: tokens})
			if err := j.writeTransformer(c); err != nil {
				return nil, err
			}
			// Of the dense products, for each token.
			blocks, unembed := float64(24*c.Layers*c.Width*c.Width), float64(2*c.Width*c.Vocabulary)
			flops := map[string]float64{"gpt2-cache": blocks + unembed, "gpt2-train": 3 * (blocks + unembed)}[name]
			rows, err := match{job: j, script: "language.py", target: target, flops: flops, tolerance: outputTolerance}.run(b)
			for i, r := range rows {
				// Past half of the machine's limit the peer cannot be doubled, and the aim is 85% of that limit.
				if peer := r.flops / r.result.median(); r.limit > 0 && peer > r.limit/2 {
					rows[i].target = 0.85 * r.limit / peer
				}
			}
			return rows, err
		}})
	}
	add("gpt2-cache", 128, 2, cacheBlocks)
	add("gpt2-train", 128, 2, differentiateLoss)
	add("gpt2-patch", 15, 4, patchHeads)
	add("gpt2-edges", 15, 4, attributeEdges)
}

func (j job) transformer() string { return filepath.Join(j.Dir, "gpt2") }

func (j job) texts(vocabulary int) [][]int {
	rng, texts := seeded.Rand(seed, 0), make([][]int, j.Batch)
	for i := range texts {
		for range j.N {
			texts[i] = append(texts[i], rng.IntN(vocabulary))
		}
	}
	return texts
}

func (j job) writeTransformer(c nn.TransformerConfig) error {
	if _, err := os.Stat(j.transformer()); err != nil {
		m, err := nn.NewTransformer(c, seed)
		if err != nil {
			return err
		}
		if err := (&language.Model{Model: m, Tokenizer: tokenizer.Bytes(), BOS: -1}).Save(j.transformer()); err != nil {
			return err
		}
	}
	text, err := json.Marshal(j.texts(c.Vocabulary))
	if err != nil {
		return err
	}
	return files.Write(filepath.Join(j.Dir, "texts.json"), text)
}

// cacheBlocks gives all logits, and keeps what each block and its two halves write.
func cacheBlocks(m *nn.Model, texts [][]int) (work, error) {
	var r *nn.Result
	return work{
		items: len(texts) * len(texts[0]),
		run: func() (err error) {
			r, err = m.Run(ctx, nn.Tokens(texts), nn.RunOptions{Cache: []string{"*.hook_attn_out", "*.hook_mlp_out", "*.hook_resid_post"}})
			return err
		},
		outputs: func() [][]float32 { return [][]float32{r.Logits.Floats(), r.Cache["blocks.1.hook_mlp_out"].Floats()} },
	}, nil
}

// differentiateLoss gives the gradient of the next-token loss for every weight.
func differentiateLoss(m *nn.Model, texts [][]int) (work, error) {
	lm, parts, grads, loss := &language.Model{Model: m}, language.Wholes(texts), m.NewGradients(), 0.0
	return work{
		items: len(texts) * (len(texts[0]) - 1),
		run: func() error {
			sum, n, err := lm.CrossEntropy(ctx, parts, grads)
			loss = sum / float64(n)
			return err
		},
		outputs: func() [][]float32 {
			first := slices.IndexFunc(m.Params(), func(p *nn.Param) bool { return p.Name == "transformer.h.0.mlp.c_fc.weight" })
			return [][]float32{{float32(loss)}, grads[first]}
		},
	}, nil
}

// firstLogits reads those of the vocabulary's first token. On a GPU that waits for the run, and leaves the rest there.
func firstLogits(r *nn.Result) []float32 {
	column, _ := r.Logits.Select("token", 0) // there is always one
	return column.Floats()
}

// patchHeads gives each head in turn, at every position, its output on the next text. It
// measures one logit of the last token. An item is a token under one patch.
func patchHeads(m *nn.Model, texts [][]int) (work, error) {
	clean, err := m.Run(ctx, nn.Tokens(append(slices.Clone(texts[1:]), texts[0])), nn.RunOptions{Cache: []string{"*.hook_z"}, NoOutputs: true})
	if err != nil {
		return work{}, err
	}
	var variants [][]nn.Hook
	for layer := range m.Transformer().Layers {
		for head := range m.Transformer().Heads {
			site := fmt.Sprintf("blocks.%d.attn.hook_z", layer)
			variants = append(variants, []nn.Hook{{Site: site, Edit: nn.Patch(clean.Cache[site], nn.Where{"head": {head}})}})
		}
	}
	var results []*nn.Result
	return work{
		items: len(variants) * len(texts) * len(texts[0]),
		run: func() (err error) {
			results, err = m.Sweep(ctx, nn.Tokens(texts), nn.RunOptions{At: []int{-1}}, variants, nil)
			return err
		},
		outputs: func() [][]float32 {
			var logits []float32
			for _, r := range results {
				logits = append(logits, firstLogits(r)...)
			}
			return [][]float32{logits}
		},
	}, nil
}

// attributeEdges scores every edge for one logit of the last token, against the next text, in five steps of integrated gradients.
func attributeEdges(m *nn.Model, texts [][]int) (work, error) {
	task := circuits.Task{Texts: texts, Baseline: append(slices.Clone(texts[1:]), texts[0]), At: []int{-1},
		Metric: nn.MetricOf(func(r *nn.Result) (*nn.Tensor, error) { return r.Logits.Select("token", 0) })}
	var edges []circuits.Edge
	return work{
		items: len(texts) * len(texts[0]),
		run: func() (err error) {
			edges, err = tensor.Try(func() []circuits.Edge { return circuits.AttributeEdges(ctx, m, task, 5, func(int, int) {}) })
			return err
		},
		outputs: func() [][]float32 {
			var effects []float32
			for _, e := range edges {
				effects = append(effects, float32(e.Effect))
			}
			slices.Sort(effects)
			return [][]float32{effects}
		},
	}, nil
}
