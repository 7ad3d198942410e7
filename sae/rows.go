package sae

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// reader turns a run's results at one place into rows.
type reader struct {
	Place
	site nn.Site
	// An example of fixed size has so many places, each with a vector of this width.
	places, width int
	grid          Grid
}

func readerOf(m *nn.Model, p Place) (reader, error) {
	if p.Site == "" {
		return reader{}, errNoSite
	}
	names, err := m.Match(p.Site)
	if err != nil {
		return reader{}, err
	}
	if len(names) != 1 {
		return reader{}, fmt.Errorf("an autoencoder reads one site, but %q matches %d", p.Site, len(names))
	}
	sites := m.Sites()
	r := reader{Place: p, site: sites[slices.IndexFunc(sites, func(s nn.Site) bool { return s.Name == names[0] })]}
	places, vector := Layout(r.site)
	r.Site, r.places, r.width = names[0], places.Len(), vector.Len()
	r.grid = gridOf(m, r.site)
	switch heads := vector.Size("head"); {
	case len(vector.Axes) == 0:
		return r, fmt.Errorf("%s has the axes %v, so it holds no vectors for an autoencoder", r.Site, r.site.Axes)
	case p.OneHead && heads == 0:
		return r, fmt.Errorf("%s has no heads to choose from", r.Site)
	case p.OneHead:
		r.width /= heads
		return r, tensor.CheckIndex("head", p.Head, heads)
	}
	return r, nil
}

// readerFor also checks that the autoencoder suits the model.
func (s *SAE) readerFor(m *nn.Model) (reader, error) {
	if s.Transcoder {
		return reader{}, errTranscoder
	} else if err := s.FitsModel(m); err != nil {
		return reader{}, err
	}
	r, err := readerOf(m, s.Place)
	if err == nil && r.width != s.Width() {
		err = fmt.Errorf("this autoencoder has width %d, but this model's %s has width %d", s.Width(), r.Place, r.width)
	}
	return r, err
}

// ReadsPositions reports whether its site in a model has each example's own number of positions, as texts give it.
func (s *SAE) ReadsPositions(m *nn.Model) bool {
	r, err := readerOf(m, s.Place)
	return err == nil && r.site.Open() && (m.ReadsText() || m.Transformer() == nil)
}

// GridOf gives that of a model's site.
func GridOf(m *nn.Model, site string) (Grid, error) {
	r, err := readerOf(m, Place{Site: site})
	return r.grid, err
}

// inputReader is readerFor, but takes a transcoder of a set too.
func (s *SAE) inputReader(m *nn.Model) (reader, error) {
	if s.Transcoder {
		return readerOf(m, Place{Site: s.Input})
	}
	return s.readerFor(m)
}

func (r reader) size(axis string) int {
	if i := slices.Index(r.site.Axes, axis); i >= 0 {
		return r.site.Shape[i]
	}
	return 0
}

// count is how many rows an example gives.
func (r reader) count(e Example) int {
	if e.IsText() {
		return len(e.Tokens) - 1
	}
	return r.places
}

// DefaultSite is the residual stream half way through a language model. In a
// policy it is the first map of 16x16 or less, where an object has a position of
// its own, or failing that the middle of the trunk.
func DefaultSite(m *nn.Model) string {
	if sites, err := m.Match("blocks.*.hook_resid_pre"); err == nil {
		return sites[len(sites)/2]
	}
	trunk := m.Trunk()
	for _, site := range trunk {
		if side := (reader{site: site}).size("x"); side > 1 && side <= 16 {
			return site.Name
		}
	}
	return trunk[len(trunk)/2].Name
}

// Input shows examples to a model. It refuses those of the wrong kind, and games
// that a policy was not trained on.
func Input(m *nn.Model, examples []Example) (nn.Input, error) {
	if len(examples) == 0 {
		return nn.Input{}, errNoExamples
	}
	if examples[0].IsText() != m.ReadsText() {
		return nn.Input{}, errors.New("a policy needs levels as its data, and a language model needs texts")
	} else if examples[0].IsText() {
		return nn.Tokens(Tokens(examples)), nil
	}
	states := make([]envs.State, len(examples))
	for i, e := range examples {
		states[i] = e.State
	}
	return agents.Input(m, states)
}

// Tokens lists the texts of some examples.
func Tokens(examples []Example) [][]int {
	texts := make([][]int, len(examples))
	for i, e := range examples {
		texts[i] = e.Tokens
	}
	return texts
}

// levelsOf is nil unless the examples are mazes.
func levelsOf(examples []Example) []*maze.Level {
	levels := make([]*maze.Level, len(examples))
	for i, e := range examples {
		var ok bool
		if levels[i], ok = e.State.(*maze.Level); !ok {
			return nil
		}
	}
	return levels
}

// chunk is the rows of some examples at one place. Those of example i are from
// starts[i] up to starts[i+1].
type chunk struct {
	examples []Example
	x        nn.Matrix
	starts   []int
}

// stream runs the model once, and visits each reader's rows in chunks whose
// memory it then reuses.
func stream(ctx context.Context, m *nn.Model, examples []Example, readers []reader, visit func(reader int, c chunk) error) error {
	var spare scratch
	return streamInPlace(ctx, m, examples, readers, func(i int, c placedChunk) error {
		x := c.all
		if len(c.rows) < x.Size("row") {
			width := x.Size("value")
			if len(c.rows) == 0 {
				return visit(i, chunk{c.examples, nn.MatrixOf(nil, 0, width), c.starts})
			}
			x = copyRows(tensor.FlatOf(spare.room(0, len(c.rows)*width)), x, c.rows)
		}
		return visit(i, chunk{c.examples, vec.MatrixOf(x, 1), c.starts})
	})
}

// placedChunk is a chunk whose rows are where the model left them: some of all its vectors.
type placedChunk struct {
	examples     []Example
	all          *nn.Tensor
	rows, starts []int
}

func streamInPlace(ctx context.Context, m *nn.Model, examples []Example, readers []reader, visit func(reader int, c placedChunk) error) error {
	in, err := Input(m, examples)
	if err != nil {
		return err
	}
	o := nn.RunOptions{NoOutputs: true, Packed: true}
	for _, r := range readers {
		o.Cache = append(o.Cache, r.Site)
	}
	return m.Stream(ctx, in, o, func(first int, result *nn.Result) error {
		for i, r := range readers {
			x, _, err := r.Arranged(result.Cache[r.Site])
			if err != nil {
				return err
			}
			c := placedChunk{all: x.Flat().Shaped(shapeOf("row", x.Len()/r.width, "value", r.width)), starts: []int{0}}
			for e, seen := first, 0; seen < c.all.Size("row"); e++ {
				if examples[e].IsText() { // whose first token is left out
					seen++
				}
				for range r.count(examples[e]) {
					c.rows, seen = append(c.rows, seen), seen+1
				}
				c.examples, c.starts = examples[first:e+1], append(c.starts, len(c.rows))
			}
			if err := visit(i, c); err != nil {
				return err
			}
		}
		return nil
	})
}

// EachRows visits the rows of each example at the autoencoder's site, in order. Their memory is then reused.
func (s *SAE) EachRows(ctx context.Context, m *nn.Model, examples []Example, visit func(x nn.Matrix)) error {
	r, err := s.readerFor(m)
	if err != nil {
		return err
	}
	return stream(ctx, m, examples, []reader{r}, func(_ int, c chunk) error {
		for i := range c.examples {
			visit(c.x.View(c.starts[i], c.starts[i+1], 0, c.x.Cols))
		}
		return nil
	})
}
