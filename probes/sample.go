package probes

import (
	"fmt"
	"image"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/pick"
	"loupe/nn"
)

// Control is the target of a control task: a random free square in each maze, which
// nothing in the picture marks. Held-out scores for it should be at chance.
const Control = "control"

// MaxMazes is the most that one scan or detection takes.
const MaxMazes = 200_000

// sample is mazes as a scan shows them, with the squares to find in each.
type sample struct {
	levels  []*maze.Level
	groups  []int // set by part
	targets []target
}

// target holds, for each maze, where something is and one place where it is not.
type target struct {
	name            string
	squares, decoys []envs.Square
}

// newSample copies levels, moves their mice unless told to keep them, and finds the targets.
func newSample(levels []*maze.Level, targets []string, keepMouse bool, seed uint64) (*sample, error) {
	if len(levels) == 0 || len(levels) > MaxMazes {
		return nil, fmt.Errorf("there are %d mazes; want %d to %d", len(levels), MinGroups, MaxMazes)
	}
	s, rng := &sample{levels: make([]*maze.Level, len(levels))}, random(seed, mouseStream)
	for i, l := range levels {
		if l == nil {
			return nil, fmt.Errorf("maze %d is missing", i+1)
		}
		s.levels[i] = l.Clone()
		if free := squaresFor(l, l.Mouse()); !keepMouse && len(free) > 0 {
			if err := s.levels[i].Place(maze.Mouse, free[rng.IntN(len(free))]); err != nil {
				return nil, err
			}
		}
	}
	for i, name := range targets {
		if slices.Contains(targets[:i], name) {
			return nil, fmt.Errorf("the target %q is listed twice", name)
		}
		t, err := locate(s.levels, name, seed)
		if err != nil {
			return nil, err
		}
		s.targets = append(s.targets, t)
	}
	return s, nil
}

// squaresFor lists the squares that whatever stands on own could stand on instead:
// those with nothing on them, and own itself.
func squaresFor(l *maze.Level, own envs.Square) []envs.Square {
	taken := []envs.Square{l.Mouse()}
	for object := range maze.Mouse {
		if sq, ok := l.Find(object); ok {
			taken = append(taken, sq)
		}
	}
	if i := slices.Index(taken, own); i >= 0 {
		taken = slices.Delete(taken, i, i+1)
	}
	return slices.DeleteFunc(l.OpenSquares(), func(sq envs.Square) bool { return slices.Contains(taken, sq) })
}

// nowhere is a square outside every world.
var nowhere = envs.Square{X: -2, Y: -2}

func locate(levels []*maze.Level, name string, seed uint64) (target, error) {
	t := target{name: name, squares: make([]envs.Square, len(levels))}
	object, err := maze.ParseObject(name)
	if err != nil && name != Control {
		return t, fmt.Errorf("%w; a target may also be %q", err, Control)
	}
	rng := random(seed, controlStream)
	for i, l := range levels {
		found := false
		if name != Control {
			t.squares[i], found = l.Find(object)
		} else if free := squaresFor(l, nowhere); len(free) > 0 {
			t.squares[i], found = free[rng.IntN(len(free))], true
		}
		if !found {
			return t, fmt.Errorf("maze %d of %d has no %s; make the mazes with it among their objects", i+1, len(levels), name)
		}
	}
	t.decoys = decoys(levels, t.squares, name != Control && name != maze.Mouse.String(), seed)
	return t, nil
}

