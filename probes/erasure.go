package probes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/nn"
)

// ErasureOptions are the options of Erase, which mean what they do in a scan.
type ErasureOptions struct {
	Site     string
	Holdout  float64
	Seed     uint64
	Progress Progress
}

// Erasure is what erasing a target leaves readable, beside its control.
type Erasure struct {
	Eraser *Eraser
	// Models are the intact one, the erased one and the control. Scores are theirs, with a conv probe fitted afresh.
	Models []*nn.Model
	Scores []Score
	// HeldOut lists the examples that were scored, and Groups numbers the group of each from 0.
	HeldOut, Groups []int
}

// Erase fits LEACE to the rows of a conv probe for the sample's first target, and applies it at
// every place of the site. The control removes a random subspace of the same rank.
func Erase(ctx context.Context, model *nn.Model, sample Sample, o ErasureOptions) (_ *Erasure, err error) {
	defer wrap(&err, "erase")
	if model == nil {
		return nil, errors.New("no model was given")
	}
	names, err := model.Match(o.Site)
	if err != nil {
		return nil, err
	} else if len(names) > 1 {
		return nil, fmt.Errorf("%q matches %d sites; want one", o.Site, len(names))
	}
	sample.Targets = sample.Targets[:min(1, len(sample.Targets))]
	scan := ScanOptions{Models: []Subject{{"intact", model}}, Sample: sample, Sites: names,
		Probes: []Spec{{Kind: Conv}}, NoBaselines: true, Holdout: o.Holdout, Seed: o.Seed}
	s, err := newScanner(scan)
	if err != nil {
		return nil, err
	}
	e := &Erasure{HeldOut: s.test.rows, Groups: s.test.groups}
	if e.Eraser, err = s.eraserAt(ctx, model, names[0]); err != nil {
		return nil, err
	}
	control, err := e.Eraser.Random(o.Seed)
	if err != nil {
		return nil, err
	}
	for i, eraser := range []*Eraser{e.Eraser, control} {
		view, _ := model.With(nn.Hook{Site: names[0], Edit: nn.Project(eraser.Projection, nil)}) // the site exists
		scan.Models = append(scan.Models, Subject{[]string{"erased", "random"}[i], view})
	}
	scan.Progress = o.Progress
	rows, err := Scan(ctx, scan)
	for i, row := range rows {
		e.Models, e.Scores = append(e.Models, scan.Models[i].Model), append(e.Scores, row.Score)
	}
	return e, err
}

// eraserAt fits an eraser of the first target to the training examples.
func (s *scanner) eraserAt(ctx context.Context, model *nn.Model, name string) (*Eraser, error) {
	sites := model.Sites()
	at := slices.IndexFunc(sites, func(site nn.Site) bool { return site.Name == name })
	if at == 0 {
		return nil, fmt.Errorf("%s is the input; name a layer", name)
	}
	l := layoutOfSite(sites[at])
	rows, err := newContrast(s.train, s.train.targets[0], l)
	if err != nil {
		return nil, err
	}
	if err := stream(ctx, model, s.train, []reader{rows.reader(name, l)}, s.meter); err != nil {
		return nil, err
	}
	return fitEraser(rows.x, [][]float64{rows.labels})
}
