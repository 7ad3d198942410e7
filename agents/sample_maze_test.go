package agents

import (
	"math"
	"slices"
	"testing"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/probes"
)

func someMazes(o maze.Options, n int) []*maze.Level {
	if o.Objects == nil {
		o.Objects = []maze.Object{maze.Cheese, maze.Gem}
	}
	return must(maze.Many(o, n, 7))
}

// The best probe that sees only which cell a row is from must score chance.
func TestPositionAloneDoesNotRevealTheTarget(t *testing.T) {
	var samples []probes.Sample
	for _, o := range []maze.Options{{Size: 3}, {MaxSize: 9, RandomMouse: true}, {Size: 13, Region: 5}} {
		samples = append(samples, must(SampleMazes(someMazes(o, 6000), []string{"cheese", "mouse", Control}, false, 1)).Sample)
	}
	world := must(envs.Open(maze.Family, envs.Settings{Sizes: envs.Sizes{3, 9}}))
	for n, s := range append(samples, must(WorldSample(t.Context(), world, []string{"cheese", "gem", Control}, 6000, 1))) {
		for _, target := range s.Targets {
			var votes [64]float64
			right, tried := 0.0, 0.0
			for i := range s.Groups {
				switch here, decoy := target.Cells(i, 8); {
				case here == decoy:
				case 2*i < len(s.Groups):
					votes[here]++
					votes[decoy]--
				default:
					tried += 2
					if votes[here] > 0 {
						right++
					}
					if votes[decoy] <= 0 {
						right++
					}
				}
			}
			if math.Abs(right/tried-0.5) > 0.025 {
				t.Errorf("sample %d: position finds the %s with accuracy %.3f", n, target.Name, right/tried)
			}
		}
	}
}

func TestMiceMoveInCopiesOfTheMazes(t *testing.T) {
	mazes := someMazes(maze.Options{MinSize: 9}, 100)
	atStart := func(levels []*maze.Level) int {
		return len(slices.DeleteFunc(slices.Clone(levels), func(l *maze.Level) bool { return l.Mouse() != l.Start() }))
	}
	moved, kept := must(SampleMazes(mazes, nil, false, 1)), must(SampleMazes(mazes, nil, true, 1))
	if atStart(mazes) != 100 || atStart(kept.levels) != 100 || atStart(moved.levels) > 10 {
		t.Errorf("mice at the start: %d given, %d kept, %d moved", atStart(mazes), atStart(kept.levels), atStart(moved.levels))
	}
}

func TestEditsOfOneMazeShareAGroup(t *testing.T) {
	mazes := someMazes(maze.Options{MinSize: 11}, 30)
	moved := must(SampleMazes(mazes, nil, false, 1)).levels
	groups := must(SampleMazes(append(moved, mazes...), nil, true, 1)).Groups
	if !slices.Equal(groups[:30], groups[30:]) || slices.Max(groups) != 29 {
		t.Fatalf("got the groups %v", groups)
	}
}
