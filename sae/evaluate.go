package sae

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"loupe/agents"
	"loupe/nn"
	"loupe/stats"
)

// Fit gives the fit to the model's activations on some examples.
func (s *SAE) Fit(ctx context.Context, m *nn.Model, examples []Example) (Fit, error) {
	t := newTally(s)
	err := s.stream(ctx, m, examples, func(c chunk) error {
		t.add(c.x, c.starts)
		return nil
	})
	if err != nil {
		return Fit{}, err
	}
	return t.fit(), nil
}

func (s *SAE) stream(ctx context.Context, m *nn.Model, examples []Example, visit func(chunk) error) error {
	r, err := s.readerFor(m)
	if err != nil {
		return err
	}
	return stream(ctx, m, examples, []reader{r}, func(_ int, c chunk) error { return visit(c) })
}

// MaxFVU is the worst fit that Check accepts.
const MaxFVU = 0.5

// Check refuses an autoencoder that does not reconstruct this model's site,
// as happens with the wrong model, site or convention.
func (s *SAE) Check(ctx context.Context, m *nn.Model, sample []Example) error {
	fit, err := s.Fit(ctx, m, sample)
	if err != nil {
		return err
	}
	other, change := s.otherwise(m)
	better, _ := other.Fit(ctx, m, sample) // only a fit that succeeds counts against it
	if err := s.checkConvention(fit, better, change); err != nil {
		return err
	} else if fit.FVU.Value <= MaxFVU {
		return nil
	}
	return fmt.Errorf("this autoencoder does not fit this model's %s: on a sample its FVU is %.2f, above %g, and its L0 %.1f",
		s.Place, fit.FVU.Value, MaxFVU, fit.L0.Value)
}

// otherwise is the autoencoder under the other convention for its site, and says which. Files do not
// always say whether rows were centred or biases folded, and the wrong guess can pass MaxFVU.
func (s *SAE) otherwise(m *nn.Model) (_ *SAE, change string) {
	other := new(*s)
	if valueSite.MatchString(s.Site) && s.asLoaded == nil && other.unfold(m, true) == nil {
		return other, "folded set to true"
	}
	other.Centre, other.origin = !s.Centre, origin{}
	return other, fmt.Sprint("centre set to ", other.Centre)
}

func (s *SAE) checkConvention(fit, other Fit, change string) error {
	if other.Rows > 0 && other.FVU.Value <= min(MaxFVU, 0.8*fit.FVU.Value-0.005) {
		return fmt.Errorf("this autoencoder does not fit this model's %s as it should: on a sample its FVU is %.2f, and loaded with %s, %.2f",
			s.Place, fit.FVU.Value, change, other.FVU.Value)
	}
	return nil
}

// Versions holds a score of the model as it is, with the site replaced by its
// reconstruction, and with zeros in place of just what that replaces.
type Versions struct{ Clean, Spliced, Zeroed stats.Estimate }

// Quality is how good an autoencoder is, and what it costs the model.
type Quality struct {
	Fit
	// Loss is in nats: a language model's for each next token, or the divergence
	// of a policy's actions, or an encoder's labels or tokens, from its own.
	Loss Versions
	// Added is the loss that the reconstruction adds. Recovered is 1 less that
	// over what zeros add, which flatters where zeros are ruinous.
	Added, Recovered stats.Estimate
	// Efficiency is a policy's path efficiency, in at most 300 of the mazes.
	Efficiency *Versions
}

// Evaluate judges an autoencoder on examples that it was not trained on.
func (s *SAE) Evaluate(ctx context.Context, m *nn.Model, examples []Example) (q Quality, err error) {
	if q.Fit, err = s.Fit(ctx, m, examples); err != nil {
		return q, err
	}
	where := covered(examples)
	splice, err := s.Hook(Splice{NoError: true, Where: where})
	if err != nil {
		return q, err
	}
	versions := [][]nn.Hook{nil, {splice}, {{Site: s.Site, Edit: nn.Zero(s.narrow(where))}}}
	if t := m.Transformer(); t != nil && t.Axis == "feature" {
		return q, errors.New("this model has no head, so it has no loss: evaluate on its activations instead")
	}
	measure := divergences
	if examples[0].IsText() && m.Transformer().Causal() {
		measure = textLosses
	}
	losses, counts, err := measure(ctx, m, examples, versions)
	if err != nil {
		return q, err
	}
	minus := func(a, b int) []float64 {
		gaps := slices.Clone(losses[a])
		for i := range gaps {
			gaps[i] -= losses[b][i]
		}
		return gaps
	}
	q.Loss = Versions{ratio(losses[0], counts), ratio(losses[1], counts), ratio(losses[2], counts)}
	q.Added, q.Recovered = ratio(minus(1, 0), counts), ratio(minus(2, 1), minus(2, 0))

	levels := levelsOf(examples[:min(len(examples), 300)])
	if levels == nil {
		return q, nil
	}
	q.Efficiency = new(Versions)
	for i, score := range []*stats.Estimate{&q.Efficiency.Clean, &q.Efficiency.Spliced, &q.Efficiency.Zeroed} {
		view, err := m.With(versions[i]...)
		if err != nil {
			return q, err
		}
		played, err := agents.Evaluate(ctx, view, levels, agents.EvaluateOptions{})
		if err != nil {
			return q, err
		}
		*score = played.Efficiency
	}
	return q, nil
}

// divergences gives, for each version and example, the Kullback-Leibler
// divergence of the policy's actions from those of the first version. Continuous ones count as having a deviation of 1.
func divergences(ctx context.Context, m *nn.Model, examples []Example, versions [][]nn.Hook) (losses [][]float64, counts []float64, err error) {
	odds, continuous, err := actionOdds(ctx, m, examples, versions)
	if err != nil {
		return nil, nil, err
	}
	for _, version := range odds {
		each := make([]float64, len(examples))
		for i := range each {
			for a, p := range odds[0].Row(i) {
				if continuous {
					gap := float64(p - version.At(i, a))
					each[i] += gap * gap / 2
				} else if p > 0 {
					each[i] += float64(p) * math.Log(float64(p)/max(float64(version.At(i, a)), math.SmallestNonzeroFloat32))
				}
			}
		}
		losses = append(losses, each)
	}
	return losses, slices.Repeat([]float64{1}, len(examples)), nil
}

// actionOdds gives, for each version, a row of [agents.Tendencies] for each example.
func actionOdds(ctx context.Context, m *nn.Model, examples []Example, versions [][]nn.Hook) (odds []nn.Matrix, continuous bool, err error) {
	in, err := Input(m, examples)
	if err != nil {
		return nil, false, err
	}
	var o nn.RunOptions
	if m.ReadsText() { // an encoder that answers at every position is judged at one in the middle
		for _, e := range examples {
			o.At = append(o.At, len(e.Tokens)/2)
		}
	}
	results, err := m.Sweep(ctx, in, o, versions, nil)
	for _, r := range results {
		var p nn.Matrix
		p, continuous = agents.Tendencies(m, r, len(examples))
		odds = append(odds, p)
	}
	return odds, continuous, err
}
