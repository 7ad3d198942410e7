package sae

import (
	"cmp"
	"context"
	"math"
	"slices"

	"loupe/internal/seeded"
	"loupe/nn"
)

// Survey is where an autoencoder's features fire in some examples.
type Survey struct {
	*SAE
	Rows, Examples int
	// Profiles has one for each feature that was asked for, in that order.
	Profiles []*Profile
	Grid     Grid
	// whole marks the result of Inspect, whose example is input.
	whole bool
	input Example
	// answer is the word for what ExplainActions lists.
	answer string
}

// Profile describes one feature.
type Profile struct {
	Feature int
	// Count is how many rows it fired in.
	Count int
	// Histogram counts those rows by value, in bins of BinWidth from 0.
	Histogram [bins]int
	BinWidth  float32
	// Contexts are the examples where it was strongest, the strongest first.
	Contexts []Context
	// Quiet are random places, one in an example, where it does not fire.
	Quiet []Context
	// Promotes and Suppresses list tokens or moves. ExplainTokens and ExplainActions set them.
	Promotes, Suppresses []Effect
	// Note is shown beside it on a page.
	Note string
}

const bins = 32

// Context is where a feature peaks in one example.
type Context struct {
	Example
	// Position counts a text's tokens, or a map's positions row by row.
	Position int
	Value    float32
	// Values are the feature's at the positions from From on. For a text they are
	// those around the peak. A map has them only from Inspect.
	From   int
	Values []float32
}

// Text spells out a text's context, around its peak.
func (c Context) Text(token func(id int) string) (before, peak, after string) {
	Spell := func(from, to int) (text string) {
		for _, id := range c.Tokens[from:to] {
			text += token(id)
		}
		return text
	}
	return Spell(c.From, c.Position), Spell(c.Position, c.Position+1), Spell(c.Position+1, c.From+len(c.Values))
}

// Effect is how much a feature raises one of the model's answers.
type Effect struct {
	Name  string
	Value float32
}

// SurveyOptions says what a survey keeps.
type SurveyOptions struct {
	// Features are by default all of them.
	Features []int
	// Contexts is how many each feature keeps: 8.
	Contexts int
	// Quiet is how many it keeps where it does not fire.
	Quiet int
	// Progress, if set, is told how many examples are done.
	Progress func(done, total int)
}

// A text's context is this many tokens before the peak, and after it.
const tokensBefore, tokensAfter = 14, 5

// Survey runs the model on the examples, and keeps only its findings.
func (s *SAE) Survey(ctx context.Context, m *nn.Model, examples []Example, o SurveyOptions) (*Survey, error) {
	return s.survey(ctx, m, examples, o, false)
}

// Inspect lists the features that fire on one example, the strongest first, each
// with its value at every position.
func (s *SAE) Inspect(ctx context.Context, m *nn.Model, e Example) (*Survey, error) {
	v, err := s.survey(ctx, m, []Example{e}, SurveyOptions{}, true)
	if err != nil {
		return nil, err
	}
	v.input = e
	v.Profiles = slices.DeleteFunc(v.Profiles, func(p *Profile) bool { return p.Count == 0 })
	slices.SortStableFunc(v.Profiles, func(a, b *Profile) int { return cmp.Compare(b.Max(), a.Max()) })
	return v, nil
}

// Max is the feature's largest value.
func (p *Profile) Max() float32 {
	if len(p.Contexts) == 0 {
		return 0
	}
	return p.Contexts[0].Value
}

func (s *SAE) survey(ctx context.Context, m *nn.Model, examples []Example, o SurveyOptions, whole bool) (*Survey, error) {
	r, err := s.readerFor(m)
	if err != nil {
		return nil, err
	}
	v, err := s.newSurveyor(r, o)
	if err != nil {
		return nil, err
	}
	v.whole = whole
	return v.Survey, stream(ctx, m, examples, []reader{r}, func(_ int, c chunk) error {
		err := v.add(c)
		if o.Progress != nil {
			o.Progress(v.Examples, len(examples))
		}
		return err
	})
}

// surveyor is a survey in progress.
type surveyor struct {
	*Survey
	byFeature []*Profile
	peaks     []Entry // by feature, in the current example; an Index is a row
	most      int     // contexts for each feature
	quiet     int
}

