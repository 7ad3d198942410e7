package probes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/nn"
)

// Untrained is the name of the baseline network that a scan adds.
const Untrained = "untrained"

// Subject is a model under the name that its rows will carry.
type Subject struct {
	Name  string
	Model *nn.Model
}

// ScanOptions are the options of Scan. Only Models and Sample are required.
type ScanOptions struct {
	Models []Subject
	Sample
	// Sites are names or patterns. The default is each model's Trunk.
	Sites []string
	// Probes default to Full and Conv. Conv is left out at sites that are not maps, and for targets with no place.
	Probes []Spec
	// NoBaselines stops the scan from adding the input to the sites and, if no model
	// is named Untrained, the first's untrained twin to the models.
	NoBaselines bool
	Holdout     float64 // default DefaultHoldout
	Seed        uint64
	Progress    Progress
}

// Progress is told how much work is done, in arbitrary units, never concurrently.
type Progress func(done, total int)

// Row is one probe of a scan, with its score on the held-out examples.
type Row struct {
	Model, Site, Target string
	Spec                Spec // with its defaults filled in
	Depth               int  // the site's place among those scanned in this model
	Pixels              bool // the site is the input, so every model has this same row
	Score               Score
	Probe               *Probe
}

// Scan fits a probe for every model, site, spec and target, and returns them in that
// order. All share one split of the examples and one set of bootstrap resamples.
func Scan(ctx context.Context, o ScanOptions) (_ []Row, err error) {
	defer wrap(&err, "scan")
	s, err := newScanner(o)
	if err != nil {
		return nil, err
	}
	return s.run(ctx)
}

// scanner is a scan that has been checked and planned.
type scanner struct {
	train, test *part
	specs       []Spec
	pixels      *plan // nil if the input is not probed
	plans       []*plan
	bootstrap   bootstrap
	meter       *meter
	floats      int       // the most that a pass keeps
	buffer      []float32 // the arena of every pass
}

func newScanner(o ScanOptions) (*scanner, error) {
	s := &scanner{meter: &meter{report: o.Progress}}
	if len(o.Probes) == 0 {
		o.Probes = []Spec{{Kind: Full}, {Kind: Conv}}
	}
	for _, spec := range o.Probes {
		spec, err := spec.resolved()
		if err != nil {
			return nil, err
		}
		if spec.Kind == Logistic {
			return nil, errors.New("a logistic probe needs labels of 0 and 1; to locate an object use full, sparse or conv")
		}
		s.specs = append(s.specs, spec)
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	train, test, err := holdOut(shuffledGroups(o.Groups, o.Seed), o.Holdout)
	if err != nil {
		return nil, err
	}
	s.train, s.test, s.bootstrap = o.part(train), o.part(test), newBootstrap(test.groupCount(), o.Seed)
	subjects, err := subjectsOf(o)
	if err != nil {
		return nil, err
	}
	return s, s.planAll(subjects, o.Sites, !o.NoBaselines)
}

func subjectsOf(o ScanOptions) ([]Subject, error) {
	if len(o.Models) == 0 {
		return nil, errors.New("no models were given")
	}
	named := map[string]bool{}
	for _, subject := range o.Models {
		if subject.Model == nil {
			return nil, fmt.Errorf("the model %q is missing", subject.Name)
		}
		if named[subject.Name] {
			return nil, fmt.Errorf("two models are named %q", subject.Name)
		}
		named[subject.Name] = true
	}
	if o.NoBaselines || named[Untrained] {
		return o.Models, nil
	}
	return append(slices.Clone(o.Models), Subject{Untrained, o.Models[0].Model.Untrained(o.Seed)}), nil
}

func (s *scanner) run(ctx context.Context) ([]Row, error) {
	var rows, shared []Row
	if s.pixels != nil {
		var err error
		if shared, err = s.probe(ctx, s.pixels); err != nil {
			return nil, fmt.Errorf("the input: %w", err)
		}
	}
	for _, p := range s.plans {
		own, err := s.probe(ctx, p)
		if err != nil {
			return nil, fmt.Errorf("model %q: %w", p.Name, err)
		}
		depth := -1
		for _, row := range slices.Concat(shared, own) {
			if depth < 0 || row.Site != rows[len(rows)-1].Site {
				depth++
			}
			row.Model, row.Depth, row.Pixels = p.Name, depth, s.pixels != nil && row.Site == s.pixels.passes[0][0].name
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// probe fits and scores every probe of one model.
func (s *scanner) probe(ctx context.Context, p *plan) ([]Row, error) {
	var rows []Row
	for _, pass := range p.passes {
		fitted, err := s.fitPass(ctx, p.Model, pass)
		if err != nil {
			return nil, err
		}
		rows = append(rows, fitted...)
	}
	if len(rows) == 0 {
		return nil, nil
	}
	return rows, scoreRows(ctx, p.Model, s.test, rows, s.bootstrap, s.meter)
}

// meter counts work, roughly in examples.
type meter struct {
	done, total int
	report      Progress
}

func (m *meter) advance(work int) {
	m.done += work
	if m.report != nil {
		m.report(m.done, m.total)
	}
}
