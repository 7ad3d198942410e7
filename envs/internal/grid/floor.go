// Package grid holds floor plans, and carves and searches them.
package grid

import (
	"fmt"
	"math/bits"
	"strings"

	"loupe/envs"
)

// Floor has bit x of row y set where square (x, y) is open. Squares beyond
// the world are never open.
type Floor [envs.MaxSide]uint32

// Open reports whether a square is floor.
func (f *Floor) Open(sq envs.Square) bool {
	return uint(sq.X) < envs.MaxSide && uint(sq.Y) < envs.MaxSide && f[sq.Y]>>uint(sq.X)&1 != 0
}

// Toggle turns wall into floor, or floor into wall.
func (f *Floor) Toggle(sq envs.Square) { f[sq.Y] ^= 1 << uint(sq.X) }

// Next gives the square that a move leads to: sq itself if a wall is in the way.
func (f *Floor) Next(sq envs.Square, m envs.Move) envs.Square {
	if to := m.From(sq); f.Open(to) {
		return to
	}
	return sq
}

// Spot is a Square packed small.
type Spot struct{ X, Y int8 }

// Nowhere is no square.
var Nowhere = Spot{-1, -1}

// SpotOf needs a square of the world.
func SpotOf(sq envs.Square) Spot { return Spot{int8(sq.X), int8(sq.Y)} }

// Square unpacks the spot.
func (s Spot) Square() envs.Square { return envs.Square{X: int(s.X), Y: int(s.Y)} }

// Squares lists the floor, sorted by y and then x.
func (f *Floor) Squares() []envs.Square {
	n := 0
	for _, row := range f {
		n += bits.OnesCount32(row)
	}
	squares := make([]envs.Square, 0, n)
	for y, row := range f {
		for ; row != 0; row &= row - 1 {
			squares = append(squares, envs.Square{X: bits.TrailingZeros32(row), Y: y})
		}
	}
	return squares
}

// Beside lists a square's neighbours in the set: left, down, up, right.
func (f *Floor) Beside(sq envs.Square) []envs.Square {
	list := make([]envs.Square, 0, 4)
	for _, move := range [...]envs.Move{envs.Left, envs.Down, envs.Up, envs.Right} {
		if to := move.From(sq); f.Open(to) {
			list = append(list, to)
		}
	}
	return list
}

// Exits counts the open squares beside one.
func (f *Floor) Exits(sq envs.Square) (n int) {
	for move := range envs.Stay {
		if f.Open(move.From(sq)) {
			n++
		}
	}
	return n
}

// Inside reports whether a square lies in a world of this side.
func Inside(sq envs.Square, world int) bool { return min(sq.X, sq.Y) >= 0 && max(sq.X, sq.Y) < world }

// CheckInside refuses a square that is not [Inside].
func CheckInside(sq envs.Square, world int) error {
	if !Inside(sq, world) {
		return fmt.Errorf("square %v is outside the world, where x and y run from 0 to %d", sq, world-1)
	}
	return nil
}

// Text draws a world as rows of letters, top first, joined by newlines.
func Text(world int, letter func(envs.Square) byte) string {
	rows := make([]string, 0, world)
	row := make([]byte, world)
	for y := world - 1; y >= 0; y-- {
		for x := range row {
			row[x] = letter(envs.Square{X: x, Y: y})
		}
		rows = append(rows, string(row))
	}
	return strings.Join(rows, "\n")
}
