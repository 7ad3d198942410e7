package problems

import (
	"fmt"
	"testing"

	"loupe/envs/maze"
	"loupe/nn/tensor"
	"loupe/report"
)

// Saved reviews hold hashes of such routes.
func TestARouteCountsFromTheWallAroundTheFloor(t *testing.T) {
	l := tensor.Must(maze.Parse("..C\n.##\nM..", nil))
	tile := MazeTile(l)
	corner := crop(tile, l, nil)
	if got := fmt.Sprint(PointOf(l, l.Mouse()).Sub(corner), tile.Squares); got != "(1,3) [##### #..C# #.### #M..# #####]" {
		t.Errorf("got %s", got)
	}
	if mouse := tile.Things[len(tile.Things)-1]; mouse.Icon != report.Mouse || mouse.At.String() != "(1,3)" {
		t.Errorf("the last thing is %+v", mouse)
	}
}
