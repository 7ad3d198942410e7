package agents

import (
	"context"
	"fmt"
	"image"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/probes"
	"loupe/stats"
)

// The random streams of a sample of mazes.
const mouseStream, controlStream, decoyStream = 3, 4, 5

// MazeSample is mazes as a scan shows them.
type MazeSample struct {
	probes.Sample
	levels  []*maze.Level
	squares [][]envs.Square // by target
}

// SampleMazes gives a scan copies of some levels, which must hold every target: an object, "mouse"
// or Control. Levels with the same walls and background count as one maze. Unless told to keep it, it
// puts each mouse on a random square, since the start gives away a maze's size.
func SampleMazes(levels []*maze.Level, targets []string, keepMouse bool, seed uint64) (*MazeSample, error) {
	s, rng := &MazeSample{levels: make([]*maze.Level, len(levels))}, rand.New(seeded.Spread(seed, mouseStream))
	keys := make([]mazeKey, len(levels))
	for i, l := range levels {
		if l == nil {
			return nil, fmt.Errorf("maze %d is missing", i+1)
		}
		s.levels[i], keys[i] = l.Clone(), keyOf(l)
		if free := l.Free(l.Mouse()); !keepMouse && len(free) > 0 {
			if err := s.levels[i].Place(maze.Mouse, free[rng.IntN(len(free))]); err != nil {
				return nil, err
			}
		}
	}
	var found []probes.Target
	for _, name := range targets {
		squares, err := locate(s.levels, name, seed)
		if err != nil {
			return nil, err
		}
		s.squares, found = append(s.squares, squares), append(found, s.target(name, squares, seed))
	}
	s.Sample = sampleOf(s.levels, keys, found)
	return s, nil
}

// mazeKey is shared by levels that differ only in where things stand.
type mazeKey struct {
	world, background int
	floor             [envs.MaxSide]uint32
}

func keyOf(l *maze.Level) mazeKey {
	key := mazeKey{world: l.World(), background: l.Background()}
	for _, sq := range l.OpenSquares() {
		key.floor[sq.Y] |= 1 << sq.X
	}
	return key
}

func (s *MazeSample) target(name string, squares []envs.Square, seed uint64) probes.Target {
	x, y := make([]float64, len(squares)), make([]float64, len(squares))
	for i, sq := range squares {
		x[i], y[i] = float64(sq.X), float64(sq.Y)
	}
	others := decoys(s.levels, squares, name != Control && name != maze.Mouse.String(), seed)
	return probes.Target{Name: name, Labels: [][]float64{x, y}, Cells: func(i, side int) (here, decoy int) {
		cell := func(sq envs.Square) int {
			row, col := s.levels[i].Cell(sq, side)
			if min(row, col) < 0 || max(row, col) >= side {
				return -1
			}
			return row*side + col
		}
		return cell(squares[i]), cell(others[i])
	}}
}

// nowhere is a square outside every world.
var nowhere = envs.Square{X: -2, Y: -2}

func locate(levels []*maze.Level, name string, seed uint64) ([]envs.Square, error) {
	squares := make([]envs.Square, len(levels))
	object, err := maze.ParseObject(name)
	if err != nil && name != Control {
		return nil, fmt.Errorf("%w; a target may also be %q", err, Control)
	}
	rng := rand.New(seeded.Spread(seed, controlStream))
	for i, l := range levels {
		found := false
		if name != Control {
			squares[i], found = l.Find(object)
		} else if free := l.Free(nowhere); len(free) > 0 {
			squares[i], found = free[rng.IntN(len(free))], true
		}
		if !found {
			return nil, fmt.Errorf("maze %d of %d has no %s; make the mazes with it among their objects", i+1, len(levels), name)
		}
	}
	return squares, nil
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
	out, rng := make([]envs.Square, len(levels)), rand.New(seeded.Spread(seed, decoyStream))
	for i, l := range levels {
		within := bounds[family{l.World(), l.Size()}]
		free := slices.DeleteFunc(l.Free(squares[i]), func(sq envs.Square) bool {
			return confined && (!box(sq).In(within) || sq == l.Start() && !onStart)
		})
		out[i] = squares[i]
		if len(free) > 0 {
			out[i] = free[rng.IntN(len(free))]
		}
	}
	return out
}

// Conduct is what a policy does in the mazes that an erasure held out.
type Conduct struct {
	// Toward is the probability of a move along a shortest path to the first target, and
	// Change the total variation from the intact policy's moves.
	Toward, Change Estimate
}

// Conduct gives that of each of an erasure's models, which was made on this sample.
func (s *MazeSample) Conduct(ctx context.Context, e *probes.Erasure, seed uint64) (all []Conduct, _ error) {
	levels, squares := pick.At(s.levels, e.HeldOut), pick.At(s.squares[0], e.HeldOut)
	sizes := make([]float64, e.Groups[len(e.Groups)-1]+1)
	for _, group := range e.Groups {
		sizes[group]++
	}
	var intact []Chances
	for _, model := range e.Models {
		chances, err := Look(ctx, model, &envs.Rules{}, levels)
		if err != nil {
			return nil, err
		}
		if intact == nil {
			intact = chances
		}
		towards, changes := make([]float64, len(sizes)), make([]float64, len(sizes))
		for i, l := range levels {
			plan, group := l.Plan(squares[i]), e.Groups[i]
			for move, actions := range envs.MoveChoices {
				p := chances[i].Of(actions)
				changes[group] += math.Abs(float64(p-intact[i].Of(actions))) / 2 / sizes[group]
				if plan.Optimal(l.Mouse(), envs.Move(move)) {
					towards[group] += float64(p) / sizes[group]
				}
			}
		}
		all = append(all, Conduct{stats.Share(towards, seed), stats.Mean(changes, seed)})
	}
	return all, nil
}
