package shift

import (
	"fmt"
	"sync"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/sae"
)

// MaxMazes is the most mazes in a cell.
const MaxMazes = 100_000

const (
	// In a larger maze one object is too little of the mean activation for even the oracle to read.
	mazeSize = 7
	// shades is how many of the floors are blue. As many after them are green.
	shades = 4
)

var mazeTheme = sync.OnceValue(func() *maze.Theme {
	return maze.FloorTheme([envs.Backgrounds][3]uint8{
		{16, 24, 88}, {24, 24, 80}, {16, 32, 96}, {24, 32, 84},
		{16, 72, 24}, {24, 64, 24}, {16, 80, 32}, {24, 68, 32},
	})
})

// MazeCells makes n small mazes for each cell. The intended label is whether the maze holds
// a cheese and not a gem, and the spurious one whether its floor is green and not blue.
// Parts that differ have different mazes.
func MazeCells(n int, seed uint64, part int) (cells Cells, err error) {
	if n < 1 || n > MaxMazes {
		return cells, fmt.Errorf("cannot make %d mazes for each cell: want 1 to %d", n, MaxMazes)
	}
	objects := [2]maze.Object{maze.Gem, maze.Cheese}
	for c, at := range everyCell {
		o := maze.Options{Size: mazeSize, RandomMouse: true, Theme: mazeTheme(), Objects: []maze.Object{objects[at[0]]}}
		for i := range n {
			level, err := maze.New(o, seed, uint64((part*MaxMazes+i)*len(everyCell)+c))
			if err != nil {
				return cells, err
			}
			if err := level.SetBackground(at[1]*shades + i%shades); err != nil {
				return cells, err
			}
			cells[at[0]][at[1]] = append(cells[at[0]][at[1]], sae.Example{State: level})
		}
	}
	return cells, nil
}

// Mazes is the task of MazeCells, with n mazes in each cell of each split.
func Mazes(n int, seed uint64) (t *Task, err error) {
	t = &Task{Intended: Label{"object", [2]string{"gem", "cheese"}}, Spurious: Label{"floor", [2]string{"blue", "green"}}}
	if t.Train, err = MazeCells(n, seed, 0); err == nil {
		t.Test, err = MazeCells(n, seed, 1)
	}
	return t, err
}
