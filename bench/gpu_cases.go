package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/language/tokenizer"
	"loupe/nn/models"
	"loupe/nn/tensor"
	"loupe/sae"
)

// gpuRaces lists the races. Each is run like for like at two precisions, and then as users would
// meet it: loupe's default against PyTorch's usual setting, or the coarsest that each side has.
func (b *bench) gpuRaces() (races []*gpuRace) {
	policy := func(task string, width, frames int, target, tolerance float64) {
		races = append(races, &gpuRace{
			name: fmt.Sprint(task, "-w", width), job: b.fill(job{Task: task, Width: width, N: b.size(frames, 2)}),
			write: func(j job) error { return errors.Join(j.writeWeights(), j.writeFrames()) }, env: torchEnv, script: "gpu_policy.py",
			pairings: []pairing{{exact, exact}, {tf32, tf32}, {exact, tf32}}, target: target, tolerance: tolerance,
		})
	}
	policy("forward", 1, 8192, 2, outputTolerance)
	policy("train", 1, 256, 2, gradientTolerance)
	policy("forward", 4, 4096, 1.2, outputTolerance)
	policy("train", 4, 256, 1.2, gradientTolerance)

	topk := b.fill(job{Task: "sae", Width: b.size(768, 16), Batch: b.size(4096, 32)})
	topk.Options = map[string]any{"kind": string(sae.TopK), "features": float64(b.size(32, 4) * topk.Width), "k": float64(b.size(32, 4)), "rate": autoencoderRate}
	races = append(races, &gpuRace{
		name: "topk", job: topk, write: job.writeAutoencoder, env: torchEnv, script: "gpu_autoencoder.py",
		pairings: []pairing{{exact, exact}, {tf32, tf32}, {tf32, bfloat16}}, target: 2, tolerance: outputTolerance,
	})

	for _, model := range []string{"gpt2", "qwen"} {
		write := sync.OnceValue(func() error { return writeRandomModel(filepath.Join(b.dir, model), b.modelConfig(model)) })
		text := func(name, task string, texts, tokens int, target float64) {
			j := b.fill(job{Task: "gpu-language", Batch: min(texts, b.size(texts, 2)), N: b.size(tokens, 4)})
			j.Options = map[string]any{"task": task, "model": model, "texts": j.texts(256), "new": b.size(128, 3)}
			races = append(races, &gpuRace{
				name: name + "-" + model, job: j, write: func(job) error { return write() }, env: textEnv, script: "gpu_language.py",
				pairings: []pairing{{exact, exact}, {bfloat16, bfloat16}, {exact, bfloat16}}, target: target, tolerance: outputTolerance,
			})
		}
		text("read", "read", 16, 512, 1.2)
		text("generate1", "generate", 1, 8, 3)
		text("generate32", "generate", 32, 8, 3)
		text("patch", "patch", map[string]int{"gpt2": 8, "qwen": 4}[model], 15, 5)
	}
	return races
}

// modelConfig is a config.json of the shape of GPT-2 or Qwen3-0.6B.
func (b *bench) modelConfig(model string) string {
	if model == "gpt2" {
		return fmt.Sprintf(`{"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "n_layer": %d, "n_head": %d, "n_embd": %d, "n_positions": 1024, "vocab_size": %d}`,
			b.size(12, 2), b.size(12, 2), b.size(768, 32), b.size(50257, 256))
	}
	return fmt.Sprintf(`{"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"], "num_hidden_layers": %d, "num_attention_heads": %d, "num_key_value_heads": %d,
		"head_dim": %d, "hidden_size": %d, "intermediate_size": %d, "vocab_size": %d, "max_position_embeddings": 40960, "rope_theta": 1000000.0, "tie_word_embeddings": true}`,
		b.size(28, 2), b.size(16, 2), b.size(8, 1), b.size(128, 16), b.size(1024, 32), b.size(3072, 64), b.size(151936, 256))
}

func writeRandomModel(dir, config string) error {
	c, err := models.ParseConfig([]byte(config))
	if err != nil {
		return err
	}
	t, err := models.Describe(c, nil)
	if err != nil {
		return err
	}
	params := t.Graph.Params
	nn.Parallel(len(params), func(i int) {
		params[i].Data = tensor.Alloc(params[i].Len())
		models.Initialise(params[i:i+1], seed+uint64(i))
	})
	return cmp.Or(os.Mkdir(dir, 0o755), t.Save(dir))
}

// The races of one model share its folder, which lies beside theirs.
func init() {
	tasks["gpu-language"] = func(j job) (work, error) {
		m, err := nn.OpenTransformer(filepath.Join(j.Dir, "..", j.Options["model"].(string)), models.Options{BFloat16: j.Options["precision"] == bfloat16})
		if err != nil {
			return work{}, err
		}
		lm, texts := &language.Model{Model: m, Tokenizer: tokenizer.Bytes(), BOS: -1}, j.texts(256)
		switch j.Options["task"] {
		case "read":
			return readTexts(lm, texts)
		case "patch":
			return patchHeads(m, texts)
		}
		return generateSteered(int(j.Options["new"].(float64)))(lm, texts)
	}
}
