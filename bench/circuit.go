package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"

	"loupe/internal/files"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/language"
	"loupe/nn/language/tokenizer"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/circuit"
)

// The sizes are those of Marks et al.: Pythia-70M, ReLU autoencoders of 32,768 features,
// and ten steps. Weights are random. To save memory on both sides, the autoencoders
// differ only in their encoders' biases, which let about 64 features fire.
func init() {
	add := func(name string, texts int, paired bool) {
		tasks[name] = attributeFeatures
		added = append(added, trial{name: name, run: func(b *bench) ([]row, error) {
			c := nn.TransformerConfig{Family: nn.NeoX, Layers: b.size(6, 2), Heads: b.size(8, 2), Width: b.size(512, 32), Context: 256, Vocabulary: b.size(50304, 300)}
			j := b.fill(job{Task: name, Width: c.Width, Batch: texts})
			if err := j.writeFeatureTask(c, b.size(32768, 256), paired); err != nil {
				return nil, err
			}
			return match{job: j, script: "circuit.py", target: 3, tolerance: gradientTolerance}.run(b)
		}})
	}
	add("features-paired", 8, true)
	add("features-probe", 3, false)
}

// featureTask is the agreement task, with pairs of seven tokens and a difference of two
// logits, or SHIFT's, with texts of mixed length and a probe after the last block but one.
type featureTask struct {
	Texts [][]int   `json:"texts"`
	Pairs [][]int   `json:"pairs"`
	Right []int     `json:"right"`
	Wrong []int     `json:"wrong"`
	Probe []float32 `json:"probe"`
	Sites []string  `json:"sites"`
	// Biases has one for all of each site's features.
	Biases []float32 `json:"biases"`
	Steps  int       `json:"steps"`
}

func (j job) featureFile(name string) string { return filepath.Join(j.Dir, "features", name) }

func (j job) writeFeatureTask(c nn.TransformerConfig, features int, paired bool) error {
	m, err := nn.NewTransformer(c, seed)
	if err != nil {
		return err
	}
	task, rng := featureTask{Steps: nn.DefaultSteps}, seeded.Rand(seed, 0)
	if task.Sites, err = sae.CircuitSites(m, ""); err != nil {
		return err
	}
	for i := range j.Batch {
		words := rng.Perm(c.Vocabulary)
		if !paired {
			task.Texts = append(task.Texts, words[:12+8*i])
			continue
		}
		pair := slices.Clone(words[:7])
		pair[2] = words[7]
		task.Texts, task.Pairs = append(task.Texts, words[:7]), append(task.Pairs, pair)
		task.Right, task.Wrong = append(task.Right, words[8]), append(task.Wrong, words[9])
	}
	directions := nn.Noise(tensor.New([]string{"feature", "channel"}, []int{features, c.Width}), seed).Map(func(v float32) float32 {
		return v / float32(math.Sqrt(float64(c.Width)))
	})
	if !paired {
		task.Sites, task.Probe = task.Sites[:len(task.Sites)-3], directions.Floats()[:c.Width]
	}
	r, err := m.Run(ctx, nn.Tokens(task.Texts), nn.RunOptions{Cache: task.Sites, NoOutputs: true, Packed: true})
	if err != nil {
		return err
	}
	for _, site := range task.Sites {
		const deviations = 2.9 // one normal value in 512 is past that
		task.Biases = append(task.Biases, float32(-deviations*r.Cache[site].Total(tensor.Norm)/math.Sqrt(float64(r.Cache[site].Len()))))
	}
	text, err := json.Marshal(task)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(j.featureFile(""), 0o755); err != nil {
		return err
	} else if err := (&language.Model{Model: m, Tokenizer: tokenizer.Bytes(), BOS: -1}).Save(j.featureFile("model")); err != nil {
		return err
	} else if err := files.Write(j.featureFile("task.json"), text); err != nil {
		return err
	}
	saved := map[string]checkpoint.Tensor{"directions": {Shape: directions.Shape(), Data: directions.Floats()}}
	return checkpoint.Write(j.featureFile("directions.safetensors"), &checkpoint.File{Tensors: saved}, false)
}

func (j job) readFeatureTask() (task featureTask, set *sae.Set, err error) {
	text, err := os.ReadFile(j.featureFile("task.json"))
	if err == nil {
		err = json.Unmarshal(text, &task)
	}
	if err != nil {
		return task, nil, err
	}
	m, err := nn.LoadTransformer(j.featureFile("model"))
	if err != nil {
		return task, nil, err
	}
	saved, err := checkpoint.Read(j.featureFile("directions.safetensors"))
	if err != nil {
		return task, nil, err
	}
	directions := saved.Tensors["directions"]
	shared, err := sae.New(sae.ReLU, j.Width, directions.Shape[0])
	if err != nil {
		return task, nil, err
	}
	shared.Encoder.CopyFrom(nn.MatrixOf(directions.Data, shared.Features(), j.Width))
	shared.Decoder.CopyFrom(shared.Encoder)
	set = &sae.Set{Model: m, FirstToken: true}
	for i, site := range task.Sites {
		s := *shared
		s.Site, s.EncoderBias = site, slices.Repeat(task.Biases[i:i+1], s.Features())
		set.SAEs = append(set.SAEs, &s)
	}
	return task, set, nil
}

// attributeFeatures counts tokens. Its outputs are, for each site, the error's effect
// and the summed magnitudes of the features', and then all of those at the first.
func attributeFeatures(j job) (work, error) {
	task, set, err := j.readFeatureTask()
	if err != nil {
		return work{}, err
	}
	examples := func(texts [][]int) (list []sae.Example) {
		for _, text := range texts {
			list = append(list, sae.Example{Tokens: text})
		}
		return list
	}
	o := circuit.EffectOptions{Pairs: examples(task.Pairs), Steps: task.Steps, Metric: circuit.Readout(task.Sites[len(task.Sites)-1], task.Probe, 0, nil)}
	if task.Probe == nil {
		o.Metric, err = circuit.Contrast(set.Model, task.Right, task.Wrong)
	}
	var found *circuit.Effects
	return work{
		items: len(slices.Concat(task.Texts...)),
		run:   func() (err error) { found, err = circuit.Attribute(ctx, set, examples(task.Texts), o); return err },
		outputs: func() [][]float32 {
			errors, sizes, first := make([]float32, len(task.Sites)), make([]float32, len(task.Sites)), make([]float32, set.SAEs[0].Features())
			for _, n := range found.Nodes {
				i := slices.Index(task.Sites, n.Site)
				if n.Feature == sae.ErrorNode {
					errors[i] = n.Effect
					continue
				}
				sizes[i] += max(n.Effect, -n.Effect)
				if i == 0 {
					first[n.Feature] = n.Effect
				}
			}
			return [][]float32{errors, sizes, first}
		},
	}, err
}
