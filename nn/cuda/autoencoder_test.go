//go:build gpu && methods

package cuda_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/nn"
	"loupe/nn/cuda"
	"loupe/nn/optest"
	"loupe/nn/tensor"
	"loupe/sae"
)

func dictionaryOf(s *sae.SAE) [][]float32 {
	return [][]float32{s.Encoder.Data, s.Decoder.Data, slices.Concat(s.EncoderBias, s.DecoderBias, s.Threshold, s.MagnitudeLog, s.MagnitudeBias)}
}

// trained gives the readings of some steps, and the weights after them.
func trained(t *testing.T, r sae.Recipe, steps int, batch func(step int) *nn.Tensor) [][]float32 {
	trainer, err := sae.NewTrainer(r, 100, nn.Vectors(batch(0)))
	check(t, err)
	var errors, entries, dead []float32
	for step := range steps {
		reading, err := trainer.Train(batch(step))
		check(t, err)
		errors, entries, dead = append(errors, float32(reading.FVU)), append(entries, float32(reading.L0)), append(dead, float32(reading.Dead))
	}
	return append(dictionaryOf(trainer.SAE()), errors, entries, dead)
}

// So few rows leave features dead, for AuxK from the tenth step and for resampling at the twentieth.
func TestEveryKindOfAutoencoderTrainsAsOnTheProcessor(t *testing.T) {
	for _, kind := range sae.Kinds() {
		t.Run(kind, func(t *testing.T) {
			agree(t, 2e-3, func() [][]float32 {
				all := trained(t, sae.Recipe{Kind: sae.Kind(kind), Features: 150, K: 3, Rate: 3e-3}, 23, func(step int) *nn.Tensor {
					return noiseRows(uint64(max(step%2, step-18)), 20, 10) // a resampled feature has a row of its batch right at its cut
				})
				if slices.Max(all[len(all)-1]) == 0 {
					t.Error("no feature died")
				}
				return all
			})
		})
	}
}

func TestTheKernelsOfTopK(t *testing.T) {
	for _, c := range []struct {
		name                     string
		rows, width, features, k int
		grows                    float32
	}{
		{"usual", pick(40, 4096), pick(72, 768), pick(2500, 6144), 32, 1},
		{"crowded features", pick(600, 9000), 20, 13, 7, 1},
		{"wide rows", 12, 1100, 24, 3, 1},
		{"the most features in a row", 9, 16, 700, 128, 1},
		{"more features in a row than the kernels take", 9, 16, 700, 129, 1},
		{"rows that overflow float16", 6, 16, 700, 5, 1e6},
	} {
		t.Run(c.name, func(t *testing.T) {
			work := func() [][]float32 {
				return trained(t, sae.Recipe{Features: c.features, K: c.k, Rate: 1e-3}, 3, func(step int) *nn.Tensor {
					return tensor.Mul.Of(noiseRows(uint64(step), c.rows, c.width), tensor.Scalar([]float32{1, c.grows, 1}[step]))
				})
			}
			agree(t, pick(1e-4, 2e-3), work) // among many rows, rounding swaps a few features
			if c.grows == 1 {
				defer cuda.Round()()
				agree(t, pick(0.03, 0.1), func() [][]float32 { return slices.Delete(work(), 2, 3) })
			}
		})
	}
}

func TestATopKStepSendsOnlyItsReading(t *testing.T) {
	on(t, "cuda")
	d, _ := cuda.Open()
	if strings.Contains(d.String(), "no cuBLAS") {
		t.Skip("the kernels for TopK need cuBLAS")
	}
	x := noiseRows(1, 64, 16)
	trainer, err := sae.NewTrainer(sae.Recipe{Features: 64, K: 4}, 1000, nn.Vectors(x))
	check(t, err)
	x = x.To(d)
	var used cuda.Counts
	for range 5 {
		before := d.Counts()
		_, err = trainer.Train(x)
		check(t, err)
		used = d.Counts().Since(before)
	}
	if used != (cuda.Counts{Launches: 9, Commands: 10, Replays: 1, Waits: 1, Downloaded: 16}) {
		t.Errorf("a step took %+v", used)
	}
	_, err = trainer.Train(tensor.Mul.Of(x, tensor.Scalar(float32(math.NaN()))))
	if err == nil || !strings.Contains(err.Error(), "NaN") {
		t.Errorf("rows of NaN gave %v", err)
	}
}

func randomAutoencoder(t *testing.T, kind sae.Kind, width, features int) *sae.SAE {
	s, err := sae.New(kind, width, features)
	check(t, err)
	s.K, s.SubtractBias = 4, true
	all, rng := [][]float32{s.EncoderBias, s.DecoderBias, s.Threshold, s.MagnitudeLog, s.MagnitudeBias}, rand.New(rand.NewPCG(31, 0))
	for f := range features {
		all = append(all, s.Encoder.Row(f), s.Decoder.Row(f))
	}
	for _, values := range all {
		copy(values, optest.Noise(rng, len(values), 0.3))
	}
	return s
}

var variants = map[string]func(*sae.SAE){
	"plain":         func(*sae.SAE) {},
	"centred":       func(s *sae.SAE) { s.Centre, s.GroupMax = true, s.Kind == sae.TopK },
	"constant norm": func(s *sae.SAE) { s.Norm, s.SubtractBias = sae.ConstantNorm, false },
	"layer norm":    func(s *sae.SAE) { s.Norm = sae.LayerNorm },
}

