package sae

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
	"loupe/stats"
)

// Recipe says what to train. Zero values stand for the defaults.
type Recipe struct {
	Kind Kind // TopK
	// Features is 8 times the width by default.
	Features int
	// K is the features in a row: exactly for TopK, and otherwise on average. By
	// default it is an eighth of the width, from 2 to 32.
	K int
	// Penalty fixes the weight of the sparsity loss of ReLU, Gated and JumpReLU,
	// for rows of unit mean square norm. By default it is steered towards K.
	Penalty float64
	// Groups are the sizes of Matryoshka's groups. By default they end at a
	// sixteenth, a quarter and all of the features.
	Groups []int
	// Rate is Adam's peak rate. By default it falls with the width and the steps.
	Rate float64
	Seed uint64
	// Fade takes the losses of Matryoshka's prefixes linearly to 0. As published they stay equal to the whole's.
	Fade bool
	// Precision is that of the products in training, on a CPU. The autoencoder is float32 either way.
	Precision nn.Precision
}

// key describes the recipe to checkpoints and caches. In those of version 1, a plain "matryoshka" fades.
func (r Recipe) key() string {
	if r.Kind == Matryoshka && !r.Fade {
		r.Kind += " with equal losses"
	}
	if r.Precision == nn.BFloat16 {
		r.Kind += " in bfloat16"
	}
	return fmt.Sprintf("{Kind:%s Features:%d K:%d Penalty:%v Groups:%v Rate:%v Seed:%d}", r.Kind, r.Features, r.K, r.Penalty, r.Groups, r.Rate, r.Seed)
}

func (r Recipe) withDefaults(width, steps int) (Recipe, error) {
	r.Kind, r.Features = cmp.Or(r.Kind, TopK), cmp.Or(r.Features, 8*width)
	r.K = cmp.Or(r.K, min(max(width/8, 2), 32, r.Features))
	r.Rate = cmp.Or(r.Rate, min(0.01, 2/math.Sqrt(float64(width)*float64(steps))))
	if err := cmp.Or(r.Kind.check(), checkSize(width, r.Features, 10)); err != nil {
		return r, err
	}
	if r.Kind == Matryoshka && r.Groups == nil {
		m := r.Features
		r.Groups = slices.DeleteFunc([]int{m / 16, m/4 - m/16, m - m/4}, func(size int) bool { return size == 0 })
	}
	total := 0
	for _, size := range r.Groups {
		total += size
	}
	switch {
	case r.K < 1 || r.K > r.Features:
		return r, fmt.Errorf("k must be from 1 to the number of features, %d, but is %d", r.Features, r.K)
	case !(r.Rate > 0 && r.Rate <= 1):
		return r, fmt.Errorf("the rate must be above 0 and at most 1, but is %g", r.Rate)
	case !(r.Penalty >= 0) || r.Penalty > 0 && !r.Kind.penalised():
		return r, fmt.Errorf("a penalty is a positive number for relu, gated and jumprelu, but %s was given %g", r.Kind, r.Penalty)
	case (r.Groups != nil || r.Fade) && r.Kind != Matryoshka:
		return r, fmt.Errorf("only matryoshka has groups, whose losses may fade, and this is %s", r.Kind)
	case r.Groups != nil && (total != r.Features || slices.Min(r.Groups) < 1 || len(r.Groups) > maxGroups):
		return r, fmt.Errorf("at most %d groups must share out the %d features, but their sizes are %v", maxGroups, r.Features, r.Groups)
	}
	return r, nil
}

const maxGroups = 16

// parameters is an autoencoder's weights, or numbers that go with them, in one array.
type parameters struct {
	*SAE
	all []float32
	// vectors is the part after the two matrices.
	vectors []float32
}

func newParameters(kind Kind, width, outputs, features int) parameters {
	in, out, m := vec.Padded(width), vec.Padded(outputs), vec.Padded(features)
	p := parameters{SAE: &SAE{Kind: kind}, all: tensor.Alloc(features*(in+out) + out + 4*m)}
	rest := p.all
	take := func(n, used int) []float32 {
		part := rest[:used]
		rest = rest[n:]
		return part
	}
	p.Encoder = vec.RowsOf(take(features*in, features*in), features, width)
	p.Decoder = vec.RowsOf(take(features*out, features*out), features, outputs)
	p.vectors = rest
	p.DecoderBias, p.EncoderBias = take(out, outputs), take(m, features)
	if kind == Gated {
		p.MagnitudeLog, p.MagnitudeBias = take(m, features), take(m, features)
	}
	if kind.thresholded() {
		p.Threshold = take(m, features)
	}
	return p
}

