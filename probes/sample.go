package probes

import (
	"errors"
	"fmt"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
)

// MaxExamples is the most that one scan takes.
const MaxExamples = 200_000

// Sample is what a scan shows to its models, with what to find in each example.
type Sample struct {
	// Input gives some of the examples as a model's input, or says why that model cannot take them.
	Input func(m *nn.Model, rows []int) (nn.Input, error)
	// Groups has a number for each example. Those with one number stay on one side of the split.
	Groups  []int
	Targets []Target
}

// Target is something to read from activations.
type Target struct {
	Name string
	// Labels holds, for each output of a full probe, one value an example.
	Labels [][]float64
	// Cells, for a target that has a place, gives its cell in a side x side map, counted row by row, and
	// that of a decoy: a place that it might equally have had. One out of view is -1. Conv probes need it.
	Cells func(example, side int) (here, decoy int)
}

// cellsIn is Cells for a map that need not be square.
func (t Target) cellsIn(example, height, width int) (here, decoy int) {
	here, decoy = t.Cells(example, height)
	if height == width || min(here, decoy) < 0 {
		return here, decoy
	}
	hereAcross, decoyAcross := t.Cells(example, width)
	return here/height*width + hereAcross%width, decoy/height*width + decoyAcross%width
}

func (s Sample) check() error {
	if len(s.Groups) == 0 || len(s.Groups) > MaxExamples {
		return fmt.Errorf("there are %d examples; want %d to %d", len(s.Groups), MinGroups, MaxExamples)
	}
	if len(s.Targets) == 0 {
		return errors.New("no targets were given")
	}
	for i, t := range s.Targets {
		if slices.ContainsFunc(s.Targets[:i], func(other Target) bool { return other.Name == t.Name }) {
			return fmt.Errorf("the target %q is listed twice", t.Name)
		}
		for _, labels := range t.Labels {
			if len(labels) != len(s.Groups) {
				return fmt.Errorf("the target %q has %d labels for %d examples", t.Name, len(labels), len(s.Groups))
			}
		}
	}
	return nil
}

// part is one side of a split of a sample. Its targets' labels are those of its own rows.
type part struct {
	side
	input   func(m *nn.Model, rows []int) (nn.Input, error)
	targets []Target
}

func (s Sample) part(of side) *part {
	p := &part{side: of, input: s.Input}
	for _, t := range s.Targets {
		t.Labels = pickRows(t.Labels, of.rows)
		p.targets = append(p.targets, t)
	}
	return p
}

// outputs counts those of all the targets' full probes.
func (p *part) outputs() (n int) {
	for _, t := range p.targets {
		n += len(t.Labels)
	}
	return n
}

// contrast is the rows of a convolutional probe at one site: for each example, the
// channel vectors in the target's cell and in the decoy's.
type contrast struct {
	x                       nn.Matrix
	examples, cells, groups []int // by row
	labels                  []float64
}

// newContrast lays out the rows for gather to fill. It leaves out an example whose target
// and decoy share a cell. Drawing the decoy again instead would make cells that hold
// few possible places likelier to be negatives, which position alone could exploit.
func newContrast(p *part, t Target, site layout) (*contrast, error) {
	if t.Cells == nil {
		return nil, fmt.Errorf("the target %s has no place, which a conv probe needs", t.Name)
	}
	c, height, width := &contrast{}, site.Shape[1], site.Shape[2]
	for i, example := range p.rows {
		if here, decoy := t.cellsIn(example, height, width); here != decoy && min(here, decoy) >= 0 {
			c.examples, c.cells = append(c.examples, i, i), append(c.cells, here, decoy)
			c.groups, c.labels = append(c.groups, p.groups[i], p.groups[i]), append(c.labels, 1, 0)
		}
	}
	if len(c.examples) == 0 {
		return nil, fmt.Errorf("%w: the %s can only be in one cell of a %dx%d map, so a conv probe has no negatives; use more or larger levels, or a wider region",
			ErrTooFew, t.Name, height, width)
	}
	c.x = new(arena).matrix(len(c.examples), site.channels())
	return c, nil
}

// gather copies the rows that lie in a batch of maps, which begins at example first.
func (c *contrast) gather(first int, maps *nn.Tensor) {
	from, _ := slices.BinarySearch(c.examples, first)
	to, _ := slices.BinarySearch(c.examples, first+maps.Size("row"))
	if from == to {
		return
	}
	take, cells := tensor.Take{Axis: "row"}, maps.Size("column")/c.x.Cols
	for row := from; row < to; row++ {
		take.Indices = append(take.Indices, (c.examples[row]-first)*cells+c.cells[row])
	}
	vectors := maps.Flat().Shaped(tableShape(maps.Size("row")*cells, c.x.Cols))
	rowRange(c.x, from, to).CopyFrom(onHost(tensor.Do(take, vectors)))
}