func (s *SAE) newSurveyor(r reader, o SurveyOptions) (*surveyor, error) {
	if err := s.CheckFeatures(o.Features...); err != nil {
		return nil, err
	}
	v := &surveyor{&Survey{SAE: s, Grid: r.grid}, make([]*Profile, s.Features()), make([]Entry, s.Features()), cmp.Or(o.Contexts, 8), o.Quiet}
	for f := 0; o.Features == nil && f < s.Features(); f++ {
		v.Profiles = append(v.Profiles, &Profile{Feature: f})
		v.byFeature[f] = v.Profiles[f]
	}
	for _, f := range o.Features {
		if v.byFeature[f] == nil {
			v.byFeature[f] = &Profile{Feature: f}
			v.Profiles = append(v.Profiles, v.byFeature[f])
		}
	}
	return v, nil
}

func (v *surveyor) add(c chunk) error {
	code := v.Encode(c.x)
	for i, e := range c.examples {
		var fired []*Profile
		for row := c.starts[i]; row < c.starts[i+1]; row++ {
			for _, entry := range code.Row(row) {
				p, peak := v.byFeature[entry.Index], &v.peaks[entry.Index]
				if p == nil || entry.Value < 0 { // a neuron fires only above 0
					continue
				}
				if !nn.Finite([]float32{entry.Value}) {
					return errNotFinite
				}
				p.count(entry.Value)
				if peak.Value == 0 {
					fired = append(fired, p)
				}
				if entry.Value > peak.Value {
					*peak = Entry{int32(row), entry.Value}
				}
			}
		}
		v.addQuiet(e, code, c.starts[i], c.starts[i+1], v.Examples+i)
		for _, p := range fired {
			peak, at := v.peaks[p.Feature], len(p.Contexts)
			for v.peaks[p.Feature].Value = 0; at > 0 && p.Contexts[at-1].Value < peak.Value; {
				at--
			}
			if at < v.most {
				found := v.context(e, code, p.Feature, int(peak.Index), c.starts[i], c.starts[i+1])
				p.Contexts = slices.Insert(p.Contexts[:min(len(p.Contexts), v.most-1)], at, found)
			}
		}
	}
	v.Rows, v.Examples = v.Rows+c.x.Rows, v.Examples+len(c.examples)
	return nil
}

// addQuiet offers each feature a random row of an example.
func (v *surveyor) addQuiet(e Example, code *Code, first, end, example int) {
	if v.quiet == 0 || end == first {
		return
	}
	rng := seeded.Rand(0, uint64(example))
	for _, p := range v.Profiles {
		if row := first + rng.IntN(end-first); len(p.Quiet) < v.quiet && code.At(row, p.Feature) <= 0 {
			p.Quiet = append(p.Quiet, v.context(e, code, p.Feature, row, first, end))
		}
	}
}

// count adds a value to the histogram, whose bins double in width until it fits.
func (p *Profile) count(value float32) {
	p.Count++
	if p.BinWidth == 0 {
		_, exponent := math.Frexp(float64(value))
		p.BinWidth = max(float32(math.Ldexp(1, exponent)/bins), math.SmallestNonzeroFloat32)
	}
	for ; value/p.BinWidth >= bins; p.BinWidth *= 2 {
		var merged [bins]int
		for b, n := range p.Histogram {
			merged[b/2] += n
		}
		p.Histogram = merged
	}
	p.Histogram[int(value/p.BinWidth)]++
}

// context describes a peak at one row of an example whose rows are first up to end.
func (v *Survey) context(e Example, code *Code, feature, peak, first, end int) Context {
	origin := first // the row that position 0 has, or would have
	if e.State == nil {
		origin--
	}
	c := Context{Example: e, Position: peak - origin, Value: code.At(peak, feature)}
	from, to := origin, end
	if !v.whole {
		if e.State != nil {
			return c
		}
		from, to = max(from, peak-tokensBefore), min(to, peak+tokensAfter+1)
	}
	c.From, c.Values = from-origin, make([]float32, to-from)
	for row := max(from, first); row < to; row++ {
		c.Values[row-from] = code.At(row, feature)
	}
	return c
}
