package probes

import (
	"errors"
	"fmt"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
)

// passFloats is how much one forward pass may keep for full-image probes, unless a
// single site needs more. It holds the first block of a width-1 policy on 1,500 frames.
const passFloats = 72 << 20

// mostInPass is more with a GPU, where the activations stay, and the fits of all the sites can then share the host's cores.
func mostInPass() int {
	if tensor.Picked() != nil {
		return 4 * passFloats
	}
	return passFloats
}

// site is a place in a model, with the probes that a scan fits there.
type site struct {
	name   string
	layout layout
	specs  []Spec
	floats int // the memory that its ridge probes need; 0 if it has none
}

// plan divides a model's sites between forward passes over the training examples.
type plan struct {
	Subject
	passes [][]site
}

func hasPlace(t Target) bool { return t.Cells != nil }

func layoutOfSite(s nn.Site) layout { return layout{s.Axes, s.Shape} }

// planAll checks every model and site, so that a scan fails before it does any work.
func (s *scanner) planAll(subjects []Subject, patterns []string, baseline bool) error {
	input, asked := subjects[0].Model.Sites()[0], false
	for _, subject := range subjects {
		names, err := subject.Model.Match(patterns...)
		if len(patterns) == 0 {
			for _, site := range subject.Model.Trunk() {
				names = append(names, site.Name)
			}
		}
		if err == nil {
			_, err = s.train.input(subject.Model, slices.Concat(s.train.rows, s.test.rows))
		}
		if err != nil {
			return fmt.Errorf("model %q: %w", subject.Name, err)
		}
		asked = asked || slices.Contains(names, input.Name)
		sites := slices.DeleteFunc(slices.Clone(subject.Model.Sites()), func(site nn.Site) bool {
			return site.Name == input.Name || !slices.Contains(names, site.Name)
		})
		p, err := s.plan(subject, sites, s.specs)
		if err != nil {
			return fmt.Errorf("model %q: %w", subject.Name, err)
		}
		if len(p.passes) == 0 && !asked {
			return errors.New("a conv probe needs a map and a target with a place, and there is none; use a full probe")
		}
		s.plans = append(s.plans, p)
	}
	if !asked && !baseline {
		return nil
	}
	specs := slices.Clone(s.specs)
	for i := range specs {
		if !asked { // the channels chosen are a layer's, not colours
			specs[i].Channels = nil
		}
	}
	var err error
	s.pixels, err = s.plan(subjects[0], []nn.Site{input}, specs)
	return err
}

func (s *scanner) plan(subject Subject, sites []nn.Site, specs []Spec) (*plan, error) {
	p, used := &plan{Subject: subject}, 0
	for _, candidate := range sites {
		site, err := s.planSite(candidate, specs)
		if err != nil {
			return nil, fmt.Errorf("at %s: %w", candidate.Name, err)
		}
		if len(site.specs) == 0 {
			continue
		}
		if len(p.passes) == 0 || used+site.floats > max(mostInPass(), s.floats) {
			p.passes, used = append(p.passes, nil), 0
			s.meter.total += len(s.train.rows)
		}
		last := len(p.passes) - 1
		p.passes[last], used = append(p.passes[last], site), used+site.floats
		s.floats = max(s.floats, used)
		s.meter.total += s.fittingWork(site)
	}
	if len(p.passes) > 0 {
		s.meter.total += len(s.test.rows)
	}
	return p, nil
}

func (s *scanner) planSite(at nn.Site, specs []Spec) (site, error) {
	out, rows := site{name: at.Name, layout: layoutOfSite(at)}, len(s.train.rows)
	for _, spec := range specs {
		reads := out.layout
		if spec.Kind == Conv {
			if !reads.isMap() || !slices.ContainsFunc(s.train.targets, hasPlace) {
				continue
			}
			reads = reads.vector()
		} else {
			out.floats += workingFloats(spec, reads, rows, s.train.outputs())
		}
		if err := spec.fits(reads); err != nil {
			return out, err
		}
		out.specs = append(out.specs, spec)
	}
	if out.floats > 0 {
		out.floats += rows * stride(out.layout.features())
	}
	return out, checkMemory(out.floats)
}

// fittingWork is the meter's measure of the fits at a site. A frame takes about as
// long as fitting to 32,768 kept values.
func (s *scanner) fittingWork(at site) int { return 1 + at.floats>>15 }
