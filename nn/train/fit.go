package train

import (
	"context"
	"errors"

	"loupe/internal/ceil"
	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/tensor"
)

// Fit is supervised training of any model on a fixed set of examples, which it deals in shuffled epochs.
type Fit struct {
	Model    *nn.Model
	Examples nn.Input
	// Objective says what to differentiate for a batch, given the numbers of its examples. It may report the batch's loss.
	Objective func(batch []int, report func(loss float64)) nn.GradientOptions
	// Samples is rounded up to whole batches. The rates follow nn.Triangle.
	Samples, Batch int
	Optimiser      nn.OptimiserOptions
	Seed           uint64
	// These are as for a Loop, and may be left out.
	Every    int
	Callback func(Checkpoint) error
	Progress func(float64)
}

// Checkpoint has the mean loss that was reported since the last.
type Checkpoint struct {
	Samples int
	Loss    float64
}

// Minimising is the Objective of the mean of a formula in tensor ops, on runs with some options.
func Minimising(run nn.RunOptions, loss func(batch []int, r *nn.Result) (*nn.Tensor, error)) func([]int, func(float64)) nn.GradientOptions {
	return func(batch []int, report func(float64)) nn.GradientOptions {
		return nn.GradientOptions{RunOptions: run, Metric: nn.MetricOf(func(r *nn.Result) (*nn.Tensor, error) {
			each := tensor.Must(loss(batch, r))
			mean := tensor.Mean.Of(each, each.Axes()...)
			report(mean.Total(tensor.Sum))
			return mean, nil
		}).Gradient}
	}
}

// Run changes the model's weights.
func (f Fit) Run(ctx context.Context) ([]Checkpoint, error) {
	if f.Examples.Len() == 0 {
		return nil, errors.New("there are no examples to train on")
	} else if err := CheckSize(f.Samples, f.Batch, maxBatch, f.Every); err != nil {
		return nil, err
	}
	optimiser, err := nn.NewOptimiser(f.Model, f.Optimiser)
	if err != nil {
		return nil, err
	}
	m := &fitting{Fit: f, grads: optimiser.Gradients(), deck: pick.Deck{Size: f.Examples.Len(), Rand: seeded.Rand(f.Seed, 1)}}
	m.loop = Loop[Checkpoint]{Name: "fit", Unit: "samples", Model: f.Model, Optimiser: optimiser,
		Total: ceil.To(f.Samples, f.Batch), Every: f.Every, Callback: f.Callback, Progress: f.Progress}
	return m.loop.Run(ctx, m)
}

const maxBatch = 1 << 20

type fitting struct {
	Fit
	loop    Loop[Checkpoint]
	deck    pick.Deck
	grads   nn.Gradients
	loss    float64
	reports int
}

func (f *fitting) Step(ctx context.Context) (int, error) {
	batch := f.deck.Deal(f.Batch)
	in, err := f.Examples.Take(batch)
	if err != nil {
		return 0, err
	}
	o := f.Objective(batch, func(loss float64) { f.loss, f.reports = f.loss+loss, f.reports+1 })
	o.Weights = f.grads
	if _, _, err := f.Model.Gradient(ctx, in, o); err != nil {
		return 0, err
	}
	return f.Batch, f.loop.Optimiser.Step(f.grads, nn.Triangle(f.loop.Done/f.Batch, f.loop.Total/f.Batch))
}

func (f *fitting) Checkpoint() Checkpoint {
	point := Checkpoint{f.loop.Done, f.loss / float64(max(1, f.reports))}
	f.loss, f.reports = 0, 0
	return point
}
