package probes

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/tensor"
)

// Data is activations with labels of the caller's choosing. It is never modified.
type Data struct {
	// Activations has one row along its first axis for each example. For Conv, a
	// row is one channel vector.
	Activations *nn.Tensor
	// Labels holds, for each output, one value a row. Classifiers take 0 and 1, or
	// for a single output any classes, as whole numbers.
	Labels [][]float64
	// Groups, if given, names the maze that each row came from. By default each row
	// is its own group. Groups whose activations are equal are copies, and count as one.
	Groups []int
	// Independent says that equal rows are separate draws, as those of a few discrete features are.
	Independent bool
	// Site, if given, is remembered by a probe and checked when it is applied.
	Site string
}

// FitOptions are the options of Fit and Train.
type FitOptions struct {
	Spec
	Holdout float64 // the share of groups that Fit holds out; default DefaultHoldout
	Seed    uint64
}

// Fitted is a probe with its score on the rows that were held out.
type Fitted struct {
	Probe *Probe
	Score Score
	Test  []int // the rows held out
}

// Fit splits data by group, fits a probe to one side and scores it on the other.
func Fit(ctx context.Context, data Data, o FitOptions) (_ *Fitted, err error) {
	defer wrap(&err, "fit probe")
	t, err := newTable(data, o.Kind)
	if err != nil {
		return nil, err
	}
	train, test, err := t.divide(t.members(o.Seed), o.Holdout)
	if err != nil {
		return nil, err
	}
	p, err := t.train(ctx, train, o.Spec)
	if err != nil {
		return nil, err
	}
	score, err := t.score(p, t.placed, test, newBootstrap(test.groupCount(), o.Seed))
	if err != nil {
		return nil, err
	}
	return &Fitted{Probe: p, Score: score, Test: test.rows}, nil
}

// Train fits a probe to all of data, for callers who keep their own test set.
func Train(ctx context.Context, data Data, o FitOptions) (_ *Probe, err error) {
	defer wrap(&err, "train probe")
	t, err := newTable(data, o.Kind)
	if err != nil {
		return nil, err
	}
	members := shuffledGroups(t.declared(), o.Seed)
	if err := enoughGroups(members); err != nil {
		return nil, err
	}
	if o.Penalty == 0 { // choosing one splits the rows
		members = t.members(o.Seed)
	}
	return t.train(ctx, sideOf(members), o.Spec)
}

// Score scores the probe on all of data. The seed is the bootstrap's.
func (p *Probe) Score(data Data, seed uint64) (_ Score, err error) {
	defer wrap(&err, "score probe")
	x, _, err := p.read(data.Activations, data.Site)
	if err != nil {
		return Score{}, err
	}
	t, err := newTable(data, p.Kind)
	if err != nil {
		return Score{}, err
	}
	switch {
	case p.Classes == nil && t.classes != nil:
		return Score{}, fmt.Errorf("a label is %d; the probe knows 0 and 1", slices.Max(t.classes))
	case p.Classes != nil && len(data.Labels) != 1:
		return Score{}, fmt.Errorf("there are labels for %d outputs; the probe wants one class for each row", len(data.Labels))
	case p.Classes == nil && len(data.Labels) != len(p.heads):
		return Score{}, fmt.Errorf("there are labels for %d outputs; the probe has %d", len(data.Labels), len(p.heads))
	}
	all, err := scored(t.members(seed))
	if err != nil {
		return Score{}, err
	}
	return t.score(p, x, all, newBootstrap(all.groupCount(), seed))
}

// Ranked is a feature with the F statistic of its correlation with a label.
type Ranked struct {
	Feature int
	F       float64
}

// Rank orders all features by falling F statistic against one label a row. For labels
// of 0 and 1 this is the ANOVA's F. A constant feature scores 0 and ranks last.
func Rank(activations *nn.Tensor, labels []float64) (_ []Ranked, err error) {
	defer wrap(&err, "rank features")
	t, err := newTable(Data{Activations: activations, Labels: [][]float64{labels}}, Full)
	if err != nil {
		return nil, err
	}
	if len(labels) < 3 {
		return nil, fmt.Errorf("there are %d rows; want at least 3", len(labels))
	}
	y, err := newResponse(labels)
	if err != nil {
		return nil, err
	}
	m, err := momentsOf(padded(t.x), y.z)
	if err != nil {
		return nil, err
	}
	f, ranking := make([]float32, t.x.Cols), make([]Ranked, t.x.Cols)
	for j, variance := range m.variance {
		if variance > 0 {
			f[j] = fStatistic(m.covariance[j]/math.Sqrt(variance), len(labels))
		}
	}
	for i, column := range ranked(f, func(j int) bool { return m.variance[j] == 0 }) {
		ranking[i] = Ranked{Feature: t.layout.feature(column), F: float64(f[column])}
	}
	return ranking, nil
}

// wrap names the call in its error. A GPU that fails gives one too.
func wrap(err *error, call string) {
	if r := recover(); r != nil {
		_, *err = tensor.Try(func() any { panic(r) })
	}
	if *err != nil {
		*err = fmt.Errorf("%s: %w", call, *err)
	}
}