// progress is all of a trainer's state but its arrays of floats.
type progress struct {
	Step int
	// Rows are trained on as (x - Centre) / Scale, which has unit mean square norm.
	Centre []float32
	Scale  float32
	// Pressure is the logarithm of the steered penalty, before its quick part.
	Pressure float64
	// LastCut is the least value that BatchTopK kept, and Cut its moving average.
	// For TopK, LastCut is what all but a two-hundredth of the rows kept above.
	LastCut, Cut float32
	// Entries is how many features of each row had a gradient in the last batch.
	Entries float64
	// Silent counts the steps since each feature fired, and Idle since it had a gradient.
	Silent, Idle []int32
}

// Trainer trains one autoencoder, a batch at a time. Equal batches give equal
// weights at any thread count.
type Trainer struct {
	Recipe
	progress
	steps                      int
	weights, grad, mean, power parameters

	x      nn.Matrix
	errors []nn.Matrix // see reconstruct
	screen screen
	room   codeRoom
	// For a transcoder, target is what the next batch should decode to, and found may be its candidates.
	target *nn.Tensor
	found  *Code
	// paired says that a batch's halves lie either side of the rows that choose the features: the middles.
	paired  bool
	middles nn.Matrix
	chosen  *Code

	// resident is set if it trains on a GPU, which the first batch decides.
	resident *resident
	placed   bool
}

// Reading describes one batch of training.
type Reading struct {
	Step int
	// FVU is relative to the variance of the first batch.
	FVU, L0 float64
	// Dead is the share of features that have not fired lately.
	Dead float64
}

// NewTrainer starts a run of so many steps. The sample sets the scale of the
// rows and the first thresholds.
func NewTrainer(r Recipe, steps int, sample nn.Matrix) (*Trainer, error) {
	return newTrainerFrom(r, steps, sample, func([]float32) {})
}

// newTrainerFrom lets adjust change each random direction that a feature starts with.
func newTrainerFrom(r Recipe, steps int, sample nn.Matrix, adjust func(direction []float32)) (*Trainer, error) {
	t, err := newTrainer(r, steps, sample.Cols, sample.Cols)
	if err != nil {
		return nil, err
	}
	if t.Centre, t.Scale, err = spread(sample); err != nil {
		return nil, err
	}

	w := t.weights
	nn.Parallel(t.Features, func(f int) {
		rng := seeded.Rand(t.Seed, uint64(f))
		for j := range w.Decoder.Row(f) {
			w.Decoder.Row(f)[j] = float32(rng.NormFloat64())
		}
		adjust(w.Decoder.Row(f))
		vec.Unit(vec.Whole(w.Decoder, f))
		copy(w.Encoder.Row(f), w.Decoder.Row(f))
	})
	// Features start as sparse as they should end, so no phase of training is dense.
	t.normalise(vec.Span(sample, 0, min(sample.Rows, 1024)))
	_, t.Cut = t.largestOfBatch(scan{encoder: w.Encoder, bias: w.EncoderBias})
	t.LastCut, t.Pressure = t.Cut, math.Log(float64(t.Cut))
	switch t.Kind {
	case TopK:
		t.LastCut = 0
	case ReLU, Gated:
		shift(w.EncoderBias, -t.Cut)
		t.Pressure -= 1
	case JumpReLU:
		shift(w.Threshold, t.Cut)
		t.Pressure = 2*t.Pressure - 1
	}
	return t, nil
}

var errNotFinite = errors.New("the activations hold NaN or infinity")

// spread gives the mean of some rows, and their root mean square distance from it.
func spread(sample nn.Matrix) (centre []float32, scale float32, _ error) {
	var m moments
	m.add(sample)
	for j := range sample.Cols {
		centre = append(centre, float32(m.mean(j)))
	}
	scale = float32(math.Sqrt(m.scatter() / float64(sample.Rows)))
	switch {
	case !nn.Finite([]float32{scale}):
		return nil, 0, errNotFinite
	case scale == 0:
		return nil, 0, errors.New("the activations are all the same, so there is nothing to learn")
	}
	return centre, scale, nil
}

func newTrainer(r Recipe, steps, width, outputs int) (*Trainer, error) {
	if steps < 1 {
		return nil, fmt.Errorf("training needs at least one step, but has %d", steps)
	}
	r, err := r.withDefaults(width, steps)
	if err != nil {
		return nil, err
	}
	t := &Trainer{Recipe: r, steps: steps,
		progress: progress{Entries: float64(r.K), Centre: make([]float32, width), Silent: make([]int32, r.Features), Idle: make([]int32, r.Features)}}
	for _, p := range []*parameters{&t.weights, &t.grad, &t.mean, &t.power} {
		*p = newParameters(r.Kind, width, outputs, r.Features)
	}
	return t, nil
}

