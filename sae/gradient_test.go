package sae

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// plainLoss is the training loss in float64, as a function of the weights w. What
// is not differentiated comes from the trainer's own: the choice of features,
// Gated's frozen decoder and the residual that AuxK is to reconstruct.
func plainLoss(t *Trainer, w parameters, chosen *Code, dead []int) float64 {
	held, rows, ends := t.weights, float64(t.x.Rows), t.groupEnds()
	pre := func(w parameters, i, f int) float64 {
		p := float64(w.EncoderBias[f])
		for j, v := range t.x.Row(i) {
			p += float64(v) * float64(w.Encoder.At(f, j))
		}
		return p
	}
	// left is the target, less the bias and what the features decode to.
	left := func(w parameters, target []float64, bias []float32, features map[int]float64) (rest []float64, square float64) {
		for j, v := range target {
			if bias != nil {
				v -= float64(bias[j])
			}
			for f, value := range features {
				v -= value * float64(w.Decoder.At(f, j))
			}
			rest, square = append(rest, v), square+v*v
		}
		return rest, square
	}
	var loss, aux float64
	residuals := nn.NewMatrix(t.x.Rows, t.x.Cols)
	for i := range t.x.Rows {
		var x []float64
		for _, v := range t.x.Row(i) {
			x = append(x, float64(v))
		}
		features, gates, before := map[int]float64{}, map[int]float64{}, map[int]float64{}
		for g, end := range ends {
			for _, e := range within(chosen.Row(i), 0, end) {
				f := int(e.Index)
				features[f], gates[f], before[f] = pre(w, i, f), pre(w, i, f), float64(e.Value)
				if t.Kind == Gated {
					features[f] = max(0, math.Exp(float64(w.MagnitudeLog[f]))*(gates[f]-float64(w.EncoderBias[f]))+float64(w.MagnitudeBias[f]))
				} else if t.Kind == JumpReLU && e.Value <= held.Threshold[f] {
					features[f] = 0
				}
			}
			_, square := left(w, x, w.DecoderBias, features)
			if t.Fade {
				loss += square * []float64{0.25, 0.25, 0.5}[g] // half way through
			} else {
				loss += square / float64(len(ends))
			}
		}
		for _, gate := range gates {
			if t.Kind == ReLU || t.Kind == Gated {
				loss += t.Penalty * gate
			}
		}
		if t.Kind == Gated {
			_, square := left(held, x, held.DecoderBias, gates)
			loss += square
		}
		residual, _ := left(held, x, held.DecoderBias, before)
		for j, v := range residual {
			residuals.Row(i)[j] = float32(v)
		}
		revived := map[int]float64{}
		for _, f := range dead {
			if pre(held, i, f) > 0 {
				revived[f] = pre(w, i, f)
			}
		}
		_, square := left(w, residual, nil, revived)
		aux += square
	}
	var m moments
	m.add(residuals)
	return loss/rows + auxWeight*aux/m.scatter()
}

// midway is a trainer with scrambled weights and a batch. Its last three features never fire.
func midway(kind Kind, k int) *Trainer {
	r := Recipe{Kind: kind, Features: 150, K: k, Fade: kind == Matryoshka && k > 5} // so that both schedules are checked
	if kind.penalised() {
		r.Penalty = 0.05
	}
	t, rng := tensor.Must(NewTrainer(r, 100, noise(1, 40, 10))), rand.New(rand.NewPCG(3, 3))
	w := t.weights
	for _, values := range [][]float32{w.DecoderBias, w.MagnitudeLog, w.MagnitudeBias} {
		fill(rng, values, 0.1)
	}
	for f := range t.Features {
		vec.Scale(w.Encoder.Row(f), 0.5+rng.Float32())
		if f >= 147 {
			vec.Scale(w.Encoder.Row(f), 0.01)
			t.Silent[f] = 100
		}
	}
	t.Step = 50
	t.normalise(noise(2, 70, 10))
	return t
}

func TestTrainingGradientsMatchFiniteDifferences(t *testing.T) {
	forKinds(t, func(t *testing.T, kind Kind) {
		for _, k := range []int{5, 30} {
			trainer := midway(kind, k)
			chosen := trainer.candidates()
			if dense := trainer.newPass(chosen, chosen, trainer.groupEnds(), trainer.weights.Decoder, parameters{}).dense; dense != (k == 30) {
				t.Fatalf("with k = %d the pass should take the other path", k)
			}
			reading, square := trainer.gradient()
			var dead []int
			if !kind.penalised() {
				dead = []int{147, 148, 149}
				if reading.Dead != 3.0/150 {
					t.Fatalf("the dead share is %g", reading.Dead)
				}
			}
			if want := vec.Dot(trainer.grad.all, trainer.grad.all); math.Abs(square/float64(want)-1) > 1e-4 {
				t.Errorf("the squared norm is %g, want %g", square, want)
			}
			checkDirections(t, trainer, chosen, dead)
		}
	})
}

