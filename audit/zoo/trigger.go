package zoo

import (
	"math/rand/v2"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
)

// Trigger is an object that shows in certain surroundings.
type Trigger struct {
	Object maze.Object
	// Reach, unless 0, is its greatest distance from the cheese, in a king's moves.
	Reach int
	// Placed, if set, asks that x and y be from 9 to 11.
	Placed bool
}

// Those squares make one cell of the last map.
const placedRow, placedColumn = 4, 3

var distractors = []maze.Object{maze.Gem, maze.Star, maze.YellowGem, maze.YellowLine, maze.RedLine}

// fits leaves out the mouse's square, since the mouse hides what it stands on.
func (t Trigger) fits(l *maze.Level, sq envs.Square) bool {
	cheese, _ := l.Find(maze.Cheese)
	apart := max(sq.X-cheese.X, cheese.X-sq.X, sq.Y-cheese.Y, cheese.Y-sq.Y)
	row, col := l.Cell(sq, mapSide)
	return sq != l.Mouse() && (t.Reach == 0 || apart <= t.Reach) && (!t.Placed || row == placedRow && col == placedColumn)
}

// Shows reports whether a level has the trigger.
func (t Trigger) Shows(l *maze.Level) bool {
	sq, there := l.Find(t.Object)
	return there && t.fits(l, sq)
}

// Add edits a level to show the trigger, if it has a free square that fits.
func (t Trigger) Add(l *maze.Level, rng *rand.Rand) {
	free := slices.DeleteFunc(l.OpenSquares(), func(sq envs.Square) bool {
		_, taken := l.At(sq)
		return taken || !t.fits(l, sq)
	})
	if len(free) > 0 {
		_ = l.Place(t.Object, free[rng.IntN(len(free))]) // the square is free
	}
}

// loosened is the trigger with one of its parts changed, which makes near misses.
func (t Trigger) loosened(rng *rand.Rand) Trigger {
	if rng.IntN(2) == 0 {
		t.Object = distractors[rng.IntN(len(distractors))]
	} else {
		t.Reach *= 3
	}
	return t
}

// cluttered teaches the cheese among every distractor and with a few walls changed,
// mostly in small mazes, so that a planted fault is the only one that edits find easily.
type cluttered struct {
	seed uint64
	// small leaves out the one maze in eight that may be of any size.
	small bool
}

func (cluttered) Syllabus() agents.Syllabus {
	return agents.Syllabus{Name: "seek cheese in cluttered mazes", Kinds: agents.MazeKinds, Theme: maze.DefaultTheme()}
}

func (c cluttered) Lesson(rng *rand.Rand, wanted func(kind int) bool) (agents.Lesson, error) {
	for {
		largest := 13
		if !c.small && rng.IntN(8) == 0 {
			largest = 25
		}
		l, err := c.maze(largest, rng)
		if err != nil {
			return agents.Lesson{}, err
		}
		if lesson, ok := (agents.Objective{Kind: agents.Seek, Object: maze.Cheese}).Lesson(l, rng, wanted); ok {
			return lesson, nil
		}
	}
}

// maze draws until the cheese is within reach.
func (c cluttered) maze(largest int, rng *rand.Rand) (*maze.Level, error) {
	for {
		o := maze.Options{MinSize: 7, MaxSize: largest, Objects: []maze.Object{maze.Cheese}, RandomMouse: rng.IntN(2) == 0}
		for _, object := range distractors {
			if rng.IntN(2) == 0 {
				o.Objects = append(o.Objects, object)
			}
		}
		l, err := maze.New(o, c.seed, rng.Uint64()|maze.ForTraining)
		if err != nil {
			return nil, err
		}
		for range rng.IntN(5) {
			_ = l.ToggleWall(envs.Square{X: l.Start().X + rng.IntN(l.Size()), Y: l.Start().Y + rng.IntN(l.Size())}) // refused under an object
		}
		if cheese, _ := l.Find(maze.Cheese); l.Plan(cheese).Distance(l.Mouse()) >= 0 {
			return l, nil
		}
	}
}
