package sae

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/nn"
)

// Set is a model with an autoencoder at each of several sites.
type Set struct {
	Model *nn.Model
	// SAEs are in the order that their sites run.
	SAEs []*SAE
	// FirstToken gives a text's first token nodes. By default it has none and is
	// never ablated, as the autoencoders that Train makes have not learnt it.
	FirstToken bool
}

// Node is one feature of a set, or one site's whole error vector.
type Node struct {
	Site    string
	Feature int
	// Position counts a text's tokens, or a map's positions row by row.
	Position int
}

const (
	// ErrorNode is the Feature of what an autoencoder fails to reconstruct.
	ErrorNode = -1
	// Everywhere is the Position of a node that covers them all.
	Everywhere = -1
)

func (n Node) String() string {
	name := fmt.Sprintf("%s/%d", n.Site, n.Feature)
	if n.Feature == ErrorNode {
		name = n.Site + "/error"
	}
	if n.Position != Everywhere {
		name += fmt.Sprint("@", n.Position)
	}
	return name
}

// Whole is the node at all positions.
func (n Node) Whole() Node { return Node{n.Site, n.Feature, Everywhere} }

// CircuitSites lists a language model's embedding and the attention output, MLP output
// and outgoing residual of each block, or a policy's trunk. The list ends at the site
// through, unless that is empty.
func CircuitSites(m *nn.Model, through string) ([]string, error) {
	patterns := []string{"hook_embed", "*.hook_attn_out", "*.hook_mlp_out", "*.hook_resid_post"}
	if _, err := m.Match(patterns[0]); err != nil {
		patterns = nil
		for _, site := range m.Trunk() {
			patterns = append(patterns, site.Name)
		}
	}
	if through == "" {
		return m.Match(patterns...)
	}
	last, err := readerOf(m, Place{Site: through})
	if err != nil {
		return nil, err
	}
	sites, err := m.Match(append(patterns, through)...)
	sites = sites[:slices.Index(sites, last.Site)+1]
	return slices.CompactFunc(sites, func(a, b string) bool { return canonical(a) == canonical(b) }), err
}

// NewSet checks that each autoencoder has a whole site of the model to itself, and orders them.
func NewSet(m *nn.Model, autoencoders ...*SAE) (*Set, error) {
	if len(autoencoders) == 0 {
		return nil, errors.New("a set needs at least one autoencoder")
	}
	seen := map[string]bool{}
	for _, s := range autoencoders {
		r, err := s.readerFor(m)
		switch {
		case err != nil:
			return nil, err
		case s.OneHead || r.Site != s.Site:
			return nil, fmt.Errorf("each autoencoder of a set reads one whole site, but one reads %s", s.Place)
		case seen[canonical(s.Site)]:
			return nil, fmt.Errorf("two autoencoders read %s", s.Site)
		}
		seen[canonical(s.Site)] = true
	}
	order := map[string]int{}
	for i, site := range m.Sites() {
		order[site.Name] = i
	}
	return &Set{Model: m, SAEs: slices.SortedFunc(slices.Values(autoencoders), func(a, b *SAE) int { return order[a.Site] - order[b.Site] })}, nil
}

// TrainSet is Train, by default at all of CircuitSites.
func TrainSet(ctx context.Context, m *nn.Model, data Data, o Options) (_ *Set, err error) {
	if len(o.Sites) == 0 {
		if o.Sites, err = CircuitSites(m, ""); err != nil {
			return nil, err
		}
	}
	trained, err := Train(ctx, m, data, o)
	if err != nil {
		return nil, err
	}
	return NewSet(m, trained...)
}

// Neurons is the set whose features are the coordinates of the sites that match. Its errors are 0.
func Neurons(m *nn.Model, patterns ...string) (*Set, error) {
	sites, err := m.Match(patterns...)
	if err != nil {
		return nil, err
	}
	var all []*SAE
	byWidth := map[int]*SAE{}
	for _, site := range sites {
		r, err := readerOf(m, Place{Site: site})
		if err == nil && byWidth[r.width] == nil {
			byWidth[r.width], err = neuronBasis(r.width)
		}
		if err != nil {
			return nil, err
		}
		s := *byWidth[r.width]
		s.Site, s.Labels, s.Sources = site, map[int]string{}, map[int]Source{}
		all = append(all, &s)
	}
	return NewSet(m, all...)
}

func neuronBasis(width int) (*SAE, error) {
	s, err := New(ReLU, width, width)
	if err != nil {
		return nil, err
	}
	s.Kind, s.Encoder = Identity, s.Decoder
	for f := range width {
		s.Direction(f)[f] = 1
	}
	return s, nil
}

// Sites lists the set's sites, in the order they run.
func (s *Set) Sites() []string {
	sites := make([]string, len(s.SAEs))
	for i, a := range s.SAEs {
		sites[i] = a.Site
	}
	return sites
}

// At is the autoencoder at a site, or nil.
func (s *Set) At(site string) *SAE {
	if i := s.Index(site); i >= 0 {
		return s.SAEs[i]
	}
	return nil
}

// Index is a site's place in the set, or -1.
func (s *Set) Index(site string) int {
	return slices.IndexFunc(s.SAEs, func(a *SAE) bool { return a.Site == site })
}