// makeRoom fits t.x and t.errors to a batch.
func (t *Trainer) makeRoom(rows int) {
	if t.x.Rows != rows {
		t.x, t.errors = vec.NewRows(rows, len(t.Centre)), nil
		for range max(2, len(t.Groups)) {
			t.errors = append(t.errors, vec.NewRows(rows, t.weights.Outputs()))
		}
	}
}

// normalise sets t.x.
func (t *Trainer) normalise(x nn.Matrix) {
	t.makeRoom(x.Rows)
	inBlocks(x.Rows, scanRows, func(_, from, to int) {
		for i := from; i < to; i++ {
			vec.Blend(t.x.Row(i), 1, x.Row(i), -1, t.Centre)
			vec.Scale(t.x.Row(i), 1/t.Scale)
		}
	})
}

// Train takes one step on a batch, which has a row for each index of its first axis.
func (t *Trainer) Train(batch *nn.Tensor) (Reading, error) {
	return tensor.Try(func() Reading {
		return t.train(batch.Flat().Shaped(shapeOf("row", batch.Shape()[0], "value", len(t.Centre))))
	})
}

func (t *Trainer) train(x *nn.Tensor) (reading Reading) {
	if !t.placed {
		t.resident, t.placed = t.moveToDevice(x.Size("row")), true
	}
	var square float64
	resample := t.resample
	if r := t.resident; r != nil {
		reading, square = r.gradient(x.To(r.device))
		resample = r.resample
	} else {
		t.normalise(vec.MatrixOf(x, 1))
		reading, square = t.gradient()
	}
	if !stats.Finite(reading.FVU + square) {
		if !x.Finite() {
			tensor.Failf("%w", errNotFinite)
		}
		tensor.Failf("training diverged at step %d: try a rate below %.2g", t.Step, t.Rate)
	}
	t.update(square)
	t.Step++
	if t.resamples() {
		resample()
	}
	reading.Step = t.Step
	return reading
}

// SAE is the autoencoder so far, in the site's own units.
func (t *Trainer) SAE() *SAE {
	t.fetch()
	w := t.weights
	s, _ := New(t.Kind, w.Width(), t.Features) // newTrainer has checked these
	s.SubtractBias, s.K, s.Groups = true, t.K, slices.Clone(t.Groups)
	s.Encoder.CopyFrom(w.Encoder)
	s.Decoder.CopyFrom(w.Decoder)
	copy(s.MagnitudeLog, w.MagnitudeLog)
	vec.Blend(s.DecoderBias, 1, t.Centre, t.Scale, w.DecoderBias)
	// In training the encoder's input was less Centre, and now it is less DecoderBias.
	gap, gains := make([]float32, vec.Padded(w.Width())), w.gains()
	vec.Blend(gap[:w.Width()], 1, s.DecoderBias, -1, t.Centre)
	for f := range t.Features {
		lost := vec.Dot(gap, vec.Whole(w.Encoder, f))
		s.EncoderBias[f] = t.Scale*w.EncoderBias[f] + lost
		switch {
		case t.Kind == Gated:
			s.MagnitudeBias[f] = t.Scale*w.MagnitudeBias[f] + gains[f]*lost
		case t.Kind == JumpReLU:
			s.Threshold[f] = t.Scale * w.Threshold[f]
		case t.Kind.batched():
			s.Threshold[f] = t.Scale * t.Cut
		}
	}
	return s
}

// moments sums rows about the first of them, which keeps a large mean from
// swamping a small variance.
type moments struct {
	n           int
	origin, sum []float64
	square      float64
}

func (m *moments) add(x nn.Matrix) {
	for i := range x.Rows {
		if m.n == 0 {
			m.origin, m.sum = make([]float64, x.Cols), make([]float64, x.Cols)
			for j, v := range x.Row(i) {
				m.origin[j] = float64(v)
			}
		}
		m.n++
		for j, v := range x.Row(i) {
			d := float64(v) - m.origin[j]
			m.sum[j] += d
			m.square += d * d
		}
	}
}

func (m *moments) mean(j int) float64 { return m.origin[j] + m.sum[j]/float64(m.n) }

// scatter is the summed squared distance of the rows from their mean.
func (m *moments) scatter() float64 {
	total := m.square
	for _, sum := range m.sum {
		total -= sum * sum / float64(m.n)
	}
	return max(total, 0)
}