// table is Data that has been checked.
type table struct {
	Data
	// placed is x as a tensor, where the activations are.
	x      nn.Matrix
	placed *nn.Tensor
	layout layout
	// classes is nil unless the labels are classes other than 0 and 1.
	classes []int
	hashed  []uint64 // see hashes
}

func newTable(data Data, kind Kind) (*table, error) {
	l, err := layoutOf(data.Activations)
	if err != nil {
		return nil, err
	}
	rows := data.Activations.Shape()[0]
	switch {
	case kind == Conv && len(l.Axes) > 1:
		return nil, fmt.Errorf("a conv probe is fitted and scored on one channel vector a row, not %v; pick the places, or scan mazes", l)
	case l.features() > maxFeatures:
		return nil, fmt.Errorf("a row has %d features; the limit is %d", l.features(), maxFeatures)
	case data.Groups != nil && len(data.Groups) != rows:
		return nil, fmt.Errorf("there are %d groups for %d rows; want one for each row", len(data.Groups), rows)
	case len(data.Labels) == 0:
		return nil, errors.New("no labels were given")
	}
	for _, labels := range data.Labels {
		if err := checkLabels(labels, rows); err != nil {
			return nil, err
		}
	}
	t := &table{Data: data, layout: l}
	if kind.classifies() {
		if t.classes, err = classesOf(data.Labels); err != nil {
			return nil, err
		}
	}
	if t.placed, err = l.rows(data.Activations); err != nil {
		return nil, err
	}
	t.x = onHost(t.placed) // to find the rows that are copies
	return t, nil
}

// members returns the rows of each group, with the groups in random order.
func (t *table) members(seed uint64) [][]int { return shuffledGroups(t.groups(), seed) }

func checkLabels(labels []float64, rows int) error {
	if len(labels) != rows {
		return fmt.Errorf("there are %d labels for %d rows; want one for each row", len(labels), rows)
	}
	for _, v := range labels {
		if !(math.Abs(v) <= math.MaxFloat32) {
			return fmt.Errorf("a label is %g; want finite numbers", v)
		}
	}
	return nil
}

func (t *table) train(ctx context.Context, s side, spec Spec) (*Probe, error) {
	spec, err := spec.resolved()
	if err != nil {
		return nil, err
	}
	if err := spec.fits(t.layout); err != nil {
		return nil, err
	}
	if err := checkMemory(len(s.rows)*stride(t.x.Cols) + workingFloats(spec, t.layout, len(s.rows), len(t.Labels))); err != nil {
		return nil, err
	}
	set, err := t.trainingSet(s, spec)
	if err != nil {
		return nil, err
	}
	if set.live() == 0 && set.faint {
		return nil, fmt.Errorf("no feature varies by more than %g, which is too little for float32; scale the activations up", leastSpread)
	}
	p := &Probe{Kind: spec.Kind, Site: t.Site, Classes: t.classes, layout: t.layout, heads: make([]head, len(t.Labels))}
	if t.classes != nil {
		p.heads, err = set.fitClasses(ctx, spec, t.classes, pick.At(t.Labels[0], s.rows))
	} else {
		err = runJobs(ctx, set.prepare(ctx, spec, p.heads, &arena{}))
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// trainingSet has some rows on the GPU, if it is for a large ridge fit.
func (t *table) trainingSet(s side, spec Spec) (trainingSet, error) {
	labels := pickRows(t.Labels, s.rows)
	if d := ridgeDevice(len(s.rows), t.x.Cols); d != nil && !spec.Kind.classifies() {
		return newFarTrainingSet(tensor.Do(tensor.Take{Axis: "row", Indices: s.rows}, t.placed).To(d), t.layout, labels, s.groups)
	}
	x := new(arena).matrix(len(s.rows), t.x.Cols)
	bandsOf(x, 1).each(func(_, from, to int) {
		for i := from; i < to; i++ {
			copyOut(x.Row(i), t.x.Row(s.rows[i]))
		}
	})
	return newTrainingSet(x, t.layout, labels, s.groups)
}

// score scores p on some rows of x, which is the table's matrix in p's column order.
func (t *table) score(p *Probe, x *nn.Tensor, s side, b bootstrap) (Score, error) {
	predicted, err := p.predict(x)
	if err != nil {
		return Score{}, err
	}
	if p.Classes != nil {
		class, err := placesAmong(p.Classes, pick.At(t.Labels[0], s.rows))
		if err != nil {
			return Score{}, err
		}
		return b.scoreClasses(s.groups, pickRows(predicted, s.rows), class)
	}
	return b.score(p.Kind, s.groups, pickRows(predicted, s.rows), pickRows(t.Labels, s.rows))
}

// pickRows picks the same rows of each output.
func pickRows(outputs [][]float64, rows []int) [][]float64 {
	out := make([][]float64, len(outputs))
	for i, values := range outputs {
		out[i] = pick.At(values, rows)
	}
	return out
}
