package probes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
)

// reader takes what it needs from a batch of a site's activations, one row an example,
// which begins at example first.
type reader struct {
	site   string
	layout layout
	read   func(first int, x *nn.Tensor) error
}

// stream runs the model over some examples once, and shows each batch to every reader.
func stream(ctx context.Context, m *nn.Model, shown *part, readers []reader, work *meter) error {
	input, err := shown.input(m, shown.rows)
	if err != nil {
		return err
	}
	// The collector would otherwise let garbage grow as large as a scan's buffer.
	runtime.GC()
	var sites []string
	for _, r := range readers {
		if !slices.Contains(sites, r.site) {
			sites = append(sites, r.site)
		}
	}
	return m.Stream(ctx, input, nn.RunOptions{Cache: sites, NoOutputs: true}, func(first int, batch *nn.Result) error {
		for _, r := range readers {
			x, err := r.layout.rows(batch.Cache[r.site])
			if err == nil {
				err = r.read(first, x)
			}
			if err != nil {
				return fmt.Errorf("at %s: %w", r.site, err)
			}
		}
		work.advance(batch.Cache[sites[0]].Shape()[0])
		return nil
	})
}

func (c *contrast) reader(site string, l layout) reader {
	return reader{site, l, func(first int, x *nn.Tensor) error {
		c.gather(first, x)
		return nil
	}}
}

// kept is what a pass keeps of one site's training activations.
type kept struct {
	site
	whole     nn.Matrix   // for ridge probes
	far       tensor.Flat // or that on a GPU
	contrasts []*contrast // for conv probes, by target, or nil for one with no place
}

// fitPass runs the model over the training examples and fits every probe at some sites.
func (s *scanner) fitPass(ctx context.Context, m *nn.Model, sites []site) ([]Row, error) {
	if s.buffer == nil && tensor.Picked() == nil {
		s.buffer = tensor.Alloc(s.floats)
	}
	memory := arena(s.buffer)
	var readers []reader
	stores := make([]kept, len(sites))
	for i, at := range sites {
		stores[i].site = at
		own, err := stores[i].reserve(s.train, &memory)
		if err != nil {
			return nil, err
		}
		readers = append(readers, own...)
	}
	if err := stream(ctx, m, s.train, readers, s.meter); err != nil {
		return nil, err
	}
	var rows []Row
	var ridges, logistics []job
	for _, k := range stores {
		own, large, small, err := k.prepare(ctx, s.train, &memory)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, fmt.Errorf("at %s: %w", k.name, err)
		}
		rows, ridges, logistics = append(rows, own...), append(ridges, large...), append(logistics, small...)
		s.meter.advance(s.fittingWork(k.site))
	}
	// The short jobs go last, to even out the cores' loads.
	return rows, runJobs(ctx, append(ridges, logistics...))
}

// reserve makes room for the site's activations, and returns the readers that fill it.
func (k *kept) reserve(train *part, memory *arena) (readers []reader, _ error) {
	if k.floats > 0 {
		rows, columns := len(train.rows), k.layout.features()
		if d := ridgeDevice(rows, columns); d != nil {
			k.far = tensor.NewFlat(d, rows*columns)
		} else {
			k.whole = memory.matrix(rows, columns)
		}
		readers = append(readers, reader{k.name, k.layout, k.add})
	}
	if !slices.ContainsFunc(k.specs, func(spec Spec) bool { return spec.Kind == Conv }) {
		return readers, nil
	}
	k.contrasts = make([]*contrast, len(train.targets))
	for i, t := range train.targets {
		if !hasPlace(t) {
			continue
		}
		c, err := newContrast(train, t, k.layout)
		if err != nil {
			return nil, err
		}
		k.contrasts[i], readers = c, append(readers, c.reader(k.name, k.layout))
	}
	return readers, nil
}

func (k *kept) add(first int, batch *nn.Tensor) error {
	if k.far.Exists() {
		k.far.From(first * k.layout.features()).Write(batch.Flat())
		return nil
	}
	x := onHost(batch)
	nn.Parallel(x.Rows, func(i int) { copyOut(k.whole.Row(first+i), x.Row(i)) })
	return nil
}

