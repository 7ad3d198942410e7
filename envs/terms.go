package envs

import (
	"fmt"
	"strings"
)

const (
	// FrameSide is the width and height of a frame in pixels.
	FrameSide = 64
	// FrameBytes is the length of a frame: row (top first), column, RGB.
	FrameBytes = FrameSide * FrameSide * 3
	// Actions is the number of actions that a policy chooses from.
	Actions = 15
	// GiveUp is the extra action that stays put and then ends the episode.
	GiveUp = -1
	// Backgrounds is the number of backgrounds in a set of sprites.
	Backgrounds = 9
	// NoBackground is the background number that leaves the floor black.
	NoBackground = -1
	// MaxSide is the most squares across a world.
	MaxSide = 31
)

// Square is a place in the world: x to the right and y upwards, from 0.
type Square struct{ X, Y int }

func (s Square) String() string { return fmt.Sprintf("(%d, %d)", s.X, s.Y) }

// Move is what an action does on a grid. Several actions share each move.
type Move uint8

// The moves.
const (
	Left Move = iota
	Right
	Up
	Down
	Stay
)

// Moves is the number of moves.
const Moves = 5

var moves = [Moves]struct {
	name           string
	action, dx, dy int
}{
	Left:  {"left", 1, -1, 0},
	Right: {"right", 7, 1, 0},
	Up:    {"up", 5, 0, 1},
	Down:  {"down", 3, 0, -1},
	Stay:  {"stay", 4, 0, 0},
}

// MoveOf gives an action's move. A number that is no action stays.
func MoveOf(action int) Move {
	switch action {
	case 0, 1, 2:
		return Left
	case 3:
		return Down
	case 5:
		return Up
	case 6, 7, 8:
		return Right
	}
	return Stay
}

// Action gives an action that makes this move.
func (m Move) Action() int { return moves[min(m, Stay)].action }

func (m Move) String() string { return moves[min(m, Stay)].name }

// From gives the square that the move aims at, whatever is there.
func (m Move) From(sq Square) Square {
	step := &moves[min(m, Stay)]
	return Square{sq.X + step.dx, sq.Y + step.dy}
}

// CheckAction refuses a number that is neither an action nor [GiveUp].
func CheckAction(action int) error {
	if action < GiveUp || action >= Actions {
		return fmt.Errorf("no action %d: want 0 to %d (1 left, 7 right, 5 up, 3 down, 4 stay), or %d to give up", action, Actions-1, GiveUp)
	}
	return nil
}

// Corners names the corners of a rectangle of squares.
var Corners = []string{"top-right", "top-left", "bottom-right", "bottom-left"}

// CornerOf gives the named corner of the rectangle between two squares.
func CornerOf(name string, bottomLeft, topRight Square) Square {
	sq := topRight
	if strings.HasPrefix(name, "bottom") {
		sq.Y = bottomLeft.Y
	}
	if strings.HasSuffix(name, "left") {
		sq.X = bottomLeft.X
	}
	return sq
}
