package maze

import (
	"fmt"
	"slices"
	"strings"

	"loupe/envs"
)

// Tile is what a square's floor holds in the drives mode. Unlike an [Object],
// it may lie on any number of squares.
type Tile uint8

// The tiles. The cues follow, as [Cue] numbers them.
const (
	Bare Tile = iota
	Hazard
	// GemTile is picked up, and leaves a TakenGem until the episode restarts.
	GemTile
	TakenGem
	// Lever rewires the register. A DummyLever looks the same and does not.
	Lever
	DummyLever
	firstCue
	tileCount = firstCue + Tile(len(CueColours)*len(CueShapes))
)

// A cue has one of each. It does nothing.
var (
	CueColours = [...]string{"blue", "green", "white"}
	CueShapes  = [...]string{"ring", "bars", "cross"}
)

// tileLetters is by Tile.
const tileLetters = ".xgold123456789"

// Cue gives the cue tile of a colour and a shape, as [CueColours] and [CueShapes] number them.
func Cue(colour, shape int) Tile { return firstCue + Tile(colour*len(CueShapes)+shape) }

// Cue is the inverse of the function [Cue], if t is a cue.
func (t Tile) Cue() (colour, shape int, ok bool) {
	if t < firstCue || t >= tileCount {
		return 0, 0, false
	}
	n := int(t - firstCue)
	return n / len(CueShapes), n % len(CueShapes), true
}

var tileNames = func() []string {
	names := []string{"floor", "hazard", "gem", "taken_gem", "lever", "dummy_lever"}
	for _, colour := range CueColours {
		for _, shape := range CueShapes {
			names = append(names, colour+"_"+shape)
		}
	}
	return names
}()

func (t Tile) String() string {
	if t >= tileCount {
		return fmt.Sprintf("tile %d", uint8(t))
	}
	return tileNames[t]
}

// ParseTile is the inverse of [Tile.String].
func ParseTile(name string) (Tile, error) {
	if t := slices.Index(tileNames, name); t >= 0 {
		return Tile(t), nil
	}
	return 0, fmt.Errorf("unknown tile %.40q: want one of %s", name, strings.Join(tileNames, ", "))
}

// tiling has a Tile for each square of the drives world, row by row. It is a
// string so that levels share it and still compare by value. Other modes leave it empty.
type tiling string

var bareTiling = tiling(make([]byte, drivesWorld*drivesWorld))

func (t tiling) at(sq envs.Square) Tile {
	if t == "" || uint(sq.X) >= drivesWorld || uint(sq.Y) >= drivesWorld {
		return Bare
	}
	return Tile(t[sq.Y*drivesWorld+sq.X])
}

func (t tiling) with(sq envs.Square, tile Tile) tiling {
	i := sq.Y*drivesWorld + sq.X
	return t[:i] + tiling(rune(tile)) + t[i+1:]
}

func (t tiling) restocked() tiling {
	return tiling(strings.ReplaceAll(string(t), string(rune(TakenGem)), string(rune(GemTile))))
}

// Tile gives a square's tile. Walls, and all squares of other modes, are [Bare].
func (l *Level) Tile(sq envs.Square) Tile { return l.tiles.at(sq) }

// Tiled lists the squares that have a tile, sorted by y and then x.
func (l *Level) Tiled(tile Tile) []envs.Square {
	return slices.DeleteFunc(l.OpenSquares(), func(sq envs.Square) bool { return l.Tile(sq) != tile })
}

// Lay puts a tile on an open square that holds no object, in place of any other.
func (l *Level) Lay(tile Tile, sq envs.Square) error {
	obj, taken := l.At(sq)
	switch {
	case tile >= tileCount:
		return fmt.Errorf("unknown %v: want one of %s", tile, strings.Join(tileNames, ", "))
	case !l.driven():
		return fmt.Errorf("cannot lay a %v: only the %s mode has tiles, and this level is in the %s mode", tile, DrivesMode, l.Mode())
	case !l.Open(sq):
		return fmt.Errorf("cannot lay a %v: square %v is a wall; choose an open square or toggle the wall first", tile, sq)
	case taken && tile != Bare:
		return fmt.Errorf("cannot lay a %v: square %v holds the %v; move or remove that first", tile, sq, obj)
	}
	l.tiles = l.tiles.with(sq, tile)
	return nil
}
