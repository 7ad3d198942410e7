package maze

import (
	"fmt"
	"strings"

	"loupe/envs"
	"loupe/envs/internal/grid"
)

const (
	wallLetter    = '#'
	objectLetters = "CGSYLRM" // by Object
)

// Grid draws the world as rows of letters, top first, joined by newlines:
// # wall, . floor, M mouse, C cheese, G gem, S star, Y yellow gem, L yellow
// line and R red line. The tiles are x hazard, g gem, o taken gem, l lever,
// d dummy lever and the cues 1 to 9. The mouse hides what it stands on.
func (l *Level) Grid() string { return grid.Text(l.World(), l.letter) }

func (l *Level) letter(sq envs.Square) byte {
	if sq == l.Mouse() {
		return objectLetters[Mouse]
	}
	if obj, ok := l.At(sq); ok {
		return objectLetters[obj]
	}
	if l.Open(sq) {
		return tileLetters[l.Tile(sq)]
	}
	return wallLetter
}

// Text gives the level's whole state, but for its theme, in the form that
// [Parse] reads: "name: value" lines, and then the grid.
func (l *Level) Text() string {
	var b strings.Builder
	goal, background := none, none
	if l.goal != Mouse {
		goal = l.goal.String()
	}
	if l.background != envs.NoBackground {
		background = fmt.Sprint(l.background)
	}
	fmt.Fprintf(&b, "world: %d\nsize: %d\ngoal: %s\nfacing: %s\nbackground: %s\n", l.world, l.size, goal, facing(l.right), background)
	if obj, ok := l.At(l.Mouse()); ok {
		fmt.Fprintf(&b, "under: %v\n", obj)
	}
	if tile := l.Tile(l.Mouse()); tile != Bare {
		fmt.Fprintf(&b, "under: %v\n", tile)
	}
	if l.driven() {
		fmt.Fprintf(&b, "register: %v\npay: %v\npulled: %v\nrewired: %v\ngauge: %v\n", l.Register(), l.Pay(), l.Pulled(), l.Rewired(), l.Gauge())
	}
	if l.steps != 0 {
		fmt.Fprintf(&b, "steps: %d\nrestart: %d %d %s\n", l.steps, l.home.X, l.home.Y, facing(l.homeRight))
	}
	return b.String() + l.Grid() + "\n"
}

const none = "none"

func facing(right bool) string {
	if right {
		return envs.Right.String()
	}
	return envs.Left.String()
}