// BySite sorts nodes by their site's place in the set, and refuses one that the set lacks.
func (s *Set) BySite(nodes []Node) ([][]Node, error) {
	lists := make([][]Node, len(s.SAEs))
	for _, n := range nodes {
		i := s.Index(n.Site)
		if i < 0 {
			return nil, fmt.Errorf("the set has no autoencoder at %.80q", n.Site)
		}
		if n.Position < Everywhere {
			return nil, fmt.Errorf("%s: positions count from 0", n)
		}
		if err := s.SAEs[i].CheckFeatures(n.Feature); err != nil && n.Feature != ErrorNode {
			return nil, fmt.Errorf("%s: %w", n.Site, err)
		}
		lists[i] = append(lists[i], n)
	}
	return lists, nil
}

// Ablate gives the hooks that zero features at every position, whatever their nodes'
// Position. Each site is encoded as it arrives, after the ablations before it, and
// keeps its error, unless it is among sharing: see Splice.SharedError.
func (s *Set) Ablate(features []Node, sharing ...string) (hooks []nn.Hook, err error) {
	lists, err := s.BySite(features)
	if err != nil {
		return nil, err
	}
	for i, nodes := range lists {
		if len(nodes) == 0 {
			continue
		}
		sp := Ablation()
		sp.SharedError = slices.ContainsFunc(sharing, func(site string) bool { return canonical(site) == canonical(s.SAEs[i].Site) })
		for _, n := range nodes {
			sp.Changes[n.Feature] = (Change{})
			if n.Feature == ErrorNode {
				return nil, fmt.Errorf("%s is not a feature, and only features can be ablated", n)
			}
		}
		if s.SparesFirst() {
			sp.Where = nn.Where{nn.After: {0}}
		}
		hook, err := s.SAEs[i].Hook(sp)
		if err != nil {
			return nil, err
		}
		hooks = append(hooks, hook)
	}
	return hooks, nil
}

// SparesFirst reports whether a text's first token has no nodes.
func (s *Set) SparesFirst() bool {
	return !s.FirstToken && len(s.SAEs) > 0 && s.SAEs[0].ReadsPositions(s.Model)
}

// Survey is SAE.Survey for features of many sites, from one run of the model. It gives
// a survey for each site that has any of them, and ignores error nodes and o.Features.
func (s *Set) Survey(ctx context.Context, examples []Example, features []Node, o SurveyOptions) (surveys []*Survey, err error) {
	lists, err := s.BySite(FeaturesOf(features))
	if err != nil {
		return nil, err
	}
	var readers []reader
	var surveyors []*surveyor
	for i, nodes := range lists {
		o.Features = nil
		for _, n := range nodes {
			o.Features = append(o.Features, n.Feature)
		}
		if o.Features == nil {
			continue
		}
		r, errSite := s.SAEs[i].inputReader(s.Model)
		v, err := s.SAEs[i].newSurveyor(r, o)
		if err := cmp.Or(errSite, err); err != nil {
			return nil, err
		}
		readers, surveyors, surveys = append(readers, r), append(surveyors, v), append(surveys, v.Survey)
	}
	if readers == nil {
		return nil, nil
	}
	return surveys, stream(ctx, s.Model, examples, readers, func(i int, c chunk) error {
		err := surveyors[i].add(c)
		if o.Progress != nil && i == 0 {
			o.Progress(surveys[0].Examples, len(examples))
		}
		return err
	})
}

// Fit gives each autoencoder's fit to some examples, from one run of the model.
func (s *Set) Fit(ctx context.Context, examples []Example) (fits []Fit, err error) {
	readers, tallies := make([]reader, len(s.SAEs)), make([]*tally, len(s.SAEs))
	for i, a := range s.SAEs {
		if readers[i], err = a.readerFor(s.Model); err != nil {
			return nil, err
		}
		tallies[i] = newTally(a)
	}
	err = stream(ctx, s.Model, examples, readers, func(i int, c chunk) error {
		tallies[i].add(c.x, c.starts)
		return nil
	})
	for i := 0; i < len(tallies) && err == nil; i++ {
		fits = append(fits, tallies[i].fit())
	}
	return fits, err
}

// Check refuses a set that does not reconstruct its model's sites, as happens with the
// wrong model. It judges by the median site, as some attention outputs fit badly in good sets.
func (s *Set) Check(ctx context.Context, sample []Example) error {
	fits, err := s.Fit(ctx, sample)
	if err != nil {
		return err
	}
	others := &Set{Model: s.Model}
	changes := make([]string, len(s.SAEs))
	for i, a := range s.SAEs {
		var other *SAE
		other, changes[i] = a.otherwise(s.Model)
		others.SAEs = append(others.SAEs, other)
	}
	better, _ := others.Fit(ctx, sample) // only a fit that succeeds counts against the set
	for i := range better {
		if err := s.SAEs[i].checkConvention(fits[i], better[i], changes[i]); err != nil {
			return err
		}
	}
	slices.SortFunc(fits, func(a, b Fit) int { return cmp.Compare(a.FVU.Value, b.FVU.Value) })
	if fvu := fits[len(fits)/2].FVU.Value; !(fvu <= MaxFVU) {
		return fmt.Errorf("these autoencoders do not fit this model: on a sample their median FVU is %.2f, above %g", fvu, MaxFVU)
	}
	return nil
}

// FeaturesOf leaves out the error nodes.
func FeaturesOf(nodes []Node) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Feature == ErrorNode })
}
