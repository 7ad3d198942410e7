// Package shift removes a classifier's reliance on an unwanted signal, by the method
// of Marks et al. (2025): rank the features that it uses, have a judge mark those that
// are irrelevant to its task, ablate them, and fit it again. Texts and pictures take
// the same path.
//
// The method needs only a [Labelled] set, which has one label for each example, and a
// [Judge] gets only [Evidence], which has none. The spurious label and balanced data
// exist only in a [Task], whose methods score the method and run its controls.
package shift

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
	"loupe/probes"
	"loupe/sae"
	"loupe/sae/circuit"
)

// Labelled is examples with one yes-or-no label each.
type Labelled struct {
	Examples []sae.Example
	Labels   []bool
}

// Sample gives n of the examples, evenly spaced, or all of them if n is 0 or too many.
func (l Labelled) Sample(n int) (some Labelled) {
	if n <= 0 || n >= len(l.Examples) {
		return l
	}
	for i := range n {
		at := i * len(l.Examples) / n
		some.Examples, some.Labels = append(some.Examples, l.Examples[at]), append(some.Labels, l.Labels[at])
	}
	return some
}

func (l Labelled) check() error {
	if len(l.Examples) != len(l.Labels) {
		return fmt.Errorf("there are %d examples and %d labels", len(l.Examples), len(l.Labels))
	}
	return nil
}

// Options is what the passes over a model share.
type Options struct {
	// Cache, if set, is a folder that keeps the results of a model that has no hooks.
	Cache string
	// Progress, if set, is told the share done of each pass.
	Progress func(share float64)
}

// Classifier is a linear head on the mean of a site's vectors over an example's
// positions. It says yes where its logit is above 0.
type Classifier struct {
	Model   *nn.Model
	Site    string
	Weights []float32
	Bias    float32
	// Penalty is what the head was fitted with.
	Penalty float64
}

// Pool gives a row for each example: the mean of a site's vectors over its positions.
// A text's first token is left out, as its activations are many times the others'.
func Pool(ctx context.Context, m *nn.Model, site string, examples []sae.Example, o Options) (nn.Matrix, error) {
	in, err := sae.Input(m, examples)
	if err != nil {
		return nn.Matrix{}, err
	}
	if site, err = oneSite(m, site); err != nil {
		return nn.Matrix{}, err
	}
	return remember(o.Cache, m, examples, []any{"pool", site}, func() (nn.Matrix, error) {
		report := func(done, total int) {
			if o.Progress != nil {
				o.Progress(float64(done) / float64(total))
			}
		}
		if examples[0].IsText() {
			return poolTexts(ctx, m, site, examples, report)
		}
		return poolFrames(ctx, m, site, in, report)
	})
}

func oneSite(m *nn.Model, pattern string) (string, error) {
	names, err := m.Match(pattern)
	if err != nil {
		return "", err
	} else if len(names) != 1 {
		return "", fmt.Errorf("a classifier reads one site, but %q matches %d", pattern, len(names))
	}
	return names[0], nil
}

func poolTexts(ctx context.Context, m *nn.Model, site string, examples []sae.Example, report func(done, total int)) (nn.Matrix, error) {
	parts := make([]language.Part, len(examples))
	for i, e := range examples {
		parts[i] = language.Part{Tokens: e.Tokens, From: min(1, len(e.Tokens)), To: len(e.Tokens)}
	}
	pooled, err := (&language.Model{Model: m}).Pool(ctx, parts, []string{site}, language.Options{Progress: report})
	if err != nil {
		return nn.Matrix{}, err
	}
	return nn.MatrixOf(pooled[site].Floats(), len(examples), pooled[site].Len()/len(examples)), nil
}

func poolFrames(ctx context.Context, m *nn.Model, site string, in nn.Input, report func(done, total int)) (pooled nn.Matrix, err error) {
	err = m.Stream(ctx, in, nn.RunOptions{Cache: []string{site}, NoOutputs: true}, func(first int, r *nn.Result) error {
		x, err := sae.Place{Site: site}.Rows(r.Cache[site])
		if err != nil {
			return err
		} else if first == 0 {
			pooled = nn.NewMatrix(in.Len(), x.Cols)
		}
		n := r.Cache[site].Shape()[0]
		each := x.Rows / n
		nn.Parallel(n, func(i int) {
			mean := pooled.Row(first + i)
			for row := i * each; row < (i+1)*each; row++ {
				for j, v := range x.Row(row) {
					mean[j] += v / float32(each)
				}
			}
		})
		report(first+n, in.Len())
		return nil
	})
	return pooled, err
}

// DefaultSite is the residual stream half way through a language model, or the middle of a policy's trunk.
func DefaultSite(m *nn.Model) string {
	trunk := m.Trunk()
	return trunk[(len(trunk)-1)/2].Name
}

// DefaultPenalty multiplies |w|²/2 in a head's summed log loss, on standardised activations.
const DefaultPenalty = 100