// prepare returns the site's rows, whose probes are complete once the jobs have run.
func (k *kept) prepare(ctx context.Context, train *part, memory *arena) (rows []Row, ridges, logistics []job, err error) {
	var whole trainingSet
	if k.floats > 0 {
		var labels [][]float64
		for _, t := range train.targets {
			labels = append(labels, t.Labels...)
		}
		if k.far.Exists() {
			whole, err = newFarTrainingSet(k.far.Shaped(tableShape(len(train.rows), k.layout.features())), k.layout, labels, train.groups)
		} else {
			whole, err = newTrainingSet(k.whole, k.layout, labels, train.groups)
		}
		if err != nil {
			return nil, nil, nil, err
		}
	}
	vectors := make([]trainingSet, len(k.contrasts))
	for i, c := range k.contrasts {
		if c == nil {
			continue
		}
		if vectors[i], err = newTrainingSet(c.x, k.layout.vector(), [][]float64{c.labels}, c.groups); err != nil {
			return nil, nil, nil, err
		}
	}
	for _, spec := range k.specs {
		heads := make([]head, train.outputs())
		if spec.Kind != Conv {
			ridges = append(ridges, whole.prepare(ctx, spec, heads, memory)...)
		}
		for i, t := range train.targets {
			p := &Probe{Kind: spec.Kind, Site: k.name, Target: t.Name, layout: k.layout, heads: heads[:len(t.Labels)]}
			heads = heads[len(t.Labels):]
			if spec.Kind == Conv && !hasPlace(t) {
				continue
			}
			if spec.Kind == Conv {
				p.layout, p.heads = k.layout.vector(), p.heads[:1]
				logistics = append(logistics, vectors[i].prepare(ctx, spec, p.heads, &arena{})...)
			}
			rows = append(rows, Row{Site: k.name, Target: t.Name, Spec: spec, Probe: p})
		}
	}
	return rows, ridges, logistics, nil
}

// scoreRows runs the model over a sample once, and sets the score of each row's probe.
func scoreRows(ctx context.Context, m *nn.Model, s *part, rows []Row, b bootstrap, work *meter) error {
	readers, jobs := make([]reader, len(rows)), make([]job, len(rows))
	for i, row := range rows {
		var score func(bootstrap) (Score, error)
		var err error
		if readers[i], score, err = row.Probe.watch(m, s); err != nil {
			return err
		}
		jobs[i] = func() (err error) {
			rows[i].Score, err = score(b)
			return err
		}
	}
	if err := stream(ctx, m, s, readers, work); err != nil {
		return err
	}
	return runJobs(ctx, jobs)
}

// watch returns a reader of the probe's site, and a function that scores what it has read.
func (p *Probe) watch(m *nn.Model, s *part) (reader, func(bootstrap) (Score, error), error) {
	sites := m.Sites()
	at := slices.IndexFunc(sites, func(site nn.Site) bool { return site.Name == p.Site })
	if at < 0 {
		return reader{}, nil, fmt.Errorf("the model has no site %q", p.Site)
	}
	t := s.targets[slices.IndexFunc(s.targets, func(t Target) bool { return t.Name == p.Target })]
	l := layoutOfSite(sites[at])
	if p.Kind != Conv {
		predicted := make([][]float64, len(t.Labels))
		for i := range predicted {
			predicted[i] = make([]float64, len(s.rows))
		}
		read := func(first int, x *nn.Tensor) error {
			batch, err := p.predict(x)
			for i := range batch {
				copy(predicted[i][first:], batch[i])
			}
			return err
		}
		return reader{p.Site, p.layout, read}, func(b bootstrap) (Score, error) {
			return b.score(p.Kind, s.groups, predicted, t.Labels)
		}, nil
	}
	if !l.isMap() || l.channels() != p.layout.features() {
		return reader{}, nil, fmt.Errorf("%s is %v in this model; the probe reads %v", p.Site, l, p.layout)
	}
	c, err := newContrast(s, t, l)
	if err != nil {
		return reader{}, nil, err
	}
	return c.reader(p.Site, l), func(b bootstrap) (Score, error) {
		predicted, err := p.predict(asTable(c.x))
		if err != nil {
			return Score{}, err
		}
		return b.score(p.Kind, c.groups, predicted, [][]float64{c.labels})
	}, nil
}

// Evaluate scores a probe that a scan fitted on all of another sample, which has its target,
// or in another model of the same shape. The seed is the bootstrap's.
func (p *Probe) Evaluate(ctx context.Context, m *nn.Model, sample Sample, seed uint64, progress Progress) (_ Score, err error) {
	defer wrap(&err, "evaluate probe")
	if m == nil {
		return Score{}, errors.New("no model was given")
	}
	if err := cmp.Or(p.Scanned(), sample.check()); err != nil {
		return Score{}, err
	}
	if !slices.ContainsFunc(sample.Targets, func(t Target) bool { return t.Name == p.Target && (p.Kind == Conv || len(t.Labels) == len(p.heads)) }) {
		return Score{}, fmt.Errorf("the sample has no target %q with the probe's %d outputs", p.Target, len(p.heads))
	}
	whole, err := scored(shuffledGroups(sample.Groups, seed))
	if err != nil {
		return Score{}, err
	}
	rows := []Row{{Probe: p}}
	err = scoreRows(ctx, m, sample.part(whole), rows, newBootstrap(whole.groupCount(), seed), &meter{total: len(whole.rows), report: progress})
	return rows[0].Score, err
}

// Scanned refuses a probe that no scan fitted.
func (p *Probe) Scanned() error {
	if p.Target == "" || p.Kind == Logistic || p.Kind == Conv && len(p.heads) != 1 {
		return errors.New("this probe was fitted to given labels and not by a scan, so score it on activations and labels")
	}
	return nil
}
