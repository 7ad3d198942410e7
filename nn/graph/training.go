package graph

import "math"

// Update is one step of an optimiser, with its schedule worked out.
type Update struct {
	// Clip, unless 0, is the largest norm of all the gradients together.
	Clip float32
	// Adam moves mean and square by these shares towards the gradient and its
	// square, and then sets w = Keep w - Rate mean / (sqrt(square) + Epsilon).
	MeanShare, SquareShare, Keep, Rate, Epsilon float32
	// Muon sets w = MuonKeep w - MuonRate gain direction.
	MuonKeep, MuonRate float32
}

// Constants of Jordan et al.'s Muon: its momentum, and how many Newton-Schulz
// steps take X to (A + B XXᵀ + C (XXᵀ)²) X.
const (
	MuonMomentum = 0.95
	MuonA        = 3.4445
	MuonB        = -4.7750
	MuonC        = 2.0315
	MuonSteps    = 5
)

// ClipEpsilon is added to the gradients' norm before Clip is divided by it.
const ClipEpsilon = 1e-6

// Stepper is the part of an optimiser that lives with the weights. Its
// arguments have a slice for each parameter.
type Stepper interface {
	// Step updates the weights. Empty grads stand for those that the last job
	// with empty Weights left on the device.
	Step(grads [][]float32, u Update) error
	// Moments copies the running means of the gradients and of their squares
	// out, and SetMoments copies them in.
	Moments(mean, square [][]float32) error
	SetMoments(mean, square [][]float32) error
}

// Resident is a back end with its own copy of the weights, which it can train.
// A job whose Weights are empty, but not nil, leaves the gradients there.
type Resident interface {
	Backend
	// NewStepper starts an optimiser that gives the marked parameters to Muon.
	NewStepper(muon []bool) (Stepper, error)
	// Fetch brings the graph's Params up to date with the steps taken.
	Fetch() error
	// Derive makes a back end for a graph that was derived from this one's, and shares its weights.
	Derive(g *Graph) Backend
	// Wait returns once all jobs so far have ended, and Forget frees a Past.
	Wait() error
	Forget(p *Past)
}

// Adam is the update at a step, counted from 1, with PyTorch's betas and no decay.
func Adam(step int, rate, epsilon float64) Update {
	const beta1, beta2 = 0.9, 0.999
	root := math.Sqrt(1 - math.Pow(beta2, float64(step)))
	return Update{
		MeanShare: 1 - beta1, SquareShare: 1 - beta2, Keep: 1,
		Rate: float32(rate * root / (1 - math.Pow(beta1, float64(step)))), Epsilon: float32(epsilon * root),
	}
}

// Scalars are those of the CPU's kernel for Adam.
func (u Update) Scalars() []float32 {
	return []float32{u.MeanShare, u.SquareShare, u.Keep, u.Rate, u.Epsilon}
}
