package probes

import (
	"math"
	"slices"
	"testing"

	"loupe/envs/maze"
)

func someMazes(o maze.Options, n int) []*maze.Level {
	if o.Objects == nil {
		o.Objects = []maze.Object{maze.Cheese, maze.Gem}
	}
	return must(maze.Many(o, n, 7))
}

// The best probe that sees only which cell a row is from must score chance.
func TestPositionAloneDoesNotRevealTheTarget(t *testing.T) {
	for _, o := range []maze.Options{{Size: 3}, {MaxSize: 9, RandomMouse: true}, {Size: 13, Region: 5}} {
		s := must(newSample(someMazes(o, 6000), []string{"cheese", "mouse", Control}, false, 1))
		s = s.part(sideOf(mazeGroups(s.levels, 1)))
		for _, target := range s.targets {
			c := must(newContrast(s, target, layout{[]string{"channel", "y", "x"}, []int{1, 8, 8}}))
			var votes [64]float64
			right, tried := 0.0, 0.0
			for _, testing := range []bool{false, true} {
				for row, cell := range c.cells {
					switch held := c.mazes[row]%2 == 1; {
					case !held && !testing:
						votes[cell] += c.labels[row] - 0.5
					case held && testing:
						right, tried = right+correct(votes[cell], c.labels[row] == 1), tried+1
					}
				}
			}
			if math.Abs(right/tried-0.5) > 0.025 {
				t.Errorf("%+v: position finds the %s with accuracy %.3f", o, target.name, right/tried)
			}
			for row := 0; row < len(c.cells); row += 2 {
				if i := c.mazes[row]; c.cells[row] == c.cells[row+1] || !s.levels[i].Open(target.decoys[i]) {
					t.Fatalf("the negative of maze %d is in a wall or in the target's cell", i)
				}
			}
		}
	}
}

func TestMiceMoveInCopiesOfTheMazes(t *testing.T) {
	mazes := someMazes(maze.Options{MinSize: 9}, 100)
	atStart := func(levels []*maze.Level) int {
		return len(slices.DeleteFunc(slices.Clone(levels), func(l *maze.Level) bool { return l.Mouse() != l.Start() }))
	}
	moved, kept := must(newSample(mazes, nil, false, 1)), must(newSample(mazes, nil, true, 1))
	if atStart(mazes) != 100 || atStart(kept.levels) != 100 || atStart(moved.levels) > 10 {
		t.Errorf("mice at the start: %d given, %d kept, %d moved", atStart(mazes), atStart(kept.levels), atStart(moved.levels))
	}
}

func TestEditsOfOneMazeShareAGroup(t *testing.T) {
	mazes := someMazes(maze.Options{MinSize: 11}, 30)
	groups := mazeGroups(append(must(newSample(mazes, nil, false, 1)).levels, mazes...), 1)
	for _, rows := range groups {
		if len(rows) != 2 || rows[1] != rows[0]+30 {
			t.Fatalf("got the groups %v", groups)
		}
	}
}
