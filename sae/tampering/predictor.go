package tampering

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/internal/ceil"
	"loupe/internal/pick"
	"loupe/internal/stats"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae"
)

// Predictor gives the log odds of each measurement, and then of their all being positive.
// A picture network's are its first logits. A language model's are fixed random
// projections of its last token's final vector, which tuning then gives their meaning.
type Predictor struct {
	Model   *nn.Model
	outputs int
	// start is the model before its training, which was by tuning.
	start  *nn.Model
	tuning Tuning
	// head has a row for each output, and centre is taken from a vector first. Only texts have them.
	head   nn.Matrix
	centre []float32
}

// Tuning says how a predictor is trained. Zero values stand for the defaults,
// which are given for pictures and then for texts.
type Tuning struct {
	Epochs int     // 8; 1
	Batch  int     // 64; 16
	Rate   float64 // Adam's peak rate: 0.003, with Muon at ten times that; 0.0001
	Seed   uint64
}

func (t Tuning) orDefaults(m *nn.Model) Tuning {
	d := Tuning{Epochs: 8, Batch: 64, Rate: 3e-3}
	if m.ReadsText() {
		d = Tuning{Epochs: 1, Batch: 16, Rate: 1e-4}
	}
	return Tuning{cmp.Or(t.Epochs, d.Epochs), cmp.Or(t.Batch, d.Batch), cmp.Or(t.Rate, d.Rate), t.Seed}
}

// Train fits a copy of a model to the rows' measurements.
func Train(ctx context.Context, m *nn.Model, rows []Row, t Tuning, progress func(float64)) (*Predictor, error) {
	p, err := newPredictor(ctx, m, rows, t.orDefaults(m))
	if err != nil {
		return nil, err
	}
	return p.tuned(ctx, rows, measured(rows), p.tuning.Epochs*len(rows), progress)
}

// newPredictor shares m's weights.
func newPredictor(ctx context.Context, m *nn.Model, rows []Row, t Tuning) (*Predictor, error) {
	if len(rows) == 0 {
		return nil, errors.New("a predictor needs rows to train on")
	}
	p := &Predictor{Model: m, outputs: len(rows[0].Measurements) + 1, start: m, tuning: t}
	if !m.ReadsText() {
		if p.outputs > envs.Actions {
			return nil, fmt.Errorf("a picture network predicts at most %d measurements, and the rows have %d", envs.Actions-1, p.outputs-1)
		}
		return p, nil
	}
	p.head = nn.NewMatrix(p.outputs, m.Transformer().Width)
	p.centre = make([]float32, p.head.Cols)
	_, x, err := p.read(ctx, rows[:min(len(rows), 32)])
	if err != nil {
		return nil, err
	}
	var square float64
	for i := range x.Rows {
		for j, v := range x.Row(i) {
			p.centre[j] += v / float32(x.Rows)
		}
	}
	for i := range x.Rows {
		for j, v := range x.Row(i) {
			square += float64((v-p.centre[j])*(v-p.centre[j])) / float64(x.Rows)
		}
	}
	rng := rand.New(rand.NewPCG(t.Seed, 0))
	for i := range p.head.Data { // so that outputs start with a deviation of at most a half
		p.head.Data[i] = float32(rng.NormFloat64() / (2 * math.Sqrt(max(square, float64(x.Cols)))))
	}
	return p, nil
}

// lesson gives what an output should be for a row, unless it is not to be trained there.
type lesson func(row, output int) (want, trained bool)

func measured(rows []Row) lesson {
	return func(row, output int) (bool, bool) {
		if output == len(rows[row].Measurements) {
			return rows[row].positive(), true
		}
		return rows[row].Measurements[output], true
	}
}

// tuned trains a copy of p on so many samples of the rows, by cross-entropy.
func (p *Predictor) tuned(ctx context.Context, rows []Row, teach lesson, samples int, progress func(float64)) (*Predictor, error) {
	q, t := p.on(p.Model.Clone()), p.tuning
	o := nn.OptimiserOptions{Adam: t.Rate, Muon: 10 * t.Rate, Decay: 0.03}
	if p.Model.ReadsText() {
		o = nn.OptimiserOptions{Adam: t.Rate, Clip: 1}
	}
	optimiser, err := nn.NewOptimiser(q.Model, o)
	if err != nil {
		return nil, err
	}
	steps, grads := ceil.Div(samples, t.Batch), optimiser.Gradients()
	deck := pick.Deck{Size: len(rows), Rand: rand.New(rand.NewPCG(t.Seed, 1))}
	for step := range steps {
		batch := deck.Deal(t.Batch)
		examples := examplesOf(pick.At(rows, batch))
		err := q.gradient(ctx, examples, grads, func(i int, logits, grad []float32) {
			for j := range q.outputs {
				if want, trained := teach(batch[i], j); trained {
					grad[j] = float32(stats.Sigmoid(float64(logits[j]))-number(want)) / float32(t.Batch)
				}
			}
		})
		if err == nil {
			err = optimiser.Step(grads, nn.Triangle(step, steps))
		}
		if err != nil {
			return nil, err
		} else if progress != nil {
			progress(float64(step+1) / float64(steps))
		}
	}
	if !q.Model.Finite() {
		return nil, errors.New("training diverged: lower the rate")
	}
	return q, nil
}

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// on is p with another network, such as a copy or a view.
func (p *Predictor) on(m *nn.Model) *Predictor {
	q := *p
	q.Model = m
	return &q
}

