package main

import (
	"fmt"
	"path/filepath"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/language/tokenizer"
	"loupe/nn/models"
	"loupe/nn/tensor"
)

// roundingTolerance is for sides that each round to bfloat16 in their own way.
const roundingTolerance = 0.1

// The models have published shapes and random weights, which the peer writes in their own type.
func init() {
	add := func(model, task, precision string, texts, tokens int, target float64, prepare func(*language.Model, [][]int) (work, error)) {
		name := fmt.Sprint("lm-", model, "-", task)
		tasks[name] = func(j job) (work, error) {
			m, err := nn.OpenTransformer(filepath.Join(j.Dir, model), models.Options{BFloat16: precision == "bfloat16"})
			if err != nil {
				return work{}, err
			}
			return prepare(&language.Model{Model: m, Tokenizer: tokenizer.Bytes(), BOS: -1}, j.texts(256))
		}
		added = append(added, trial{name: name, prepares: true, run: func(b *bench) ([]row, error) {
			j, tolerance := b.fill(job{Task: name, Batch: texts, N: tokens}), outputTolerance
			j.Options = map[string]any{"model": model, "task": task, "texts": j.texts(256), "new": newTokens}
			if precision == "bfloat16" {
				tolerance = roundingTolerance
			}
			return match{job: j, script: "transformers_peers.py", target: target, tolerance: tolerance}.run(b)
		}})
	}
	for _, model := range []string{"smol", "qwen"} {
		add(model, "read", "float32", 1, 512, 2, readTexts)
		add(model, "read16", "bfloat16", 1, 512, 1.5, readTexts)
		add(model, "generate", "bfloat16", 1, 8, 1.2, generateSteered(newTokens))
		add(model, "generate32", "bfloat16", 32, 8, 2, generateSteered(newTokens))
	}
	add("smol", "lora", "float32", 4, 128, 2, adapterGradient)
	add("bert", "read", "float32", 4, 128, 1.5, readTexts)
	add("vit", "read", "float32", 2, 1, 1.5, readTexts)
}

const newTokens = 24

// readTexts keeps every block's output, and gives the last logits. A model of images gets grey ones, and an item is then an image.
func readTexts(m *language.Model, texts [][]int) (work, error) {
	in, o := nn.Tokens(texts), nn.RunOptions{}
	if m.Transformer().Causal() {
		o = nn.RunOptions{Cache: []string{"*.hook_resid_post"}, At: []int{-1}}
	} else if side := m.Transformer().Image.Side; side > 0 {
		in = nn.Images(tensor.Full(tensor.Shape{Axes: []string{"batch", "channel", "y", "x"}, Sizes: []int{len(texts), 3, side, side}}, 0.5))
	}
	var r *nn.Result
	return work{
		items: len(texts) * len(texts[0]),
		run: func() (err error) {
			r, err = m.Run(ctx, in, o)
			if err == nil && m.Transformer().Causal() {
				firstLogits(r)
			}
			return err
		},
		outputs: func() [][]float32 { return [][]float32{r.Logits.Floats()} },
	}, nil
}

// promptLogits is what the sides compare where rounding may part their results.
func promptLogits(m *language.Model, texts [][]int) (func() [][]float32, error) {
	r, err := m.Run(ctx, nn.Tokens(texts), nn.RunOptions{At: []int{-1}})
	return func() [][]float32 { return [][]float32{r.Logits.Floats()} }, err
}

func generateSteered(tokens int) func(*language.Model, [][]int) (work, error) {
	return func(m *language.Model, texts [][]int) (work, error) {
		o := language.GenerateOptions{Tokens: tokens}
		o.Hooks = []nn.Hook{{Site: "blocks.1.hook_resid_pre", Edit: nn.Add(tensor.Full(tensor.Shape{}.With("feature", m.Transformer().Width), 0.01), nil)}}
		outputs, err := promptLogits(m, texts)
		return work{items: len(texts) * tokens, outputs: outputs, run: func() error {
			_, err := m.Generate(ctx, texts, o)
			return err
		}}, err
	}
}

// adapterGradient takes a step of Adam on an adapter of rank 8 in every dense layer.
func adapterGradient(m *language.Model, texts [][]int) (work, error) {
	adapted, err := m.NewAdapter(nil, 8, 16, seed)
	if err != nil {
		return work{}, err
	}
	optimiser, err := nn.NewOptimiser(adapted, nn.OptimiserOptions{Adam: 1e-4})
	if err != nil {
		return work{}, err
	}
	parts, grads := language.Wholes(texts), optimiser.Gradients()
	for i := range parts {
		parts[i].From = 1
	}
	outputs, err := promptLogits(m, texts)
	return work{items: len(texts) * (len(texts[0]) - 1), outputs: outputs, run: func() error {
		if _, _, err := m.View(adapted).CrossEntropy(ctx, parts, grads); err != nil {
			return err
		}
		return optimiser.Step(grads, 1)
	}}, err
}