// decoys draws for each maze a square where the target might equally have been, so
// that a square's position says nothing of which of the two it is. It may draw the
// target's own square. If confined, it keeps to where such targets are found: inside
// their bounds in mazes of that size, and off the start unless some are on it.
func decoys(levels []*maze.Level, squares []envs.Square, confined bool, seed uint64) []envs.Square {
	type family struct{ world, size int }
	box := func(sq envs.Square) image.Rectangle { return image.Rect(sq.X, sq.Y, sq.X+1, sq.Y+1) }
	bounds, onStart := map[family]image.Rectangle{}, false
	for i, l := range levels {
		f := family{l.World(), l.Size()}
		bounds[f] = bounds[f].Union(box(squares[i]))
		onStart = onStart || squares[i] == l.Start()
	}
	out, rng := make([]envs.Square, len(levels)), random(seed, negativeStream)
	for i, l := range levels {
		within := bounds[family{l.World(), l.Size()}]
		free := slices.DeleteFunc(squaresFor(l, squares[i]), func(sq envs.Square) bool {
			return confined && (!box(sq).In(within) || sq == l.Start() && !onStart)
		})
		if out[i] = squares[i]; len(free) > 0 {
			out[i] = free[rng.IntN(len(free))]
		}
	}
	return out
}

// mazeKey is shared by levels that differ only in where things stand.
type mazeKey struct {
	world, background int
	floor             [32]uint32
}

// mazeGroups returns the levels of each distinct maze, with the mazes in random order.
func mazeGroups(levels []*maze.Level, seed uint64) [][]int {
	keys := make([]mazeKey, len(levels))
	nn.Parallel(len(levels), func(i int) {
		keys[i] = mazeKey{world: levels[i].World(), background: levels[i].Background()}
		for _, sq := range levels[i].OpenSquares() {
			keys[i].floor[sq.Y] |= 1 << sq.X
		}
	})
	return shuffledGroups(keys, seed)
}

// part returns one side of a split of s.
func (s *sample) part(of side) *sample {
	p := &sample{levels: pick.At(s.levels, of.rows), groups: of.groups}
	for _, t := range s.targets {
		p.targets = append(p.targets, target{t.name, pick.At(t.squares, of.rows), pick.At(t.decoys, of.rows)})
	}
	return p
}

// coordinates returns the labels of a full-image probe: x, then y, for each maze.
func (t target) coordinates() [][]float64 {
	x, y := make([]float64, len(t.squares)), make([]float64, len(t.squares))
	for i, sq := range t.squares {
		x[i], y[i] = float64(sq.X), float64(sq.Y)
	}
	return [][]float64{x, y}
}

// contrast is the rows of a convolutional probe at one site: for each maze, the
// channel vectors in the target's cell and in the decoy's.
type contrast struct {
	x                    nn.Matrix
	mazes, cells, groups []int // by row
	labels               []float64
}

// newContrast lays out the rows for gather to fill. It leaves out a maze whose target
// and decoy share a cell. Drawing the decoy again instead would make cells that hold
// few open squares likelier to be negatives, which position alone could exploit.
func newContrast(s *sample, t target, site layout) (*contrast, error) {
	c, side := &contrast{}, site.Shape[1]
	for i, l := range s.levels {
		cell := func(sq envs.Square) int {
			row, col := l.Cell(sq, side)
			if min(row, col) < 0 || max(row, col) >= side {
				return -1
			}
			return row*side + col
		}
		if here, other := cell(t.squares[i]), cell(t.decoys[i]); here != other && min(here, other) >= 0 {
			c.mazes, c.cells = append(c.mazes, i, i), append(c.cells, here, other)
			c.groups, c.labels = append(c.groups, s.groups[i], s.groups[i]), append(c.labels, 1, 0)
		}
	}
	if len(c.mazes) == 0 {
		return nil, fmt.Errorf("in these mazes the %s can only be in one cell of a %dx%d map, so a conv probe has no negatives; use more or larger mazes, or a wider region",
			t.name, side, side)
	}
	c.x = new(arena).matrix(len(c.mazes), site.channels())
	return c, nil
}

// gather copies the rows that lie in a batch of maps, which begins at maze first.
func (c *contrast) gather(first int, maps nn.Matrix) {
	row, _ := slices.BinarySearch(c.mazes, first)
	for ; row < len(c.mazes) && c.mazes[row] < first+maps.Rows; row++ {
		copy(c.x.Row(row), maps.Row(c.mazes[row] - first)[c.cells[row]*c.x.Cols:])
	}
}