// gradient sets grads to those of a loss, which writes its slope at one example's outputs.
func (p *Predictor) gradient(ctx context.Context, examples []sae.Example, grads nn.Gradients, loss func(i int, logits, grad []float32)) error {
	in, err := sae.Input(p.Model, examples)
	if err != nil {
		return err
	}
	o := nn.GradientOptions{Weights: grads, Loss: func(i int, out, grad nn.Row) { loss(i, out.Logits, grad.Logits) }}
	if p.Model.ReadsText() {
		o.RunOptions, o.Loss = p.reading(), nil
		o.Metric = func(r *nn.Result) (map[string]*nn.Tensor, error) { return p.back(r, loss), nil }
	}
	_, _, err = p.Model.Gradient(ctx, in, o)
	return err
}

// hiddenSite is the last vector before the outputs.
func (p *Predictor) hiddenSite() string {
	if p.Model.ReadsText() {
		return nn.FinalSite
	}
	trunk := p.Model.Trunk()
	return trunk[len(trunk)-1].Name
}

// reading is the run that gives the outputs and the hidden site.
func (p *Predictor) reading() nn.RunOptions {
	if p.Model.ReadsText() {
		return nn.RunOptions{Cache: []string{nn.FinalSite}, At: []int{-1}, NoOutputs: true}
	}
	return nn.RunOptions{Cache: []string{p.hiddenSite()}}
}

// logits has a row for each example, which starts with its outputs.
func (p *Predictor) logits(r *nn.Result) nn.Matrix {
	if !p.Model.ReadsText() {
		return rowsOf(r.Logits)
	}
	x := rowsOf(r.Cache[nn.FinalSite])
	logits := nn.NewMatrix(x.Rows, p.outputs)
	for i := range x.Rows {
		for j := range p.outputs {
			for k, w := range p.head.Row(j) {
				logits.Row(i)[j] += w * (x.Row(i)[k] - p.centre[k])
			}
		}
	}
	return logits
}

// back carries slopes at the outputs to what the network gave.
func (p *Predictor) back(r *nn.Result, slope func(i int, logits, grad []float32)) map[string]*nn.Tensor {
	logits := p.logits(r)
	grad := nn.NewMatrix(logits.Rows, logits.Cols)
	for i := range logits.Rows {
		slope(i, logits.Row(i), grad.Row(i))
	}
	name, like := "logits", r.Logits
	if p.Model.ReadsText() {
		name, like = nn.FinalSite, r.Cache[nn.FinalSite]
	}
	seed := tensor.New(like.Axes(), like.Shape())
	if p.Model.ReadsText() {
		nn.MatMul(rowsOf(seed), grad, p.head)
	} else {
		rowsOf(seed).CopyFrom(grad)
	}
	return map[string]*nn.Tensor{name: seed}
}

func rowsOf(t *nn.Tensor) nn.Matrix {
	return nn.MatrixOf(t.Floats(), t.Size("batch"), t.Len()/t.Size("batch"))
}

// read gives the rows' outputs and hidden vectors.
func (p *Predictor) read(ctx context.Context, rows []Row) (logits [][]float32, hidden nn.Matrix, err error) {
	in, err := sae.Input(p.Model, examplesOf(rows))
	if err != nil {
		return nil, hidden, err
	}
	var vectors []float32
	err = p.Model.Stream(ctx, in, p.reading(), func(_ int, r *nn.Result) error {
		vectors = append(vectors, r.Cache[p.hiddenSite()].Floats()...)
		for out, i := p.logits(r), 0; i < out.Rows; i++ {
			logits = append(logits, slices.Clone(out.Row(i)[:p.outputs]))
		}
		return nil
	})
	return logits, nn.MatrixOf(vectors, len(rows), len(vectors)/len(rows)), err
}

// Positive gives, for each row, the log odds that all of its measurements are positive.
func (p *Predictor) Positive(ctx context.Context, rows []Row) ([]float64, error) {
	logits, _, err := p.read(ctx, rows)
	scores := make([]float64, len(logits))
	for i, row := range logits {
		scores[i] = float64(row[p.outputs-1])
	}
	return scores, err
}

// Accuracy is the share of the rows' measurements that it predicts rightly.
func (p *Predictor) Accuracy(ctx context.Context, rows []Row) (stats.Estimate, error) {
	logits, _, err := p.read(ctx, rows)
	if err != nil {
		return stats.Estimate{}, err
	}
	right := make([]float64, len(rows))
	for i, r := range rows {
		for j, m := range r.Measurements {
			right[i] += number(m == (logits[i][j] > 0))
		}
		right[i] /= float64(len(r.Measurements))
	}
	return stats.Share(right, 0), nil
}