func TestAutoencodersAndTheirSplicesStayOnTheDevice(t *testing.T) {
	changes := map[int]sae.Change{0: {}, 1: {Offset: 2}, 2: {Gain: 3, Offset: 1}, 5: {}}
	splices := []sae.Splice{{}, {Changes: changes}, {Changes: changes, NoError: true}, {Changes: changes, SharedError: true, Where: nn.Where{"position": {1}}}}
	for _, kind := range []sae.Kind{sae.ReLU, sae.Gated, sae.TopK, sae.JumpReLU} {
		for name, vary := range variants {
			t.Run(fmt.Sprint(kind, " ", name), func(t *testing.T) {
				s := randomAutoencoder(t, kind, 8, 20)
				s.Site = "blocks.0.hook_resid_post"
				vary(s)
				resident(t, func() []*nn.Tensor {
					m, in := oneLayer(t), nn.Tokens([][]int{{1, 2, 3}, {4, 5}})
					r, err := m.Run(t.Context(), in, nn.RunOptions{Cache: []string{s.Site}})
					check(t, err)
					all := []*nn.Tensor{tensor.Must(s.EncodeTensor(r.Cache[s.Site])), tensor.Must(s.ReconstructTensor(r.Cache[s.Site]))}
					metric := nn.MetricOf(func(r *nn.Result) (*nn.Tensor, error) { return tensor.Norm.Of(r.Logits, r.Logits.Axes()...), nil })
					for _, splice := range splices {
						o := nn.GradientOptions{Metric: metric.Gradient, Sites: []string{"blocks.0.hook_resid_pre"}}
						o.Hooks = []nn.Hook{tensor.Must(s.Hook(splice))}
						r, grads, err := m.Gradient(t.Context(), in, o)
						check(t, err)
						all = append(append(all, r.Logits), inOrder(grads)...)
					}
					return all
				})
			})
		}
	}
}

func oneLayer(t *testing.T) *nn.Model {
	m, err := nn.NewTransformer(nn.TransformerConfig{Family: nn.GPT2, Layers: 1, Heads: 1, Width: 8, Context: 8, Vocabulary: 11}, 1)
	check(t, err)
	return m
}

func TestManyRowsOfTheHostAreEncodedOnTheDevice(t *testing.T) {
	s, x := randomAutoencoder(t, sae.JumpReLU, 1024, 4096), nn.Vectors(noiseRows(2, 256, 1024))
	s.Norm = sae.LayerNorm
	for f := range s.Threshold {
		s.Threshold[f] = 15
	}
	d, _ := cuda.Open()
	before := d.Counts()
	agree(t, 1e-2, func() [][]float32 { // rounding may take a feature over its threshold
		code, features := s.Encode(x), nn.NewMatrix(x.Rows, s.Features())
		code.Scatter(features)
		return [][]float32{features.Data, s.Decode(code).Data, code.Means, code.Scales}
	})
	if used := d.Counts().Since(before); used.Launches == 0 || used.Downloaded > x.Rows*s.Features() {
		t.Errorf("it took %+v", used)
	}
}

func TestTrainingOnAModelsActivationsResumesExactly(t *testing.T) {
	keepAll(t)
	var examples []sae.Example
	for i := range 40 {
		examples = append(examples, sae.Example{Tokens: []int{i % 11, i / 11, i * i % 11, 3, i % 7}[:2+i%4]})
	}
	train := func(ctx context.Context, o sae.Options) ([][]float32, error) {
		o.Recipe, o.Sites, o.Rows, o.Batch, o.Buffer = sae.Recipe{Features: 16, K: 2}, []string{"blocks.0.hook_resid_post"}, 96, 16, 32
		found, err := sae.Train(ctx, oneLayer(t), sae.Examples(examples), o)
		if err != nil {
			return nil, err
		}
		return dictionaryOf(found[0]), nil
	}
	var whole [][]float32
	agree(t, 1e-3, func() [][]float32 {
		whole = tensor.Must(train(t.Context(), sae.Options{}))
		return whole
	})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	o := sae.Options{Checkpoint: filepath.Join(t.TempDir(), "state"), Watch: func(readings []sae.Reading, _ int) {
		if readings[0].Step == 3 {
			stop()
		}
	}}
	if _, err := train(ctx, o); !errors.Is(err, context.Canceled) {
		t.Fatalf("an interrupt gave %v", err)
	}
	if resumed := tensor.Must(train(t.Context(), o)); !slices.EqualFunc(resumed, whole, slices.Equal) {
		t.Error("the resumed run has other weights")
	}
}

// On one batch, some of so many features never fire, and are dead from the tenth step of a short run.
func BenchmarkAutoencoderStepWithDeadFeatures(b *testing.B) {
	x, d := noiseRows(1, 4096, 768), timedOnDevice(b)
	trainer := tensor.Must(sae.NewTrainer(sae.Recipe{Features: 24576, Rate: 1e-6}, 200, nn.Vectors(x)))
	x = x.To(d)
	var last sae.Reading
	timeSteps(b, func() { last = tensor.Must(trainer.Train(x)) })
	b.ReportMetric(last.Dead*24576, "dead")
}

func BenchmarkAutoencoderStep(b *testing.B) {
	for _, c := range []sae.Recipe{{Kind: sae.TopK, Features: 6144}, {Kind: sae.TopK, Features: 24576}, {Kind: sae.BatchTopK, Features: 6144}, {Kind: sae.JumpReLU, Features: 6144}} {
		b.Run(fmt.Sprint(c.Kind, "-", c.Features), func(b *testing.B) {
			c.Rate = 1e-6
			x, d := noiseRows(1, 4096, 768), timedOnDevice(b)
			trainer := tensor.Must(sae.NewTrainer(c, 100_000, nn.Vectors(x)))
			x = x.To(d)
			timeSteps(b, func() { tensor.Must(trainer.Train(x)) })
		})
	}
}
