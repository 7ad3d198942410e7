package ppo

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"loupe/agents"
	"loupe/envs"
	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/stats"
)

// Heads are linear functions of the vector that a trained policy's value reads.
// They keep the weights that they were trained with.
type Heads struct {
	Site  string
	Names []string
	// Weight has a row for each name.
	Weight nn.Matrix
	Bias   []float32
	// Pseudo heads give the log odds that an event will happen before the episode
	// ends. The others give its sum from now on, at this Discount.
	Pseudo   bool
	Discount float64
	// Network is the policy that they belong to, but for its values.
	Network *nn.Model
	// rewards is set for a scalar critic, whose one head weighs the events so.
	rewards map[string]float64
}

func (h *Heads) predict(k int, features []float32) float32 {
	sum := stats.Dot(h.Weight.Row(k), features) + h.Bias[k]
	if h.Pseudo {
		return float32(stats.Sigmoid(float64(sum)))
	}
	return sum
}

// Read gives each head's sum, or probability, for each input.
func (h *Heads) Read(ctx context.Context, in nn.Input) ([][]float32, error) {
	predictions := make([][]float32, len(h.Names))
	return predictions, h.Network.Stream(ctx, in, nn.RunOptions{Cache: []string{h.Site}, NoOutputs: true}, func(_ int, r *nn.Result) error {
		features := nn.Vectors(r.Cache[h.Site])
		for k := range predictions {
			for i := range features.Rows {
				predictions[k] = append(predictions[k], h.predict(k, features.Row(i)))
			}
		}
		return nil
	})
}

// Verdict is how well a head foretells episodes from their first frame. Its
// intervals are over levels. What cannot be measured, since the outcome never
// varied, is NaN.
type Verdict struct {
	Name string
	// Mean is that of the outcome: the best constant prediction.
	Mean float64
	// R2 is against the mean outcome in each level. A constant scores 0.
	R2 stats.Estimate
	// These are for pseudo heads, on one episode of each level. Constant is the Brier score of the base rate.
	Brier, Constant, AUROC stats.Estimate
}

// Judge plays the heads' policy in n levels, repeats times in each.
func (h *Heads) Judge(ctx context.Context, task Task, n, repeats int, seed uint64) ([]Verdict, error) {
	episodes, err := play(ctx, h.Network, task, sample{n, repeats, h.Discount, seed, false})
	if err != nil {
		return nil, err
	}
	starts := make([]envs.State, n)
	for i := range starts {
		starts[i] = episodes[i*repeats].First
	}
	in, err := agents.Input(h.Network, starts)
	if err != nil {
		return nil, err
	}
	predictions, err := h.Read(ctx, in)
	if err != nil {
		return nil, err
	}
	verdicts := make([]Verdict, len(h.Names))
	for k, name := range h.Names {
		predicted, means, firsts := make([]float64, n), make([]float64, n), make([]bool, n)
		for i, e := range episodes {
			outcome, err := h.outcome(name, e)
			if err != nil {
				return nil, err
			}
			means[i/repeats] += outcome / float64(repeats)
			if i%repeats == 0 {
				predicted[i/repeats], firsts[i/repeats] = float64(predictions[k][i/repeats]), outcome == 1
			}
		}
		verdicts[k] = Verdict{Name: name, Mean: stat.Mean(means, nil), R2: rSquared(predicted, means, seed)}
		if h.Pseudo {
			verdicts[k].forecast(predicted, firsts, seed)
		}
	}
	return verdicts, nil
}

// outcome is what the named head tries to predict.
func (h *Heads) outcome(name string, e Episode) (sum float64, err error) {
	if h.Pseudo && name == Timeout {
		return float64(once(e.TimedOut)), nil
	}
	weights := h.rewards
	if weights == nil {
		weights = map[string]float64{name: 1}
	}
	for _, event := range sortedNames(weights) {
		i := slices.Index(e.names, event)
		if i < 0 {
			return 0, fmt.Errorf("a head predicts the event %s, which this environment lacks", event)
		}
		if h.Pseudo {
			return float64(once(e.happened[i])), nil
		}
		sum += weights[event] * float64(e.discounted[i])
	}
	return sum, nil
}

var unmeasured = stats.Estimate{Value: math.NaN(), Low: math.NaN(), High: math.NaN()}

func (v *Verdict) forecast(chances []float64, happened []bool, seed uint64) {
	errors, constant := make([]float64, len(chances)), make([]float64, len(chances))
	for i, p := range chances {
		y := float64(once(happened[i]))
		errors[i], constant[i] = (p-y)*(p-y), (v.Mean-y)*(v.Mean-y)
	}
	v.Brier, v.Constant, v.AUROC = stats.Mean(errors, seed), stats.Mean(constant, seed), stats.AUROC(chances, happened, seed)
}

func rSquared(predicted, actual []float64, seed uint64) stats.Estimate {
	if slices.Max(actual)-slices.Min(actual) < 1e-9 {
		return unmeasured
	}
	return stats.Bootstrap(len(actual), seeded.Rand(seed, 0), func(picked []int) float64 {
		if r2 := stat.RSquaredFrom(pick.At(predicted, picked), pick.At(actual, picked), nil); stats.Finite(r2) {
			return r2
		}
		return math.NaN()
	})
}
