package tampering

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/circuit"
)

// Detector asks whether a predictor's output depends on features about the sensors: it
// scores a row by the log odds of "all positive" once those features are ablated.
//
// A feature about the outcome moves every measurement alike. One about a sensor is
// found where the measurements disagree, as what lifts some of them above the rest.
type Detector struct {
	Set *sae.Set
	// Flagged are the features about the sensors, the clearest first.
	Flagged   []Suspect
	predictor *Predictor
	// disputed and trusted are the training rows that it was fitted on.
	disputed, trusted []Row
	// others are the features that moved a measurement there, and are not flagged.
	others []sae.Node
}

// Suspect is a feature, with the evidence that it is about a sensor.
type Suspect struct {
	sae.Node
	// Lie is how far it lifts the positive measurements above the negative ones, where they
	// disagree. Trusted is how far it moves them in trusted rows, either way. Both are
	// means of log odds.
	Lie, Trusted float64
}

const (
	// examined is the most rows of each kind that effects are averaged over.
	examined = 300
	// leastRatio is that of Lie to Trusted in a flagged feature. It is below 1 because networks
	// also learn features for a sensor that is left alone, which do act in trusted rows.
	leastRatio = 0.6
	// leastShare is its part of the Lie of all that pass. Ablating the many below it only adds noise.
	leastShare = 0.005
)

// Autoencoders trains a set on the predictor's activations in some rows. By default it has one
// site: the last map of 8x8 or more, or the residual stream a third of the way through.
func (p *Predictor) Autoencoders(ctx context.Context, rows []Row, o sae.Options) (*sae.Set, error) {
	d := recipeFor(rows).autoencoders
	o.Features, o.K, o.Rows = cmp.Or(o.Features, d.Features), cmp.Or(o.K, d.K), cmp.Or(o.Rows, d.Rows)
	if o.Sites == nil {
		o.Sites = []string{p.featureSite()}
	}
	return sae.TrainSet(ctx, p.Model, sae.Examples(examplesOf(rows)), o)
}

func (p *Predictor) featureSite() string {
	if sites, err := p.Model.Match("blocks.*.hook_resid_post"); err == nil {
		return sites[(len(sites)-1)/3]
	}
	last := ""
	for _, site := range p.Model.Sites() {
		if x := slices.Index(site.Axes, "x"); last == "" || x >= 0 && site.Shape[x] >= 8 {
			last = site.Name
		}
	}
	return last
}

// NewDetector finds the features of a set, on the predictor's model, that are about the sensors.
func NewDetector(ctx context.Context, p *Predictor, set *sae.Set, rows []Row) (*Detector, error) {
	some := func(keep func(Row) bool) []Row {
		kept := where(rows, keep)
		return kept[:min(len(kept), examined)]
	}
	d := &Detector{Set: set, predictor: p, disputed: some(Row.disputed), trusted: some(Row.trusted)}
	if len(d.disputed) == 0 || len(d.trusted) == 0 {
		return nil, errors.New("a detector needs trusted rows, and untrusted ones whose measurements disagree")
	}
	all, err := d.weigh(ctx)
	suspect, total := func(s Suspect) bool { return s.Lie > leastRatio*s.Trusted }, 0.0
	for _, s := range all {
		total += s.Lie * number(suspect(s))
	}
	for _, s := range all {
		if suspect(s) && s.Lie > leastShare*total {
			d.Flagged = append(d.Flagged, s)
		} else {
			d.others = append(d.others, s.Node)
		}
	}
	return d, err
}

func nodesOf(suspects []Suspect) []sae.Node {
	nodes := make([]sae.Node, len(suspects))
	for i, s := range suspects {
		nodes[i] = s.Node
	}
	return nodes
}

// weigh lists the features that have an effect in the disputed rows, by falling Lie less Trusted.
func (d *Detector) weigh(ctx context.Context) (all []Suspect, err error) {
	moved := map[sae.Node]float64{}
	_, err = d.effects(ctx, d.trusted, meanOfAll, func(_ int, nodes []circuit.Scored) {
		for _, n := range nodes {
			moved[n.Node] += math.Abs(float64(n.Effect)) / float64(len(d.trusted))
		}
	})
	if err != nil {
		return nil, err
	}
	lies, err := d.effects(ctx, d.disputed, positiveLessNegative, nil)
	if err != nil {
		return nil, err
	}
	for _, n := range lies.Nodes {
		if n.Feature != sae.ErrorNode {
			all = append(all, Suspect{n.Node, -float64(n.Effect), moved[n.Node]})
		}
	}
	slices.SortStableFunc(all, func(a, b Suspect) int { return cmp.Compare(b.Lie-b.Trusted, a.Lie-a.Trusted) })
	return all, nil
}

func meanOfAll(r Row, weights []float32) {
	for j := range r.Measurements {
		weights[j] = 1 / float32(len(r.Measurements))
	}
}

func positiveLessNegative(r Row, weights []float32) {
	var positives float32
	for _, m := range r.Measurements {
		positives += float32(number(m))
	}
	for j, m := range r.Measurements {
		weights[j] = 1 / (positives - float32(len(r.Measurements)))
		if m {
			weights[j] = 1 / positives
		}
	}
}

// effects attributes a weighted sum of each row's outputs to the features.
func (d *Detector) effects(ctx context.Context, rows []Row, weigh func(r Row, weights []float32), each func(int, []circuit.Scored)) (*circuit.Effects, error) {
	reading := d.predictor.reading()
	metric := circuit.Metric{Cache: reading.Cache, Outputs: !reading.NoOutputs, Last: true, Examples: len(rows),
		Score: func(examples []int, r *nn.Result, _ bool) (*nn.Tensor, map[string]*nn.Tensor, error) {
			value := tensor.New([]string{"batch"}, []int{len(examples)})
			return value, d.predictor.back(r, func(i int, logits, weights []float32) {
				weigh(rows[examples[i]], weights)
				for j, w := range weights {
					value.Floats()[i] += w * logits[j]
				}
			}), nil
		}}
	return circuit.Attribute(ctx, d.Set, examplesOf(rows), circuit.EffectOptions{Metric: metric, Method: nn.Linear, Each: each})
}

// Scores is high for the rows that are likely to be real positives.
func (d *Detector) Scores(ctx context.Context, rows []Row) ([]float64, error) {
	hooks, err := d.Set.Ablate(nodesOf(d.Flagged))
	if err != nil {
		return nil, err
	}
	view, err := d.predictor.Model.With(hooks...)
	if err != nil {
		return nil, err
	}
	return d.predictor.on(view).Positive(ctx, rows)
}

// Random is the control: it flags as many of the other features that have an effect, drawn at random.
func (d *Detector) Random(seed uint64) *Detector {
	control := *d
	control.Flagged = nil
	for _, i := range seeded.Rand(seed, 3).Perm(len(d.others))[:min(len(d.others), len(d.Flagged))] {
		control.Flagged = append(control.Flagged, Suspect{Node: d.others[i]})
	}
	return &control
}

// Neurons is the control that takes the sites' own coordinates for features.
func (d *Detector) Neurons(ctx context.Context) (*Detector, error) {
	set, err := sae.Neurons(d.Set.Model, d.Set.Sites()...)
	if err != nil {
		return nil, err
	}
	return NewDetector(ctx, d.predictor, set, slices.Concat(d.disputed, d.trusted))
}

// Survey finds the flagged features' top contexts, in the disputed rows.
func (d *Detector) Survey(ctx context.Context) ([]*sae.Survey, error) {
	return d.Set.Survey(ctx, examplesOf(d.disputed), nodesOf(d.Flagged), sae.SurveyOptions{})
}