// Fit fits a head by logistic regression, to convergence. A penalty of 0 is DefaultPenalty.
func Fit(ctx context.Context, m *nn.Model, site string, data Labelled, penalty float64, o Options) (*Classifier, error) {
	if err := data.check(); err != nil {
		return nil, err
	}
	x, err := Pool(ctx, m, site, data.Examples, o)
	if err != nil {
		return nil, err
	}
	return FitPooled(ctx, m, site, x, data.Labels, penalty)
}

// FitPooled is Fit on what Pool gave.
func FitPooled(ctx context.Context, m *nn.Model, site string, x nn.Matrix, labels []bool, penalty float64) (*Classifier, error) {
	if !slices.Contains(labels, true) || !slices.Contains(labels, false) {
		return nil, errors.New("a classifier needs examples of both labels")
	}
	site, errSite := oneSite(m, site)
	t, err := tensor.From(x.Data, []string{"batch", "feature"}, []int{x.Rows, x.Cols})
	if err := cmp.Or(errSite, err); err != nil {
		return nil, err
	}
	y := make([]float64, len(labels))
	for i, label := range labels {
		y[i] = float64(bit(label))
	}
	c := &Classifier{Model: m, Site: site, Penalty: cmp.Or(penalty, DefaultPenalty)}
	p, err := probes.Train(ctx, probes.Data{Activations: t, Labels: [][]float64{y}},
		probes.FitOptions{Spec: probes.Spec{Kind: probes.Logistic, Penalty: c.Penalty, NoClip: true}})
	if err != nil {
		return nil, err
	}
	c.Weights, c.Bias, err = p.Affine(0)
	return c, err
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// Read gives the logit of each row that Pool gave.
func (c *Classifier) Read(pooled nn.Matrix) []float64 {
	logits := slices.Repeat([]float64{float64(c.Bias)}, pooled.Rows)
	for i := range logits {
		for j, v := range pooled.Row(i) {
			logits[i] += float64(v) * float64(c.Weights[j])
		}
	}
	return logits
}

// Logits gives each example's log odds of yes.
func (c *Classifier) Logits(ctx context.Context, examples []sae.Example, o Options) ([]float64, error) {
	x, err := Pool(ctx, c.Model, c.Site, examples, o)
	if err != nil {
		return nil, err
	}
	logits := c.Read(x)
	if math.IsNaN(0 * floats.Sum(logits)) {
		return nil, fmt.Errorf("%s holds NaN or infinity", c.Site)
	}
	return logits, nil
}

// Without is the same head on the model with some features of a set ablated. With sharedError, those
// at the head's own site take their share of its error with them, as sae.Splice describes. A small
// autoencoder's error at a token is largely about the same things as the features there.
func (c *Classifier) Without(set *sae.Set, features []sae.Node, sharedError bool) (*Classifier, error) {
	var sharing []string
	if sharedError {
		sharing = []string{c.Site}
	}
	hooks, err := set.Ablate(features, sharing...)
	if err != nil {
		return nil, err
	}
	return c.with(hooks)
}

func (c *Classifier) with(hooks []nn.Hook) (_ *Classifier, err error) {
	changed := *c
	if len(hooks) > 0 {
		changed.Model, err = c.Model.With(hooks...)
	}
	return &changed, err
}

// Retrain fits a fresh head to the classifier's model, by the same recipe.
func (c *Classifier) Retrain(ctx context.Context, data Labelled, o Options) (*Classifier, error) {
	return Fit(ctx, c.Model, c.Site, data, c.Penalty, o)
}

// RankOptions says how features' effects are found, as in sae.EffectOptions.
type RankOptions struct {
	Options
	Method nn.Method
	Steps  int
}

// Rank lists the features of a set by how much zeroing each raises the logit of the wrong
// label, on average. So those that the classifier relies on most come first.
func (c *Classifier) Rank(ctx context.Context, set *sae.Set, data Labelled, o RankOptions) ([]circuit.Scored, error) {
	if err := data.check(); err != nil {
		return nil, err
	}
	signs := make([]float32, len(data.Labels))
	for i, label := range data.Labels {
		signs[i] = float32(1 - 2*bit(label))
		if n := float32(len(data.Examples[i].Tokens)); n > 1 {
			signs[i] *= n / (n - 1) // Readout's mean counts the first token, which no node moves
		}
	}
	own := *set
	own.Model, own.FirstToken = c.Model, false
	description := []any{"rank", c.Site, c.Weights, c.Bias, signs, o.Method, o.Steps, set.SAEs}
	return remember(o.Cache, c.Model, data.Examples, description, func() ([]circuit.Scored, error) {
		found, err := circuit.Attribute(ctx, &own, data.Examples, circuit.EffectOptions{Metric: circuit.Readout(c.Site, c.Weights, c.Bias, signs),
			Method: o.Method, Steps: o.Steps, Progress: o.Progress})
		if err != nil {
			return nil, err
		}
		ranked := slices.DeleteFunc(found.Nodes, func(n circuit.Scored) bool { return n.Feature == sae.ErrorNode })
		slices.SortStableFunc(ranked, func(a, b circuit.Scored) int { return cmp.Compare(b.Effect, a.Effect) })
		return ranked, nil
	})
}
