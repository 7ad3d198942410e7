package sae

import (
	"math"
	"math/rand/v2"
	"testing"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/cpu"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// world makes rows that are a few of its directions, at random strengths, plus
// an offset and a little noise.
type world struct {
	directions nn.Matrix
	active     int
	offset     float32
	rng        *rand.Rand
}

func newWorld(width, features, active int) *world {
	w := &world{directions: vec.NewRows(features, width), active: active, offset: 3, rng: rand.New(rand.NewPCG(1, 1<<40))}
	for f := range features {
		fill(w.rng, w.directions.Row(f), 1)
		vec.Unit(vec.Whole(w.directions, f))
	}
	return w
}

func fill(rng *rand.Rand, x []float32, deviation float32) {
	for i := range x {
		x[i] = deviation * float32(rng.NormFloat64())
	}
}

func (w *world) rows(n int) nn.Matrix {
	x := nn.NewMatrix(n, w.directions.Cols)
	for i := range n {
		row := x.Row(i)
		for j := range row {
			row[j] = w.offset + 0.02*(w.rng.Float32()-0.5)
		}
		for range w.active {
			vec.Blend(row, 1, row, 0.5+w.rng.Float32(), w.directions.Row(w.rng.IntN(w.directions.Rows)))
		}
	}
	return x
}

// recovered is the share of the directions that a decoder row matches with a cosine above 0.95.
func (w *world) recovered(s *SAE) float64 {
	found := 0
	for d := range w.directions.Rows {
		for f := range s.Features() {
			if vec.Dot(vec.Whole(w.directions, d), vec.Whole(s.Decoder, f)) > 0.95 {
				found++
				break
			}
		}
	}
	return float64(found) / float64(w.directions.Rows)
}

func (w *world) train(t testing.TB, r Recipe, steps, batch int) *Trainer {
	t.Helper()
	trainer, err := NewTrainer(r, steps, w.rows(batch))
	for i := 0; i < steps && err == nil; i++ {
		_, err = trainer.Train(asTensor(w.rows(batch), "row", "value"))
	}
	if err != nil {
		t.Fatal(err)
	}
	return trainer
}

func TestPlantedFeaturesAreRecovered(t *testing.T) {
	forKinds(t, func(t *testing.T, kind Kind) {
		const least = 0.95
		w, r := newWorld(48, 128, 4), Recipe{Kind: kind, Features: 192, K: 4, Seed: 1, Fade: kind == Matryoshka}
		s, untrained := w.train(t, r, 1000, 256).SAE(), w.train(t, r, 1, 256).SAE()
		fit := s.Measure(w.rows(4096))
		t.Logf("recovered %.3f (untrained %.3f), FVU %.3f, L0 %.2f", w.recovered(s), w.recovered(untrained), fit.FVU.Value, fit.L0.Value)
		if w.recovered(s) < least || w.recovered(untrained) > 0 || math.Abs(fit.L0.Value-4) > 0.5 {
			t.Errorf("%g should be recovered, by training, at an L0 near 4", least)
		}
	})
}

// families makes rows in which each of six parents may fire with one of its four children,
// which never fire alone, beside forty unrelated directions.
func (w *world) families(n int) nn.Matrix {
	x := w.rows(n)
	for i := range n {
		add := func(d int) { vec.Blend(x.Row(i), 1, x.Row(i), 0.5+w.rng.Float32(), w.directions.Row(d)) }
		for parent := range 6 {
			if w.rng.Float32() < 0.2 {
				add(parent)
				if child := w.rng.IntN(5); child < 4 {
					add(6 + 4*parent + child)
				}
			}
		}
		for d := 30; d < 70; d++ {
			if w.rng.Float32() < 0.046 {
				add(d)
			}
		}
	}
	return x
}

func TestMatryoshkaKeepsPlantedChildrenApartFromTheirParents(t *testing.T) {
	var recovered, short [3]float64
	for i, r := range []Recipe{{Kind: Matryoshka, Fade: true}, {Kind: BatchTopK}, {Kind: Matryoshka}} {
		w := newWorld(48, 70, 0)
		r.Features, r.K, r.Seed = 105, 4, 1
		trainer := tensor.Must(NewTrainer(r, 1000, w.families(256)))
		for range 1000 {
			tensor.Must(trainer.Train(asTensor(w.families(256), "row", "value")))
		}
		s := trainer.SAE()
		recovered[i], short[i] = w.recovered(s), s.only(pick.Range(105/4)).Measure(w.families(2048)).FVU.Value
	}
	t.Logf("fading matryoshka, batchtopk and matryoshka recover %.3f; the FVU of their first quarters is %.3f", recovered, short)
	if recovered[0] < recovered[1]+0.1 || short[0] > short[1]-0.1 {
		t.Error("fading matryoshka should do better at both")
	}
	if short[2] > short[0] {
		t.Error("with equal losses, as published, the first quarter should fit best")
	}
}

// The width is the least at which the encoder is rounded, and the second recipe takes dense products.
func TestBFloat16TrainsToTheSameFit(t *testing.T) {
	for _, r := range []Recipe{{Kind: TopK, Features: 128, K: 4}, {Kind: ReLU, Features: 128, K: 32}} {
		var fvu [2]float64
		for i, precision := range []nn.Precision{nn.Float32, nn.BFloat16} {
			w := newWorld(256, 96, 4)
			r.Precision = precision
			fvu[i] = w.train(t, r, 150, 128).SAE().Measure(w.rows(1024)).FVU.Value
		}
		t.Logf("%s leaves %.4f unexplained", r.Kind, fvu)
		if fvu[0] > 0.3 || math.Abs(fvu[1]-fvu[0]) > 0.01 || fvu[1] == fvu[0] && cpu.Kernels().MultipliesHalves() {
			t.Error("both should fit, and nearly but not exactly alike")
		}
	}
}