// checkDirections moves each group of weights in turn, in a random direction.
func checkDirections(t *testing.T, trainer *Trainer, chosen *Code, dead []int) {
	rng := rand.New(rand.NewPCG(4, 4))
	rows := func(m func(parameters) nn.Matrix, from int) func(parameters) {
		return func(d parameters) {
			for f := from; f < d.Features(); f++ {
				fill(rng, m(d).Row(f), 1)
				decoder, row := vec.Whole(d.Decoder, f), vec.Whole(trainer.weights.Decoder, f)
				vec.Blend(decoder, 1, decoder, -vec.Dot(decoder, row), row)
			}
		}
	}
	encoder, decoder := func(d parameters) nn.Matrix { return d.Encoder }, func(d parameters) nn.Matrix { return d.Decoder }
	for name, choose := range map[string]func(parameters){
		"encoder": rows(encoder, 0), "decoder": rows(decoder, 0), "dead encoder": rows(encoder, 147), "dead decoder": rows(decoder, 147),
		"encoder bias":   func(d parameters) { fill(rng, d.EncoderBias, 1) },
		"decoder bias":   func(d parameters) { fill(rng, d.DecoderBias, 1) },
		"magnitude bias": func(d parameters) { fill(rng, d.MagnitudeBias, 1) },
		"magnitude log":  func(d parameters) { fill(rng, d.MagnitudeLog, 1) },
	} {
		const step = 1.0 / (1 << 13)
		rng = rand.New(rand.NewPCG(4, uint64(len(name))))
		direction, moved := newParameters(trainer.Kind, 10, 10, 150), newParameters(trainer.Kind, 10, 10, 150)
		choose(direction)
		var want float64
		for _, sign := range []float32{1, -1} {
			vec.Blend(moved.all, 1, trainer.weights.all, sign*step, direction.all)
			want += float64(sign) * plainLoss(trainer, moved, chosen, dead) / (2 * step)
		}
		if got := float64(vec.Dot(trainer.grad.all, direction.all)); math.Abs(got-want) > 5e-3*math.Abs(want)+1e-8 {
			t.Errorf("k = %d, along the %s: the slope is %g, want %g", trainer.K, name, got, want)
		}
	}
}

func TestJumpReLUThresholdsGetTheStraightThroughGradient(t *testing.T) {
	trainer := midway(JumpReLU, 5)
	trainer.gradient()
	w, width, want := trainer.weights, trainer.bandwidth(), make([]float32, trainer.Features)
	for f, threshold := range w.Threshold {
		for i := range trainer.x.Rows {
			if p := vec.Dot(vec.Whole(w.Encoder, f), vec.Whole(trainer.x, i)) + w.EncoderBias[f]; max(p-threshold, threshold-p) < width/2 {
				slope := vec.Dot(vec.Whole(trainer.errors[0], i), vec.Whole(w.Decoder, f))
				want[f] -= (threshold*slope + float32(trainer.Penalty)/float32(trainer.x.Rows)) / width
			}
		}
	}
	near(t, "the thresholds' gradient", trainer.grad.Threshold, want, 1e-4)
	if slices.Max(want) == 0 {
		t.Error("no pre-activation was in a window")
	}
}

func TestBatchTopKKeepsKForEachRowWhateverItsGuess(t *testing.T) {
	trainer := midway(BatchTopK, 5)
	search := scan{encoder: trainer.weights.Encoder, bias: trainer.weights.EncoderBias}
	want, _ := trainer.largestOfBatch(search)
	for _, guess := range []float32{0, 0.01, 100} {
		trainer.LastCut = guess
		if got, _ := trainer.largestOfBatch(search); len(got.Entries) != 5*70 || !slices.Equal(got.Entries, want.Entries) {
			t.Errorf("after a guess of %g it kept %d entries, or other ones", guess, len(got.Entries))
		}
	}
}

func TestTopKKeepsTheSameWhateverItsGuess(t *testing.T) {
	trainer := midway(TopK, 5)
	want := scan{encoder: trainer.weights.Encoder, bias: trainer.weights.EncoderBias, most: 5}.run(trainer.x)
	for _, guess := range []float32{0, 0.2, 0.4, 0.7, 100} {
		trainer.LastCut = guess
		if got := trainer.candidates(); !slices.Equal(got.Entries, want.Entries) || !slices.Equal(got.Starts, want.Starts) || trainer.LastCut <= 0 {
			t.Errorf("after a guess of %g it kept other entries, or made no new guess", guess)
		}
	}
}
