package ppo

import (
	"fmt"

	"loupe/nn"
	"loupe/nn/train"
)

// Limits of a run.
const (
	MaxSteps   = train.MaxTotal
	MaxEnvs    = 1 << 16
	MaxRollout = 1 << 20 // Envs times Horizon
	MaxEpochs  = 1000
)

// Settings is a recipe. Start from Defaults, Classic or Langosco.
type Settings struct {
	// Steps is the whole run's, which is rounded up to a multiple of Envs.
	Steps int
	// A rollout is Horizon steps in each of Envs copies of the environment.
	Envs, Horizon int
	// Each rollout is learned from Epochs times, in so many Minibatches.
	Epochs, Minibatches int
	// Dwell is the fewest steps that a copy spends in a level, over as many episodes as that takes.
	Dwell int
	// Merge runs the network once for all the steps that saw one frame, which then share a minibatch.
	Merge bool
	// Lambda is that of the TD(lambda) targets, and so of GAE.
	Discount, Lambda float64
	// Clip bounds the ratio of probabilities. ValueClip, unless 0, bounds a value's change.
	Clip, ValueClip float64
	// These weigh the other two losses against the policy's.
	ValueWeight, Entropy float64
	// Normalise divides all rewards by one running size of the return.
	Normalise bool
	// Bootstrap counts on the value of an episode's last state if the time limit ended it.
	Bootstrap bool
	// The rates warm up over the first steps, and then fall linearly to 0.
	Optimiser nn.OptimiserOptions
}

// Defaults suits mazes up to 7x7.
func Defaults() Settings {
	return Settings{Steps: 1_000_000, Envs: 32, Horizon: 64, Epochs: 1, Minibatches: 4, Dwell: 64, Merge: true,
		Discount: 0.9, Lambda: 0.8, Clip: 0.2, ValueWeight: 0.5, Entropy: 0.03, Normalise: true, Bootstrap: true,
		Optimiser: nn.OptimiserOptions{Adam: 0.001, Muon: 0.01, Decay: 0.03, Clip: 0.5}}
}

// Classic suits small networks in worlds of vectors, such as Gymnasium's classic control.
func Classic() Settings {
	return Settings{Steps: 200_000, Envs: 16, Horizon: 128, Epochs: 10, Minibatches: 8,
		Discount: 0.98, Lambda: 0.9, Clip: 0.2, ValueWeight: 0.5, Normalise: true, Bootstrap: true,
		Optimiser: nn.OptimiserOptions{Adam: 0.002, Epsilon: 1e-5, Clip: 0.5}}
}

// Langosco is the recipe of Langosco et al.'s maze policies.
func Langosco() Settings {
	return Settings{Steps: 200_000_000, Envs: 256, Horizon: 256, Epochs: 3, Minibatches: 8,
		Discount: 0.999, Lambda: 0.95, Clip: 0.2, ValueClip: 0.2, ValueWeight: 0.5, Entropy: 0.01, Normalise: true,
		Optimiser: nn.OptimiserOptions{Adam: 5e-4, Epsilon: 1e-5, Clip: 0.5}}
}

func (o *Options) check() error {
	rollout := float64(o.Envs) * float64(o.Horizon)
	for _, s := range []struct {
		name             string
		value, low, high float64
	}{
		{"steps", float64(o.Steps), 1, MaxSteps}, {"envs", float64(o.Envs), 1, MaxEnvs}, {"horizon", float64(o.Horizon), 1, MaxRollout},
		{"envs times horizon", rollout, 1, MaxRollout}, {"epochs", float64(o.Epochs), 1, MaxEpochs}, {"minibatches", float64(o.Minibatches), 1, rollout},
		{"dwell", float64(o.Dwell), 0, MaxSteps}, {"every", float64(o.Every), 0, MaxSteps}, {"discount", o.Discount, 0, 1}, {"lambda", o.Lambda, 0, 1},
		{"clip", o.Clip, 1e-6, 1e6}, {"the value's clip", o.ValueClip, 0, 1e6}, {"the value's weight", o.ValueWeight, 0, 1e6}, {"entropy", o.Entropy, 0, 1e6},
	} {
		if !(s.value >= s.low && s.value <= s.high) {
			return fmt.Errorf("%s must be from %.14g to %.14g, but is %.14g", s.name, s.low, s.high, s.value)
		}
	}
	return nil
}
