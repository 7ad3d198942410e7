package main

import (
	"fmt"
	"path/filepath"

	"loupe/nn"
	"loupe/nn/graph"
	"loupe/nn/language"
	"loupe/nn/language/tokenizer"
	"loupe/nn/models"
	"loupe/nn/tensor"
)

// roundingTolerance is for sides that each round to bfloat16 in their own way.
const roundingTolerance = 0.1

// modelCase is a task on a model of a published shape and random weights, which the peer writes in their own type.
type modelCase struct {
	model, task   string
	bfloat16      bool
	texts, tokens int
	target        float64
	limit         string
	share         float64
	prepare       func(*language.Model, [][]int) (work, error)
}

func init() {
	var decoders []modelCase
	for _, model := range []string{"smol", "qwen"} {
		decoders = append(decoders,
			modelCase{model, "read", false, 1, 512, 2, floatLimit, 0, readTexts},
			modelCase{model, "read16", true, 1, 512, 1.5, halfLimit, 0.85, readTexts},
			modelCase{model, "generate", true, 1, 8, 1.2, memoryLimit, 0.9, generateSteered(newTokens)},
			modelCase{model, "generate32", true, 32, 8, 2, memoryLimit, 0, generateSteered(newTokens)})
	}
	for _, c := range append(decoders,
		modelCase{"smol", "lora", false, 4, 128, 2, "", 0, adapterGradient},
		modelCase{"bert", "read", false, 4, 128, 1.5, floatLimit, 0.85, readTexts},
		modelCase{"vit", "read", false, 2, 1, 1.5, floatLimit, 0.85, readTexts}) {
		tasks[c.name()] = c.start
		added = append(added, trial{name: c.name(), prepares: true, run: func(b *bench) ([]row, error) { return c.race(b, false) }})
	}
	for _, c := range decoders {
		added = append(added, trial{name: "avx2-" + c.name(), prepares: true, run: func(b *bench) ([]row, error) { return c.race(b, true) }})
	}
}

func (c modelCase) name() string { return fmt.Sprint("lm-", c.model, "-", c.task) }

func (c modelCase) race(b *bench, avx2 bool) ([]row, error) {
	m := match{job: b.fill(job{Task: c.name(), Batch: c.texts, N: c.tokens}), script: "transformers_peers.py",
		target: c.target, tolerance: outputTolerance, avx2: avx2, limit: c.limit, share: c.share}
	folder := filepath.Join(b.cache, "models", c.model) // they are slow to write
	if b.quick {
		folder = filepath.Join(b.dir, c.model)
	}
	m.Options = map[string]any{"model": c.model, "folder": folder, "task": c.task, "texts": m.texts(256), "new": newTokens}
	if c.bfloat16 {
		m.tolerance = roundingTolerance
	}
	if c.bfloat16 && avx2 && canHoldToAVX2() {
		llama, err := b.llamaForAVX2()
		if err != nil {
			return nil, err
		}
		m.Options["llama"] = llama
	}
	return m.run(b)
}

func (c modelCase) start(j job) (work, error) {
	m, err := nn.OpenTransformer(fmt.Sprint(j.Options["folder"]), models.Options{BFloat16: c.bfloat16})
	if err != nil {
		return work{}, err
	}
	return c.prepare(&language.Model{Model: m, Tokenizer: tokenizer.Bytes(), BOS: -1}, j.texts(256))
}

// readingCost counts the operations of the products on a text of so many tokens, with logits at one of them.
func readingCost(t *models.Transformer, tokens int) (operations float64) {
	keys := float64(tokens)
	if !t.Bidirectional {
		keys = (keys + 1) / 2
	}
	for _, n := range t.Graph.Nodes {
		switch {
		case n.Kind == graph.Dense && n.Narrow:
			operations += 2 * float64(n.Weight.Len())
		case n.Kind == graph.Dense:
			operations += 2 * float64(tokens*n.Weight.Len())
		case n.Kind == graph.Mix: // and its scores
			operations += 4 * float64(tokens*n.Shape.Len()) * keys
		}
	}
	return operations
}

// weightBytes counts those of the dense layers, which each step of generating reads.
func weightBytes(t *models.Transformer) (bytes float64) {
	for _, n := range t.Graph.Nodes {
		if n.Kind == graph.Dense && n.Weight.Packed != nil {
			bytes += float64(n.Weight.Packed.Bytes())
		}
	}
	return bytes
}

const newTokens = 24

// readTexts keeps every block's output, and gives the last logits. A model of images gets grey ones, and an item is then an image.
func readTexts(m *language.Model, texts [][]int) (work, error) {
	in, o, tokens := nn.Tokens(texts), nn.RunOptions{}, len(texts[0])
	if m.Transformer().Causal() {
		o = nn.RunOptions{Cache: []string{"*.hook_resid_post"}, At: []int{-1}}
	} else if side := m.Transformer().Image.Side; side > 0 {
		in = nn.Images(tensor.Full(tensor.Shape{Axes: []string{"batch", "channel", "y", "x"}, Sizes: []int{len(texts), 3, side, side}}, 0.5))
		across := side / m.Transformer().Image.Patch
		tokens = 1 + across*across
	}
	var r *nn.Result
	return work{
		items: len(texts) * len(texts[0]),
		cost:  readingCost(m.Transformer(), tokens) / float64(len(texts[0])),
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
		return work{items: len(texts) * tokens, cost: weightBytes(m.Transformer()) / float64(len(texts)), outputs: outputs, run: func() error {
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
	outputs, err := promptLogits(m, texts)
	return work{items: len(texts) * (len(texts[0]) - 1), outputs: outputs, run: func() error {
		if _, _, err := m.View(adapted).CrossEntropy(ctx, parts, grads); err != nil {
			return err
		}
		return optimiser.Step(grads, 1)
	}}, err
}
