package main

import (
	"math"
	"path/filepath"

	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/tensor"
	"loupe/sae"
)

// Both sides start from the same weights and step on the same batch, at a rate so
// low that the sparsity stays. The size is that of GPT-2's residual stream.
const (
	autoencoderRate    = 1e-6
	autoencoderPenalty = 1e-3
)

func init() {
	tasks["sae"] = trainAutoencoder
	add := func(name string, kind sae.Kind, share int, target float64, precision nn.Precision) {
		added = append(added, trial{name: name, prepares: true, run: func(b *bench) ([]row, error) {
			j := b.fill(job{Task: "sae", Width: b.size(768, 32), Batch: b.size(4096, 256)})
			j.Options = map[string]any{"name": name, "kind": string(kind), "features": float64(8 * j.Width), "k": float64(max(2, 8*j.Width/share)),
				"rate": autoencoderRate, "penalty": autoencoderPenalty, "precision": string(precision)}
			if err := j.writeAutoencoder(); err != nil {
				return nil, err
			}
			m := match{job: j, script: "autoencoder.py", target: target, flops: float64(2 * j.Width * 8 * j.Width), tolerance: outputTolerance}
			if precision == nn.BFloat16 {
				m.tolerance, m.limit = roundingTolerance, halfLimit
			}
			return m.run(b)
		}})
	}
	const sparse, half = 192, 2 // 32 of 6,144 features fire, or half of them
	add("sae-topk", sae.TopK, sparse, 4, nn.Float32)
	for _, kind := range []sae.Kind{sae.BatchTopK, sae.Matryoshka, sae.JumpReLU, sae.Gated, sae.ReLU} {
		add("sae-"+string(kind), kind, sparse, 2, nn.Float32)
	}
	add("sae-relu-dense", sae.ReLU, half, 2, nn.Float32)
	add("sae-topk16", sae.TopK, sparse, 2.5, nn.BFloat16)
	add("sae-relu-dense16", sae.ReLU, half, 2.5, nn.BFloat16)
}

// autoencoder gives a fresh trainer, and its batch of rows of about unit length.
func (j job) autoencoder() (*sae.Trainer, nn.Matrix, error) {
	x, rng := nn.NewMatrix(j.Batch, j.Width), seeded.Rand(seed, 1<<40)
	for i := range x.Data {
		x.Data[i] = float32(rng.NormFloat64() / math.Sqrt(float64(j.Width)))
	}
	r := sae.Recipe{Kind: sae.Kind(j.Options["kind"].(string)), Features: int(j.Options["features"].(float64)), K: int(j.Options["k"].(float64)),
		Rate: autoencoderRate, Seed: seed, Precision: j.precision()}
	if r.Kind == sae.ReLU || r.Kind == sae.Gated || r.Kind == sae.JumpReLU {
		r.Penalty = autoencoderPenalty
	}
	t, err := sae.NewTrainer(r, 100_000, x)
	return t, x, err
}

func (j job) writeAutoencoder() error {
	t, x, err := j.autoencoder()
	if err != nil {
		return err
	}
	if err := t.SAE().Save(j.Dir); err != nil {
		return err
	}
	rows := map[string]checkpoint.Tensor{"x": {Shape: []int{x.Rows, x.Cols}, Data: x.Data}}
	return checkpoint.Write(filepath.Join(j.Dir, "rows.safetensors"), &checkpoint.File{Tensors: rows}, false)
}

// trainAutoencoder's outputs are the first step's mean squared error and L0.
func trainAutoencoder(j job) (work, error) {
	t, x, err := j.autoencoder()
	var last sae.Reading
	batch := tensor.FlatOf(x.Data).Shaped(tensor.Shape{Axes: []string{"row", "value"}, Sizes: []int{x.Rows, x.Cols}}).To(tensor.Picked())
	return work{
		items:   j.Batch,
		run:     func() (err error) { last, err = t.Train(batch); return err },
		outputs: func() [][]float32 { return [][]float32{{float32(last.FVU) * t.Scale * t.Scale}, {float32(last.L0)}} },
	}, err
}
